"""JPEG XL files, both as encoded from pixels and as repacked from a JPEG."""

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.decode import decode
from annotate_dask.images.identity import picture_id
from annotate_dask.metadata.read import image_metadata
from annotate_dask.sources.listing import read_source
from photo_files import bag, xmp
from quarters import PHOTO, RGB, STORED, assert_is_the_photo, exif, save


def repacked(orientation=1, **options):
    jpeg = save(Image.fromarray(STORED[orientation]), "JPEG", exif=exif(orientation), **options)
    return imagecodecs.jpegxl_encode_jpeg(jpeg)


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("pixels", [RGB, np.array(PHOTO.convert("RGBA")), np.stack([RGB, 0 * RGB])])
def test_a_photo_or_a_first_frame_is_read(pixels, container):
    assert_is_the_photo(imagecodecs.jpegxl_encode(pixels, lossless=True, usecontainer=container))


@pytest.mark.parametrize(("half", "bits"), [(np.uint16(511), 10), (np.float32(0.5), None)])
def test_deep_linear_samples_become_srgb(half, bits):
    data = imagecodecs.jpegxl_encode(np.full((9, 700, 3), half), lossless=True, bitspersample=bits)
    assert_allclose(decode(data).rgb, np.full((9, 700, 3), 188), atol=1)


@pytest.mark.parametrize("orientation", STORED)
def test_orientations(orientation):
    assert_is_the_photo(repacked(orientation))


def test_keywords_are_read_and_leave_the_id_alone():
    tagged = repacked(xmp=xmp(bag("dc:subject", "boat")))
    assert image_metadata(tagged).keywords == ("boat",)
    assert picture_id(tagged) == picture_id(repacked()) != picture_id(repacked(quality=50))


def test_a_folder_lists_it_with_its_sidecar(tmp_path):
    (tmp_path / "a.JXL").write_bytes(repacked())
    (tmp_path / "a.JXL.xmp").write_bytes(xmp())
    (entry,) = read_source(str(tmp_path)).entries
    assert entry.sidecars == (f"{entry.url}.xmp",)


def test_damaged_and_huge_files_are_refused():
    with pytest.raises(UnreadableImage, match="truncated"):
        decode(imagecodecs.jpegxl_encode(RGB)[:-9])
    # A header for a square of 32,768 pixels a side, with all else as by default.
    header = (0b10 << 1 | 32767 << 3 | 1 << 21 | 1 << 24).to_bytes(4, "little")
    with pytest.raises(UnreadableImage, match="megapixels"):
        decode(b"\xff\x0a" + header)
