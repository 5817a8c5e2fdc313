import numpy as np
import pytest
from PIL import Image

from annotate_dask.errors import InputError
from annotate_dask.sources.datasets.masks import read_classes, read_mask

MASK = np.uint8([[0, 1, 2], [2, 2, 0]])


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16"])
def test_a_mask_keeps_its_values(tmp_path, mode):
    image = Image.fromarray(MASK).convert(mode)
    if mode == "P":
        image.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    image.save(tmp_path / "m.png")
    assert (
        read_mask(f"{tmp_path.as_posix()}/m.png", size=(3, 2), n_classes=2).tolist()
        == MASK.tolist()
    )


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (None, "no such file"),
        (MASK.T, "the mask is 2×3 and its image 3×2"),
        (MASK + 1, "the mask has the value 3, with only 2 classes"),
        (np.dstack([MASK, MASK, 0 * MASK]), "the mask holds colours"),
    ],
)
def test_a_bad_mask_is_named(tmp_path, pixels, message):
    if pixels is not None:
        Image.fromarray(pixels).save(tmp_path / "m.png")
    with pytest.raises(InputError, match=f"m.png: {message}"):
        read_mask(f"{tmp_path.as_posix()}/m.png", size=(3, 2), n_classes=2)


def test_classes(tmp_path):
    file = tmp_path / "classes.txt"
    file.write_bytes("sky \r\ncafé table\r\n\r\n".encode("utf-8-sig"))
    assert read_classes(str(file)) == ["sky", "café table"]
    file.write_text("sky\n\nsea\n")
    with pytest.raises(InputError, match=r"classes\.txt: line 2 is blank"):
        read_classes(str(file))
