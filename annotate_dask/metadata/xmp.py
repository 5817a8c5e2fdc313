"""Reading and editing single fields of an XMP packet, while all else in it stays as it is."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Literal, NamedTuple

from lxml import etree

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import limits

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_XML = "{http://www.w3.org/XML/1998/namespace}"
_BLANK = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>"""
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
#: Control characters, raw or escaped, which cameras and pasted text bring in. Like Adobe's toolkit,
#: we read each as a space.
_CONTROLS = re.compile(
    rb"(?i)[\0-\x08\x0b\x0c\x0e-\x1f]|&#x0*([0-8bcef]|1[\da-f]);|&#0*([0-8]|1[124-9]|2\d|3[01]);"
)


class Field(NamedTuple):
    """The name and type of one XMP property, such as ``dc:subject``.

    Its `kind` is RDF's unordered list (Bag), its ordered list (Seq), or a single text.
    """

    prefix: str
    namespace: str
    name: str
    kind: Literal["Bag", "Seq", "text"] = "Bag"

    @property
    def tag(self) -> str:
        """The field's qualified name as lxml spells it: ``{namespace}name``."""
        return f"{{{self.namespace}}}{self.name}"


def xml_text(text: str) -> str:
    """Return `text` without the control characters that XML cannot hold."""
    return _NOT_IN_XML.sub("", text)


class Packet:
    """An XMP document, which maps each `Field` to a list of texts.

    Empty `data` gives a blank packet. Raises `UnreadableImage` if the data is damaged, is not XMP,
    or is over a limit.
    """

    def __init__(self, data: bytes = b"") -> None:
        limits.XMP.check(len(data))
        limits.check_xml(data)
        try:
            self._tree = _parse(data)
        except (etree.XMLSyntaxError, UnicodeDecodeError) as error:
            raise UnreadableImage(f"its XMP is damaged ({getattr(error, 'msg', error)})") from None
        if data.count(b"=") > limits.XML_ATTRIBUTES.most:
            limits.XML_ATTRIBUTES.check(max(len(tag.attrib) for tag in self._tree.iter("{*}*")))
        found = list(self._tree.iter(f"{_RDF}RDF"))
        if not found or self._tree.docinfo.doctype:
            raise UnreadableImage("holds XML that is not XMP")
        self._rdf = found[0]
        self._tags: set[str] | None = None

    def __getitem__(self, field: Field) -> list[str]:
        """Return a field's items, without blank ones. A missing field gives an empty list.

        Some programs write a list of one item as plain text or as an attribute, so those count too.
        """
        if field.tag not in self._present():
            return []
        texts = [description.get(field.tag) for description in self._descriptions()]
        for element in self._elements(field):
            limits.KEYWORDS.check(len(items := element.findall(f"*/{_RDF}li")))
            texts += map(_text, items or [element])
        return [text.strip() for text in texts if text and text.strip()]

    def __contains__(self, field: Field) -> bool:
        """Return whether the packet has the field, even as a list that is empty on purpose.

        ExifTool writes such a list with one blank item.
        """
        has_item = (e.find(f"*/{_RDF}li") is not None for e in self._elements(field))
        return field.tag in self._present() and (any(has_item) or bool(self[field]))

    def __setitem__(self, field: Field, texts: Sequence[str]) -> None:
        """Set a field's items, and remove the field if none is left.

        Items that stay, and blank ones, keep their place and their qualifiers, such as a language.
        """
        missing = Counter(texts)
        if missing == Counter(self[field]):
            return
        for description in self._descriptions():
            description.attrib.pop(field.tag, None)
        for element in list(self._elements(field)):
            for item in element.findall(f"*/{_RDF}li"):
                if missing[_text(item)] > 0:
                    missing[_text(item)] -= 1
                elif _text(item):
                    _remove(item)
            if element.find(f"*/{_RDF}li") is None:
                _remove(element)
        for text in missing.elements():
            self._new_item(field).text = text
        self._tags = None

    def copy(self) -> Packet:
        return Packet(self.to_bytes())

    def update(self, other: Packet) -> None:
        """Copy every field of `other` into this packet, replacing any of the same name."""
        descriptions = [d for d in other._descriptions() if _field_tags(d)]
        self._drop({tag for description in descriptions for tag in _field_tags(description)})
        for description in self._descriptions() if descriptions else ():
            if not _field_tags(description):
                _remove(description)
        for description in map(deepcopy, descriptions):
            description.set(f"{_RDF}about", "")
            self._rdf.append(description)
        self._tags = None

    def drop_namespace(self, namespace: str) -> None:
        """Remove all the fields of a namespace, and its declaration."""
        self._drop({tag for tag in self._present() if tag.startswith(f"{{{namespace}}}")})
        declared = {pair for element in self._tree.iter("{*}*") for pair in element.nsmap.items()}
        others = [prefix for prefix, uri in declared if prefix and uri != namespace]
        etree.cleanup_namespaces(self._tree, keep_ns_prefixes=others)

    def content(self) -> list[tuple[str, str]]:
        """Return every value with the path of its field, sorted, for comparing packets.

        The result is the same in whichever of RDF's many forms the packet is written.
        """
        return sorted(value for d in self._descriptions() for value in _values(d, ""))

    def to_bytes(self) -> bytes:
        """Return the packet as an XML document in UTF-8."""
        return bytes(etree.tostring(self._tree, encoding="UTF-8", xml_declaration=True)) + b"\n"

    def _present(self) -> set[str]:
        """Return the tags of the packet's fields.

        They are cached because most fields that are asked for are absent, and each search is slow.
        """
        if self._tags is None:
            self._tags = {tag for d in self._descriptions() for tag in _field_tags(d)}
        return self._tags

    def _descriptions(self) -> list[etree._Element]:
        """Return the top-level descriptions, which are about the photo itself.

        Deeper ones describe the files and presets that it was made from.
        """
        return list(self._rdf.iterchildren(f"{_RDF}Description"))

    def _elements(self, field: Field) -> Iterator[etree._Element]:
        return (
            element for d in self._descriptions() for element in list(d.iterchildren(field.tag))
        )

    def _drop(self, tags: set[str]) -> None:
        self._tags = None
        for description in self._descriptions():
            for tag in tags:
                description.attrib.pop(tag, None)
            for element in [child for child in description if child.tag in tags]:
                _remove(element)

    def _new_item(self, field: Field) -> etree._Element:
        for element in self._elements(field):
            return _append(element.find(f"*/{_RDF}li").getparent(), f"{_RDF}li")
        if not self._descriptions():
            _append(self._rdf, f"{_RDF}Description").set(f"{_RDF}about", "")
        element = _append(self._descriptions()[0], field.tag, {field.prefix: field.namespace})
        if field.kind == "text":
            return element
        return _append(_append(element, f"{_RDF}{field.kind}"), f"{_RDF}li")


