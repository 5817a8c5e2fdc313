"""Decoding and identity, on a picture of four coloured quarters."""

import io
import re
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, PngImagePlugin

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.decode import decode
from annotate_dask.images.identity import picture_id
from quarters import (
    COLOURS,
    FORMATS,
    HEIC,
    NOISE,
    PHOTO,
    RGB,
    STORED,
    SWAPPED,
    TAGGABLE,
    assert_is_the_photo,
    box,
    exif,
    heif,
    png_chunk,
    quarters,
    save,
)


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
        "import psutil, resource, sys; from annotate_dask.images.decode import decode;"
        "cap = psutil.Process().memory_info().vms + (100 << 20);"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap)); decode(sys.stdin.buffer.read())"
    )
    header = png_claiming(100_000, 100_000)
    done = subprocess.run([sys.executable, "-c", program], input=header, capture_output=True)
    assert b"limit of 500 megapixels" in done.stderr.splitlines()[-1]


def test_the_limit_admits_large_panoramas():
    assert len(picture_id(png_claiming(25_000, 20_000))) == 32


HEIFS = ["AVIF", "HEIC"]


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("format", HEIFS)
def test_exif_turns_a_heif_without_a_box(format, orientation):
    as_png = save(Image.fromarray(STORED[6]), "PNG", exif=exif(orientation))
    picture, expected = decode(heif(format, exif=exif(orientation))), decode(as_png)
    assert (picture.width, picture.height) == (expected.width, expected.height)
    assert_allclose(quarters(picture), quarters(expected), atol=5)


@pytest.mark.parametrize("mirror", [None, 0, 1])
@pytest.mark.parametrize("rotation", range(4))
@pytest.mark.parametrize("format", HEIFS)
def test_boxes_outrank_exif_and_a_sidecar_outranks_both(format, rotation, mirror):
    boxes, expected = [box(b"irot", bytes([rotation]))], np.rot90(COLOURS, 1 + rotation)
    if mirror is not None:
        boxes, expected = [*boxes, box(b"imir", bytes([mirror]))], np.flip(expected, mirror)
    data = heif(format, *boxes, exif=exif(6))
    assert_allclose(quarters(decode(data)), expected, atol=5)
    assert_allclose(quarters(decode(data, orientation=6)), COLOURS, atol=5)


@pytest.mark.parametrize("own", [1, 3, 6, 7])
@pytest.mark.parametrize("format", [*TAGGABLE, "AVIF"])
def test_a_sidecars_orientation_replaces_the_files_own(format, own):
    for orientation, stored in STORED.items():
        picture = decode(save(Image.fromarray(stored), format, exif=exif(own)), 24, orientation)
        assert (picture.width, picture.height) == (96, 64)
        assert_allclose(quarters(picture), COLOURS, atol=5)


@pytest.mark.parametrize("format", HEIFS)
def test_more_than_a_thousand_tiles(format):
    picture = decode(heif(format, grid=(30, 36), exif=exif(6)))
    assert (picture.width, picture.height) == (30 * 96, 36 * 64)
    assert_allclose(picture.rgb[-48::32, -72::48], COLOURS, atol=5)


@pytest.mark.parametrize(
    ("format", "rows", "reason"),
    [("HEIC", 32, "limit of 500 megapixels"), ("AVIF", 18, "limit of 268 megapixels")],
)
def test_too_many_pixels_in_tiles(format, rows, reason):
    with pytest.raises(UnreadableImage, match=reason):
        picture_id(heif(format, grid=(rows, 1), size=(4000, 4000)))


JPEG_KINDS = [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 1}]
TRAILERS = {
    "none": b"",
    "half a marker": b"\xff",
    "zeros": bytes(5000),
    "erased flash": b"\xff" * 5000,
    "notes": b"\0\0\1\2notes" + bytes(4000) + b"SEFT",
    "film": np.random.default_rng(0).bytes(5000),
    "picture": bytes(2000) + save(PHOTO, "JPEG"),
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_jpeg_needs_no_end_marker(options, trailer):
    for image in (PHOTO, NOISE, NOISE.convert("L"), NOISE.convert("CMYK")):
        whole = save(image, "JPEG", **options)
        assert_array_equal(decode(whole[:-2] + TRAILERS[trailer]).rgb, decode(whole).rgb)


@pytest.mark.parametrize("filler", ["none", "zeros", "erased flash", "notes"])
@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_jpeg_cut_anywhere_is_refused(options, filler):
    whole = save(NOISE, "JPEG", **options)
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xda\xd0-\xd7]", whole)]
    last_bytes = range(len(whole) - 10, len(whole) - 2) if filler == "none" else ()
    for end in [*range(700, len(whole) - 100, 211), *markers, *last_bytes]:
        with pytest.raises(UnreadableImage, match="damaged"):
            decode(whole[:end] + TRAILERS[filler], max_side=16)


