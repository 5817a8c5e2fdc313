"""Datasets with people's boxes: unchanged, split, and fitting the files that they name."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import harness
from annotate_dask.errors import InputError
from annotate_dask.export.outlines import one_polygon
from annotate_dask.export.splits import complete_split
from annotate_dask.labels.shape_merge import merge_shapes
from annotate_dask.labels.shapes import Shape
from annotate_dask.pipeline import evaluate
from boxed_photos import BOXES, COLOURS, READERS, SPLITS, WRITERS


@pytest.fixture(scope="module", params=harness.some(WRITERS, 4))
def boxed(request, tiny, tmp_path_factory):
    """A source with boxes, and a store that has run on it."""
    folder = tmp_path_factory.mktemp("boxed")
    source = WRITERS[request.param](folder / "source")
    harness.run(source, folder / "store", (), features="dinov2", **tiny)
    return source, folder / "store"


@pytest.mark.parametrize("name", READERS)
def test_boxes_and_splits_come_out_as_they_went_in(boxed, name, export, tmp_path):
    (source, store), (out, read) = boxed, READERS[name]
    export(store, name, "--out", tmp_path / out)
    found = read(tmp_path / out)
    assert {photo: boxes for photo, (_, boxes) in found.items()} == BOXES
    if name != "label-studio" and source.name != "tasks.json":
        assert {photo: split for photo, (split, _) in found.items()} == SPLITS
    if name == "voc":
        assert {file.suffix for file in (tmp_path / out / "JPEGImages").iterdir()} == {".jpg"}


def test_coco_fits_the_pixels_of_the_files_that_it_names(boxed, export):
    coco = json.loads(export(boxed[1], "coco-objects").stdout)
    images = {image["id"]: image for image in coco["images"]}
    for one in coco["annotations"]:
        (x, y, width, height), image = one["bbox"], images[one["image_id"]]
        word = coco["categories"][one["category_id"] - 1]["name"]
        with Image.open(image["path"].removeprefix("file://")) as photo:
            assert photo.size == (image["width"], image["height"])
            assert photo.getpixel((x + width / 2, y + height / 2)) == pytest.approx(
                COLOURS[word], abs=9
            )
        assert one["origin"] == "human"
    assert [image["counts"] for image in images.values()].count({"red": 2}) == 2


def test_tables_keep_the_sources_split(boxed, export, tmp_path):
    for name in ("csv", "parquet"):
        export(boxed[1], name, "--out", tmp_path / f"a.{name}")
        table = getattr(pd, f"read_{name}")(tmp_path / f"a.{name}")
        found = dict(zip(table.image.str[-6:-4], table.get("split", table.image), strict=True))
        assert (found == SPLITS) == (boxed[0].name != "tasks.json")


def test_counts_are_those_of_the_boxes(boxed, export, tmp_path):
    export(boxed[1], "counts", "--out", tmp_path / "counts.csv")
    table = pd.read_csv(tmp_path / "counts.csv").dropna(subset="count")
    assert table.groupby("keyword")["count"].sum().to_dict() == {"blue": 5, "red": 10}


def test_a_dataset_says_how_many_pictures_it_lacks(boxed, export, tmp_path):
    photo = next(boxed[1].parent.rglob("source/**/p2.jpg"))
    shutil.move(photo, tmp_path)
    try:
        said = export(boxed[1], "yolo", "--out", tmp_path / "yolo").stderr
    finally:
        shutil.move(tmp_path / photo.name, photo)
    assert "The export lacks 1 of 10 images, which could not be read" in said


def test_evaluate_scores_the_boxes_of_one_split(boxed):
    source, store = boxed
    with pytest.raises(InputError, match="has no split 'test'"):
        harness.taken_in("evaluate", source, store, split="test")
    split = None if source.name == "tasks.json" else "validation"
    found = evaluate.evaluate(*harness.taken_in("evaluate", source, store, split=split)).to_json()
    words = found["boxes"]["auto"]
    assert [words[word]["true"] for word in ("blue", "red")] == ([1, 4] if split else [5, 10])
    assert found["models"]["auto"]["box_f1"] == np.mean([own["f1"] for own in words.values()])


def test_a_split_of_our_own_keeps_series_together_and_divides_the_drawn_pictures():
    series, pictures = np.arange(100) // 2, pd.Series([f"{n * 37 % 100:02}" for n in range(100)])
    splits = np.array(complete_split(pd.Series([None] * 100), series, pictures, series < 5))
    assert (splits[::2] == splits[1::2]).all()
    assert [(own == "val").sum() for own in (splits[:10], splits[10:])] == [2, 18]


def test_a_file_without_a_split_follows_its_series():
    given, series = pd.Series(["test", None, None, "train"]), np.array([0, 0, 1, 2])
    splits = complete_split(given, series, pd.Series(list("abcd")), np.zeros(4, bool))
    assert splits == ["test", "test", "train", "train"]


def test_one_polygon_covers_all_parts_of_a_mask():
    mask = np.zeros((40, 60), bool)
    mask[2:20, 3:25] = mask[25:38, 40:60] = True
    polygon = one_polygon(Shape.from_mask(0, "a", 1, mask))
    assert (Shape.from_outline("a", [polygon.ravel()], mask.shape).mask() != mask).mean() < 0.02


def test_suggested_boxes_give_way_to_what_people_have_drawn():
    def box(word, x, **fields):
        return replace(Shape.from_box(word, (x, 0, 10, 10), (10, 99)), **fields)

    no = replace(Shape.from_spot("cell", (45, 5), (10, 99)), present=False, origin="drawn")
    human = [box("cell", 0, origin="drawn"), box("dust", 60, origin="drawn", is_complete=True), no]
    suggested = [*(box("cell", x) for x in (2, 20, 40, 61)), box("dust", 80)]
    assert [shape.box.x for shape in merge_shapes(human, suggested)] == [0, 60, 20]
