"""An XMP packet whose lists can be read and changed, while all else in it stays."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lxml import etree

from annotate_dask.errors import UnreadableImage

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_BLANK = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>"""
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Field(NamedTuple):
    prefix: str
    namespace: str
    name: str

    @property
    def tag(self) -> str:
        return f"{{{self.namespace}}}{self.name}"


def xml_text(text: str) -> str:
    """`text` without the control characters that XML cannot hold."""
    return _NOT_IN_XML.sub("", text)


class Packet:
    def __init__(self, data: bytes = b"") -> None:
        # Lightroom keeps masks of many megabytes in single attributes.
        parser = etree.XMLParser(resolve_entities=False, huge_tree=True, strip_cdata=False)
        try:
            self._tree = etree.fromstring(data.strip() or _BLANK, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise UnreadableImage(f"its XMP is damaged ({error.msg})") from None
        found = list(self._tree.iter(f"{_RDF}RDF"))
        if not found or self._tree.docinfo.doctype:
            raise UnreadableImage("holds XML that is not XMP")
        self._rdf = found[0]

    def __getitem__(self, field: Field) -> list[str]:
        """A list's items. Some programs write a single one as plain text, or as an attribute."""
        texts = [description.get(field.tag) for description in self._descriptions()]
        for element in self._elements(field):
            texts += [_text(item) for item in element.findall(f"*/{_RDF}li") or [element]]
        return [text.strip() for text in texts if text and text.strip()]

    def __setitem__(self, field: Field, texts: Sequence[str]) -> None:
        """Items that stay keep their place and qualifiers. An emptied field is taken out."""
        missing = Counter(texts)
        if missing == Counter(self[field]):
            return
        for description in self._descriptions():
            description.attrib.pop(field.tag, None)
        for element in list(self._elements(field)):
            for item in element.findall(f"*/{_RDF}li"):
                if missing[_text(item)] > 0:
                    missing[_text(item)] -= 1
                else:
                    _remove(item)
            if element.find(f"*/{_RDF}li") is None:
                _remove(element)
        for text in missing.elements():
            _append(self._list(field), f"{_RDF}li").text = text

    def is_blank(self) -> bool:
        return all(len(d) == 0 and set(d.attrib) <= {f"{_RDF}about"} for d in self._rdf)

    def to_bytes(self) -> bytes:
        return bytes(etree.tostring(self._tree, encoding="UTF-8", xml_declaration=True)) + b"\n"

    def _descriptions(self) -> list[etree._Element]:
        """Those of the photo itself: deeper ones describe its ingredients and presets."""
        return list(self._rdf.findall(f"{_RDF}Description"))

    def _elements(self, field: Field) -> Iterator[etree._Element]:
        return (element for d in self._descriptions() for element in d.findall(field.tag))

    def _list(self, field: Field) -> etree._Element:
        for element in self._elements(field):
            return element.find(f"*/{_RDF}li").getparent()
        if not self._descriptions():
            _append(self._rdf, f"{_RDF}Description").set(f"{_RDF}about", "")
        element = _append(self._descriptions()[0], field.tag, {field.prefix: field.namespace})
        return _append(element, f"{_RDF}Bag")


def _text(element: etree._Element) -> str:
    return "".join(element.itertext()).strip()


def _append(
    parent: etree._Element, tag: str, namespaces: dict[str, str] | None = None
) -> etree._Element:
    """A new last child, on a line of its own."""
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
