"""The image and video formats that can be read: their names in Pillow, and their file extensions.

This module imports no decoder, so that a folder can be listed without loading one.
"""

import re

#: The formats that Pillow may open. It knows many more, and starts other programs for some.
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF", "JXL")

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"),
)
#: How RAW files start: Canon's three formats, then Fujifilm's, Olympus', Panasonic's and Minolta's.
RAW_SIGNATURES = re.compile(
    rb"II\*\0.{4}CR|.{4}ftypcrx |II.{4}HEAPCCDR|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM", re.DOTALL
)
#: The extensions of the images that a camera saves beside a RAW file.
CAMERA_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
#: A file in a folder counts as an image if it has one of these extensions.
IMAGE_SUFFIXES = (
    *(".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".gif", ".bmp", ".avif", ".jxl"),
    *CAMERA_SUFFIXES,
    *RAW_SUFFIXES,
)
#: The extensions of videos. ``.ts`` is not among them, since it is more often TypeScript.
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi"),
    *(".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".ogv"),
)


def has_image_suffix(name: str) -> bool:
    """Return whether a name has the extension of an image format that can be read."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def has_video_suffix(name: str) -> bool:
    """Return whether a name has the extension of a video format that can be read."""
    return name.lower().endswith(VIDEO_SUFFIXES)


def has_media_suffix(name: str) -> bool:
    """Return whether a name has the extension of an image or a video that can be read."""
    return has_image_suffix(name) or has_video_suffix(name)


def has_raw_suffix(name: str) -> bool:
    """Return whether a name has the extension of a camera's RAW format."""
    return name.lower().endswith(RAW_SUFFIXES)
