"""Colour spaces that files name instead of embedding a profile."""

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from annotate_dask.images.decode import decode
from annotate_dask.images.identity import picture_id, shows
from quarters import (
    COLOURS,
    PHOTO,
    RGB,
    SRGB,
    assert_is_the_photo,
    exif,
    heif,
    nclx,
    png_chunk,
    quarters,
    save,
)

LIGHT = ((RGB / 255 + 0.055) / 1.055) ** 2.4
#: From sRGB's primaries, by their numbers in H.273. BT.2020's matrix is that of ITU-R BT.2087.
MATRICES = {
    1: np.eye(3),
    9: np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]),
    12: np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
}
PQ, HLG = 16, 18
UNCALIBRATED = 0xFFFF
ADOBE_PRIMARIES = (0.64, 0.33, 0.21, 0.71, 0.15, 0.06)


def encoded(light, primaries, curve):
    light = light @ MATRICES[primaries].T
    if curve == PQ:
        power = (light * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if curve == HLG:
        shown = light * 203 / 1000
        luminance = shown @ np.linalg.inv(MATRICES[primaries]).T @ [0.2126, 0.7152, 0.0722]
        scene = shown * luminance[..., None] ** (-1 / 6)
        bright = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    return 1.055 * light ** (1 / 2.4) - 0.055


def coded_file(signal, format, primaries, curve):
    if format == "PNG":
        data = save(Image.fromarray(np.rint(signal * 255).astype(np.uint8)), "PNG")
        return data[:33] + png_chunk(b"cICP", bytes([primaries, curve, 0, 1])) + data[33:]
    samples = np.rint(signal * 1023).astype(np.uint16)
    codes = {"primaries": primaries, "transfer": curve, "matrix": 9}
    return bytes(imagecodecs.avif_encode(samples, level=95, bitspersample=10, **codes))


@pytest.mark.parametrize("curve", [PQ, HLG, 13])
@pytest.mark.parametrize("primaries", MATRICES)
@pytest.mark.parametrize("format", ["AVIF", "PNG"])
def test_coded_spaces(format, primaries, curve):
    data = coded_file(encoded(LIGHT, primaries, curve), format, primaries, curve)
    # Decoders give 8 bits, and one step of PQ is many in a saturated colour's weakest channel.
    assert_is_the_photo(data, atol=20 if curve == PQ and primaries != 1 else 10)


@pytest.mark.parametrize("grid", [None, (1, 1)])
@pytest.mark.parametrize("curve", [PQ, HLG])
def test_heic_is_converted_like_the_others(curve, grid):
    signal = decode(heif("HEIC", nclx(1, 13), exif=exif(6))).rgb / 255
    picture = decode(heif("HEIC", nclx(9, curve), exif=exif(6), grid=grid))
    assert_allclose(
        quarters(picture), quarters(decode(coded_file(signal, "PNG", 9, curve))), atol=3
    )
    assert np.abs(quarters(picture) - COLOURS).max() > 30


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_highlights_keep_their_order_and_hue(curve):
    light = np.array([[(1, 1, 1), (4, 4, 4), (1, 2, 4)]])
    paper, lamp, sky = decode(coded_file(encoded(light, 9, curve), "PNG", 9, curve)).rgb[0]
    assert 245 < paper.min() <= paper.max() < lamp.min()
    assert_allclose(sky, (137, 188, 255), atol=4)


def in_adobe_rgb():
    source, target = imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("adobergb")
    return Image.fromarray(imagecodecs.cms_transform(RGB, source, target, colorspace="rgb"))


def camera_exif(space=None, index=None, primaries=None):
    tags = Image.Exif()
    tags[0x8769] = ({0xA001: space} if space else {}) | ({0xA005: {1: index}} if index else {})
    if primaries:
        tags[319] = primaries
    return tags.tobytes()


@pytest.mark.parametrize(
    "tags",
    [(UNCALIBRATED, "R03"), (None, "R03"), (2,), (UNCALIBRATED, None, ADOBE_PRIMARIES)],
    ids=str,
)
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_adobe_rgb_by_exif(format, tags):
    options = {"quality": 100, "subsampling": 0} if format == "JPEG" else {}
    plain = save(in_adobe_rgb(), format, **options)
    data = save(in_adobe_rgb(), format, exif=camera_exif(*tags), **options)
    assert_is_the_photo(data)
    assert picture_id(data) != picture_id(plain)
    assert shows(data, picture_id(plain))  # That was its id in release 0.1.0.


@pytest.mark.parametrize(
    ("tags", "profile"),
    [((UNCALIBRATED,), None), ((UNCALIBRATED, "R98"), None), ((1, "R03"), None), ((2,), SRGB)],
    ids=["uncalibrated", "basic file", "said to be sRGB", "with a profile"],
)
def test_not_adobe_rgb(tags, profile):
    data = save(PHOTO, "PNG", exif=camera_exif(*tags), icc_profile=profile)
    assert_array_equal(decode(data).rgb, RGB)
    assert picture_id(data) == picture_id(save(PHOTO, "PNG", icc_profile=profile))
