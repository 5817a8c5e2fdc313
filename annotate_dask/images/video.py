"""Choosing the frames that stand for a video, and decoding them.

A frame is a picture like any other, whose id also says when in the video it is shown. Call the
functions that take a file through `isolated`. They read only the parts of it that they need.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from toolz import groupby

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.images.colour import coded_space, to_srgb
from annotate_dask.images.decode import Picture
from annotate_dask.images.frame_ids import frame_id, is_frame_of, milliseconds
from annotate_dask.images.orientation import oriented, oriented_size

if TYPE_CHECKING:
    from av import Packet, VideoFrame
    from av.container import InputContainer

#: The most frames that stand for one video.
MOST_FRAMES = 16
#: Frames are chosen from one candidate for each second, but from no fewer or more than these.
FEWEST_CANDIDATES, MOST_CANDIDATES = 24, 96
#: The most pixels that are decoded on the way from keyframes to the candidates between them.
MOST_PIXELS_BETWEEN_KEYFRAMES = 2 * 10**9
MOST_PIXELS_IN_A_FRAME = 8192**2
#: The most packets that are read in search of one keyframe, or of the video's end.
MOST_PACKETS = 20_000
#: How many packets a decoder may take before it gives its first frame.
_DECODERS_DELAY = 18
#: Candidates are compared as thumbnails of this side. The n-th frame is added only if it differs
#: from each earlier one by n times `NOVELTY`, as an RMS difference out of 255. So a small animal
#: can earn the second frame, but only a new scene the tenth.
THUMBNAIL_SIDE, NOVELTY = 12, 2.0
#: A thumbnail with a lower standard deviation is blank, like the start of a fade-in.
BLANK = 1.5

#: FFmpeg also knows playlists and scripts, which make it open other files and addresses. Only
#: these containers are allowed, and no protocol at all.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg",
    "protocol_whitelist": "none",
    "max_pixels": str(MOST_PIXELS_IN_A_FRAME),
    "export_xmp": "1",
}
#: The EXIF orientation for the signs of the four numbers that turn and mirror in a display matrix.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def choose_frames(file: BinaryIO) -> list[str]:
    """Return the ids of up to `MOST_FRAMES` frames that differ, with the most typical one first.

    Raises `UnreadableImage` if the file is no video, or is cut short or damaged.
    """
    with _open(file) as video:
        fingerprint, thumbnails = video.fingerprint(), dict[int, NDArray[Any]]()
        for frame in video.candidates():
            small = frame.reformat(THUMBNAIL_SIDE, THUMBNAIL_SIDE, "rgb24", interpolation="AREA")
            thumbnails[video.time_of(frame)] = small.to_ndarray().astype(np.float32)
        if not thumbnails:
            raise UnreadableImage("a video that is truncated or damaged (no frame can be decoded)")
        times = [time for time, own in thumbnails.items() if own.std(axis=(0, 1)).max() >= BLANK]
        times = times or list(thumbnails)
        chosen = distinct_rows(np.array([thumbnails[time].ravel() for time in times]))
        return [frame_id(video.decoded.digest(), fingerprint, times[row]) for row in chosen]


def distinct_rows(thumbnails: NDArray[np.float32]) -> list[int]:
    """Cluster thumbnails by farthest-point sampling, and return each cluster's most central row.

    The largest cluster comes first. Among equally central rows the middle one is taken, since it is
    farthest from a cut.
    """
    distances = np.array([np.sqrt(np.mean((thumbnails - own) ** 2, axis=1)) for own in thumbnails])
    seeds = [int(distances.sum(axis=0).argmin())]
    while len(seeds) < MOST_FRAMES:
        to_nearest = distances[seeds].min(axis=0)
        if to_nearest.max() < NOVELTY * (len(seeds) + 1):
            break
        seeds.append(int(to_nearest.argmax()))
    cluster_of, central = distances[seeds].argmin(axis=0), []
    for cluster in np.argsort(-np.bincount(cluster_of), kind="stable"):
        rows = np.flatnonzero(cluster_of == cluster)
        spread = distances[np.ix_(rows, rows)].mean(axis=0)
        best = rows[spread <= spread.min() + NOVELTY / 2]
        central.append(int(best[len(best) // 2]))
    return central


def decode_frame(file: BinaryIO, picture: str, max_side: int | None) -> Picture:
    """Decode the frame with the id `picture`, with a long side of at most `max_side`.

    Raises `UnreadableImage` if the file holds another video now.
    """
    with _open(file) as video:
        if not is_frame_of(picture, video.fingerprint()):
            raise UnreadableImage("changed during the run")
        time = milliseconds(picture)
        frame = next((own for own in video.frames_from(time) if video.time_of(own) >= time), None)
        if frame is None:
            raise UnreadableImage("a video that is truncated or damaged (a frame is missing)")
        # The pixels of DV and AVCHD are not square.
        stretch = np.clip(float(video.stream.sample_aspect_ratio or 1), 1 / 3, 3)
        width, height = round(frame.width * stretch), frame.height
        scale = min(1, max_side / max(width, height)) if max_side else 1
        size = max(1, round(width * scale)), max(1, round(height * scale))
        image = Image.fromarray(frame.reformat(*size, "rgb24", interpolation="AREA").to_ndarray())
        orientation = _orientation(frame)
        image = to_srgb(image, coded_space(frame.color_primaries, frame.color_trc))
        upright = np.array(oriented(image, orientation))
        return Picture(upright, *oriented_size((width, height), orientation))


def has_frame(file: BinaryIO, picture: str) -> bool:
    """Return whether a video is the one from which the frame with the id `picture` was taken."""
    with _open(file) as video:
        return is_frame_of(picture, video.fingerprint())


def tags_and_length(file: BinaryIO) -> tuple[dict[str, str], float | None]:
    """Return a video's tags by lower-case name, and any stated length in seconds."""
    with _open(file) as video:
        tags = {name.lower(): text for name, text in video.container.metadata.items()}
        return tags, video.stated_length / 1000 or None


