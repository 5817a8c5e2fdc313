"""A picture of four coloured quarters, and ways to save it."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from PIL import Image, ImageCms

from annotate_dask.images.decode import decode

COLOURS = np.array([[(220, 40, 40), (40, 180, 60)], [(40, 60, 200), (230, 220, 90)]], np.uint8)
RGB = COLOURS.repeat(32, axis=0).repeat(48, axis=1)
PHOTO = Image.fromarray(RGB)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8))
HEIC = (Path(__file__).parents[1] / "images/data/turned.heic").read_bytes()
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF"]
TAGGABLE = ["JPEG", "PNG", "WEBP", "TIFF"]
#: How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.swapaxes(0, 1),
    6: np.rot90(RGB),
    7: RGB[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(RGB, -1),
}
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
#: A profile whose first channel is sRGB's blue, and whose third is its red.
SWAPPED = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


def save(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def exif(orientation=1, description=None):
    tags = Image.Exif()
    tags.update({274: orientation} | ({270: description} if description else {}))
    return tags.tobytes()


def png_chunk(name, content):
    body = name + content
    return len(content).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)


def quarters(picture):
    height, width, _ = picture.rgb.shape
    return picture.rgb[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


def assert_is_the_photo(data, atol=5):
    for max_side, shape in [(None, (64, 96, 3)), (24, (16, 24, 3))]:
        picture = decode(data, max_side)
        assert (picture.width, picture.height) == (96, 64)
        assert (picture.rgb.shape, picture.rgb.dtype) == (shape, np.uint8)
        assert_allclose(quarters(picture), COLOURS, atol=atol)


def box(name, *contents):
    return (8 + sum(map(len, contents))).to_bytes(4) + name + b"".join(contents)


def box_in(data, name):
    start = data.index(name) - 4
    return data[start : start + int.from_bytes(data[start : start + 4])]


def nclx(primaries, curve):
    return box(b"colr", b"nclx", struct.pack(">3HB", primaries, curve, 6, 0x80))


def heif(format, *properties, exif=None, xmp=None, coding=b"", grid=None, size=(64, 96)):
    """`STORED[6]` as AVIF or HEIC, with these property boxes. A `grid` repeats it as its tiles.

    `xmp` is stored as it is given, and is declared to be compressed with `coding`.
    """
    if format == "HEIC":  # There is no encoder for it, so its coded picture is borrowed.
        source, kind, setup = HEIC, b"hvc1", b"hvcC"
        coded = box_in(HEIC, b"mdat")[8:].partition(b"\0\0\0\6Exif")[0]
    else:
        source, kind, setup = save(Image.fromarray(STORED[6]), "AVIF", quality=95), b"av01", b"av1C"
        coded = box_in(source, b"mdat")[8:]
    rows, columns = grid or (1, 1)
    whole = struct.pack(">2I", size[0] * columns, size[1] * rows)
    boxes = [box_in(source, setup), box(b"ispe", bytes(4), struct.pack(">2I", *size))]
    boxes += [box(b"ispe", bytes(4), whole), *properties]
    own = [0x80 | place for place in range(3, len(boxes) + 1)]
    items, references = [(kind, coded, [0x81, *own])], []
    if grid:
        items = [(b"grid", bytes([0, 1, rows - 1, columns - 1]) + whole, own)]
        items += [(kind, coded, [0x81, 2])] * (rows * columns)
        references += [box(b"dimg", shorts(1, rows * columns, *range(2, len(items) + 1)))]
    if exif:
        items += [(b"Exif", (6).to_bytes(4) + exif, [])]
        references += [box(b"cdsc", shorts(len(items), 1, 1))]
    if xmp:
        items += [(b"mime\0application/rdf+xml\0" + coding, xmp, [])]
        references += [box(b"cdsc", shorts(len(items), 1, 1))]

    def head(start):
        places, kinds, uses = [], [], []
        for item, (kind, content, used) in enumerate(items, 1):
            places += [shorts(item, 0, 1) + struct.pack(">2I", start, len(content))]
            kinds += [box(b"infe", b"\2\0\0\0", shorts(item, 0), kind, b"\0")]
            uses += [shorts(item) + bytes([len(used), *used])]
            start += len(content)
        return box_in(source, b"ftyp") + box(
            b"meta",
            bytes(4),
            box_in(source, b"hdlr"),
            box(b"pitm", shorts(0, 0, 1)),
            box(b"iloc", shorts(0, 0, 0x4400, len(items)), *places),
            box(b"iinf", shorts(0, 0, len(items)), *kinds),
            box(b"iref", bytes(4), *references),
            box(b"iprp", box(b"ipco", *boxes), box(b"ipma", shorts(0, 0, 0, len(items)), *uses)),
        )

    return head(len(head(0)) + 8) + box(b"mdat", *(content for _, content, _ in items))


def shorts(*numbers):
    return struct.pack(f">{len(numbers)}H", *numbers)
