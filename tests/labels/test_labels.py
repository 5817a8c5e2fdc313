"""Words, their synonyms and parents, and which label stands."""

import pytest

import harness
from annotate_dask.labels.table import LabelReader
from annotate_dask.labels.word_list import WordList
from annotate_dask.review.teach import Answer, decide
from annotate_dask.settings import Settings
from annotate_storage.catalogue import Catalogue
from annotate_storage.decisions import CHECKS, DECISIONS, DRAWN_SHAPES, WORD_EDITS
from annotate_storage.schema import FILES, GIVEN, WORDS
from annotate_storage.tables import frame
from searching import rank


def table(given, decisions=(), known=(), edits=(), **settings):
    """`given` and `decisions` are (picture, keyword) and (picture, keyword, present)."""
    catalogue = Catalogue(
        None,
        None,
        files=frame(FILES, [("s", p, p, "", p, None, True) for p in "abcd"]),
        given=frame(GIVEN, [("s", *row, "list") for row in given]),
        words=frame(WORDS, known),
    )
    rows = [(p, k.split("|")[-1].lower(), k, yes, 1 + i) for i, (p, k, yes) in enumerate(decisions)]
    latest = frame(DECISIONS.schema, rows).drop_duplicates(["picture", "key"], keep="last")
    journals = (
        latest.astype({"present": "boolean"}),
        frame(CHECKS.schema),
        frame(WORD_EDITS.schema, edits),
        frame(DRAWN_SHAPES.schema),
    )
    return LabelReader(catalogue, Settings(**settings)).under(*journals)


def said(labels, picture):
    rows = labels.where("picture", picture)
    assert rows.values.tolist() == labels.rows[labels.rows.picture == picture].values.tolist()
    return dict(zip(map(labels.vocabulary.name_of, rows.word), rows.present, strict=True))


def test_a_decision_outweighs_a_source_until_it_is_withdrawn():
    given, no = [("a", "Cow")], ("a", "cow", False)
    assert said(table(given, [no]), "a") == {"Cow": False}
    assert said(table(given, [no, ("a", "cow", None)]), "a") == {"Cow": True}


def test_a_yes_implies_the_parents_unless_those_were_rejected():
    decisions = [
        ("b", "Dog", True),
        ("c", "Animals", False),
        ("c", "Dog", True),
        ("d", "Dog", False),
    ]
    labels = table([("a", "Nature|Animals|Dog")], decisions)
    assert said(labels, "b") == {"Nature": True, "Animals": True, "Dog": True}
    assert said(labels, "c") == {"Nature": True, "Animals": False, "Dog": True}
    assert said(labels, "d") == {"Dog": False}


def test_a_new_word_may_bring_its_parents():
    labels = table([("a", "Animals|Dog")], [("b", "Animals|Zebra", True)])
    assert said(labels, "b") == {"Animals": True, "Zebra": True}


def test_among_synonyms_the_latest_decision_stands_and_each_returns_when_they_part():
    decisions = [("b", "Cow", True), ("b", "Kuh", False), ("c", "Kuh", True)]
    joined = table([("a", "Animals|Cow")], decisions, synonyms=[["Cow", "Kuh"]])
    assert [said(joined, p) for p in "bc"] == [{"Cow": False}, {"Animals": True, "Cow": True}]
    apart = table([("a", "Animals|Cow")], decisions, joined.vocabulary.rows())
    assert said(apart, "b") == {"Animals": True, "Cow": True, "Kuh": False}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([("a", "Fruit|Orange"), ("c", "Colour|Orange")], {"Fruit", "Fruit|Orange"}),
        ([("a", "Food|ORANGE")], {"Food", "ORANGE"}),
    ],
)
def test_a_word_keeps_its_id_and_its_decisions_when_the_hierarchy_changes(later, expected):
    decisions = [("b", "Orange", True)]
    first = table([("a", "Fruit|Orange")], decisions).vocabulary
    second = table(later, decisions, first.rows())
    assert set(said(second, "b")) == expected
    assert second.vocabulary.id_of(later[0][1]) == first.id_of("Orange")


def test_a_word_is_found_by_any_of_its_names():
    vocabulary = table([("a", "Animals|Cow"), ("b", "sea")], synonyms=[["Cow", "Kuh"]]).vocabulary
    words = WordList([], [], vocabulary).extended(["sea", "cow"])
    typed = ["COW", "kuh", "Animals|Cow", "animals | Kuh", "sea Animals|Cow", "Bull"]
    assert list(map(words.number, typed)) == [1, 1, 1, 1, None, None]


def test_merged_words_keep_their_decisions_and_both_their_parents():
    given, decisions = (
        [("a", "Animals|Cow"), ("b", "Tiere|Kuh")],
        [("c", "Kuh", False), ("d", "Kuh", True)],
    )
    labels = table(given, decisions, edits=[("kuh", "Tiere|Kuh", "merged", "cow")])
    assert said(labels, "b") == said(labels, "d") == {"Tiere": True, "Animals": True, "Cow": True}
    assert said(labels, "c") == {"Cow": False}
    assert labels.vocabulary.texts("Cow") == ("Cow", "Kuh", "Cow (Animals)")


def test_words_that_were_merged_into_each_other_are_one():
    edits = [("cow", "cow", "merged", "kuh"), ("kuh", "Kuh", "merged", "cow")]
    labels = table([("a", "cow"), ("b", "Kuh")], edits=edits)
    assert said(labels, "a") == said(labels, "b") == {"cow": True}


def test_a_renamed_word_keeps_its_id_and_its_place_and_answers_to_both_names():
    given = [("a", "Animals|item 4"), ("b", "Farm|Cow")]
    edits = [("item 4", "Animals|item 4", "name", "Cow"), ("animals", "Animals", "name", "Farm")]
    labels = table(given, edits=edits)
    assert said(labels, "a") == said(labels, "b") == {"Farm": True, "Cow": True}
    assert labels.vocabulary.keyword("Cow") == "Farm|Cow"
    assert set(map(labels.vocabulary.id_of, ["cow", "ITEM 4", "Farm|Cow"])) == {"item 4"}
    assert dict(labels.vocabulary.rows()) == {"animals": "Animals", "item 4": "Animals|item 4"}


def test_an_earlier_decision_on_a_synonym_trains_the_one_word(scenes, tmp_path):
    rows = harness.read_rows(scenes / "few.csv")[:6]
    keywords = ["Animals|Cow", "Animals|Cow", "Animals|Dog", "sea", "", ""]
    rows = [
        {"image": scenes / r["image"], "keywords": k} for r, k in zip(rows, keywords, strict=True)
    ]
    source, store = harness.write_rows(tmp_path / "t.csv", rows), tmp_path / "store"
    pictures = harness.run(source, store, keyword_separator=";").files.picture
    decide(
        harness.collection(store),
        [Answer(pictures[4], "Kuh", True), Answer(pictures[5], "Dog", True)],
    )
    card = harness.run(source, store, synonyms=[["Cow", "Kuh"]]).snapshot.model().card
    examples = {word.keyword: word.examples for word in card.words}
    assert examples == {"Animals": 5, "Cow": 3, "Dog": 2, "sea": 1}
    found = [rank(harness.collection(store), query, 9) for query in ("Cow", "Kuh", "Animals|Cow")]
    assert found[0] == found[1] == found[2]
    assert {hit.picture for hit in found[0] if hit.human} == set(pictures[[0, 1, 4]])
