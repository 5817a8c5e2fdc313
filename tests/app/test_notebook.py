import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, ImageCms

import harness
from annotate_app import notebook
from annotate_app.notebook import Library
from photo_files import dng

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
#: A profile whose first channel is sRGB's blue, and whose third is its red.
SWAPPED = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


@pytest.fixture(scope="module")
def library(trained):
    return Library(trained)


@pytest.fixture(scope="module")
def photo(scenes):
    return scenes / harness.read_rows(scenes / "answers.csv")[0]["image"]


def test_the_examples_in_the_docs(scenes, store, tmp_path, monkeypatch):
    def without_prefect(flow, workers, scheduler, source, store, settings, **_):
        return harness.run(scenes / source, store, models=["segprop"], **settings).run

    monkeypatch.setattr(notebook, "launch", without_prefect)
    monkeypatch.chdir(tmp_path)
    Path("photos.csv").symlink_to(scenes / "photos.csv")
    page, names = (Path(__file__).parents[2] / "docs/datasets/python.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert (names["run"].labelled, len(names["hits"]), len(names["tags"])) == (64, 5, 3)
    # A JPEG file is decoded at a reduced size, and so has slightly other pixels than its array.
    assert names["same_tags"].keyword[0] == names["tags"].keyword[0]
    assert names["suggested"].score.between(0.5, 1).sum() == len(names["suggested"]) > 0
    assert names["sea"].mean() == names["regions"].areas().set_index("keyword").area["sea"]
    with Image.open("regions.png") as saved:
        assert Image.open(io.BytesIO(names["regions"]._repr_png_())).size == saved.size
    assert names["scores"].shape == names["keywords"].shape
    assert names["search"].best_params_ == {"tagprop__n_neighbors": 20}


def test_one_image_is_tagged_as_by_the_command_with_no_prefect_or_cluster(photo, store):
    program = (
        "import sys; from annotate_app.notebook import Library;"
        "print(Library(sys.argv[1]).tag(sys.argv[2], top=4).to_csv());"
        "assert not {'prefect', 'distributed'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, store, photo])
    tags, (expected,) = pd.read_csv(io.BytesIO(output)), harness.tag(photo, store, top=4)
    assert tags.keyword.tolist() == expected.keywords
    np.testing.assert_allclose(tags.score, expected.scores, atol=1e-6)


def test_pixels_in_memory(library, photo):
    image = Image.open(photo).convert("RGB")
    rgb = np.asarray(image)
    expected = library.tag(image, top=3)
    for array in (rgb / 255, rgb * np.uint16(257), np.asarray(image.convert("RGBA"), int)):
        pd.testing.assert_frame_equal(library.tag(array, top=3), expected)
    for wrong, cause in [
        (rgb.T, "has the shape"),
        (rgb * 1.0, "from 0 to 1"),
        ("a.jpg", "no such"),
    ]:
        with pytest.raises(ValueError, match=cause):
            library.tag(wrong)


def test_every_colour_form_gets_the_same_leading_keywords(library, photo, tmp_path):
    pytest.importorskip("rawpy")
    image = Image.open(photo).convert("RGB")
    rgb, grey = np.asarray(image), image.convert("L")
    image.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=95)
    image.quantize().save(tmp_path / "palette.png")
    image.convert("RGBA").save(tmp_path / "alpha.webp", lossless=True)
    Image.fromarray(rgb[..., ::-1]).save(tmp_path / "profile.png", icc_profile=SWAPPED)
    tifffile.imwrite(tmp_path / "16-bit.tif", rgb * np.uint16(257))
    (tmp_path / "raw.dng").write_bytes(dng(rgb))
    expected = set(library.tag(photo, top=2).keyword)
    found = {path.name: set(library.tag(path, top=2).keyword) for path in tmp_path.iterdir()}
    assert found == dict.fromkeys(found, expected)

    grey.save(tmp_path / "8.png")
    Image.fromarray(np.asarray(grey) * np.uint16(257)).save(tmp_path / "16.png")
    pd.testing.assert_frame_equal(*(library.tag(tmp_path / f"{n}.png", top=5) for n in (8, 16)))


def test_regions_lie_on_the_upright_picture(library, photo, tmp_path):
    image, exif = Image.open(photo), Image.Exif()
    exif[274] = 6
    image.save(tmp_path / "upright.png")
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    upright, turned = (library.regions(tmp_path / f"{n}.png").labels for n in ("upright", "turned"))
    assert turned.shape == (image.height, image.width)
    assert (turned == upright).mean() > 0.9 > (turned[::-1] == upright).mean()
