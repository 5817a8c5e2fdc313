"""A camera's embedded preview stands in for a large JPEG only if it shows the same picture."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from PIL.ExifTags import Base as Tag
from skimage import data

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.containers import jpeg_spans
from annotate_dask.images.decode import decode
from quarters import exif, save

SIDE = 300
PHOTO = Image.fromarray(data.coffee()).resize((1500, 1000))
GREEN = 0, 255, 0


def preview_of(photo, size=(404, 270)):
    """A small copy, with a green mark in the middle by which the tests recognise it."""
    small = photo.resize(size)
    small.paste(GREEN, (*(side * 2 // 5 for side in size), *(side * 3 // 5 for side in size)))
    return small


def camera_file(photo, preview, **options):
    return save(photo, "MPO", save_all=True, append_images=[preview], quality=90, **options)


def is_from_the_preview(content, side=SIDE):
    rgb = decode(content, side).rgb
    return np.allclose(rgb[len(rgb) // 2, rgb.shape[1] // 2], GREEN, atol=20)


def with_blank_top(photo, share):
    photo = photo.copy()
    photo.paste("white", (0, 0, photo.width, round(share * photo.height)))
    return photo


@pytest.mark.parametrize("blank_share", [0, 0.06])
def test_a_matching_preview_is_used(blank_share):
    photo = with_blank_top(PHOTO, blank_share)
    assert is_from_the_preview(camera_file(photo, preview_of(photo)))


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_picture_has_the_size_and_orientation_of_the_original(orientation):
    found = decode(camera_file(PHOTO, PHOTO.resize((404, 270)), exif=exif(orientation)), SIDE)
    expected = decode(save(PHOTO, "JPEG", quality=90, exif=exif(orientation)), SIDE)
    assert (found.width, found.height) == (expected.width, expected.height)
    assert 0 < np.abs(found.rgb - expected.rgb.astype(int)).mean() < 4


@pytest.mark.parametrize(
    "preview",
    [
        pytest.param(preview_of(PHOTO, (240, 160)), id="too small"),
        pytest.param(preview_of(PHOTO, (1500, 1000)), id="half of a stereo pair"),
        pytest.param(ImageOps.pad(preview_of(PHOTO), (404, 303)), id="letterboxed"),
        pytest.param(preview_of(PHOTO.rotate(90, expand=True), (340, 510)), id="on its side"),
        pytest.param(preview_of(PHOTO.rotate(180)), id="upside down"),
        pytest.param(preview_of(ImageOps.mirror(PHOTO)), id="mirrored"),
        pytest.param(preview_of(PHOTO.crop((75, 50, 1425, 950))), id="another crop"),
        pytest.param(preview_of(PHOTO.point(lambda level: 0.85 * level)), id="darker"),
        pytest.param(preview_of(Image.fromarray(data.chelsea())), id="another photo"),
    ],
)
def test_a_preview_that_differs_is_not_used(preview):
    assert not is_from_the_preview(camera_file(PHOTO, preview))


def test_a_blank_top_proves_nothing():
    other = with_blank_top(Image.fromarray(data.chelsea()), 0.3)
    assert not is_from_the_preview(camera_file(with_blank_top(PHOTO, 0.3), preview_of(other)))


@pytest.mark.parametrize(("changed", "is_used"), [("2020:01:01", True), ("2024:05:06", False)])
def test_a_file_that_was_changed_after_it_was_taken(changed, is_used):
    tags = Image.Exif()
    tags[Tag.DateTime] = f"{changed} 10:00:00"
    tags.get_ifd(ExifTags.IFD.Exif)[Tag.DateTimeOriginal] = "2020:01:01 10:00:00"
    assert is_from_the_preview(camera_file(PHOTO, preview_of(PHOTO), exif=tags)) == is_used


def test_an_editor_has_kept_the_old_index_and_preview():
    content, retouched = camera_file(PHOTO, preview_of(PHOTO)), PHOTO.copy()
    retouched.paste("black", (100, 700, 400, 900))
    _, start, end = list(jpeg_spans(content))[-1]
    edited = camera_file(retouched, preview_of(PHOTO))
    new_codes = edited[slice(*list(jpeg_spans(edited))[-1][1:])]
    assert not is_from_the_preview(content[:start] + new_codes + content[end:])


def test_people_are_shown_the_original():
    large = PHOTO.resize((2100, 1400))
    content = camera_file(large, preview_of(large, (1050, 700)))
    assert is_from_the_preview(content, 500)
    assert not is_from_the_preview(content, 1000)


def test_a_cut_off_file():
    content = camera_file(PHOTO, preview_of(PHOTO))
    assert not is_from_the_preview(content[:-2000])
    with pytest.raises(UnreadableImage, match="truncated"):
        decode(content[: len(content) // 2], SIDE)


@pytest.mark.parametrize("shift", range(-2, 3))
def test_a_marker_is_found_wherever_the_search_takes_a_new_block(shift):
    codes = (b"\xff\x00\xff\xd3" * 2**16)[: 2**17 - 8] + bytes(8 + shift)
    content = b"\xff\xd8\xff\xda\x00\x02" + codes + b"\xff\xff\xd9"
    assert list(jpeg_spans(content)) == [(b"\xda", 4, len(content) - 2)]