@contextmanager
def _open(file: BinaryIO) -> Iterator[_Video]:
    """Open a video. Any failure, also within the ``with`` block, is raised as `UnreadableImage`."""
    import av

    if not file.read(1):
        raise UnreadableImage("the file is empty")
    file.seek(0)
    try:
        container = av.open(file, "r", options=_OPTIONS, metadata_errors="replace")
    except Exception as error:
        raise UnreadableImage("not a video in a known format, or its header is damaged") from error
    try:
        with container:
            yield _Video(container)
    except InputError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreadableImage(f"a video that is truncated or damaged ({reason})") from error


class _Video:
    """The main picture stream of an open video. All times are milliseconds from its start.

    `decoded` is a hash of all the coded data that has gone to the decoder.
    """

    def __init__(self, container: InputContainer) -> None:
        # An audio file's cover counts as a stream of pictures too.
        moving = (
            s for s in container.streams.video if not s.disposition & s.disposition.attached_pic
        )
        if (stream := next(moving, None)) is None:
            raise UnreadableImage("has no picture: it is only sound, or its header is damaged")
        if stream.codec_context is None:
            raise UnreadableImage("a video in a codec that cannot be decoded")
        stream.codec_context.thread_count = 1
        stream.codec_context.options = {"max_pixels": str(MOST_PIXELS_IN_A_FRAME)}
        self.container, self.stream, self.decoded = container, stream, hashlib.sha256()
        self._tick = stream.time_base or Fraction(1)
        self.stated_length = (container.duration or 0) // 1000
        if container.format.name == "avi":  # FFmpeg shortens its length to fit a truncated file.
            self.stated_length = round(1000 * stream.frames * self._tick) or self.stated_length
        self._start = (container.start_time or 0) / 10**6

    def fingerprint(self) -> bytes:
        """Hash the streams' lengths and the first keyframe, which no change of tags affects."""
        streams = [(own.type, own.duration, own.frames) for own in self.container.streams]
        first = next(self._packets_from(0), b"")
        return hashlib.sha256(repr(streams).encode() + bytes(first)).digest()

    def time_of(self, own: Packet | VideoFrame) -> int:
        """Return when a packet or frame is shown, rounded up so that a player shows it then."""
        ticks = own.pts if own.pts is not None else own.dts or 0
        seconds = float(ticks * (own.time_base or self._tick)) - self._start
        return math.ceil(round(1000 * seconds, 3))

    def candidates(self) -> Iterator[VideoFrame]:
        """Yield frames from all over the video, in order.

        A keyframe is preferred where one is near, because it alone needs no earlier frames.
        """
        length = self._length()
        n = int(np.clip(length // 1000, FEWEST_CANDIDATES, MOST_CANDIDATES))
        wanted = [round((number + 0.5) * length / n) for number in range(n)]
        by_keyframe = groupby(self._keyframe_before, wanted)
        pixels = max(1, self.stream.width * self.stream.height)
        most = MOST_PIXELS_BETWEEN_KEYFRAMES // pixels // len(by_keyframe)
        for keyframe, times in by_keyframe.items():
            waiting = [keyframe, *(time for time in times if time - keyframe > length / n)]
            for frame in self.frames_from(keyframe, min(most, MOST_PACKETS) + _DECODERS_DELAY):
                if (now := self.time_of(frame)) >= max(waiting[0], 0) and not frame.is_corrupt:
                    yield frame
                    if not (waiting := [time for time in waiting if time > now]):
                        break

    def frames_from(self, time: int, most_packets: int = 2 * MOST_PACKETS) -> Iterator[VideoFrame]:
        """Decode the frames from the last keyframe at or before `time` onwards."""
        for packet in islice(self._packets_from(time), most_packets):
            self.decoded.update(packet)
            yield from packet.decode()

    def _keyframe_before(self, time: int) -> int:
        keyframe = next(self._packets_from(time), None)
        return self.time_of(keyframe) if keyframe else 0

    def _packets_from(self, time: int) -> Iterator[Packet]:
        # A transport stream has no index of keyframes, so a seek there may pass the one needed.
        for margin in (0, 1000, 4000, 16_000, 64_000):
            self._seek(time - margin)
            packets = self.container.demux(self.stream)
            keyframe = next((own for own in islice(packets, MOST_PACKETS) if own.is_keyframe), None)
            if keyframe and (self.time_of(keyframe) <= time or margin > time):
                break
        return chain([keyframe], packets) if keyframe else iter(())

    def _seek(self, time: int) -> None:
        ticks = math.ceil((time / 1000 + self._start) / self._tick)
        # AVI refuses a time before its first frame, but a transport stream may need just that.
        if self.container.format.name == "avi":
            ticks = max(ticks, self.stream.start_time or 0)
        self.container.seek(ticks, stream=self.stream)

    def _length(self) -> int:
        """Return the time at which the data ends. Raises an error if the header promises more."""
        index, size = self.stream.index_entries, self.container.size or math.inf
        if len(index) and (last := index[len(index) - 1]).pos + last.size > size:
            raise EOFError("its last frames are missing")
        # Browsers and screen recorders state no length.
        self._seek(self._keyframe_before(self.stated_length or 2**31))
        end, packets = 0, islice(self.container.demux(), MOST_PACKETS)
        for n_read, packet in enumerate(packets, 1):
            if packet.size:
                lasts = round(1000 * (packet.duration or 0) * packet.time_base)
                end = max(end, self.time_of(packet) + lasts)
            if n_read == MOST_PACKETS:
                return max(end, self.stated_length)
        if end < 0.9 * self.stated_length - 500:
            raise EOFError(f"it ends before its stated {self.stated_length / 1000:,.0f} seconds")
        return end


def _orientation(frame: VideoFrame) -> int:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = np.rint(np.frombuffer(bytes(matrix), np.int32)[:5] / 65536).clip(-1, 1).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)
