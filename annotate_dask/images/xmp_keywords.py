"""The keywords in an XMP packet: which are a person's, and which an export of ours put there."""

from collections.abc import Iterable

from annotate_dask.images.keywords import (
    LEVEL_MARK,
    OUR_BRANCH,
    human_keywords,
    levels,
    names_in,
    normalise,
)
from annotate_dask.images.xmp import Field, Packet

FLAT = Field("dc", "http://purl.org/dc/elements/1.1/", "subject")
LIGHTROOM = Field("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject")
DIGIKAM = Field("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList")
_MEDIA_PRO = Field("mediapro", "http://ns.iview-multimedia.com/mediapro/1.0/", "CatalogSets")
_WINDOWS = Field("MicrosoftPhoto", "http://ns.microsoft.com/photo/1.0/", "LastKeywordXMP")
#: The hierarchical fields, each with what it puts between levels. digiKam fills them all.
NESTED = {LIGHTROOM: "|", _MEDIA_PRO: "|", DIGIKAM: "/", _WINDOWS: "/"}


def _ours(name: str) -> Field:
    return Field("annotate", "urn:annotate-dask:xmp:1/", name)


#: For each field, the items that an export added to it.
ADDED = {
    FLAT: _ours("AddedSubject"),
    LIGHTROOM: _ours("AddedHierarchicalSubject"),
    DIGIKAM: _ours("AddedTagsList"),
}
#: Words confirmed one by one, as ``store|keyword``. They are human, but no complete list.
CONFIRMED = _ours("Confirmed")
#: Words that an export added and a person then deleted.
DECLINED = _ours("Declined")
#: Set if an export made the file.
CREATED = _ours("Created")


def keywords_in(packet: Packet) -> tuple[str, ...]:
    """A person's keywords, once `take_ours_out` has been called."""
    return human_keywords([*_nested_keywords(packet), *packet[FLAT]])


def suggestions_in(packet: Packet) -> list[str]:
    """Our keywords, with their branch."""
    return [keyword for keyword in _nested_keywords(packet) if _is_suggestion(keyword)]


def confirmations_in(packet: Packet) -> tuple[str, ...]:
    declined = declined_in(packet)
    return tuple(mark for mark in packet[CONFIRMED] if last_name(mark) not in declined)


def declined_in(packet: Packet) -> set[str]:
    """The keys of the words that were added by any export, and deleted since."""
    added = packet[ADDED[LIGHTROOM]]
    gone = [text for text in added if normalise(text) not in _keys(packet[LIGHTROOM])]
    gone_from_digikam = _keys(packet[ADDED[DIGIKAM]]) - _keys(packet[DIGIKAM])
    gone += [text for text in added if normalise(slashed(text)) in gone_from_digikam]
    return set(map(last_name, [*packet[DECLINED], *gone]))


def take_ours_out(packet: Packet) -> None:
    """Undo all exports, also where another program has since written the keywords its own way."""
    suggested = suggestions_in(packet)
    others = [keyword for keyword in _nested_keywords(packet) if not _is_suggestion(keyword)]
    added_flat = _keys(packet[ADDED[FLAT]])
    echoes = names_in(suggested) - names_in(others) - added_flat
    # When digiKam saves, a word that was new to the file reaches every field.
    new = [text for text in packet[ADDED[LIGHTROOM]] if last_name(text) in added_flat]
    for field, mark in NESTED.items():
        ours = _keys(text.replace(LEVEL_MARK, mark) for text in new)
        ours |= _keys(packet[ADDED[field]] if field in ADDED else ())
        packet[field] = [
            text
            for text in packet[field]
            if normalise(text) not in ours and not _is_suggestion(text.replace(mark, LEVEL_MARK))
        ]
    # A flat word is a person's if their own hierarchy has it now, or if they added it once more.
    added_flat -= names_in(_nested_keywords(packet))
    flat = []
    for text in packet[FLAT]:
        if normalise(text) in added_flat:
            added_flat.remove(normalise(text))
        elif normalise(text) not in echoes:
            flat.append(text)
    packet[FLAT] = flat
    for field in (*ADDED.values(), CONFIRMED, DECLINED, CREATED):
        packet[field] = []


def last_name(keyword: str) -> str:
    return normalise("".join(levels(keyword)[-1:]))


def slashed(keyword: str) -> str:
    return keyword.replace(LEVEL_MARK, "/")


def _nested_keywords(packet: Packet) -> list[str]:
    barred = [text for field, mark in NESTED.items() if mark != "/" for text in packet[field]]
    # Only the other fields tell a slash within a name, as in AC/DC, from one between levels.
    known = {slashed(text): text for text in (*packet[FLAT], *barred)}
    texts = (text for field, mark in NESTED.items() if mark == "/" for text in packet[field])
    return barred + [known.get(text, text.replace("/", LEVEL_MARK)) for text in texts]


def _is_suggestion(keyword: str) -> bool:
    return names_in(levels(keyword)[:1]) == {OUR_BRANCH}


def _keys(texts: Iterable[str]) -> set[str]:
    return set(map(normalise, texts))
