"""The id of a video's frame, which also says at what time the frame is shown.

Like any picture's id it has 32 hex digits: 16 of a hash of the video's data and the time, 8 of a
fingerprint that is quick to check against a file, and 8 of the time in milliseconds. A file's url
and a picture's id are thus enough to decode any picture again. This module imports no decoder.
"""

import hashlib

from annotate_dask.images.formats import has_video_suffix


def frame_id(content: bytes, fingerprint: bytes, time: int) -> str:
    """Return the id of the frame at `time` milliseconds, given two hashes of its video."""
    own = hashlib.sha256(content + fingerprint + time.to_bytes(4))
    return f"{own.hexdigest()[:16]}{fingerprint[:4].hex()}{time:08x}"


def is_frame_of(picture: str, fingerprint: bytes) -> bool:
    """Return whether a frame was taken from the video with this fingerprint."""
    return picture[16:24] == fingerprint[:4].hex()


def milliseconds(picture: str) -> int:
    """Return the time of a frame from the start of its video."""
    return int(picture[24:], 16)


def time_in(url: str, picture: str) -> float | None:
    """Return the second at which the file `url` shows a picture, or None if it is no video."""
    return milliseconds(picture) / 1000 if has_video_suffix(url) else None


def clock(seconds: float) -> str:
    """Write a time as a player does, such as "0:07" or "1:02:03"."""
    hours, minutes, rest = int(seconds // 3600), int(seconds // 60 % 60), int(seconds % 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
