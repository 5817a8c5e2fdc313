"""The history of what people did, and undoing any step of it."""

import shutil

import pytest

import harness
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.pipeline import clean, relocate
from annotate_dask.review import history
from annotate_dask.review.pending_answers import count_untrained
from annotate_dask.review.teach import Answer, decide
from annotate_storage import Store
from annotate_storage.decisions import JOURNALS
from annotate_storage.journal import signed
from store_contents import all_bytes


@pytest.fixture
def library(small_store):
    return Library(small_store)


@pytest.fixture
def collection(small_store):
    return harness.collection(small_store)


def answer(collection, step, image, keyword, present, by=None):
    with signed(by, step):
        return decide(collection, [Answer(collection.picture_named(image), keyword, present)])


def labels_of(collection, image):
    rows = collection.snapshot.labels().where("picture", collection.picture_named(image))
    return dict(zip(rows.word, rows.present, strict=True))


def test_any_step_is_undone_as_if_it_had_never_been_taken(collection, library):
    snapshot = collection.snapshot
    answer(collection, "first", "30.jpg", "boat", False)
    library.merge_word("boat", "tree")
    answer(collection, "second", "30.jpg", "tree", True)
    history.undo(snapshot, ["second"])
    assert labels_of(collection, "30.jpg") == {"tree": False}
    history.redo(snapshot, ["second"])
    history.undo(snapshot, ["first"])
    assert labels_of(collection, "30.jpg") == {"tree": True}
    history.undo(snapshot, ["second"])
    assert labels_of(collection, "30.jpg") == {}
    with pytest.raises(InputError, match="no step 'third'"):
        history.undo(snapshot, ["third"])


def test_the_history_outlasts_merged_files_and_a_backup(
    collection, library, small_archive, tmp_path
):
    answer(collection, "yes", "30.jpg", "Gull", True, by="Ana")
    answer(collection, "no", "30.jpg", "Gull", False, by="Ben")
    library.add_shape("31.jpg", "sun", box=(1, 2, 30, 40))
    library.rename_word("grass", "lawn")
    with signed("Ana"):
        history.undo(collection.snapshot, ["no"])
    for journal in JOURNALS:
        journal.merge(collection.snapshot.store)
    steps = history.read_history(collection.snapshot).steps
    assert [(step.summary, step.by, step.undone_by) for step in steps] == [
        ("Renamed “grass” to “lawn”.", None, None),
        ("Drew a box of “sun” in 31.jpg.", None, None),
        ("Said no to “Gull” in 30.jpg.", "Ben", "Ana"),
        ("Said yes to “Gull” in 30.jpg.", "Ana", None),
    ]
    assert history.read_history(collection.snapshot, by="Ben").steps == steps[2:3]

    library.save_answers(tmp_path / "answers.json")
    other = shutil.copytree(small_archive / "store", tmp_path / "other")
    Library(other).load_answers(tmp_path / "answers.json")
    loaded = harness.collection(other)
    assert history.read_history(loaded.snapshot).steps == steps
    assert labels_of(loaded, "30.jpg") == {"gull": True}
    history.redo(loaded.snapshot, ["no"])
    assert labels_of(loaded, "30.jpg") == {"gull": False}


def test_renames_are_undone_one_by_one_and_never_to_a_name_that_is_taken(library):
    for old, new in (("grass", "lawn"), ("lawn", "turf"), ("turf", "turf"), ("sand", "lawn")):
        library.rename_word(old, new)
    with pytest.raises(InputError, match="another word is now called lawn"):
        library.undo_word("turf")
    library.undo_word("lawn")
    library.undo_word("turf")
    assert {"lawn", "sand"} <= set(library.words().keyword)
    library.undo_word("lawn")
    assert "grass" in set(library.words().keyword)


