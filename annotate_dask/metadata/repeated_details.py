"""Keeping the date and orientation correct in a sidecar that an export created.

A new sidecar starts from the photo's XMP, which may be out of date compared with the photo's EXIF.
Programs believe the sidecar: Immich, for one, drops all of a photo's dates if its sidecar has any.
"""

from typing import NamedTuple

from annotate_dask.metadata import provenance
from annotate_dask.metadata.dates import DIGITISED, TAKEN, is_same_time
from annotate_dask.metadata.read_details import ORIENTATION
from annotate_dask.metadata.xmp import Field, Packet


class TrueDetails(NamedTuple):
    """The date taken and the EXIF orientation of a photo.

    `taken` and `orientation` take all its sidecars into account. `image_taken` and
    `image_orientation` are what the image file alone states.
    """

    taken: str | None = None
    orientation: int = 1
    image_taken: str | None = None
    image_orientation: int = 1


def correct_details(
    packet: Packet, true: TrueDetails, *, is_wholly_ours: bool, overrides_orientation: bool
) -> dict[Field, list[str]]:
    """Update a sidecar's copied date and orientation to the photo's `true` ones, in place.

    Returns the provenance records that mark these values as copies, for the caller to write.

    A sidecar without any date or orientation gets none, since it then hides nothing. A date that a
    person has set stays, and so does the orientation if the sidecar `overrides_orientation`. A
    copied date that the photo no longer has is removed only if the sidecar `is_wholly_ours`.
    """
    if packet[ORIENTATION] and not overrides_orientation:
        packet[ORIENTATION] = [str(true.orientation)]
    stated, recorded = "".join(packet[TAKEN][:1]), "".join(packet[provenance.COPIED_DATE])
    is_repeated = any(is_same_time(stated, date) for date in (recorded, true.image_taken or ""))
    marks = {provenance.IMAGE_ORIENTATION: [str(true.image_orientation)]}
    if true.taken and (is_repeated or (packet[DIGITISED] and not stated)):
        if not is_same_time(stated, true.taken):
            packet[TAKEN] = [true.taken]
        marks[provenance.COPIED_DATE] = [true.taken]
    elif is_repeated and is_wholly_ours:
        packet[TAKEN] = []
    return marks
