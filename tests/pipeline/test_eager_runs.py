"""The runs behind `annotate open`, which make photos searchable as they are described."""

import shutil
from unittest.mock import patch

import pytest

import harness
from annotate_dask.cluster.events import StageAdvanced
from annotate_dask.cluster.progress import Progress
from annotate_dask.pipeline import commands, early_results, stages
from annotate_dask.pipeline.executor import Executor
from annotate_dask.pipeline.gains import gains
from annotate_dask.pipeline.summary import summary_lines
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store


@pytest.fixture(scope="module")
def rows(scenes):
    rows = harness.read_rows(scenes / "photos.csv")[-52:]
    return [row | {"image": scenes / row["image"]} for row in rows]


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    source = tmp_path_factory.mktemp("source") / "photos.csv"

    def run(rows, store, *listeners, eager=True):
        harness.write_rows(source, rows)
        executor, settings = Executor(Progress(*listeners)), harness.SMALL | tiny
        return commands.run(executor, str(source), str(store), settings=settings, eager=eager)

    return run


@pytest.fixture(scope="module")
def plain(run, rows, tmp_path_factory):
    """A store of the first 40 photos that was made in one go, and the record of its run."""
    store = tmp_path_factory.mktemp("plain") / "store"
    return store, run(rows[:40], store, eager=False)


@pytest.fixture
def published(monkeypatch):
    """For each publication, how many photos can be searched, and whether a model scores them."""
    seen, publish = [], stages.publish

    def watched(work, *snapshots):
        snapshot, found = publish(work, *snapshots), harness.collection(work.store)
        seen.append((len(found.files), found.model is not None))
        return snapshot

    monkeypatch.setattr(stages, "publish", watched)
    monkeypatch.setattr(early_results, "FIRST_INSTALMENT", 4)
    monkeypatch.setattr(early_results, "SECONDS_PER_INSTALMENT", 1e6)
    return seen


def test_a_first_run_publishes_as_it_goes_and_ends_as_any_run_would(
    run, rows, plain, published, tmp_path
):
    events = []
    assert run(rows[:40], tmp_path / "store", events.append).described == 40
    assert published == [(4, False), (20, False), (40, False), (40, True)]
    counts = [e for e in events if isinstance(e, StageAdvanced) and e.step == "describe"]
    assert {event.total for event in counts} == {40}
    assert [event.done for event in counts] == sorted(event.done for event in counts)
    assert counts[-1].done == 40
    harness.assert_same_scores(*map(harness.indexed_scores, (tmp_path / "store", plain[0])))


def test_an_early_model_stays_in_service_until_the_next(
    run, rows, published, tmp_path, monkeypatch
):
    monkeypatch.setattr(early_results, "FIRST_SIZE", 8)
    run(rows[:20], tmp_path / "store")
    assert published == [(4, False), (8, False), (8, True), (12, True), (20, True)]


def test_new_photos_join_the_old_ones_under_the_model_in_service(
    run, rows, plain, published, tmp_path
):
    store = shutil.copytree(plain[0], tmp_path / "store")
    assert run(rows, store).described == 12
    assert published[0] == (44, True)
    assert published[-1] == (52, True)


def test_an_interrupted_run_keeps_what_it_had_published_and_described(run, rows, tmp_path):
    def interrupt(event):
        if isinstance(event, StageAdvanced) and event.step == "describe" and event.done > 8:
            raise KeyboardInterrupt

    unlabelled = [row | {"keywords": ""} for row in rows[:16]]
    with pytest.raises(KeyboardInterrupt):
        run(unlabelled, tmp_path / "store", interrupt)
    assert len(harness.collection(tmp_path / "store").files) == 8
    assert run(unlabelled, tmp_path / "store").described == 8
    assert len(harness.collection(tmp_path / "store").files) == 16


def test_the_summary_counts_the_suggestions_that_an_export_has(plain, rows, export, tmp_path):
    location, record = plain
    export(location, "csv", "--out", tmp_path / "all.csv")
    suggested = [r for r in harness.read_rows(tmp_path / "all.csv") if r["origin"] == "suggested"]
    listed = {str(row["image"]) for row in rows if row["keywords"]}
    new, store = [r["image"] for r in suggested if r["image"] not in listed], Store.open(location)
    assert gains(record, store).startswith(
        f"{len(new)} suggestions for {len(set(new))} photos; about 8 in 10 should be right. "
        f"Exports also have {len(suggested) - len(new)} doubtful suggestions, for photos whose"
    )
    card = Snapshot(store).model().card
    learned = f"Learned {len(card.words)} words from {record.labelled} photos."
    assert list(summary_lines(record, store))[-1] == learned
    answered = card.model_copy(update={"words": [card.words[0].model_copy(update={"answers": 2})]})
    with patch("annotate_storage.model_versions.read_card", return_value=answered):
        assert list(summary_lines(record, store))[-1].endswith(" photos and your answers.")


def test_a_large_folder_shows_a_sample_before_it_is_read(
    run, rows, published, tmp_path, monkeypatch
):
    monkeypatch.setattr(early_results, "EAGER_SAMPLE", 5)
    assert run([row | {"keywords": ""} for row in rows[:20]], tmp_path / "store").described == 20
    assert published == [(5, False), (9, False), (20, False)]
