"""What only a large collection or vocabulary meets, at sizes that are scaled down for it."""

import io
import shutil
from itertools import count

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit

import harness
from annotate_dask.models.auto import keyword_ridge
from annotate_dask.models.calibration import probabilities
from annotate_dask.neighbours import codes, duplicate_pairs
from annotate_dask.neighbours.codes import CodedVectors, Codes, Sketch
from annotate_dask.pipeline import compare, early_results, stages, train
from annotate_dask.pipeline.clean import clean_store
from annotate_dask.review.audit import audit
from annotate_dask.search.ranking import Ranking
from annotate_dask.sources.entries import Entries, Entry
from annotate_storage import Store, catalogue, sparse_scores
from annotate_storage.catalogue import Catalogue
from annotate_storage.schema import FILES
from annotate_storage.sparse_scores import PrunedScores, worth_keeping
from annotate_storage.tables import frame
from searching import rank


@pytest.fixture
def rows(scenes):
    rows = harness.read_rows(scenes / "photos.csv")
    return [row | {"image": scenes / row["image"]} for row in rows]


@pytest.fixture
def run(tiny, tmp_path):
    def run(rows, store="store"):
        source = harness.write_rows(tmp_path / "photos.csv", rows)
        return harness.run(source, tmp_path / store, ["auto"], features=None, **tiny)

    return run


def test_entries_are_a_list_however_they_are_cut():
    plain = [Entry(f"{n}.jpg", f"/caf\udce9/{n}.jpg", ("sea",) * (n % 2)) for n in range(700)]
    entries = Entries.concatenate([Entries(plain)[:300], Entries(plain[290:])[10:]])
    assert (list(entries), entries[-1], entries[256]) == (plain, plain[-1], plain[256])
    assert list(entries[250:600][40:300]) == plain[290:550]


def test_a_change_rewrites_only_the_parts_of_the_catalogue_that_it_touches(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "FEWEST_ROWS", 32)
    store, files = Store(str(tmp_path)), [("s", f"{n}", f"/{n}") for n in range(3000)]
    Catalogue(store, None, files=frame(FILES, files)).write("yesterday")
    files[1000:1001] = [("s", "new", "/new")] * 5
    Catalogue(store, "yesterday", files=frame(FILES, files)).write("today")
    before, after = (Catalogue(store, version) for version in ("yesterday", "today"))
    assert after.files.url.tolist() == [url for *_, url in files]
    assert len(before.stored_parts) > 30
    assert 1 <= len(after.stored_parts - before.stored_parts) <= 3


def test_nights_add_parts_to_the_indexes_and_merge_the_small_ones(rows, run):
    labelled, others = ([r for r in rows if bool(r["keywords"]) == own] for own in (True, False))
    parts = []
    for night in range(10):
        done = run(labelled + others[:night])
        found = harness.collection(done.store)
        parts.append([set(own.parts) for own in (found.index, found.snapshot.vector_index)])
    assert [len(scores) for scores, _ in parts] == [1, 2, 3, 4, 5, 6, 7, 8, 1, 2]
    assert all(before < after for before, after in zip(parts[0], parts[5], strict=True))
    assert len(parts[-1][1]) == 2
    clean_store(done.store, 1)
    expected = harness.probabilities(done, "auto")[-9:]
    found = harness.indexed_scores(done.store).loc[done.files.picture[-9:]]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_large_store_waits_for_enough_new_lists_and_for_nothing_else(rows, run, monkeypatch):
    lists = [row | {"keywords": f"{row['keywords']};photo"} for row in rows if row["keywords"]]
    lists[0]["keywords"] += ";rare"
    old, new = lists[:50], [row | {"keywords": "photo"} for row in lists[50:]]
    monkeypatch.setattr(train, "WORTH_TRAINING", 0.05)
    first = run(old).store.location

    def after(rows):
        return run(rows, shutil.copytree(first, f"{first}-{next(numbers)}"))

    numbers = count()
    assert after(old + new[:2]).run.trained
    monkeypatch.setattr(train, "LARGE_STORE", len(old))
    waiting = after(old + new[:2])
    assert not waiting.run.trained
    assert any("yet to learn from 2 images" in note for note in waiting.run.notes)
    assert len(harness.indexed_scores(waiting.store)) == 52
    assert run(old + new[:3], waiting.store.location).run.trained
    for keywords in ("rare", "unheard of"):
        assert after([*old, new[0] | {"keywords": keywords}]).run.trained
    assert after([*old[:-1], old[-1] | {"keywords": "photo"}, new[0]]).run.trained


