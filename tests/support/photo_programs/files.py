"""A photo's metadata as plain values, and the bytes that hold them.

A file is a dict from names such as `dc:subject` to a text, a list or a dict. Its IPTC keywords
are under `IPTC`. Like real programs, the models write each packet anew, in their own layout.
"""

import struct
from xml.sax.saxutils import escape

from lxml import etree

FLAT, LIGHTROOM, DIGIKAM = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"
WINDOWS, MEDIA_PRO = "MicrosoftPhoto:LastKeywordXMP", "mediapro:CatalogSets"
ACDSEE, IPTC = "acdsee:categories", "IPTC"
KEYWORD_FIELDS = (FLAT, LIGHTROOM, DIGIKAM, WINDOWS, MEDIA_PRO, ACDSEE, IPTC)
RATING, TITLE, FACES, DATE = "xmp:Rating", "dc:title", "mwg-rs:Regions", "xmp:MetadataDate"
TAKEN, DIGITISED, ORIENTATION = "exif:DateTimeOriginal", "xmp:CreateDate", "tiff:Orientation"

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
# Reading adds to these, so that unknown fields are written back under the prefix that they had.
_PREFIXES = {
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://ns.adobe.com/xap/1.0/": "xmp",
    "http://ns.adobe.com/lightroom/1.0/": "lr",
    "http://ns.adobe.com/camera-raw-settings/1.0/": "crs",
    "http://www.digikam.org/ns/1.0/": "digiKam",
    "http://ns.microsoft.com/photo/1.0/": "MicrosoftPhoto",
    "http://ns.iview-multimedia.com/mediapro/1.0/": "mediapro",
    "http://ns.acdsee.com/iptc/1.0/": "acdsee",
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://ns.adobe.com/tiff/1.0/": "tiff",
    "http://darktable.sf.net/": "darktable",
    "http://www.metadataworkinggroup.com/schemas/regions/": "mwg-rs",
}
_XMP_START, _IPTC_START = b"http://ns.adobe.com/xap/1.0/\0", b"Photoshop 3.0\0"
_IPTC_RESOURCE, _IPTC_KEYWORD, _IPTC_IS_UTF8 = b"8BIM\4\4", b"\x1c\2\x19", b"\x1c\1\x5a\0\3\x1b%G"


def read_packet(data):
    descriptions = etree.fromstring(data).find(f".//{{{_RDF}}}RDF")
    return {name: value for one in descriptions for name, value in _fields(one).items()}


def write_packet(fields):
    body = "".join(_element(name, value) for name, value in fields.items() if name != IPTC)
    names = "".join(f' xmlns:{p}="{uri}"' for uri, p in _PREFIXES.items() if f"<{p}:" in body)
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}">'
        f'<rdf:Description rdf:about=""{names}>{body}</rdf:Description>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def read_jpeg(data):
    """Its metadata, and the rest of the file."""
    fields, rest, at = {}, data[:2], 2
    while data[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        content = data[at + 4 : end]
        if content.startswith(_XMP_START):
            fields |= read_packet(content.removeprefix(_XMP_START))
        elif not content.startswith(_IPTC_START):
            rest += data[at:end]
        elif keywords := list(_iptc_keywords(content)):
            fields[IPTC] = keywords
        at = end
    return fields, rest + data[at:]


def write_jpeg(fields, picture):
    segments = {}
    if set(fields) - {IPTC}:
        segments[0xE1] = _XMP_START + write_packet(fields)
    if keywords := [keyword.encode() for keyword in fields.get(IPTC, ())]:
        sets = _IPTC_IS_UTF8 + b"".join(_IPTC_KEYWORD + len(k).to_bytes(2) + k for k in keywords)
        padded = sets + b"\0" * (len(sets) % 2)
        segments[0xED] = _IPTC_START + _IPTC_RESOURCE + struct.pack(">HI", 0, len(sets)) + padded
    added = b"".join(struct.pack(">BBH", 0xFF, m, len(s) + 2) + s for m, s in segments.items())
    after_jfif = 4 + int.from_bytes(picture[4:6])
    return picture[:after_jfif] + added + picture[after_jfif:]


def _iptc_keywords(content):
    sets = content.partition(_IPTC_RESOURCE)[2][6:]
    while sets.startswith(b"\x1c"):
        end = 5 + int.from_bytes(sets[3:5])
        if sets.startswith(_IPTC_KEYWORD):
            yield sets[5:end].decode()
        sets = sets[end:]


def _fields(node):
    found = [(tag, node, value) for tag, value in node.attrib.items()]
    found += [(child.tag, child, _value(child)) for child in node]
    return {_name(tag, owner): value for tag, owner, value in found if _RDF not in tag}


def _name(tag, element):
    name = etree.QName(tag)
    prefix = next(prefix for prefix, uri in element.nsmap.items() if uri == name.namespace)
    # ExifTool drops the last slash of Microsoft's namespace, and Exiv2 puts it back.
    uri = name.namespace + "/" * (name.namespace[-1] not in "/#")
    return f"{_PREFIXES.setdefault(uri, prefix)}:{name.localname}"


def _value(element):
    if len(element) == 0:
        return element.text or ""
    if element.get(f"{{{_RDF}}}parseType") == "Resource":
        return _fields(element)
    if element[0].tag == f"{{{_RDF}}}Description":
        return _fields(element[0])
    return [_value(item) for item in element[0]]


def _element(name, value, attributes=""):
    if isinstance(value, dict):
        attributes = ' rdf:parseType="Resource"'
        content = "".join(_element(*field) for field in value.items())
    elif isinstance(value, list):
        kind = {TITLE: "Alt", DIGIKAM: "Seq"}.get(name, "Bag")
        language = ' xml:lang="x-default"' * (kind == "Alt")
        items = "".join(_element("rdf:li", item, language) for item in value)
        content = f"<rdf:{kind}>{items}</rdf:{kind}>"
    else:
        content = escape(value)
    return f"<{name}{attributes}>{content}</{name}>"
