"""What exports have put into an XMP packet, and how it is told from what people wrote.

Programs copy fields between a photo and its sidecars, our records included. So a record never
makes a person's word ours. Ours are the branch `annotate-dask`, its flat echoes, and confirmed
words. A person's words that we repeated are taken back while the packet is exactly as we left it,
and otherwise only if the person has deleted them where they came from.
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
#: Where a packet lies.
Holder = Literal["image", "sidecar"]


def _ours(name: str, kind: Literal["Bag", "text"] = "Bag") -> Field:
    return Field("annotate", NAMESPACE, name, kind)


_SUFFIXES = {FLAT: "Subject", LIGHTROOM: "HierarchicalSubject", DIGIKAM: "TagsList"}
#: For each field, the items that stand for suggestions and confirmed words.
ADDED = {field: _ours(f"Added{suffix}") for field, suffix in _SUFFIXES.items()}
#: For each field, the items that repeat a person's keywords.
COPIED = {field: _ours(f"Copied{suffix}") for field, suffix in _SUFFIXES.items()}
#: Words confirmed one by one, as ``store|keyword``. They are human, but no complete list.
CONFIRMED = _ours("Confirmed")
#: Words that an export added and a person then deleted.
DECLINED = _ours("Declined")
#: What darktable split off the end of one of our keywords, at a comma.
FRAGMENTS = _ours("Fragments")
#: The image's own keywords at the last export. One that the sidecar lacks was deleted from it.
IN_IMAGE = _ours("InImage")
#: In a sidecar that an export made, the keys of the names that came with its first packet.
INHERITED = _ours("Inherited")
#: In such a sidecar, the date taken, if it only repeats another file's.
COPIED_DATE = _ours("CopiedDate", "text")
#: In such a sidecar, the image's orientation at the last export. Any other was set by a person.
IMAGE_ORIENTATION = _ours("ImageOrientation", "text")
#: Set if an export made the file: the digests of the image and any sidecar that it started from.
CREATED = _ours("Created")
#: The store of the last export.
STORE = _ours("Store", "text")
#: A digest of all else in the packet. Once another program has changed that, none is set again.
SEAL = _ours("Seal", "text")
RECORDS = (
    *(*ADDED.values(), *COPIED.values()),
    *(CONFIRMED, DECLINED, FRAGMENTS, IN_IMAGE, CREATED, STORE, SEAL),
    *(INHERITED, COPIED_DATE, IMAGE_ORIENTATION),
)


def has_records(packet: Packet) -> bool:
    return any(packet[field] for field in RECORDS)


def started_from(packet: Packet) -> Holder | None:
    if not packet[CREATED]:
        return None
    return "sidecar" if any(text.startswith("sidecar:") for text in packet[CREATED]) else "image"


def digest(packet: Packet, *salt: str) -> str:
    """Empty for a packet that says nothing."""
    content = [value for value in packet.content() if value[0] != f"/{SEAL.name}"]
    text = json.dumps([salt, content]).encode()
    return hashlib.blake2b(text, digest_size=12).hexdigest() if content else ""


def seal(packet: Packet, holder: Holder) -> None:
    packet[SEAL] = [digest(packet, holder)]


def is_untouched(packet: Packet, holder: Holder) -> bool:
    """Whether only exports have changed the packet since the first, and it lies where it did."""
    return packet[SEAL] == [digest(packet, holder)]


def suggestions_in(packet: Packet) -> list[str]:
    """Our keywords, with their branch."""
    return [keyword for keyword in nested_keywords(packet) if is_suggestion(keyword)]


def confirmations_in(packet: Packet) -> tuple[str, ...]:
    declined = declined_in(packet)
    return tuple(mark for mark in packet[CONFIRMED] if last_name(mark) not in declined)


def declined_in(packet: Packet) -> set[str]:
    """The keys of the words that an export added, and that any program has deleted since."""
    present = {field: set(map(path_key, packet[field])) for field in ADDED}
    lost_echoes = set(map(path_key, packet[ADDED[FLAT]])) - present[FLAT]
    # Immich writes no other field, and makes this one if it is not there.
    in_digikam = DIGIKAM in packet or ADDED[DIGIKAM] in packet

    def is_in(field: Field, keyword: str) -> bool:
        return not present[field].isdisjoint(map(path_key, (keyword, keyword.partition(",")[0])))

    def lost_echo(keyword: str) -> bool:
        # A program that took a slash or a comma for a joint has renamed the echo.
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
    """The keys of keywords that only a split made. A person may have the same, so they stay."""
    present = set(map(normalise, packet[LIGHTROOM]))
    split = (k for k in packet[ADDED[LIGHTROOM]] if normalise(k) not in present)
    pieces = {normalise(p) for k in split if "," in k for p in k.split(",") if not is_suggestion(p)}
    own = set(map(normalise, packet[COPIED[LIGHTROOM]]))
    return ((pieces - own) | set(packet[FRAGMENTS])) & present


def take_ours_out(packet: Packet, *, copies: bool = False) -> None:
    """Undo all exports, also where another program has since written the keywords its own way.

    With `copies`, also take out the repeats of a person's words, which needs an untouched packet.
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
    """Delete from every field the keywords whose last name has one of these keys."""
    remove_nested(packet, lambda k: last_name(k) in names and not is_suggestion(k))
    parents = names_in(k for k in nested_keywords(packet) if not is_suggestion(k))
    # What `take_ours_out` would take for the echo of a suggestion is left to it.
    spared = parents | names_in([*packet[ADDED[FLAT]], *suggestions_in(packet)])
    packet[FLAT] = [text for text in packet[FLAT] if normalise(text) not in set(names) - spared]


def _echo_key(name: str) -> tuple[str, bool]:
    """Our echoes have a lookalike where a person's word has a comma."""
    return normalise(name), "," in name


def _echo_keys(keywords: Iterable[str]) -> set[tuple[str, bool]]:
    return {_echo_key(name) for keyword in keywords for name in levels(keyword)}


def _deleted_from_tag_list(packet: Packet) -> list[str]:
    """The keywords that are left only as our copies, since Immich edits digiKam's list alone."""
    copies = [keyword for keyword in packet[COPIED[LIGHTROOM]] if keyword in packet[LIGHTROOM]]
    if not copies or DIGIKAM not in packet:
        return []
    nested = nested_keywords(packet, (field for field in KEYWORD_FIELDS if field != LIGHTROOM))
    flat = [text for text in packet[FLAT] if text not in packet[COPIED[FLAT]]]
    standing = names_in(k for k in nested if not is_suggestion(k))
    standing |= names_in(part for text in flat for part in (text, *split_joined(text)))
    return [k for k in copies if not is_among(k, standing)]


def _drop_orphaned_copies(packet: Packet) -> None:
    """A program deletes a keyword from the fields that it knows, and leaves our other copies."""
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