def _parse(data: bytes) -> etree._ElementTree:
    # XMP, like JSON, is in UTF-8, -16 or -32 and starts with an ASCII character, so JSON's
    # detection of the encoding works for it.
    encoding = json.detect_encoding(data)
    is_wide = not encoding.startswith("utf-8")
    narrow = data.decode(encoding).encode() if is_wide else data
    parser = etree.XMLParser(
        encoding="utf-8" if is_wide else None,
        resolve_entities=False,
        huge_tree=True,  # Lightroom keeps masks of many megabytes in single attributes.
        strip_cdata=False,
    )
    return etree.fromstring(_CONTROLS.sub(b" ", narrow).strip() or _BLANK, parser).getroottree()


def _field_tags(description: etree._Element) -> list[str]:
    tags = [*description.attrib, *(child.tag for child in description.iterchildren("{*}*"))]
    return [tag for tag in tags if not tag.startswith((_RDF, _XML))]


def _values(element: etree._Element, path: str) -> Iterator[tuple[str, str]]:
    def below(tag: str) -> str:
        return path if tag.startswith(_RDF) else f"{path}/{tag.rpartition('}')[2]}"

    for tag, value in element.attrib.items():
        is_syntax = tag.startswith((_RDF, _XML, "about")) and tag != f"{_RDF}resource"
        if value.strip() and not is_syntax:
            yield below(tag), value.strip()
    children = list(element.iterchildren("{*}*"))
    if not children and (text := _text(element)):
        yield path, text
    for child in children:
        yield from _values(child, below(child.tag))


def _text(element: etree._Element) -> str:
    return "".join(element.itertext()).strip()


def _append(
    parent: etree._Element, tag: str, namespaces: dict[str, str] | None = None
) -> etree._Element:
    """Add a last child to `parent`, indented on a line of its own, and return it."""
    indent = "\n" + " " * len(list(parent.iterancestors()))
    if len(parent):
        parent[-1].tail = indent + " "
    else:
        parent.text = indent + " "
    child = etree.SubElement(parent, tag, nsmap=namespaces)
    child.tail = indent
    return child


def _remove(element: etree._Element) -> None:
    parent, previous = element.getparent(), element.getprevious()
    if previous is None:
        parent.text = element.tail
    else:
        previous.tail = element.tail
    parent.remove(element)
