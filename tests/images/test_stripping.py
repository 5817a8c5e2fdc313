"""Copies of JPEG and PNG files that have the same pixels and colours, and no metadata."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from annotate_dask.images.decode import decode
from annotate_dask.images.strip_metadata import without_metadata
from quarters import png_chunk

SECRET = b"Quince Lane 7"
PHOTO = Image.fromarray(np.random.default_rng(0).integers(40, 220, (48, 64, 3), np.uint8))
ADOBE_RGB = imagecodecs.cms_profile("adobergb")


def saved(kind, image=PHOTO, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def secret_exif(**camera):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = SECRET.decode()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in camera.items()}
    return exif.tobytes()


def screens_profile(version):
    """Adobe RGB, with the tag in which macOS records a screen's serial number."""
    (n_tags,) = struct.unpack_from(">I", ADOBE_RGB, 128)
    entries = struct.iter_unpack(">4sII", ADOBE_RGB[132 : 132 + 12 * n_tags])
    entries = [*entries, (b"mmod", len(ADOBE_RGB), len(SECRET))]
    table = b"".join(struct.pack(">4sII", name, start + 12, size) for name, start, size in entries)
    header = ADOBE_RGB[4:8] + bytes([version]) + ADOBE_RGB[9:128]
    rest = header + (n_tags + 1).to_bytes(4) + table + ADOBE_RGB[132 + 12 * n_tags :] + SECRET
    return (len(rest) + 4).to_bytes(4) + rest


def after_start(data, extra):
    return data[:2] + extra + data[2:]


JPEG, PNG, PROGRESSIVE = saved("JPEG"), saved("PNG"), saved("JPEG", progressive=True)
LAST_SCAN = PROGRESSIVE.rindex(b"\xff\xda")
JFIF_THUMBNAIL = b"JFIF\0\1\1\0\0\1\0\1\5\1" + SECRET + b"  "
TEXTS = PngImagePlugin.PngInfo()
TEXTS.add_text("Author", SECRET.decode())
TEXTS.add_text("Comment", SECRET.decode(), zip=True)
TEXTS.add_itxt("XML:com.adobe.xmp", SECRET.decode())
OTHER = Image.new("RGB", PHOTO.size, "red")
#: Each file, and the one that the same pixels make without metadata.
HIDING_PLACES = {
    "exif": (saved("JPEG", exif=secret_exif(MakerNote=SECRET)), JPEG),
    "xmp": (saved("JPEG", xmp=SECRET), JPEG),
    "comment": (saved("JPEG", comment=SECRET), JPEG),
    **{f"app{n}": (after_start(JPEG, segment(0xE0 + n, SECRET)), JPEG) for n in range(16)},
    "jfif thumbnail": (JPEG[:2] + segment(0xE0, JFIF_THUMBNAIL) + JPEG[20:], JPEG),
    "between segments": (JPEG[:20] + SECRET + JPEG[20:], JPEG),
    "between scans": (
        PROGRESSIVE[:LAST_SCAN] + segment(0xFE, SECRET) + PROGRESSIVE[LAST_SCAN:],
        PROGRESSIVE,
    ),
    "second picture": (saved("MPO", save_all=True, append_images=[OTHER]), JPEG),
    "video": (JPEG + b"\0\0\0\x18ftypmp42" + SECRET + JPEG, JPEG),
    "png texts": (saved("PNG", pnginfo=TEXTS, exif=secret_exif()), PNG),
    "png chunk after the pixels": (PNG[:-12] + png_chunk(b"prVt", SECRET) + PNG[-12:], PNG),
    "png trailer": (PNG + SECRET, PNG),
    "png frames": (saved("PNG", save_all=True, append_images=[OTHER]), PNG),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_nothing_but_the_picture_is_copied(place):
    data, bare = HIDING_PLACES[place]
    assert data != bare
    assert without_metadata(data)[1] == bare


def test_a_trailer_goes_even_if_the_end_marker_is_missing():
    _, copy = without_metadata(JPEG[:-2] + bytes(range(1, 60)) + SECRET)
    assert SECRET not in copy
    assert_array_equal(decode(copy).rgb, decode(JPEG).rgb)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    "colours",
    [
        {"icc_profile": ADOBE_RGB},
        {"icc_profile": screens_profile(2)},
        {"icc_profile": screens_profile(4)},
        {"exif": secret_exif(ColorSpace=2)},
    ],
    ids=["profile", "screen of version 2", "screen of version 4", "named by the camera"],
)
def test_the_colours_stay(kind, colours):
    data = saved(kind, **colours)
    _, copy = without_metadata(data)
    assert not np.array_equal(decode(data).rgb, decode(saved(kind)).rgb)
    assert_array_equal(decode(copy).rgb, decode(data).rgb)
    assert SECRET not in copy
    if profile := Image.open(io.BytesIO(copy)).info.get("icc_profile"):
        assert SECRET not in profile
        assert ImageCms.getProfileDescription(io.BytesIO(profile)).strip()


def test_a_jpeg_that_is_stored_as_rgb_stays_so():
    data = saved("JPEG", keep_rgb=True)
    assert without_metadata(data)[1] == data
