"""What changes a picture's id, and what does not."""

import hashlib
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFile, PngImagePlugin

from annotate_dask.errors import UnreadableImage
from annotate_dask.images import identity
from annotate_dask.images.decode import decode, decode_again
from annotate_dask.images.headers import open_image
from annotate_dask.images.identity import orientation_showing, picture_id, shows
from annotate_dask.migrations.picture_ids import former_identities
from quarters import (
    COLOURS,
    FORMATS,
    HEIC,
    NOISE,
    PHOTO,
    STORED,
    SWAPPED,
    TAGGABLE,
    box,
    exif,
    heif,
    nclx,
    quarters,
    save,
)

FILM = {"save_all": True, "append_images": [PHOTO.rotate(180)]}
RATED = {
    "a.heic": HEIC,
    "grid.heic": heif("HEIC", grid=(2, 2)),
    "exif.heic": heif("HEIC", exif=exif(6)),
    "a.avif": save(PHOTO, "AVIF"),
    "alpha.avif": save(Image.new("RGBA", (8, 8), (9, 9, 9, 99)), "AVIF"),
    "film.avif": save(PHOTO, "AVIF", **FILM),
    "a.gif": save(PHOTO, "GIF"),
    "film.gif": save(PHOTO, "GIF", loop=0, duration=50, **FILM),
}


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


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_exiftools_edits_keep_the_id(tmp_path):
    for name, data in RATED.items():
        (tmp_path / name).write_bytes(data)
    edits = ["-XMP:Rating=4", "-XMP:Subject=sky", "-Artist=me", "-Comment=a;b,c!"]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *edits, tmp_path], check=True)
    for name, data in RATED.items():
        rated = (tmp_path / name).read_bytes()
        assert b"sky" in rated
        assert picture_id(rated) == picture_id(data), name


def test_all_that_is_seen_counts():
    recoloured = PHOTO.quantize()
    recoloured.putpalette(recoloured.getpalette()[::-1])
    files = [
        *RATED.values(),
        save(recoloured, "GIF"),
        save(PHOTO.quantize(), "GIF", transparency=0),
        save(Image.new("RGBA", (8, 8), (9, 9, 9, 200)), "AVIF"),
        heif("HEIC", nclx(9, 16)),
        heif("HEIC", grid=(2, 2))[:-1] + b"?",
    ]
    assert len(set(map(picture_id, files))) == len(files)


@pytest.mark.parametrize("format", [*TAGGABLE, "AVIF", "HEIC"])
def test_an_orientation_gives_one_id_wherever_it_is_stated(format):
    files = {
        orientation: heif(format, exif=exif(orientation))
        if format == "HEIC"
        else save(PHOTO, format, exif=exif(orientation))
        for orientation in STORED
    }
    orientations = {picture_id(data): orientation for orientation, data in files.items()}
    assert len(orientations) == 8
    for data in files.values():
        assert {
            picture_id(data, orientation): orientation for orientation in STORED
        } == orientations
        assert {
            picture: orientation_showing(data, picture) for picture in orientations
        } == orientations


@pytest.mark.parametrize("format", ["AVIF", "HEIC"])
def test_a_box_is_such_an_orientation(format):
    assert picture_id(heif(format, box(b"irot", b"\3"))) == picture_id(heif(format), 6)


@pytest.mark.parametrize("format", FORMATS)
def test_decode_again_finds_the_orientation(format):
    data = save(Image.fromarray(STORED[7]), format)
    assert_allclose(quarters(decode_again(data, picture_id(data, 7), 24)), COLOURS, atol=5)
    another = picture_id(save(NOISE, format))
    assert not shows(data, another)
    with pytest.raises(UnreadableImage, match="changed"):
        decode_again(data, another, 24)


def digest(size, orientation, content):
    return hashlib.sha256(repr((size, orientation, b"")).encode() + content).hexdigest()[:32]


@pytest.mark.parametrize(
    ("data", "size", "orientation", "was_upright"),
    [
        pytest.param(HEIC, (96, 64), 1, True, id="HEIC"),
        pytest.param(heif("AVIF", box(b"irot", b"\3")), (64, 96), 6, True, id="AVIF"),
        pytest.param(save(PHOTO, "GIF"), (96, 64), 1, True, id="GIF"),
        pytest.param(heif("HEIC", exif=exif(6)), (64, 96), 1, False, id="sideways HEIC"),
        pytest.param(heif("AVIF", exif=exif(6)), (64, 96), 1, False, id="sideways AVIF"),
    ],
)
def test_a_released_id_still_finds_its_picture(data, size, orientation, was_upright):
    stored = digest(size, orientation, data)
    assert stored != picture_id(data)
    assert shows(data, stored)
    # The store's regions lie on the picture as it was seen.
    expected = COLOURS if was_upright else np.rot90(COLOURS)
    assert_allclose(quarters(decode_again(data, stored, 24)), expected, atol=5)


@pytest.mark.parametrize("format", [*TAGGABLE, "BMP"])
def test_other_ids_are_the_released_ones(format):
    data = save(PHOTO, format, exif=exif(6), icc_profile=SWAPPED)
    with open_image(data) as image:
        todays = identity._identities(image, data, None)
        assert former_identities(image, data, todays) == todays
    assert_array_equal(decode_again(data, picture_id(data), 24).rgb, decode(data, 24).rgb)
