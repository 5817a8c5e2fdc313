import numpy as np
import pytest
from PIL import Image

import harness
from annotate_dask.pipeline import relocate
from annotate_dask.review.audit import audit
from annotate_dask.search.explain import explain
from annotate_dask.search.ranking import similarity_to
from annotate_storage import Store
from searching import rank


@pytest.fixture(scope="module")
def index(trained):
    return harness.collection(trained)


def search(index, query, limit, like=None):
    return rank(index, query, limit, like and similarity_to(index, like))


@pytest.fixture(scope="module")
def truth(scenes):
    rows = harness.read_rows(scenes / "photos.csv") + harness.read_rows(scenes / "answers.csv")
    return {row["image"]: set(row["keywords"].split(";")) for row in rows}


def test_all_words_count_together(index, truth):
    matching = {image for image, words in truth.items() if {"house", "sun"} <= words}
    hits = search(index, "house sun", len(matching))
    assert len(matching & {hit.image for hit in hits}) >= 0.8 * len(matching)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_an_exclusion_leaves_images_out(index, truth):
    kept = [hit.image for hit in search(index, "sky -sea", 1000)]
    assert 10 < len(kept) < len(truth)
    assert np.mean(["sea" in truth[image] for image in kept]) < 0.1


def test_a_persons_keywords_come_first(index, scenes):
    rows = harness.read_rows(scenes / "photos.csv")
    given = {row["image"] for row in rows if "boat" in row["keywords"].split(";")}
    hits = search(index, "boat", len(given))
    assert ({hit.image for hit in hits}, hits[-1].score) == (given, 1)


def test_an_index_of_many_parts_ranks_the_same(index, scenes, store, monkeypatch):
    monkeypatch.setattr("annotate_storage.index.SCORES_PER_PART", 100)
    Store.open(store).fs.rm(str(store / "indexes"), recursive=True)
    blocks = harness.collection(harness.run(scenes / "photos.csv", store, ["segprop"]).store)
    assert len(list(store.glob("indexes/part-*"))) == 10
    like = index.files["image"][0].as_py()
    many, one = (search(own, "tree -sun", 50, like) for own in (blocks, index))
    assert [hit.image for hit in many] == [hit.image for hit in one]
    assert [hit.score for hit in many] == pytest.approx([hit.score for hit in one], rel=1e-5)


def test_like_finds_a_picture_from_a_smaller_copy_and_stores_nothing(
    index, truth, scenes, tmp_path
):
    name = next(image for image, words in truth.items() if "boat" not in words)
    with Image.open(scenes / name) as picture:
        picture.resize((280, 210)).save(tmp_path / "copy.png")
    before = index.snapshot.store.fs.find(index.snapshot.store.location)
    like = str(tmp_path / "copy.png")
    assert search(index, "", 1, like)[0].image == name
    assert all("boat" in truth[hit.image] for hit in search(index, "boat", 3, like))
    assert index.snapshot.store.fs.find(index.snapshot.store.location) == before


def test_explain_shows_the_region_and_training_images_with_the_word(index, truth, scenes):
    row = next(r for r in harness.read_rows(scenes / "answers.csv") if "sea" in truth[r["image"]])
    found = explain(index.snapshot, row["image"], "SEA")
    with Image.open(scenes / row["mask"]) as mask:
        classes = np.array(mask.resize(found.heat.shape[::-1], Image.Resampling.NEAREST))
    is_sea = classes == (scenes / "classes.txt").read_text().split().index("sea") + 1
    assert found.heat[is_sea].mean() > found.heat[~is_sea].mean() + 0.2
    assert found.score > 0.5
    assert len(found.examples) == 6
    assert all("sea" in truth[example.image] for example in found.examples)
    assert explain(index.snapshot, row["image"], "sea", model="tagprop").heat is None


def test_audit_finds_a_wrong_and_a_missing_keyword(scenes, store):
    rows = [row for row in harness.read_rows(scenes / "photos.csv") if row["keywords"]]
    wrong = next(row for row in rows if "sea" not in row["keywords"])
    missing = next(row for row in rows if ";sea" in row["keywords"])
    wrong["keywords"] += ";sea"
    missing["keywords"] = missing["keywords"].replace(";sea", "")
    for row in rows:
        row["image"] = str(scenes / row["image"])
    harness.amend(store, relocate.forget, str(scenes / "photos.csv"))
    job = harness.run(harness.write_rows(store.parent / "t.csv", rows), store, ["auto"])
    doubts = [doubt[:3] for doubt in audit(job.snapshot, limit=12)]
    assert (wrong["image"], "sea", "wrong") in doubts
    assert (missing["image"], "sea", "missing") in doubts
