"""Reading the objects in a Pascal VOC annotation, which is one XML file for each image."""

import re
from contextlib import suppress

from lxml import etree

from annotate_dask.errors import InputError
from annotate_dask.io.text import decode_text
from annotate_dask.sources.datasets.annotations import Annotation, numbers, stated_size

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")


def read_voc(data: bytes, encoding: str | None = None) -> list[Annotation]:
    """Return the objects that people have marked. Any other kind of XML file has none.

    Raises `InputError`, to which the caller adds the file's name.
    """
    if not re.search(rb"<annotation[\s>]", data[:4096].replace(b"\0", b"")) and data.strip():
        return []
    root = _parse(data, encoding)
    size = stated_size(root.findtext("{*}size/{*}width"), root.findtext("{*}size/{*}height"))
    annotations = []
    for number, element in enumerate(root.iterfind("{*}object"), start=1):
        if _is_suggested(element):
            continue
        try:
            annotations.append(_annotation(element)._replace(size=size))
        except InputError as error:
            raise InputError(f"object {number}: {error}") from None
    return annotations


def _parse(data: bytes, encoding: str | None) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True)
    with suppress(etree.XMLSyntaxError):
        return etree.fromstring(data, parser)
    # Labelling programs on Windows write the system's own encoding, without declaring it.
    try:
        return etree.fromstring(_DECLARATION.sub("", decode_text(data, encoding)), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"its XML is damaged ({error.msg})") from None


def _is_suggested(element: etree._Element) -> bool:
    origin = _text(element, "origin")
    return origin == "suggested" or (not origin and bool(_text(element, "score")))


def _annotation(element: etree._Element) -> Annotation:
    if not (name := _text(element, "name")):
        raise InputError("it has no name")
    # Roboflow writes an outline as x1, y1, x2 and so on, and LabelMe as a `pt` for each corner.
    points = element.iterfind("{*}polygon//{*}*")
    polygon = numbers(p.text for p in points if re.fullmatch(r"[xy]\d*", etree.QName(p).localname))
    annotation = Annotation(name, outline=(polygon,) if polygon else ())
    if (box := element.find("{*}bndbox")) is None:
        return annotation if polygon else annotation._replace(problem="without a bndbox")
    if missing := [corner for corner in _CORNERS if not _text(box, corner)]:
        raise InputError(f"its bndbox has no {missing[0]}")
    x1, y1, x2, y2 = numbers(_text(box, corner) for corner in _CORNERS)
    # VOC counts pixels from 1, and its boxes include their last.
    left, top = min(x1, x2) - 1, min(y1, y2) - 1
    return annotation._replace(box=(left, top, max(x1, x2) - left, max(y1, y2) - top))


def _text(element: etree._Element, child: str) -> str:
    return (element.findtext(f"{{*}}{child}") or "").strip()