def test_a_harmless_quirk_neither_hides_a_cut_nor_stops_a_jpeg():
    whole = save(NOISE, "JPEG")
    quirky = whole.replace(b"\3\x11\0\x3f\0", b"\3\x11\0\0\0").replace(b"\xff\xdb", b"..\xff\xdb")
    assert_allclose(decode(quirky[:-2]).rgb, decode(whole).rgb, atol=1)
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(quirky[:-200])


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    ("name", "start", "megabytes", "copies"),
    [
        (b"zTXt", b"History\0\0", 3, 1),
        (b"iTXt", b"History\0\1\0\0\0", 3, 1),
        (b"zTXt", b"History\0\0", 70, 1),
        (b"zTXt", b"History\0\0", 1, 70),
    ],
)
def test_a_png_may_hold_any_amount_of_text(name, start, megabytes, copies, place):
    text = png_chunk(name, start + zlib.compress(b"a" * (megabytes << 20), 1)) * copies
    plain = save(PHOTO, "PNG")
    data = plain[:place] + text + plain[place:]
    assert_array_equal(decode(data).rgb, RGB)
    assert picture_id(data) == picture_id(plain)


def test_large_xmp_in_a_png_is_kept():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", " " * (2 << 20) + 'tiff:Orientation="6"', zip=True)
    assert_is_the_photo(save(Image.fromarray(STORED[6]), "PNG", pnginfo=text))


def tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **{"photometric": "rgb"} | options)
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"tile": (32, 32)},
        {"compression": "lzw"},
        {"compression": "zlib", "predictor": 3},
        {"planarconfig": "separate"},
    ],
)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floating_point_colour(dtype, options):
    samples = np.moveaxis(RGB, 2, 0) if "planarconfig" in options else RGB
    data = tiff((samples / 255).astype(dtype), **options)
    assert_is_the_photo(data, atol=0)
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(data[: len(data) // 2])


@pytest.mark.parametrize(("dtype", "white"), [("f4", 255), ("f4", 65535), ("i4", 65535)])
def test_deep_colour_on_other_scales(dtype, white):
    assert_is_the_photo(tiff((RGB * (white / 255)).astype(dtype)), atol=0)


@pytest.mark.parametrize("channels", [1, slice(None)], ids=["grey", "colour"])
def test_highlights_and_holes_do_not_darken_a_merged_exposure(channels):
    samples = np.float32(RGB / 255)
    samples[0, :3] = [[40], [np.nan], [-1]]
    photometric = "minisblack" if channels == 1 else "rgb"
    picture = decode(tiff(samples[..., channels], photometric=photometric))
    assert_array_equal(quarters(picture)[..., channels], COLOURS[..., channels])
    assert_array_equal(picture.rgb[0, :3, 0], [255, 0, 0])


@pytest.mark.parametrize(("kind", "red"), [("unassalpha", 0.8), ("assocalpha", 0.4)])
def test_floating_point_transparency(kind, red):
    data = tiff(np.full((2, 2, 4), (red, 0, 0, 0.5), np.float32), extrasamples=[kind])
    assert_allclose(decode(data).rgb[0, 0], (229, 127, 127), atol=1)


def test_a_linear_profile_keeps_its_shadows_and_the_tiff_its_orientation():
    primaries = [0.64, 0.33, 0.3, 0.6, 0.15, 0.06]
    linear = imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329], primaries=primaries, gamma=1
    )
    light = ((STORED[6] / 255 + 0.055) / 1.055) ** 2.4
    light[0, 0] = 5 / 255 / 12.92
    data = tiff(np.float32(light), iccprofile=linear, extratags=[(274, "H", 1, 6)])
    assert_is_the_photo(data, atol=1)
    assert_allclose(decode(data).rgb[0, -1], 5, atol=1)
