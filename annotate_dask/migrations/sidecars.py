"""The XMP packets that earlier releases exported, as sidecars or into photos.

Version 0.1.0 named no store, and listed the copies of a person's keywords among its own additions.
Neither it nor version 0.2.0 recorded which keywords a new sidecar had inherited from its image.
"""

from annotate_dask.keywords import last_name, names_in, normalise
from annotate_dask.metadata.keyword_fields import (
    FLAT,
    KEYWORD_FIELDS,
    LIGHTROOM,
    is_suggestion,
    path_key,
)
from annotate_dask.metadata.provenance import (
    ADDED,
    CONFIRMED,
    COPIED,
    CREATED,
    IMAGE_ORIENTATION,
    IN_IMAGE,
    INHERITED,
    STORE,
    Holder,
    has_records,
    is_untouched,
    seal,
    started_from,
    take_ours_out,
)
from annotate_dask.metadata.xmp import Packet


def upgrade_packet(packet: Packet, holder: Holder) -> None:
    """Add today's provenance records to an older XMP packet, in place. Others stay unchanged."""
    if _is_of_format_1(packet):
        _separate_copies(packet, holder)
    if holder == "sidecar" and started_from(packet) == "image" and not packet[IMAGE_ORIENTATION]:
        was_untouched = is_untouched(packet, holder)
        packet[INHERITED] = sorted(names_in(packet[IN_IMAGE]))
        if was_untouched:
            seal(packet, holder)


def hides_image_metadata(sidecar: Packet) -> bool:
    """Tell whether a sidecar hides its photo's other metadata, such as a rating or a caption.

    That is so if version 0.1.0 created the sidecar, because it wrote keywords alone.
    """
    return _is_of_format_1(sidecar) and bool(sidecar[CREATED])


def with_image_metadata(sidecar: Packet, start: Packet) -> Packet:
    """Restore the photo's metadata to a sidecar that version 0.1.0 created with keywords alone.

    `start` is the packet from which a new sidecar would start. It is changed and returned: its
    keywords are removed, and the sidecar's fields are laid over it.
    """
    for field in KEYWORD_FIELDS:
        start[field] = []
    start.update(sidecar)
    return start


def _is_of_format_1(packet: Packet) -> bool:
    return has_records(packet) and not packet[STORE]


def _separate_copies(packet: Packet, holder: Holder) -> None:
    """In an XMP packet of version 0.1.0, tell our keywords from those copied from a person.

    That version listed both as its additions. The copied keywords move to provenance fields of
    their own. A sidecar that holds nothing but what we wrote is also sealed, to mark it as
    untouched.
    """
    confirmed = {path_key(mark.partition("|")[2]) for mark in packet[CONFIRMED]}
    ours = [k for k in packet[ADDED[LIGHTROOM]] if is_suggestion(k) or path_key(k) in confirmed]
    copies = [keyword for keyword in packet[ADDED[LIGHTROOM]] if keyword not in ours]
    was_new = names_in(packet[ADDED[FLAT]])
    packet[IN_IMAGE] = [keyword for keyword in copies if last_name(keyword) in was_new]
    our_paths, our_names = set(map(path_key, ours)), names_in(ours) - names_in(copies)
    for field, record in ADDED.items():
        is_ours = {
            text: normalise(text) in our_names if field == FLAT else path_key(text) in our_paths
            for text in packet[record]
        }
        packet[record] = [text for text in is_ours if is_ours[text]]
        packet[COPIED[field]] = [text for text in is_ours if not is_ours[text]]
    rest = packet.copy()
    take_ours_out(rest, copies=True)
    are_all_there = set(copies) <= set(packet[LIGHTROOM])
    if holder == "sidecar" and packet[CREATED] and are_all_there and not rest.content():
        seal(packet, holder)
