"""Boxes that people draw change the regions at once, and a training keeps what they taught."""

import numpy as np
import pytest

import boxed_photos
import harness
from annotate_app.notebook import Library
from annotate_dask.annotators import auto_regions
from annotate_dask.annotators.drawn_shapes import Lesson
from annotate_dask.labels.shape_merge import intersections
from annotate_dask.labels.shapes import Box
from annotate_dask.review.pictures_to_box import pictures_to_box
from annotate_dask.snapshot.placement import unplaced_words
from annotate_dask.snapshot.status import status

BOXED = "p1", "p3", "p4", "p5", "p7"


def assert_finds_the_red_ellipses(library, photo):
    found = library.regions(photo).boxes().query("keyword == 'red'").sort_values("x")
    true = [Box(*box) for word, *box in boxed_photos.BOXES[photo.stem] if word == "red"]
    boxes = [Box(*row) for row in found[["x", "y", "width", "height"]].to_numpy()]
    assert len(boxes) == len(true)
    larger = np.maximum(*([box.width * box.height for box in own] for own in (boxes, true)))
    assert (intersections(boxes, true).diagonal() / larger).min() > 0.7


def test_a_word_on_every_picture_gets_boxes_only_once_people_have_drawn_some(
    tmp_path, tiny, monkeypatch
):
    boxed_photos.write_yolo(tmp_path / "all")
    photos = {path.stem: path for path in (tmp_path / "all/images").glob("*/*")}
    rows = [{"image": photos[name], "keywords": "red"} for name in (*BOXED, "p0", "p8")]
    table, store = harness.write_rows(tmp_path / "photos.csv", rows), tmp_path / "store"
    done = harness.run(table, store, (), features=None, **tiny)
    assert any("get no boxes: red" in note for note in done.run.notes)
    library = Library(store)
    assert "nearly every picture" in status(harness.collection(store).snapshot)["unplaced"]["red"]
    assert library.regions(photos["p9"]).boxes().empty

    for name in BOXED:
        for word, *box in boxed_photos.BOXES[name]:
            if word == "red":
                library.add_shape(str(photos[name]), "red", box=box)
    collection = harness.collection(store)
    assert not unplaced_words(collection.snapshot)
    asked = {hit.path for hit in pictures_to_box(collection, "red", 5)}
    assert asked == {str(photos["p0"]), str(photos["p8"])}
    assert_finds_the_red_ellipses(library, photos["p9"])

    monkeypatch.setattr(auto_regions, "fit_patch_model", lambda *_, **__: pytest.fail("refitted"))
    assert harness.run(table, store, (), features=None, **tiny).run.trained
    monkeypatch.setattr(Lesson, "learn", lambda *_: pytest.fail("learned again"))
    assert_finds_the_red_ellipses(Library(store), photos["p9"])
