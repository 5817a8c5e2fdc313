"""Decoding and identity, on a picture of four coloured quarters."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image, ImageCms, ImageFile, PngImagePlugin

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.decoding import decode
from annotate_dask.images.identity import picture_id

COLOURS = np.array([[(220, 40, 40), (40, 180, 60)], [(40, 60, 200), (230, 220, 90)]], np.uint8)
RGB = COLOURS.repeat(32, axis=0).repeat(48, axis=1)
PHOTO = Image.fromarray(RGB)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8))
HEIC = (Path(__file__).parent / "data/turned.heic").read_bytes()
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


@pytest.mark.parametrize("format", FORMATS)
def test_formats(format):
    assert_is_the_photo(save(PHOTO, format))


def test_heic_is_turned_once():
    assert_is_the_photo(HEIC)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("format", [*TAGGABLE, "AVIF"])
def test_orientations(format, orientation):
    assert_is_the_photo(save(Image.fromarray(STORED[orientation]), format, exif=exif(orientation)))


def test_orientation_after_the_pixels_of_a_png():
    plain = save(Image.fromarray(STORED[6]), "PNG")
    turned = plain[:-12] + png_chunk(b"eXIf", exif(6)[6:]) + plain[-12:]
    assert_is_the_photo(turned)
    assert picture_id(turned) != picture_id(plain)


@pytest.mark.parametrize(
    "options", [{"exif": b"Exif\0\0junk"}, {"exif": exif(0)}, {"icc_profile": b"junk"}]
)
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_damaged_metadata_is_ignored(format, options):
    assert_is_the_photo(save(PHOTO, format, **options))


@pytest.mark.parametrize("format", [*TAGGABLE, "AVIF"])
def test_colour_profile(format):
    assert_is_the_photo(save(Image.fromarray(RGB[..., ::-1]), format, icc_profile=SWAPPED))


@pytest.mark.parametrize(
    ("mode", "format"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("LAB", "TIFF"), ("P", "PNG"), ("RGBA", "PNG")],
)
def test_colour_modes(mode, format):
    image = PHOTO.convert(mode, palette=Image.Palette.ADAPTIVE)
    assert_is_the_photo(save(image, format), atol=10 if mode == "LAB" else 5)


@pytest.mark.parametrize("order", "<>")
def test_16_bit_colour(order):
    tifffile.imwrite(file := io.BytesIO(), RGB * np.uint16(257), byteorder=order)
    assert_is_the_photo(file.getvalue(), atol=0)


@pytest.mark.parametrize(
    ("dtype", "white", "format"),
    [
        *[("u1", 255, "JPEG"), ("u1", 255, "PNG"), ("<u2", 65535, "PNG")],
        *[(">u2", 65535, "TIFF"), ("i4", 65535, "TIFF"), ("f4", 1, "TIFF")],
    ],
)
def test_grey_is_the_same_at_any_depth(dtype, white, format):
    grey = Image.fromarray((RGB[..., 1] * (white / 255)).astype(dtype))
    assert_allclose(quarters(decode(save(grey, format))), COLOURS[..., [1, 1, 1]], atol=1)


@pytest.mark.parametrize(
    ("mode", "colour", "options", "expected"),
    [
        ("RGBA", (200, 0, 0, 128), {}, (227, 127, 127)),
        ("LA", (0, 0), {}, (255, 255, 255)),
        ("P", 0, {"transparency": 0}, (255, 255, 255)),
        ("RGB", (1, 2, 3), {"transparency": (1, 2, 3)}, (255, 255, 255)),
        ("1", 1, {}, (255, 255, 255)),
    ],
)
def test_one_pixel_on_white(mode, colour, options, expected):
    picture = decode(save(Image.new(mode, (1, 1), colour), "PNG", **options), max_side=100)
    assert_allclose(picture.rgb, [[expected]], atol=1)


@pytest.mark.parametrize("format", ["GIF", "TIFF", "WEBP", "PNG", "MPO"])
def test_first_page_or_frame(format):
    second = Image.new("RGB", PHOTO.size)
    assert_is_the_photo(save(PHOTO, format, save_all=True, append_images=[second]), atol=8)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_panorama_is_averaged_and_keeps_a_row(format):
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (3, 10_000)))
    picture = decode(save(stripes, format), max_side=100)
    assert (picture.width, picture.height, picture.rgb.shape) == (20_000, 3, (1, 100, 3))
    assert_allclose(picture.rgb, 127, atol=3)


@pytest.mark.parametrize("kept", [0.5, 0.95])
@pytest.mark.parametrize("format", [*FORMATS, "HEIC"])
def test_truncated(format, kept):
    data = HEIC if format == "HEIC" else save(NOISE, format)
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(data[: int(kept * len(data))], max_side=16)


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_that_lost_its_middle(mode, options):
    data = save(NOISE.convert(mode), "JPEG", **options)
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(data[: len(data) // 2] + data[-2:], max_side=16)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_block_of_zeros_from_a_failing_disk(format):
    data = save(NOISE, format, quality=95)
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(data[:4096] + bytes(4096) + data[8192:])


def test_a_jpeg_may_have_spare_bytes():
    assert_is_the_photo(save(PHOTO, "JPEG")[:-2] + bytes(40) + b"\xff\xd9trailer")


def png_claiming(width, height):
    header = png_chunk(b"IHDR", struct.pack(">II5B", width, height, 8, 2, 0, 0, 0))
    data = save(PHOTO, "PNG")
    return data[:8] + header + data[8 + len(header) :]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("function", [decode, picture_id])
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        pytest.param(b"", "the file is empty", id="empty"),
        pytest.param(b"<html>Not found</html>", "not an image", id="text"),
        pytest.param(png_claiming(25_000, 20_001), "limit of 500 megapixels", id="just over"),
        pytest.param(png_claiming(100_000, 100_000), "limit of 500 megapixels", id="far over"),
    ],
)
def test_refused_from_the_header(function, data, reason):
    with pytest.raises(UnreadableImage, match=reason):
        function(data)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_ten_gigapixels_are_refused_under_a_memory_cap():
    program = (
        "import psutil, resource, sys; from annotate_dask.images.decoding import decode;"
        "cap = psutil.Process().memory_info().vms + (100 << 20);"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap)); decode(sys.stdin.buffer.read())"
    )
    header = png_claiming(100_000, 100_000)
    done = subprocess.run([sys.executable, "-c", program], input=header, capture_output=True)
    assert b"limit of 500 megapixels" in done.stderr.splitlines()[-1]


def test_the_limit_admits_large_panoramas():
    assert len(picture_id(png_claiming(25_000, 20_000))) == 32


@pytest.mark.parametrize("format", TAGGABLE)
def test_identity_ignores_tags_and_decodes_nothing(format, monkeypatch):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<x>sky</x>")
    tags = {"exif": exif(description="sky"), "xmp": b"<x>sky</x>", "comment": b"\xff\xd9"}
    plain, tagged = save(NOISE, format), save(NOISE, format, pnginfo=text, **tags)
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")
    assert b"sky" in tagged
    assert picture_id(plain) == picture_id(tagged)


@pytest.mark.parametrize("format", [*TAGGABLE, "AVIF"])
def test_identity_follows_pixels_orientation_and_profile(format):
    retouched = PHOTO.copy()
    retouched.paste("black", (88, 56, 96, 64))
    files = [
        save(PHOTO, format),
        save(retouched, format),
        save(PHOTO, format, exif=exif(3)),
        save(PHOTO, format, icc_profile=SWAPPED),
    ]
    assert len(set(map(picture_id, files))) == 4
