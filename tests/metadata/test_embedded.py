"""Finding the metadata within files of each format."""

import io
import random
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from annotate_dask.metadata import embedded
from annotate_dask.metadata.embedded import Embedded, embedded_metadata
from photo_files import bag, dng, exiftool, write_tags, xmp

RGB = np.zeros((16, 24, 3), np.uint8)
PACKET = xmp(bag("dc:subject", "boat"))
IPTC = b"\x1c\x02\x00\x00\x02\x00\x04\x1c\x02\x19\x00\x04boat\x1c\x02\x19\x00\x03sky"
WITH_IPTC = ("a.jpg", "a.png", "a.tif", "big-endian.tif", "a.dng")
WITH_EXIF = (*WITH_IPTC, "a.webp", "a.avif", "a.heic")
NAMES = (*WITH_EXIF, "a.gif")


def keyword_blocks(data):
    """Without what only the search filters read."""
    return embedded_metadata(data)._replace(iptc_others={}, exif=b"")


def saved(kind, **options):
    Image.fromarray(RGB).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    for name in set(NAMES) - {"a.dng", "a.heic", "big-endian.tif"}:
        Image.fromarray(RGB).save(folder / name)
    (folder / "a.dng").write_bytes(dng(RGB))
    tifffile.imwrite(folder / "big-endian.tif", RGB, byteorder=">")
    shutil.copy(Path(__file__).parents[1] / "images/data/turned.heic", folder / "a.heic")
    iptc = ["-iptc:codedcharacterset=utf8", "-iptc:keywords=небо", "-iptc:keywords=sea"]
    write_tags(
        {
            folder / name: [
                *("-m", "-xmp:subject=空"),
                *iptc * (name in WITH_IPTC),
                *["-xpkeywords=лес; Ā"] * (name in WITH_EXIF),
            ]
            for name in NAMES
        }
    )
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_what_exiftool_writes_is_found(tagged, name):
    found = embedded_metadata((tagged / name).read_bytes())
    assert found.xmp == (exiftool("-b", "-xmp", tagged / name),)
    assert found.iptc == ("небо".encode(), b"sea") * (name in WITH_IPTC)
    assert found.iptc_is_utf8 == (name in WITH_IPTC)
    assert found.windows == "лес; Ā" * (name in WITH_EXIF)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF"])
def test_a_file_may_have_none(kind):
    assert keyword_blocks(saved(kind)) == Embedded()


@pytest.mark.filterwarnings("ignore::UserWarning:PIL.TiffImagePlugin")
@pytest.mark.parametrize("name", NAMES)
def test_damage_is_no_error(tagged, name):
    data, rng = (tagged / name).read_bytes(), random.Random(0)
    for _ in range(150):
        damaged = bytearray(data[: rng.choice([len(data), rng.randrange(len(data))])])
        for place in rng.sample(range(min(len(damaged), 600)), min(len(damaged), 4)):
            damaged[place] = rng.choice([0, 255, rng.randrange(256)])
        assert isinstance(embedded_metadata(bytes(damaged)), Embedded)


def test_a_damaged_block_hides_no_other(tagged):
    data = (tagged / "a.jpg").read_bytes()
    start = data.index(b"Exif\0\0") + 10
    damaged = data[:start] + b"\xff" * 4 + data[start + 4 :]
    assert keyword_blocks(damaged) == keyword_blocks(data)._replace(windows="")


def test_metadata_that_is_spread_over_jpeg_segments(tmp_path):
    words = [f"{number:060}" for number in range(1200)]
    (path := tmp_path / "a.jpg").write_bytes(saved("JPEG"))
    exiftool(*(f"-{tag}={w}" for w in words for tag in ("xmp:subject", "iptc:keywords")), path)
    found = embedded_metadata(path.read_bytes())
    main, extension = found.xmp
    assert b"HasExtendedXMP" in main
    assert [part[:60].decode() for part in extension.split(b"<rdf:li>")[1:]] == words
    assert found.iptc == tuple(word.encode() for word in words)
    digest = main.partition(b"HasExtendedXMP>")[2][:32]
    assert len(embedded_metadata(path.read_bytes().replace(digest, b"0" * 32, 1)).xmp) == 1


def resource(number, content, name=b""):
    named = bytes([len(name)]) + name + bytes(1 - len(name) % 2)
    sized = len(content).to_bytes(4) + content + bytes(len(content) % 2)
    return b"8BIM" + number.to_bytes(2) + named + sized


RESOURCES = resource(0x0425, b"odd", b"name") + resource(0x0404, IPTC, b"x")
EXIF = Image.Exif()
EXIF[0x9C9E] = "boat".encode("utf-16-le")


def png(chunk_name, key, text, *, late=False):
    start = {b"tEXt": b"", b"zTXt": b"\0", b"iTXt": b"\1\0en\0key\0"}[chunk_name]
    body = chunk_name + key + b"\0" + start + (zlib.compress(text) if start else text)
    chunk = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    data, place = saved("PNG"), -12 if late else 33
    return data[:place] + chunk + data[place:]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("chunk_name", [b"tEXt", b"zTXt", b"iTXt"])
