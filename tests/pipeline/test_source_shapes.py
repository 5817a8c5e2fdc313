"""A source's shapes are labels: stored, overruled by people, and carried along with their photo."""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import harness
from annotate_app.notebook import Library
from annotate_dask.pipeline import clean, relocate
from annotate_dask.review import edit_words
from annotate_dask.review.edit_shapes import new_shape, save_shapes
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import status
from annotate_storage import Store

BOX, DRAWN = (4, 2, 30, 20), (50, 10, 8, 6)
OBJECT = (
    "<object><name>{}</name>"
    "<bndbox><xmin>5</xmin><ymin>3</ymin><xmax>34</xmax><ymax>22</ymax></bndbox></object>"
)


@pytest.fixture(scope="module")
def first_run(scenes, tiny, tmp_path_factory):
    """Six photos of 256×192 pixels with VOC's files beside them, and their store."""
    folder = tmp_path_factory.mktemp("boxed")
    (photos := folder / "photos").mkdir()
    for number, path in enumerate(sorted((scenes / "images").iterdir())[:6]):
        with Image.open(path) as image:
            image.resize((256, 192)).save(photos / f"{number}.jpg", quality=95)
        name = ("boat", "tree")[number % 2]
        (photos / f"{number}.xml").write_text(f"<annotation>{OBJECT.format(name)}</annotation>")
    done = harness.run(photos, folder / "store", (), features="dinov2", **tiny)
    shutil.copytree(photos, folder / "originals")
    return done, folder


@pytest.fixture
def photos(first_run):
    shutil.rmtree(first_run[1] / "photos")
    return shutil.copytree(first_run[1] / "originals", first_run[1] / "photos")


@pytest.fixture
def store(first_run, tmp_path):
    return shutil.copytree(first_run[1] / "store", tmp_path / "store")


def shapes_in(store, image="0.jpg"):
    collection = harness.collection(store)
    return collection.snapshot.labels().shapes.of(collection.picture_named(image))


def draw(store, keyword="kite", **where):
    collection = harness.collection(store)
    shape = new_shape(collection, collection.picture_named("0.jpg"), keyword, box=DRAWN, **where)
    save_shapes(collection, [shape])


def run_again(source, store, **settings):
    return harness.run(source, store, (), features=None, **settings)


def test_a_datasets_boxes_are_stored_and_its_lists_are_complete(first_run, store):
    (shape,) = shapes_in(store)
    assert (shape.keyword, shape.box, shape.origin) == ("boat", BOX, "source")
    assert shape.is_complete
    assert first_run[0].run.shapes == 6
    assert not harness.training_set(first_run[0]).is_partial


def test_a_moved_box_outlasts_a_run_and_retrains_only_auto(photos, store):
    draw(store, "boat", id=shapes_in(store)[0].id)
    both = ["auto", "tagprop"]
    harness.run(photos, store, both, features=None)
    assert [(shape.box, shape.origin) for shape in shapes_in(store)] == [(DRAWN, "drawn")]

    (photos / "1.xml").write_text((photos / "1.xml").read_text().replace("34", "44"))
    trained = harness.run(photos, store, both, features=None).run.trained
    assert shapes_in(store, "1.jpg")[0].box == (4, 2, 40, 20)
    assert [version.partition("-")[0] for version in trained] == ["auto"]


def test_deleting_the_last_of_a_sources_boxes_takes_its_word_away(store):
    collection, (shape,) = harness.collection(store), shapes_in(store)
    save_shapes(collection, deleted=[(shape.picture, shape.id)])
    assert shapes_in(store) == []
    assert not collection.snapshot.labels().where("picture", shape.picture).present.any()

    save_shapes(collection, [shape])
    assert collection.snapshot.labels().where("picture", shape.picture).present.all()


@pytest.mark.parametrize("edit", ["tag", "pixels"])
def test_shapes_turn_with_their_photo(photos, store, edit):
    draw(store)
    with Image.open(photos / "0.jpg") as image:
        if edit == "tag":
            (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
            block, data = exif.tobytes(), (photos / "0.jpg").read_bytes()
            header = b"\xff\xe1" + (len(block) + 2).to_bytes(2)
            (photos / "0.jpg").write_bytes(data[:2] + header + block + data[2:])
        else:
            image.rotate(-90, expand=True).resize((384, 512)).save(photos / "0.jpg", quality=95)
    expected = np.array([(170, 4, 20, 30), (176, 50, 6, 8)]) * (1 if edit == "tag" else 2)
    run_again(photos, store)
    np.testing.assert_allclose([shape.box for shape in shapes_in(store)], expected)

    if edit == "pixels":  # Nothing but the store knows that this photo was turned.
        for path in list(photos.glob("0.*")):
            path.rename(path.with_stem("renamed"))
        run_again(photos, store)
        np.testing.assert_allclose([s.box for s in shapes_in(store, "renamed.jpg")], expected)


def test_shapes_follow_a_renamed_word_and_a_merge_that_is_undone(store):
    edit_words.rename(Snapshot.open(store), "boat", "ship")
    assert shapes_in(store)[0].keyword == "ship"

    edit_words.merge(Snapshot.open(store), "ship", "tree")
    (shape,) = shapes_in(store)
    assert shape.keyword == "tree"

    draw(store, "tree", id=shape.id)
    edit_words.undo(Snapshot.open(store), "ship")
    assert [(shape.keyword, shape.box) for shape in shapes_in(store)] == [("ship", DRAWN)]


def test_masks_are_learned_from_only_on_request(photos, store, tmp_path):
    labels = np.full((192, 256), 2, np.uint8)
    labels[2:22, 4:34] = 1
    Image.fromarray(labels).save(tmp_path / "mask.png")
    (tmp_path / "classes.txt").write_text("kite\nbackground\n")
    rows = [{"image": photos / f"{n}.jpg", "mask": mask} for n, mask in enumerate(["mask.png", ""])]
    table = harness.write_rows(tmp_path / "masks.csv", rows)
    assert run_again(table, store).run.shapes == 0

    done = run_again(table, store, learn_masks=True)
    assert [(s.keyword, s.kind, s.box) for s in shapes_in(store)[1:]] == [("kite", "mask", BOX)]
    assert harness.learned(done)[str(photos / "0.jpg")] == {"boat", "kite"}


def test_a_source_with_partial_lists_has_partial_shapes(photos, store):
    run_again(photos, store, keywording="partial")
    assert not shapes_in(store)[0].is_complete


def test_a_forgotten_source_leaves_no_shape_once_the_store_is_cleaned(photos, store, tmp_path):
    draw(store)
    assert status(Snapshot.open(store))["shapes"] == {"count": 7, "pictures": 6, "drawn": 1}
    assert Library(store).save_answers(tmp_path / "answers.json").shapes == 1

    assert harness.amend(store, relocate.forget, str(photos)).catalogue.shapes.empty
    clean.clean_store(Store.open(store), 1)
    assert not list((store / "shapes").iterdir())
    assert not list((store / "catalogue/parts").glob("shapes-*"))
    assert Library(store).save_answers(tmp_path / "answers.json").shapes == 0