def test_what_was_undone_or_changed_back_does_not_wait_for_training(collection, library):
    answer(collection, "no", "0.jpg", "sky", False)
    assert count_untrained(collection.snapshot) == 1
    history.undo(collection.snapshot, ["no"])
    decide(collection, answer(collection, None, "1.jpg", "sky", False))
    library.delete_shape("31.jpg", library.add_shape("31.jpg", "sun", spot=(5, 5)))
    assert count_untrained(collection.snapshot) == 0


def test_a_spot_checks_answer_that_is_changed_back_is_not_trained_on(collection, library):
    ((question, asked),) = library.draw_check(1).iterrows()
    library.answer_check({question: True})
    decide(collection, answer(collection, None, asked.picture, asked.keyword, False))
    assert labels_of(collection, asked.picture)[asked.keyword]
    trained_on = collection.snapshot.labels().without_checks.where("picture", asked.picture)
    assert asked.keyword not in set(trained_on.word)
    assert count_untrained(collection.snapshot) == 0


@pytest.mark.parametrize("others", [[], ["tern"]])
def test_training_forgets_a_word_whose_yeses_were_undone(small_archive, tiny, tmp_path, others):
    (photos := tmp_path / "photos").mkdir()
    for number in range(8):
        shutil.copy(small_archive / f"{number}.jpg", photos)

    def run():
        return harness.run(photos, tmp_path / "store", (), features="dinov2", **tiny).snapshot

    run()
    collection = harness.collection(tmp_path / "store")
    for number in (0, 1):
        answer(collection, f"gull{number}", f"{number}.jpg", "gull", True)
    for word in others:
        answer(collection, None, "2.jpg", word, True)
    assert run().model().card.vocabulary == ["gull", *others]
    history.undo(collection.snapshot, ["gull0", "gull1"])
    assert count_untrained(harness.collection(tmp_path / "store").snapshot) == 2
    assert count_untrained(run()) == 0
    assert Library(tmp_path / "store").words().keyword.tolist() == others


def test_clean_erases_a_departed_photos_undone_steps(scenes, small_store, library, tmp_path):
    shutil.copy(scenes / harness.read_rows(scenes / "answers.csv")[0]["image"], tmp_path / "32.jpg")
    family = harness.write_rows(tmp_path / "t.csv", [{"image": "32.jpg", "keywords": "Granny"}])
    harness.run(family, small_store, (), features=None)
    library.answer("32.jpg", "Grandpa")
    library.add_shape("32.jpg", "sky", box=(1, 2, 30, 40), id="her-hat")
    library.merge_word("sun", "Granny")
    library.answer("30.jpg", "boat")
    library.undo(*library.history().index)
    harness.amend(small_store, relocate.forget, str(family))
    clean.clean_store(Store.open(small_store), 1)
    assert library.history().summary.tolist() == ["Said yes to “boat” in 30.jpg."]
    contents = all_bytes(small_store).lower()
    assert [trace for trace in (b"granny", b"grandpa", b"her-hat") if trace in contents] == []


def test_a_library_answers_undoes_and_exports(small_store, tmp_path):
    library, other = Library(small_store, by="Ana"), Library(small_store)
    library.answer(["30.jpg", "31.jpg"], "Gull")
    library.answer("29.jpg", "Gull")
    other.answer("28.jpg", "Gull", False)
    library.undo()
    assert library.history().by.fillna("").tolist() == ["", "Ana", "Ana"]
    assert library.history().undone.tolist() == [False, True, False]
    assert not {"28.jpg", "30.jpg"} & set(library.questions("Gull", limit=32).image)

    library.export("csv", tmp_path / "keywords.csv")
    rows = harness.read_rows(tmp_path / "keywords.csv")
    confirmed = [(row["image"], row["keyword"]) for row in rows if row["origin"] == "confirmed"]
    assert sorted(confirmed) == [("30.jpg", "Gull"), ("31.jpg", "Gull")]
    written = library.export("xmp", tmp_path / "sidecars", query="text:30.jpg")
    assert written.action.tolist() == ["created"]
    assert "Gull" in (tmp_path / "sidecars/30.jpg.xmp").read_text()
    with pytest.raises(InputError, match="needs `out`"):
        library.export("csv")
