"""A large JPEG is not hashed again when it is described, unless its stamp has changed."""

import os

import pytest
from numpy.testing import assert_allclose
from PIL import Image

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.identity import picture_id
from annotate_dask.metadata.sidecar_orientation import stamp_with_orientation
from annotate_dask.pipeline import describe
from annotate_dask.sources.registry import image_stamp
from quarters import COLOURS, STORED, quarters, save


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(describe, "LARGE_JPEG_BYTES", 0)
    (tmp_path / "a.jpg").write_bytes(save(Image.fromarray(STORED[6]), "JPEG", quality=95))
    return tmp_path / "a.jpg"


def test_it_is_turned_as_its_sidecar_said_in_the_scan(file, monkeypatch):
    monkeypatch.delattr(describe, "decode_picture")
    data, stamp = file.read_bytes(), stamp_with_orientation(image_stamp(str(file)), 6)
    picture = describe._decode(str(file), picture_id(data, 6), stamp, 24, data, False)
    assert_allclose(quarters(picture), COLOURS, atol=5)


def test_a_change_since_the_scan_is_noticed(file):
    picture, stamp = picture_id(file.read_bytes()), image_stamp(str(file))
    file.write_bytes(data := save(Image.fromarray(STORED[3]), "JPEG", quality=95))
    os.utime(file, (1, 1))
    with pytest.raises(UnreadableImage, match="changed during the run"):
        describe._decode(str(file), picture, stamp, 24, data, False)