@pytest.mark.parametrize(
    ("kind", "profile", "expected"),
    [
        ("xmp", PACKET, Embedded((PACKET,))),
        ("APP1", b"http://ns.adobe.com/xap/1.0/\0" + PACKET, Embedded((PACKET,))),
        ("iptc", IPTC, Embedded(iptc=(b"boat", b"sky"))),
        ("iptc", RESOURCES, Embedded(iptc=(b"boat", b"sky"))),
        ("8bim", RESOURCES + resource(0x0424, PACKET), Embedded((PACKET,), (b"boat", b"sky"))),
        ("exif", EXIF.tobytes(), Embedded(windows="boat")),
        ("APP1", EXIF.tobytes()[6:], Embedded(windows="boat")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_raw_profiles_of_png(kind, profile, expected, chunk_name, late):
    text = f"\n{kind}\n{len(profile):8}\n" + profile.hex("\n", -36) + "\n"
    data = png(chunk_name, f"Raw profile type {kind}".encode(), text.encode(), late=late)
    assert keyword_blocks(data) == expected


def test_a_long_png_text_is_read_up_to_the_limit(monkeypatch):
    packet = PACKET + b" " * 5_000_000
    data = png(b"iTXt", b"XML:com.adobe.xmp", packet, late=True)
    assert embedded_metadata(data).xmp == (packet,)
    monkeypatch.setattr(embedded, "MAX_TEXT_BYTES", 100)
    assert embedded_metadata(data).xmp == (packet[:100],)


def test_xmp_that_cannot_be_unpacked_does_not_look_absent():
    data = png(b"zTXt", b"XML:com.adobe.xmp", PACKET)
    (packet,) = embedded_metadata(data.replace(b"xmp\0\0x", b"xmp\0\0?")).xmp
    assert b"boat" not in packet


def tiff(*tags, **options):
    tifffile.imwrite(file := io.BytesIO(), RGB, extratags=tags, **options)
    return file.getvalue()


def tag(number, content):
    return number, "B", len(content), content


def test_the_places_within_tiff():
    assert embedded_metadata(tiff(tag(700, PACKET + b"\0"), bigtiff=True)).xmp == (PACKET,)
    copy = tag(34377, RESOURCES + resource(0x0424, b"<old/>"))
    assert embedded_metadata(tiff(copy, tag(33723, IPTC[:14]))).iptc == (b"boat", b"sky")
    edited = tiff(copy, tag(700, PACKET), tag(33723, b"\x1c\x02\x19\x80\x02\x00\x04lake"))
    assert keyword_blocks(edited) == Embedded((PACKET,), (b"lake", b"boat", b"sky"))


def test_raw_files_that_are_not_quite_tiff():
    plain = tiff(tag(700, PACKET), tag(33723, IPTC), tag(40094, EXIF[0x9C9E]))
    jpeg = saved("JPEG", xmp=PACKET, exif=EXIF)
    olympus = b"IIRO" + plain[4:]
    minolta = b"\0MRM\0\0\0\0\0TTW" + len(plain).to_bytes(4) + plain
    canon = b"\0\0\0\x0cftypcrx " + (len(plain) + 8).to_bytes(4) + b"CMT1" + plain
    for data in (olympus, minolta, canon):
        assert keyword_blocks(data) == Embedded((PACKET,), (b"boat", b"sky"), False, "boat")
    fujifilm = b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">II", 92, len(jpeg)) + jpeg
    assert keyword_blocks(fujifilm) == Embedded((PACKET,), windows="boat")
    (found,) = embedded_metadata(b"II\x1a\0\0\0HEAPCCDR" + bytes(99) + PACKET).xmp
    assert found == b"\n".join(PACKET.split(b"\n")[1:-1])


def box(name, *parts):
    content = b"".join(parts)
    return (len(content) + 8).to_bytes(4) + name + content


def test_the_xmp_of_a_gain_map_is_not_the_photos():
    packed, mime = zlib.compress(PACKET), b"mime\0application/rdf+xml\0"
    items = {2: (7, 0, 6, b""), 3: (1, 6, len(packed), b"deflate\0")}
    descriptions, references, locations = [], [], []
    for number, (image, start, size, encoding) in items.items():
        descriptions.append(box(b"infe", struct.pack(">B3xH2x", 2, number), mime, encoding))
        references.append(box(b"cdsc", struct.pack(">HHH", number, 1, image)))
        locations.append(struct.pack(">HH2xHII", number, 1, 1, start, size))
    data = box(b"ftyp", b"heic") + box(
        b"meta",
        bytes(4),
        box(b"pitm", struct.pack(">4xH", 1)),
        box(b"iinf", struct.pack(">4xH", 2), *descriptions),
        box(b"iref", bytes(4), *references),
        box(b"iloc", struct.pack(">B3xBxH", 1, 0x44, 2), *locations),
        box(b"idat", b"<map/>", packed),
    )
    assert embedded_metadata(data).xmp == (PACKET,)
