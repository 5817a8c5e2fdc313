"""The records by which we tell what exports put into an XMP packet from what people wrote.

The records are fields in a namespace of our own. Programs copy fields between a photo and its
sidecars, our records included, so a record alone never makes a person's keyword ours to remove.

An export may always remove the suggestions under the branch ``annotate-dask``, their bare names in
the flat field ("echoes"), and the confirmed words that it wrote. It removes its copies of a
person's keywords while the packet is exactly as we left it, and otherwise only if the person has
deleted them where they came from.
"""

import hashlib
import json
from collections.abc import Collection, Iterable
from typing import Literal

from annotate_dask.keywords import last_name, levels, names_in, normalise
from annotate_dask.metadata.keyword_fields import (
    DIGIKAM,
    FLAT,
    KEYWORD_FIELDS,
    LIGHTROOM,
    is_among,
    is_suggestion,
    nested_keywords,
    path_key,
    remove_nested,
    split_joined,
)
from annotate_dask.metadata.xmp import Field, Packet

NAMESPACE = "urn:annotate-dask:xmp:1/"
#: The kind of file that holds a packet.
Holder = Literal["image", "sidecar"]


def _ours(name: str, kind: Literal["Bag", "text"] = "Bag") -> Field:
    return Field("annotate", NAMESPACE, name, kind)


_SUFFIXES = {FLAT: "Subject", LIGHTROOM: "HierarchicalSubject", DIGIKAM: "TagsList"}
#: For each keyword field, the record of the items that are suggestions or confirmed words.
ADDED = {field: _ours(f"Added{suffix}") for field, suffix in _SUFFIXES.items()}
#: For each keyword field, the record of the items that are copies of a person's keywords.
COPIED = {field: _ours(f"Copied{suffix}") for field, suffix in _SUFFIXES.items()}
#: The words confirmed in review, as ``store|keyword``. They are a person's, but unlike a list of
#: keywords they do not imply that other words are absent.
CONFIRMED = _ours("Confirmed")
#: Words that an export added and a person then deleted.
DECLINED = _ours("Declined")
#: The pieces that darktable made by splitting one of our keywords at a comma.
FRAGMENTS = _ours("Fragments")
#: The image's own keywords at the last export. One that the sidecar lacks was deleted from it.
IN_IMAGE = _ours("InImage")
#: In a sidecar that an export created, the normalised names of the keywords that it started with.
INHERITED = _ours("Inherited")
#: In a sidecar that an export created, the date taken, if it is only a copy of another file's.
COPIED_DATE = _ours("CopiedDate", "text")
#: In a sidecar that an export created, the image's orientation at the last export. If the sidecar
#: states another, a person has set it.
IMAGE_ORIENTATION = _ours("ImageOrientation", "text")
#: Set if an export made the file: the digests of the image and any sidecar that it started from.
CREATED = _ours("Created")
#: The id of the store that made the last export.
STORE = _ours("Store", "text")
#: A digest of the rest of the packet, which shows whether another program has changed it. After
#: such a change, the packet is never sealed again.
SEAL = _ours("Seal", "text")
RECORDS = (
    *(*ADDED.values(), *COPIED.values()),
    *(CONFIRMED, DECLINED, FRAGMENTS, IN_IMAGE, CREATED, STORE, SEAL),
    *(INHERITED, COPIED_DATE, IMAGE_ORIENTATION),
)


def has_records(packet: Packet) -> bool:
    """Return whether an XMP packet has any of the fields that record what an export added."""
    return any(packet[field] for field in RECORDS)


def started_from(packet: Packet) -> Holder | None:
    """Return the kind of file from which an export created this sidecar, or None if none did."""
    if not packet[CREATED]:
        return None
    return "sidecar" if any(text.startswith("sidecar:") for text in packet[CREATED]) else "image"


def digest(packet: Packet, *salt: str) -> str:
    """Return a hash of an XMP packet's content, or "" if there is no content.

    The field in which `seal` stores such a hash is left out.
    """
    content = [value for value in packet.content() if value[0] != f"/{SEAL.name}"]
    text = json.dumps([salt, content]).encode()
    return hashlib.blake2b(text, digest_size=12).hexdigest() if content else ""


