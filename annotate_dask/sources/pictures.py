"""Getting at the pictures in a source's file, whether it is an image or a video.

An image is read whole. Of a video, only the parts that its decoder asks for are read.
"""

from functools import partial

from annotate_dask.errors import UnreadableImage
from annotate_dask.images import video
from annotate_dask.images.decode import Picture, decode, decode_again
from annotate_dask.images.formats import has_video_suffix
from annotate_dask.images.identity import shows
from annotate_dask.io.failed_reads import report_failure
from annotate_dask.io.files import open_file
from annotate_dask.io.isolation import isolated
from annotate_dask.sources.registry import read_image


def frames_of(url: str) -> list[str]:
    """Choose the frames that stand for a video, and return their ids, the most typical first."""
    with open_file(url) as file:
        return isolated(video.choose_frames, file=file)


def read_unless_video(url: str) -> bytes | None:
    """Return an image file's bytes, or None for a video, which may not fit in memory."""
    return None if has_video_suffix(url) else read_image(url)


def decode_picture(
    url: str, picture: str, max_side: int | None, data: bytes | None = None
) -> Picture:
    """Decode the picture that a scan has found at `url`. Give an image's `data` if it is at hand.

    Raises `UnreadableImage` if the file cannot be read, or no longer holds that picture.
    """
    try:
        if not has_video_suffix(url):
            return isolated(decode_again, data or read_image(url), picture, max_side)
        with open_file(url) as file:
            return isolated(video.decode_frame, picture, max_side, file=file)
    except UnreadableImage:
        report_failure(url, partial(decode_picture, url, picture, max_side))
        raise


def decode_file(url: str, max_side: int | None, data: bytes | None = None) -> Picture:
    """Decode an image, or the most typical frame of a video, without knowing its id."""
    if has_video_suffix(url):
        return decode_picture(url, frames_of(url)[0], max_side)
    return isolated(decode, data or read_image(url), max_side)


def file_shows(url: str, picture: str) -> bool:
    """Return whether the file at `url` holds the picture with this id, in any orientation."""
    if not has_video_suffix(url):
        return isolated(shows, read_image(url), picture)
    with open_file(url) as file:
        return isolated(video.has_frame, picture, file=file)
