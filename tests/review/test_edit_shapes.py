"""What a person draws is stored like a decision, and is a label like any other."""

import json
import shutil

import numpy as np
import pytest

import harness
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.review.edit_shapes import new_shape, save_shapes
from annotate_dask.review.pending_answers import count_untrained
from annotate_dask.review.teach import Answer, decide

BOX = (3.25, 4, 20.5, 10)


@pytest.fixture
def collection(small_store):
    return harness.collection(small_store)


@pytest.fixture
def picture(collection):
    """One without keywords."""
    return collection.picture_named("30.jpg")


@pytest.fixture
def draw(collection, picture):
    def draw(keyword="boat", **where):
        shape = new_shape(collection, picture, keyword, **(where or {"box": BOX}))
        save_shapes(collection, [shape])
        return shape

    return draw


@pytest.fixture
def shapes(collection, picture):
    return lambda: collection.snapshot.labels().shapes.of(picture)


@pytest.fixture
def labels(collection, picture):
    def labels():
        rows = collection.snapshot.labels().where("picture", picture)
        return dict(zip(rows.word, rows.present, strict=True))

    return labels


def test_a_shape_is_moved_deleted_and_restored_by_its_id(collection, picture, draw, shapes, labels):
    first = draw("Kayak")
    assert [(s.keyword, s.box, s.origin) for s in shapes()] == [("Kayak", BOX, "drawn")]
    assert labels() == {"kayak": True}
    assert count_untrained(collection.snapshot) == 1

    draw("Kayak", box=(1, 2, 3, 4), id=first.id)
    assert [shape.box for shape in shapes()] == [(1, 2, 3, 4)]

    save_shapes(collection, deleted=[(picture, first.id)])
    assert shapes() == []
    assert labels() == {}

    save_shapes(collection, [first])
    assert [shape.box for shape in shapes()] == [BOX]


def test_saving_a_shape_again_changes_nothing(collection, draw):
    shape, revision = draw(), collection.snapshot.revision()
    save_shapes(collection, [shape], deleted=[(shape.picture, "unknown")])
    assert collection.snapshot.revision() == revision


def test_a_spot_that_says_no_leaves_the_word_open(draw, shapes, labels):
    draw(spot=(5, 5), present=False)
    assert [(shape.kind, shape.present) for shape in shapes()] == [("spot", False)]
    assert labels() == {}


def test_a_no_hides_shapes_until_it_is_withdrawn(collection, picture, draw, shapes, labels):
    draw()
    undo = decide(collection, [Answer(picture, "boat", False)])
    assert shapes() == []
    assert labels() == {"boat": False}

    decide(collection, undo)
    assert len(shapes()) == 1
    assert labels() == {"boat": True}


def test_a_shape_overrules_an_earlier_no(collection, picture, draw, labels):
    decide(collection, [Answer(picture, "boat", False)])
    draw()
    assert labels() == {"boat": True}


def test_a_picture_is_partly_outlined_until_a_person_says_otherwise(
    collection, picture, draw, shapes
):
    draw("boat")
    draw("tree")
    save_shapes(collection, complete={(picture, "boat"): True})
    assert {shape.keyword: shape.is_complete for shape in shapes()} == {"boat": True, "tree": False}


def test_moving_a_shape_outdates_auto_but_no_model_of_the_papers(collection, draw):
    def digests():
        examples = TrainingSet.of(collection.snapshot.catalogue, collection.snapshot.labels())
        return examples.digest(as_stated=True), examples.digest()

    shape = draw()
    of_auto, of_papers = digests()
    draw(box=(1, 2, 3, 4), id=shape.id)
    assert digests()[0] != of_auto
    assert digests()[1] == of_papers


def test_saved_shapes_are_loaded_into_another_store(
    small_archive, small_store, collection, picture, draw, shapes, tmp_path
):
    mask = draw("Kayak", outline=[(2, 3, 12.5, 3, 2, 9)]).mask()
    draw(mask=mask)
    draw(spot=(5, 5), present=False)
    save_shapes(collection, deleted=[(picture, draw().id)], complete={(picture, "boat"): True})
    file = tmp_path / "answers.json"
    assert Library(small_store).save_answers(file).shapes == 5

    other = Library(shutil.copytree(small_archive / "store", store := tmp_path / "other"))
    assert other.load_answers(file).shapes == 5
    assert other.load_answers(file).shapes == 0
    loaded = harness.collection(store).snapshot.labels().shapes.of(picture)
    assert list(map(repr, loaded)) == list(map(repr, shapes()))
    np.testing.assert_array_equal([shape.mask() for shape in loaded[:2]], [mask, mask])

    content = json.loads(file.read_bytes()) | {"checksum": None}
    content["shapes"][1]["geometry"]["runs"].append(1)
    file.write_text(json.dumps(content))
    with pytest.raises(InputError, match="shapes, entry 2: its geometry is no mask"):
        other.load_answers(file)


def test_the_library_lists_adds_and_deletes_shapes(small_store):
    library = Library(small_store)
    own = library.add_shape("30.jpg", "boat", box=BOX)
    library.mark_complete("30.jpg", "boat")
    (row,) = library.shapes().itertuples()
    assert (row.image, row.keyword, row.id, row.complete) == ("30.jpg", "boat", own, True)
    assert (row.x, row.y, row.width, row.height) == BOX
    assert library.shape_mask("30.jpg", own).sum() == 21 * 10

    library.delete_shape("30.jpg", own)
    assert library.shapes("30.jpg").empty
    with pytest.raises(InputError, match="has no shape"):
        library.delete_shape("30.jpg", own)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"box": (1, 2, 0, 4)}, "some width and height"),
        ({"box": (1, 2, float("inf"), 4)}, "finite"),
        ({"box": (5000, 2, 3, 4)}, "outside the picture"),
        ({"outline": [(1, 2, 3, 4)]}, "3 corners"),
        ({"box": BOX, "spot": (1, 2)}, "exactly one"),
        ({"box": BOX, "id": "complete:boat"}, "id has"),
    ],
)
def test_a_shape_that_makes_no_sense_is_refused(small_archive, where, message):
    collection = harness.collection(small_archive / "store")
    with pytest.raises(InputError, match=message):
        new_shape(collection, collection.picture_named("30.jpg"), "boat", **where)
