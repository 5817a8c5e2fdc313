"""The XMP fields in which photo programs keep keywords, and each field's notation.

The flat field has bare names (``Dog``), Lightroom's has paths with bars (``Animals|Dog``), and
digiKam's list has paths with slashes (``Animals/Dog``). The functions here return paths with bars.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse

from lxml import etree

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import limits
from annotate_dask.keywords import (
    LEVEL_MARK,
    OUR_BRANCH,
    last_name,
    levels,
    names_in,
    normalise,
)
from annotate_dask.metadata.xmp import Field, Packet

_ACDSEE = "http://ns.acdsee.com/iptc/1.0/"
_MICROSOFT = "http://ns.microsoft.com/photo/1.0"

FLAT = Field("dc", "http://purl.org/dc/elements/1.1/", "subject")
LIGHTROOM = Field("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject")
DIGIKAM = Field("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList", "Seq")
_MEDIA_PRO = Field("mediapro", "http://ns.iview-multimedia.com/mediapro/1.0/", "CatalogSets")
#: ACDSee's keywords: a tree, which is written as XML within the field's text.
CATEGORIES = Field("acdsee", _ACDSEE, "categories", "text")
#: The fields that list paths, each with its separator between levels. digiKam fills most of them.
_NESTED = {
    LIGHTROOM: "|",
    _MEDIA_PRO: "|",
    Field("acdsee", _ACDSEE, "keywords"): "|",
    DIGIKAM: "/",
    Field("MicrosoftPhoto", _MICROSOFT, "LastKeywordXMP"): "/",
    Field("MicrosoftPhoto", f"{_MICROSOFT}/", "LastKeywordXMP"): "/",
}
KEYWORD_FIELDS = (FLAT, *_NESTED, CATEGORIES)
#: What separates keywords within one item: a semicolon, or a comma that has no space after it and
#: does not group digits.
_JOINTS = re.compile(r";|,(?=\S)(?!(?<=\d,)\d)")


def nested_keywords(packet: Packet, fields: Iterable[Field] = KEYWORD_FIELDS) -> list[str]:
    """Return the keywords in the hierarchical ones among `fields`, such as ``Animals|Dog``.

    Keywords that a person has deleted from the main fields do not count: see `left_behind`.
    """
    deleted = left_behind(packet) if packet[_MEDIA_PRO] else set()
    keywords = nested_as_written(packet, fields)
    return [k for k in keywords if last_name(k) not in deleted or is_suggestion(k)]


def nested_as_written(packet: Packet, fields: Iterable[Field] = KEYWORD_FIELDS) -> list[str]:
    """Return the keywords in the hierarchical ones among `fields`, even those `left_behind`."""
    found = {field: packet[field] for field in _NESTED}
    barred = [text for field, texts in found.items() if _NESTED[field] != "/" for text in texts]
    # Only the other fields tell a slash within a name, as in AC/DC, from one between levels.
    known = {slashed(text): text for text in (*packet[FLAT], *barred)}
    keywords: list[str] = []
    for field in fields:
        if field == CATEGORIES:
            keywords += (
                path for tree in _trees(packet) for path in _assigned(tree, packet).values()
            )
        elif _NESTED.get(field) == "/":
            keywords += (known.get(text, text.replace("/", LEVEL_MARK)) for text in found[field])
        else:
            keywords += found.get(field, ())
    return keywords


def remove_nested(packet: Packet, is_unwanted: Callable[[str], bool]) -> None:
    """Remove the keywords that `is_unwanted` picks from every hierarchical field, in place."""
    for tree in _trees(packet):
        assigned = _assigned(tree, packet)
        if any(map(is_unwanted, [*assigned.values(), *packet[_MEDIA_PRO]])):
            _prune(tree, assigned, is_unwanted)
            packet[CATEGORIES] = [etree.tostring(tree, encoding="unicode")] if len(tree) else []
    for field, mark in _NESTED.items():
        kept = [text for text in packet[field] if not is_unwanted(text.replace(mark, LEVEL_MARK))]
        packet[field] = kept


def overrides_lightroom_field(packet: Packet) -> bool:
    """Return whether the packet has a field that digiKam reads in place of Lightroom's."""
    return any(field in packet for field, mark in _NESTED.items() if mark == "/")