def seal(packet: Packet, holder: Holder) -> None:
    """Store a digest of the packet within it, by which `is_untouched` detects later changes."""
    packet[SEAL] = [digest(packet, holder)]


def is_untouched(packet: Packet, holder: Holder) -> bool:
    """Return whether no other program has changed a packet since the first export to it.

    A packet that was copied from a sidecar into an image, or the other way, counts as changed.
    """
    return packet[SEAL] == [digest(packet, holder)]


def suggestions_in(packet: Packet) -> list[str]:
    """Return the suggestions in a packet, with their branch, as in ``annotate-dask|dog``."""
    return [keyword for keyword in nested_keywords(packet) if is_suggestion(keyword)]


def confirmations_in(packet: Packet) -> tuple[str, ...]:
    """Return a packet's confirmed words that no one has deleted since, as ``store|keyword``."""
    declined = declined_in(packet)
    return tuple(mark for mark in packet[CONFIRMED] if last_name(mark) not in declined)


def declined_in(packet: Packet) -> set[str]:
    """Return the normalised names of the keywords that an export added and someone then deleted.

    A keyword counts as deleted even if it lingers in other fields, since each program edits only
    some.
    """
    present = {field: set(map(path_key, packet[field])) for field in ADDED}
    lost_echoes = set(map(path_key, packet[ADDED[FLAT]])) - present[FLAT]
    # Immich writes only digiKam's list, and creates that list if it is not there.
    in_digikam = DIGIKAM in packet or ADDED[DIGIKAM] in packet

    def is_in(field: Field, keyword: str) -> bool:
        return not present[field].isdisjoint(map(path_key, (keyword, keyword.partition(",")[0])))

    def lost_echo(keyword: str) -> bool:
        # A name with a slash or a comma may only have been split there, and not deleted.
        return path_key(last_name(keyword)) in lost_echoes and not {"/", ","} & set(keyword)

    gone = [
        keyword
        for keyword in packet[ADDED[LIGHTROOM]]
        if not is_in(LIGHTROOM, keyword)
        or (in_digikam and not is_in(DIGIKAM, keyword))
        or lost_echo(keyword)
    ]
    gone += [keyword for keyword in packet[COPIED[LIGHTROOM]] if not is_in(LIGHTROOM, keyword)]
    gone += _deleted_from_tag_list(packet)
    return set(map(last_name, [*packet[DECLINED], *gone]))


def fragments_in(packet: Packet) -> set[str]:
    """Return the normalised keywords that arose when a program split an exported one at a comma.

    They are not read as a person's keywords. Nor are they removed, since a person may have the
    same.
    """
    present = set(map(normalise, packet[LIGHTROOM]))
    split = (k for k in packet[ADDED[LIGHTROOM]] if normalise(k) not in present)
    pieces = {normalise(p) for k in split if "," in k for p in k.split(",") if not is_suggestion(p)}
    own = set(map(normalise, packet[COPIED[LIGHTROOM]]))
    return ((pieces - own) | set(packet[FRAGMENTS])) & present


def take_ours_out(packet: Packet, *, copies: bool = False) -> None:
    """Remove from an XMP packet what exports added: suggestions, confirmed words and records.

    The packet is changed in place, also in the fields to which other programs have since copied
    them. With `copies`, a person's keywords that an export repeated go too, which is safe to save
    only if the packet `is_untouched`.
    """
    _drop_orphaned_copies(packet)
    suggested = suggestions_in(packet)
    others = [keyword for keyword in nested_keywords(packet) if not is_suggestion(keyword)]
    added_flat = set(map(_echo_key, packet[ADDED[FLAT]]))
    echoes = _echo_keys(suggested) - _echo_keys(others) - added_flat
    added = set(map(path_key, packet[ADDED[LIGHTROOM]]))
    remove_nested(packet, lambda keyword: is_suggestion(keyword) or path_key(keyword) in added)
    # A flat word is a person's if their own hierarchy has it now, or if they added it once more.
    added_flat -= set() if copies else _echo_keys(k for k in others if path_key(k) not in added)
    flat = []
    for text in packet[FLAT]:
        if _echo_key(text) in added_flat:
            added_flat.remove(_echo_key(text))
        elif _echo_key(text) not in echoes and not is_suggestion(text.replace("/", "|")):
            flat.append(text)
    packet[FLAT] = flat
    for field, record in COPIED.items() if copies else ():
        packet[field] = [text for text in packet[field] if text not in packet[record]]
    packet.drop_namespace(NAMESPACE)


