"""Making small videos of still scenes."""

import av
import numpy as np
from PIL import Image

#: The codec and pixel format in which each kind of file is usually found.
USUAL = {
    ".avi": ("mjpeg", "yuvj420p"),
    ".mpg": ("mpeg2video", "yuv420p"),
    ".wmv": ("wmv2", "yuv420p"),
    ".webm": ("libvpx", "yuv420p"),
    ".flv": ("flv", "yuv420p"),
}


def scene(seed, size=(96, 64)):
    """Return smooth patches of random colours, unlike those of any other seed."""
    colours = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def write_video(path, scenes, seconds=2, *, rate=5, codec=None, turn=0, tags=None, **options):
    """Write a video that shows each of the `scenes` for some `seconds`, and return its path."""
    usual, pixels = USUAL.get(path.suffix.lower(), ("libx264", "yuv420p"))
    path.parent.mkdir(parents=True, exist_ok=True)
    is_quicktime = path.suffix.lower() in (".mp4", ".mov")
    flags = {"movflags": "faststart+use_metadata_tags"} if is_quicktime else {}
    with av.open(str(path), "w", options=flags) as file:
        file.metadata.update(tags or {})
        stream = file.add_stream(codec or usual, rate, options)
        stream.width, stream.height = scenes[0].size
        stream.pix_fmt, stream.bit_rate = pixels, 20 * stream.width * stream.height
        if turn:
            stream.set_display_rotation(turn)
        for number in range(round(len(scenes) * seconds * rate)):
            frame = av.VideoFrame.from_image(scenes[int(number / rate / seconds)])
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