def left_behind(packet: Packet) -> set[str]:
    """Return the normalised names of deleted keywords that linger in fields that digiKam wrote.

    digiKam writes a keyword to every field, but another program deletes it only from the fields
    that it knows. Lightroom, for one, changes only the flat field and its own.
    """
    tags, nested = set(packet[DIGIKAM]), packet[LIGHTROOM]
    echoes = names_in(filter(is_suggestion, nested))
    current = (names_in(packet[FLAT]) - echoes) | names_in(filterfalse(is_suggestion, nested))
    everywhere = (k for k in packet[_MEDIA_PRO] if slashed(k) in tags and not is_suggestion(k))
    return {last_name(keyword) for keyword in everywhere if not is_among(keyword, current)}


def is_among(keyword: str, names: set[str]) -> bool:
    """Return whether a keyword's last name is in the normalised `names`, even if it was cut up.

    darktable ends a name at a comma, and digiKam's list splits it at slashes.
    """
    name = last_name(keyword)
    return name in names or name.partition(",")[0] in names or names >= names_in(name.split("/"))


def split_joined(text: str, separator: str | None = None) -> list[str]:
    """Split an item that holds several keywords, at any character of `separator`.

    By default ``sky;sea`` and ``sky,sea`` are split, while ``Paris, France`` and ``1,000`` are not.
    """
    joints = re.compile(f"[{re.escape(separator)}]") if separator else _JOINTS
    limits.check_keywords(keywords := joints.split(text, limits.KEYWORDS.most))
    return keywords


def is_suggestion(keyword: str) -> bool:
    """Return whether a keyword lies under the branch in which exports put their suggestions."""
    return names_in(levels(keyword)[:1]) == {OUR_BRANCH}


def slashed(keyword: str) -> str:
    """Return a keyword in the notation of digiKam's list, with slashes between its levels."""
    return keyword.replace(LEVEL_MARK, "/")


def path_key(keyword: str) -> str:
    """Return a normalised path, which is the same whether bars or slashes separate the levels."""
    return normalise("/".join(levels(keyword.replace("/", LEVEL_MARK))))


def _trees(packet: Packet) -> Iterator[etree._Element]:
    """Yield the parsed tree of ACDSee's categories, if the packet has one."""
    for text in packet[CATEGORIES][:1]:
        # ACDSee leaves the ampersands in names as they are.
        escaped = re.sub(r"&(?!#?\w+;)", "&amp;", text)
        try:
            yield etree.fromstring(escaped.encode(), etree.XMLParser(resolve_entities=False))
        except etree.XMLSyntaxError as error:
            raise UnreadableImage(f"its ACDSee categories are damaged ({error.msg})") from None


def _path(category: etree._Element) -> str:
    lineage = [category, *category.iterancestors("Category")]
    return LEVEL_MARK.join(one.text or "" for one in reversed(lineage))


def _assigned(tree: etree._Element, packet: Packet) -> dict[etree._Element, str]:
    """Return the keyword for each of ACDSee's categories that is assigned to the photo.

    The tree may be wrong, because digiKam hangs a level under the first category with its parent's
    name, in whichever branch. The list that it writes for Media Pro at the same time has the true
    paths.
    """
    true_paths, keywords = packet[_MEDIA_PRO], {}
    for category in tree.iterfind(".//Category[@Assigned='1']"):
        path = _path(category)
        namesakes = [text for text in true_paths if last_name(text) == last_name(path)]
        keywords[category] = min(
            namesakes, key=lambda text: (is_suggestion(text), text != path), default=path
        )
    return keywords


def _prune(
    tree: etree._Element, assigned: dict[etree._Element, str], is_unwanted: Callable[[str], bool]
) -> None:
    """Remove the unwanted keywords from ACDSee's XML tree of categories, in place.

    A person's keyword that hangs under the branch for suggestions is moved to the top level.
    """
    for category, keyword in assigned.items():
        if is_unwanted(keyword):
            category.set("Assigned", "0")
        elif is_suggestion(_path(category)) and not is_suggestion(keyword):
            tree.append(category)
    for category in reversed(tree.findall(".//Category")):
        if category.get("Assigned") != "1" and not len(category):
            category.getparent().remove(category)
