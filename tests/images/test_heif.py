"""The metadata in HEIC and AVIF files, and what it does to a picture's id."""

import zlib

import pytest

from annotate_dask.images.identity import picture_id
from annotate_dask.metadata.read import image_metadata
from photo_files import bag, xmp
from quarters import heif

PACKET = xmp(bag("dc:subject", "boat"), "<tiff:Orientation>6</tiff:Orientation>")
COMPRESSED = {
    "deflate": (b"deflate", zlib.compress(PACKET, wbits=-zlib.MAX_WBITS)),
    "deflate with zlib's header": (b"deflate", zlib.compress(PACKET)),
    "zlib": (b"compress_zlib", zlib.compress(PACKET)),
}
each_compression = pytest.mark.parametrize(("coding", "data"), COMPRESSED.values(), ids=COMPRESSED)


@each_compression
def test_compressed_xmp_reads_like_plain_xmp(coding, data):
    metadata = image_metadata(heif("HEIC", xmp=data, coding=coding))
    assert metadata.keywords == ("boat",)
    assert metadata == image_metadata(heif("HEIC", xmp=PACKET))


def test_xmp_that_cannot_be_decompressed_is_a_problem():
    assert image_metadata(heif("HEIC", xmp=b"\xff" * 20, coding=b"deflate")).problem


def test_damaged_properties_do_not_hide_the_keywords():
    data = heif("HEIC", xmp=PACKET).replace(b"ipco", b"free")
    assert image_metadata(data).keywords == ("boat",)


@pytest.mark.parametrize("format", ["HEIC", "AVIF"])
def test_the_orientation_in_plain_xmp_is_part_of_the_id(format):
    assert picture_id(heif(format, xmp=PACKET)) == picture_id(heif(format), 6)


@each_compression
def test_compressed_xmp_leaves_the_id_as_stores_have_it(coding, data):
    assert picture_id(heif("AVIF", xmp=data, coding=coding)) == picture_id(heif("AVIF"))
