"""The orientation that a sidecar gives its image, and how the image's change stamp records it.

A picture's id depends on its orientation, so a new one in a sidecar must count as a changed image.
"""

from collections.abc import Mapping, Sequence

from annotate_dask.metadata.read import Metadata
from annotate_dask.metadata.reconcile import ImageFiles

#: What precedes the orientation in a stored stamp.
_MARK = " turned "


def sidecar_orientation(
    url: str, sidecars: Sequence[str], files: Mapping[str, Metadata]
) -> int | None:
    """Return the orientation that `sidecars` give the image at `url` in place of its own, if any.

    `files` has the metadata of the image and of each sidecar, by url.
    """
    if not sidecars:
        return None
    return ImageFiles(files[url], [files[own] for own in sidecars]).sidecar_orientation


def stamp_with_orientation(stamp: str, orientation: int | None) -> str:
    """Return the stamp to store for an image, given the orientation that a sidecar gives it."""
    return f"{stamp}{_MARK}{orientation}" if orientation else stamp


def orientation_in_stamp(stamp: str) -> int | None:
    """Return the sidecar's orientation that a stored stamp records, if any."""
    orientation = stamp.partition(_MARK)[2]
    return int(orientation) if orientation else None


def is_same_file(recorded: str | None, stamp: str) -> bool:
    """Return whether an image's own `stamp` is the `recorded` one, whatever its sidecars say."""
    return recorded is not None and recorded.partition(_MARK)[0] == stamp
