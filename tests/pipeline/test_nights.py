"""From one night to the next: warm starts, vetting, restoring, merging and cleaning."""

import random
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest

import harness
from annotate_dask.annotators import training
from annotate_dask.annotators.papers.neighbour_tables import read_own_table
from annotate_dask.annotators.papers.references import References, load_references
from annotate_dask.errors import InputError
from annotate_dask.neighbours import shortlists
from annotate_dask.pipeline import clean
from annotate_dask.pipeline.restore import restore_version
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import list_versions
from annotate_storage.model_versions import all_cards, read_card


@pytest.fixture
def rows(scenes):
    """The labelled photos first."""
    rows = sorted(harness.read_rows(scenes / "photos.csv"), key=lambda row: not row["keywords"])
    return [row | {"image": scenes / row["image"]} for row in rows]


@pytest.fixture
def run(tmp_path):
    def run(rows, store="s", **settings):
        source = harness.write_rows(tmp_path / "list.csv", rows)
        return harness.run(source, tmp_path / store, **settings)

    return run


def card_of(job, name="tagprop"):
    return read_card(job.store, job.manifest.newest[name])


def restore(store, version):
    harness.amend(store.location, restore_version, version)


def test_new_images_without_keywords_are_only_tagged(rows, run):
    first, second = run(rows[:16]), run(rows[:16] + rows[-4:])
    assert (second.run.described, second.run.trained) == (4, [])
    assert second.manifest.models == first.manifest.models
    assert len(harness.indexed_scores(second.store.location)) == 20


def test_a_few_new_keywords_start_from_the_last_model(rows, run):
    models = ["tagprop", "rstm", "segprop"]
    run(rows[:56], models=models)
    with patch.object(References, "measure", autospec=True, side_effect=References.measure) as spy:
        warm = run(rows[:60], models=models)
    assert (warm.run.described, len(warm.run.trained), warm.run.held_back) == (4, 3, [])
    assert card_of(warm).drift == pytest.approx(4 / 56)
    # Of the 60 × 59 pairs of images, only those with a new one were measured.
    pairs = [(c.args[3] >= 0).sum() for c in spy.call_args_list if c.args[0].level == "image"]
    assert 0 < sum(pairs) <= 2 * 4 * 60
    cold = run(rows[:60], "cold", models=models)
    for name in models:
        qualities = [card_of(job, name).mean_average_precision for job in (warm, cold)]
        assert qualities[0] > qualities[1] - 0.06


@pytest.mark.parametrize(
    ("then", "shortest"), harness.some(product([slice(4, 64), slice(6, 58)], [0, 300]), 3)
)
def test_updated_neighbour_tables_have_the_nearest_rows(rows, run, monkeypatch, then, shortest):
    monkeypatch.setattr(shortlists, "SHORTEST_SHORTLIST", shortest)
    monkeypatch.setattr(shortlists, "SPARE_PLACES", 1)
    monkeypatch.setattr(training, "PICTURES_PER_BATCH", 8)
    run(rows[:58], image_neighbours=8)
    job = run(rows[then], image_neighbours=8)
    assert card_of(job).drift > 0
    references = load_references(job.store, card_of(job).references["image"])
    n = references.edges[-1]
    for part, first in enumerate(references.edges[:-1]):
        batch = references.batch(job.store, part)
        table, own = read_own_table(references, batch, 8), np.c_[: len(batch)]
        others = np.where(np.arange(n) == first + own, -1, np.arange(n)).astype(np.int32)
        exact = references.measure(job.store, batch.descriptors("image"), others)
        filled = table.rows >= 0
        expected = exact.distances[own, table.rows][filled]
        np.testing.assert_allclose(table.distances[filled], expected, atol=2e-3)
        np.testing.assert_array_equal(*(np.sort(t.nearest(3).rows) for t in (table, exact)))


def test_a_much_changed_collection_is_learned_from_scratch(rows, run):
    run(rows[:12])
    assert card_of(run(rows[:24])).drift == 0