def test_near_duplicates_are_found_across_regions_and_nights(rows, run, tmp_path, monkeypatch):
    copies = []
    for number, row in enumerate(rows[:6]):
        with Image.open(row["image"]) as photo:
            photo.save(file := io.BytesIO(), "JPEG", quality=95)
        (path := tmp_path / f"copy {number}.jpg").write_bytes(file.getvalue())
        copies.append({"image": path, "keywords": ""})
    for name, value in {"NEW_AT_ONCE": 17, "ROWS_PER_REGION": 20}.items():
        monkeypatch.setattr(duplicate_pairs, name, value)
    monkeypatch.setattr("annotate_dask.neighbours.index.READ_AT_LEAST", 16)
    monkeypatch.setattr("annotate_dask.features.vector_index.PICTURES_PER_PART", 20)
    run(rows[:60] + copies[:3])
    done = run(rows[:60] + copies)
    groups = done.files.merge(done.catalogue.pictures).group.tolist()
    assert groups[:6] == groups[60:]
    assert len(set(groups)) > 20


def test_a_large_collection_that_grows_compares_only_its_new_pictures(rows, run, monkeypatch):
    counts, search = [], compare.duplicate_pairs

    def counted(parts, n_rows, n_new, *others):
        counts.append(n_new)
        return search(parts, n_rows, n_new, *others)

    monkeypatch.setattr(compare, "duplicate_pairs", counted)
    monkeypatch.setattr(compare, "SETTLED", 20)
    bare = [row | {"keywords": ""} for row in rows]
    spaces = [run(bare[:n]).snapshot.manifest.likeness for n in (10, 20, 30, 45)]
    assert counts == [10, 20, 10, 15]
    assert spaces[0] != spaces[1] == spaces[2] != spaces[3]


def test_a_long_run_publishes_early_and_ends_as_if_it_had_not(rows, run, tmp_path, monkeypatch):
    run(rows, "at once")
    seen, urls, scanned, publish, scan = [], [], [], stages.publish, stages.scan_source

    def watched(work, *snapshots):
        published, found = publish(work, *snapshots), harness.collection(work.store)
        word = found.words().names[0]
        n_labelled = len(found.snapshot.labels().labelled)
        seen.append((scanned[-1], len(found.files) - n_labelled, len(rank(found, word, 5))))
        urls.append(set(found.files["url"].to_pylist()))
        return published

    def counted(work, request):
        scanned.append(len(request.listing.entries))
        return scan(work, request)

    monkeypatch.setattr(early_results, "FIRST_SIZE", 6)
    monkeypatch.setattr(stages, "publish", watched)
    monkeypatch.setattr(stages, "scan_source", counted)
    assert run(rows).run.described == len(rows)
    # The files that had been read, those without keywords, and the hits.
    assert seen == [(24, 0, 5), (96, 0, 5), (96, 32, 5)]
    assert (len(urls[0]), 48 <= len(urls[1]) <= 54, len(urls[2])) == (6, True, 96)
    assert urls[0] < urls[1]
    harness.assert_same_scores(
        *(harness.indexed_scores(tmp_path / s) for s in ("store", "at once"))
    )


def test_a_sample_that_cannot_be_read_fails_no_run(rows, run, monkeypatch):
    monkeypatch.setattr(early_results, "FIRST_SIZE", 2)
    lost = [{"image": f"{n}.jpg", "keywords": "sky"} for n in range(30)]
    done = run(lost + [{"image": row["image"], "keywords": ""} for row in rows[:2]])
    assert (done.run.images, len(done.run.skipped)) == (2, 30)


def test_early_results_never_drop_what_a_store_had(rows, run, monkeypatch):
    old = [row for row in rows if not row["keywords"]][:2] + rows[:1]
    had, seen, publish = set(run(old).files.url), [], stages.publish

    def watched(work, *snapshots):
        published = publish(work, *snapshots)
        seen.append(set(harness.collection(work.store).files["url"].to_pylist()))
        return published

    monkeypatch.setattr(early_results, "FIRST_SIZE", 8)
    monkeypatch.setattr(stages, "publish", watched)
    run(rows)
    assert [(len(urls), had <= urls) for urls in seen] == [(11, True), (96, True)]


def test_pruning_keeps_the_best_of_each_picture_and_word_and_the_expected_counts():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(rng.uniform(-20, -6, 900), 2, (200, 900)).astype(np.float32)
    pruned = PrunedScores.of(log_odds, worth_keeping(log_odds))
    dense = pruned.dense()
    assert pruned.kept.nnz < 0.25 * log_odds.size
    for axis, n in ((0, sparse_scores.FEWEST_KEPT), (1, sparse_scores.WORDS_KEPT)):
        best = np.argsort(-log_odds, axis).take(range(n), axis)
        np.testing.assert_array_equal(
            *(np.take_along_axis(a, best, axis) for a in (dense, log_odds))
        )
    np.testing.assert_allclose(expit(dense).sum(axis=0), expit(log_odds).sum(axis=0), rtol=0.02)


