"""Undoing a change of words leaves no false label, and brings the word back at once."""

import pytest

import harness
from annotate_app.notebook import Library
from annotate_dask.review import edit_words
from annotate_dask.review.teach import Answer, decide


@pytest.fixture
def library(small_store):
    return Library(small_store)


@pytest.fixture
def picture(small_store):
    """One without keywords."""
    return harness.collection(small_store).picture_named("30.jpg")


@pytest.fixture
def answer(small_store, picture):
    def answer(keyword, present):
        return decide(harness.collection(small_store), [Answer(picture, keyword, present)])

    return answer


@pytest.fixture
def labels(small_store, picture):
    def labels():
        rows = harness.collection(small_store).snapshot.labels().where("picture", picture)
        return dict(zip(rows.word, rows.present, strict=True))

    return labels


@pytest.fixture
def run_again(small_archive, small_store):
    def run_again(**settings):
        table = small_archive / "photos.csv"
        return harness.run(table, small_store, (), features=None, **settings)

    return run_again


@pytest.mark.parametrize("typed", ["boat", "tree"])
@pytest.mark.parametrize("present", [True, False])
def test_an_answer_stays_with_the_word_that_was_typed(library, answer, labels, typed, present):
    library.merge_word("boat", "tree")
    answer(typed, present)
    assert labels() == {"tree": present}
    library.undo_word("boat")
    assert labels() == {typed: present}


def test_undoing_a_merge_tells_of_the_answers_that_stay_behind(small_store, library, answer):
    library.merge_word("boat", "tree")
    answer("tree", True)
    assert "tree keeps 1 yes" in edit_words.undo(harness.collection(small_store).snapshot, "boat")


def test_an_answer_stays_with_the_synonym_that_was_typed(answer, labels, run_again):
    run_again(synonyms=[["tree", "boat", "bush"]])
    answer("boat", True)
    answer("bush", False)
    assert labels() == {"tree": False}
    run_again(synonyms=[])
    assert labels() == {"boat": True, "bush": False}


@pytest.mark.parametrize("later", [("tree", True), ("tree", None), ("boat", True), ("sky", True)])
def test_undoing_an_answer_restores_each_merged_word(small_store, library, answer, labels, later):
    answer("sky", True)
    answer("boat", False)
    library.merge_word("boat", "tree")
    library.merge_word("sky", "tree")
    decide(harness.collection(small_store), answer(*later))
    assert labels() == {"tree": False}
    library.undo_word("boat")
    library.undo_word("sky")
    assert labels() == {"sky": True, "boat": False}


def test_an_answer_that_was_withdrawn_during_a_merge_stays_withdrawn(library, answer, labels):
    answer("boat", True)
    library.merge_word("boat", "tree")
    answer("tree", None)
    library.undo_word("boat")
    assert labels() == {}


def test_a_spot_check_answer_stays_with_the_word_that_was_asked(small_store, library):
    questions = library.draw_check(1, word="boat")
    library.merge_word("boat", "tree")
    library.answer_check({questions.index[0]: True})
    library.undo_word("boat")
    confirmed = library.keywords().query("origin == 'confirmed'")
    assert confirmed.keyword.tolist() == ["boat"]


def test_a_merge_into_a_merged_word_is_undone_by_the_name_that_was_typed(library):
    library.merge_word("boat", "tree")
    library.merge_word("sea", "boat")
    assert library.words().set_index("keyword").merged["tree"] == ["boat", "sea"]
    library.undo_word("boat")
    assert library.words().set_index("keyword").merged["tree"] == ["boat"]


def test_words_are_back_at_once_when_a_trained_change_is_undone(library, run_again):
    def photos_with(word):
        return set(library.search(word, limit=99).query("score == 1").image)

    examples = library.words().set_index("keyword").examples
    photos = {word: photos_with(word) for word in ("boat", "sky")}
    library.merge_word("boat", "tree")
    library.make_search_only("sky")
    assert not {"boat", "sky"} & set(run_again().snapshot.model().card.vocabulary)
    library.undo_word("boat")
    library.undo_word("sky")
    assert library.words().set_index("keyword").examples.equals(examples)
    assert not library.words().search_only.any()
    assert {word: photos_with(word) for word in photos} == photos
    assert {"boat", "sky"} <= set(run_again().snapshot.model().card.vocabulary)
