"""How many photos each word would get, and the groups of photos that no word explains."""

import json

import numpy as np
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.review import word_reach
from annotate_dask.review.teach import Answer, decide
from annotate_dask.review.unexplained import UnexplainedGroups, cluster
from annotate_dask.review.word_reach import WordReach


def test_clusters_are_found_largest_first():
    kinds = np.repeat([0, 1, 2], [5, 20, 10])
    noise = np.random.default_rng(0).normal(0, 0.1, (len(kinds), 16))
    found = cluster(unit_rows(np.eye(16)[kinds] + noise), 0.4)
    assert [kinds[rows].tolist() for rows in found] == [[1] * 20, [2] * 10, [0] * 5]


def test_the_counts_are_those_of_an_export_and_follow_answers(store):
    reach = WordReach(collection := harness.collection(store))
    pictures = collection.files["picture"].to_pylist()
    answers = [Answer(picture, "sky", False) for picture in pictures[:5]]
    for batch in ([], [*answers, Answer(pictures[0], "kite", True)]):
        if batch:
            decide(collection, batch)
        exported = Library(store).keywords().dropna(subset="keyword").keyword.value_counts()
        exported = exported.drop("", errors="ignore").to_dict()
        assert {word: n for word, n in reach.counts().items() if n} == exported
    assert reach.counts(["KITE", "unheard of"]) == {"kite": exported["kite"]}
    assert Library(store).word_counts().index[0] == max(exported, key=exported.get)


def test_a_group_is_explained_by_a_word_of_its_own_but_not_by_one_on_everything(store):
    collection = harness.collection(store)
    library, groups = Library(store), UnexplainedGroups(WordReach(collection))
    library.make_search_only(*library.words().keyword)
    largest, *others = before = groups.find()
    assert [group.size for group in before] == sorted((g.size for g in before), reverse=True)
    assert library.unexplained_groups().images[0] == largest.images
    listed = CliRunner().invoke(app, ["words", "--store", str(store), "--unexplained", "--json"])
    assert json.loads(listed.stdout)[0]["images"] == largest.images

    everyone = collection.files["picture"].to_pylist()
    decide(collection, [Answer(picture, "drawing", True) for picture in everyone])
    assert groups.find()[0] == largest._replace(keywords=["drawing"])
    decide(collection, [Answer(picture, "harbour", True) for picture in largest.pictures])
    left = [group.images for group in groups.find()]
    assert largest.images not in left
    assert others[-1].images in left


def test_a_group_that_mostly_has_no_word_leaves_out_the_pictures_that_have_one(store, monkeypatch):
    reach, library = WordReach(harness.collection(store)), Library(store)
    library.make_search_only(*library.words().keyword)
    largest = (groups := UnexplainedGroups(reach)).find()[0]
    has_word = np.isin(reach.collection.files["picture"].take(reach.sample), largest.pictures[:2])
    monkeypatch.setattr(reach, "by_name", lambda: {"car": word_reach.Reach(2, has_word)})
    (rest,) = (group for group in groups.find() if largest.pictures[2] in group.pictures)
    assert rest.size == largest.size - 2
    assert not set(rest.pictures) & set(largest.pictures[:2])


def test_a_large_collection_is_grouped_by_a_sample(store, monkeypatch):
    monkeypatch.setattr(word_reach, "SAMPLE_SIZE", 48)
    library = Library(store)
    library.make_search_only(*library.words().keyword)
    groups = library.unexplained_groups()
    assert groups.is_estimate.all()
    assert groups["size"].iloc[-1] == 2 * len(groups.images.iloc[-1])