def take_names_out(packet: Packet, names: Collection[str]) -> None:
    """Remove from every field a person's keywords whose normalised last name is in `names`."""
    remove_nested(packet, lambda k: last_name(k) in names and not is_suggestion(k))
    parents = names_in(k for k in nested_keywords(packet) if not is_suggestion(k))
    # What `take_ours_out` would take for the echo of a suggestion is left to it.
    spared = parents | names_in([*packet[ADDED[FLAT]], *suggestions_in(packet)])
    packet[FLAT] = [text for text in packet[FLAT] if normalise(text) not in set(names) - spared]


def _echo_key(name: str) -> tuple[str, bool]:
    """Return a key that tells an exported suggestion from a person's keyword with a comma.

    The two names normalise alike, but an export writes a lookalike character in place of the comma.
    """
    return normalise(name), "," in name


def _echo_keys(keywords: Iterable[str]) -> set[tuple[str, bool]]:
    return {_echo_key(name) for keyword in keywords for name in levels(keyword)}


def _deleted_from_tag_list(packet: Packet) -> list[str]:
    """Return the keywords that an export repeated and a person deleted from digiKam's tag list.

    Immich edits that list alone, so only the export's repeats in other XMP fields are left of them.
    """
    copies = [keyword for keyword in packet[COPIED[LIGHTROOM]] if keyword in packet[LIGHTROOM]]
    if not copies or DIGIKAM not in packet:
        return []
    nested = nested_keywords(packet, (field for field in KEYWORD_FIELDS if field != LIGHTROOM))
    flat = [text for text in packet[FLAT] if text not in packet[COPIED[FLAT]]]
    standing = names_in(k for k in nested if not is_suggestion(k))
    standing |= names_in(part for text in flat for part in (text, *split_joined(text)))
    return [k for k in copies if not is_among(k, standing)]


def _drop_orphaned_copies(packet: Packet) -> None:
    """Remove the keywords that an export repeated, if a person has deleted the originals.

    A program deletes a keyword only from the XMP fields that it knows.
    """
    if deleted := _deleted_from_tag_list(packet):
        packet[LIGHTROOM] = [keyword for keyword in packet[LIGHTROOM] if keyword not in deleted]
        others = names_in(k for k in nested_keywords(packet) if not is_suggestion(k))
        unused = [text for text in packet[COPIED[FLAT]] if normalise(text) in names_in(deleted)]
        packet[FLAT] = [t for t in packet[FLAT] if t not in unused or normalise(t) in others]
    standing = names_in(
        part for k in (*packet[FLAT], *packet[LIGHTROOM]) for part in (k, *k.split("/"))
    )
    stale = [
        text for text in packet[COPIED[DIGIKAM]] if normalise(text.split("/")[-1]) not in standing
    ]
    packet[DIGIKAM] = [text for text in packet[DIGIKAM] if text not in stale]
    rest = nested_keywords(packet, (field for field in KEYWORD_FIELDS if field != LIGHTROOM))
    names = names_in(k for text in (*packet[FLAT], *rest) for k in (text, *split_joined(text)))
    orphans = [keyword for keyword in packet[COPIED[LIGHTROOM]] if last_name(keyword) not in names]
    packet[LIGHTROOM] = [keyword for keyword in packet[LIGHTROOM] if keyword not in orphans]
