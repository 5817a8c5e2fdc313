"""Keeping the date and orientation in a sidecar that we made true to its photo.

A new sidecar starts from the photo's XMP, which may be outdated beside the photo's EXIF. Programs
believe the sidecar: Immich, for one, drops all of a photo's dates if its sidecar has any.
"""

from typing import NamedTuple

from annotate_dask.metadata import provenance as records
from annotate_dask.metadata.dates import DIGITISED, TAKEN, is_same_time
from annotate_dask.metadata.read_fields import ORIENTATION
from annotate_dask.metadata.xmp import Field, Packet


class TrueDetails(NamedTuple):
    """The date taken and the orientation that hold for a photo, and those of its image alone."""

    taken: str | None = None
    orientation: int = 1
    image_taken: str | None = None
    image_orientation: int = 1


def correct_details(
    packet: Packet, true: TrueDetails, *, is_wholly_ours: bool, overrides_orientation: bool
) -> dict[Field, list[str]]:
    """Correct what only repeats the photo, and return the records that mark it as a repetition.

    A sidecar without any date or orientation gets none, since it then hides nothing. One in which
    a person has set a date keeps it, and one that `overrides_orientation` keeps its orientation.
    """
    if packet[ORIENTATION] and not overrides_orientation:
        packet[ORIENTATION] = [str(true.orientation)]
    stated, recorded = "".join(packet[TAKEN][:1]), "".join(packet[records.COPIED_DATE])
    is_repeated = any(is_same_time(stated, date) for date in (recorded, true.image_taken or ""))
    marks = {records.IMAGE_ORIENTATION: [str(true.image_orientation)]}
    if true.taken and (is_repeated or (packet[DIGITISED] and not stated)):
        if not is_same_time(stated, true.taken):
            packet[TAKEN] = [true.taken]
        marks[records.COPIED_DATE] = [true.taken]
    elif is_repeated and is_wholly_ours:
        packet[TAKEN] = []
    return marks