def test_a_large_vocabulary_is_searched_and_audited_as_a_small_one(
    rows, run, tmp_path, monkeypatch
):
    rows[0]["keywords"] = "sky"
    dense = harness.collection(run(rows, "dense").store)
    expected, doubts = harness.indexed_scores(tmp_path / "dense"), audit(dense.snapshot)
    for name, value in {"LARGEST_DENSE_VOCABULARY": 4, "WORDS_KEPT": 7}.items():
        monkeypatch.setattr(sparse_scores, name, value)
    monkeypatch.setattr("annotate_storage.index.MOST_ROW_GROUPS", 4)
    thin = harness.collection(run(rows).store)
    found, is_likely = harness.indexed_scores(tmp_path / "store"), expected > 0.5
    assert (found != expected).to_numpy().mean() > 0.05
    best = expected.rank(axis=1, ascending=False) <= 5
    assert (found == expected).to_numpy()[best & is_likely].all()
    assert audit(thin.snapshot) == doubts != []
    shutil.rmtree(tmp_path / "store/indexes")
    assert harness.indexed_scores(run(rows).store).equals(found)


def test_fewer_landmarks_and_wider_bins_change_the_scores_little(rows, run, tmp_path, monkeypatch):
    expected = harness.indexed_scores(run(rows, "exact").store)
    monkeypatch.setattr(probabilities, "MOST_COUNTS", 1290)
    monkeypatch.setattr(keyword_ridge, "MOST_COEFFICIENTS", 560)
    monkeypatch.setattr(keyword_ridge, "FEWEST_LANDMARKS", 8)
    done = run(rows)
    assert len(done.snapshot.model().trained.annotator.ridge.landmarks) == 56
    assert (harness.indexed_scores(done.store) - expected).abs().to_numpy().mean() < 0.07


@pytest.mark.parametrize("few", [0, 1 << 30])
def test_coded_vectors_find_the_exact_first_hundred(few, monkeypatch):
    monkeypatch.setattr(codes, "FEW_NUMBERS", few)
    rng = np.random.default_rng(0)
    # As with SigLIP, a few columns are far from zero, and a few vary far more than the rest.
    vectors = rng.normal(rng.standard_cauchy(96), rng.lognormal(size=96), (20_000, 96))
    rows, query = rng.permutation(len(vectors))[:15_000], rng.normal(size=96)
    coded = CodedVectors([Codes.of(own) for own in np.split(vectors, [1, 7000])], rows)
    best = (set(np.argsort(-(own @ query))[:100]) for own in (coded, vectors[rows]))
    assert len(set.intersection(*best)) >= 95
    np.testing.assert_allclose(coded[:] @ query, coded @ query, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("width", [766, 768])
def test_a_sketch_estimates_products_without_bias(width):
    rng = np.random.default_rng(0)
    vectors = rng.normal(rng.normal(size=width), rng.lognormal(size=width), (3000, width))
    query = rng.normal(size=width).astype(np.float32)
    estimates, exact = Sketch.of(vectors).products(query), vectors @ query
    assert np.corrcoef(estimates, exact)[0, 1] > 0.93
    assert np.polyfit(exact, estimates, 1)[0] == pytest.approx(1, abs=0.03)
    assert abs(np.mean(estimates - exact)) < 0.03 * exact.std()


def test_the_first_hits_from_estimates_are_those_of_an_exact_search(rows, run, monkeypatch):
    monkeypatch.setattr("annotate_dask.features.vector_index.FEWEST_FOR_SKETCH", 8)
    found = harness.collection(run(rows).store)
    queries = ['"a red thing"', '"a red thing" sky', '"a red thing" -sky text:1', 'sky -"a dot"']
    exact = {query: Ranking(found, query) for query in queries}
    monkeypatch.setattr("annotate_dask.snapshot.free_text.FEWEST_FOR_ESTIMATES", 8)
    monkeypatch.setattr("annotate_dask.search.ranking.N_RESCORED", 40)
    found.language.log_odds.cache_clear()
    assert rank(found, queries[0], 3)
    assert not found.language.log_odds.cache_info().currsize
    for query, expected in exact.items():
        quick = Ranking(found, query)
        for limit in (3, len(rows)):
            hits, wanted = (pd.DataFrame(own.hits(limit)) for own in (quick, expected))
            pd.testing.assert_frame_equal(hits, wanted, rtol=1e-3)
        assert quick.count == expected.count


def test_prototypes_are_kept_until_a_tenth_of_some_words_examples_has_changed(rows, run):
    def prototypes():
        done = run(rows)
        assert done.run.trained
        return done.snapshot.model().trained.annotator.locator.words.prototypes

    first, with_sky = prototypes(), [row for row in rows if "sky" in row["keywords"].split(";")]
    kept = []
    for some in (with_sky[:2], with_sky[2:4], with_sky[4:8]):
        for row in some:
            row["keywords"] = ";".join(set(row["keywords"].split(";")) - {"sky"})
        kept.append(np.array_equal(prototypes(), first))
    assert kept == [True, True, False]