@pytest.mark.parametrize(
    ("harm", "objection"), [("shuffle", "clearly worse"), ("erase", "lost most of its labels")]
)
def test_a_worse_model_is_kept_but_not_served_until_it_is_accepted(rows, run, harm, objection):
    good = run(rows[:64])
    keywords = [row["keywords"] for row in rows[:64]]
    spoiled = (
        random.Random(0).sample(keywords, 64) if harm == "shuffle" else keywords[:9] + [""] * 55
    )
    changed = [row | {"keywords": own} for row, own in zip(rows, spoiled, strict=False)]
    bad, later = run(changed), run(changed)
    (version,) = bad.run.held_back
    assert (bad.manifest.models, later.run.trained) == (good.manifest.models, [])
    for job in (bad, later):
        assert objection in job.run.notes[-1]
        assert job.run.notes[-1].endswith(f"--restore {version}")
    assert [v["in_service"] for v in list_versions(Snapshot(bad.store))] == [True, False]
    restore(bad.store, version)
    assert [v["in_service"] for v in list_versions(Snapshot(bad.store))] == [False, True]
    assert run(changed).run.notes == []


def test_other_settings_are_not_compared(rows, run):
    run(rows[:40])
    job = run(rows[:8], image_neighbours=3)
    assert (job.run.held_back, job.manifest.models) == ([], job.manifest.newest)


def test_a_restored_version_gives_its_old_scores_and_stays(rows, run):
    first = run(rows[:20])
    scores = harness.indexed_scores(first.store.location)
    rows[0]["keywords"] += ";zebra"
    run(rows[:20])
    restore(first.store, first.run.trained[0])
    assert run(rows[:20]).manifest.models == first.manifest.models
    harness.assert_same_scores(harness.indexed_scores(first.store.location), scores)
    with pytest.raises(InputError, match="has no version 'best'"):
        restore(first.store, "best")


def test_small_shards_are_merged_and_cleaning_frees_the_old_ones(rows, run, scenes):
    for n in range(8, 15):
        before = run(rows[:8] + rows[-n + 7 :])
    job, store = run(rows[:8] + rows[-8:]), before.store
    assert [one.catalogue.pictures.shard.nunique() for one in (before, job)] == [7, 1]
    assert job.run.trained == []
    expected = harness.probabilities(job, "tagprop")
    would = clean.clean_store(store, 1, dry_run=True)
    # The last night's own shard was never published, and has been freed already.
    assert len(store.children("shards")) == 8
    assert clean.clean_store(store, 1).freed == would.freed
    # The first shard stays for the model that was trained on it.
    index = harness.collection(store).index
    assert len(store.children("shards")) == 2
    assert set(store.children("indexes")) == {index.name, *index.parts}
    again = run(rows[:8] + rows[-8:], verify=True)
    assert (again.run.described, again.run.notes) == (0, [])
    assert (harness.probabilities(again, "tagprop") == expected).all()


def test_cleaning_keeps_the_newest_versions_and_the_one_in_service(rows, run):
    jobs = [run(rows[:n], keep_versions=4) for n in (10, 11, 12, 13)]
    versions, store = [job.run.trained[0] for job in jobs], jobs[0].store
    restore(store, versions[0])
    clean.clean_store(store, 2)
    assert [card.version for card in all_cards(store)] == [versions[0], *versions[2:]]
    restore(store, versions[2])
    assert len(harness.indexed_scores(store.location)) == 13


def test_outgrown_codebooks_are_reported_and_rebuilt_on_request(rows, run):
    first, grown = run(rows[:4]), run(rows[:16])
    assert grown.manifest.features == first.manifest.features
    assert any("--rebuild-codebooks" in note for note in grown.run.notes)
    rebuilt = run(rows[:16], rebuild_codebooks=True)
    assert rebuilt.run.described == 16
    assert not [note for note in rebuilt.run.notes if "--rebuild-codebooks" in note]
    fresh = run(rows[:16], "fresh")
    harness.assert_same_scores(
        *(harness.indexed_scores(j.store.location) for j in (rebuilt, fresh))
    )
