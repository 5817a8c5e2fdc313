"""A store frees its old versions by itself, spares its readers, and is cleaned on a full disk."""

import errno
import os
import shutil
import subprocess
from contextlib import suppress
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_dask.export import formats
from annotate_dask.pipeline import clean, index
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.lock import Claim, StoreBusy, readers
from annotate_storage.model_versions import all_cards
from annotate_storage.permissions import Permissions
from store_contents import size_of


@pytest.fixture
def night(scenes, tmp_path):
    """Each night, one keyword has changed, so that the model is trained again."""
    rows = [r | {"image": scenes / r["image"]} for r in harness.read_rows(scenes / "few.csv")[:10]]
    numbers = iter(range(10, 99))

    def night(store=tmp_path / "store", **settings):
        first = rows[0] | {"keywords": f"{rows[0]['keywords']};word {next(numbers)}"}
        table = harness.write_rows(tmp_path / "list.csv", [first, *rows[1:]])
        return harness.run(table, store, **settings)

    return night


def scores_in(snapshot):
    found = Collection(snapshot)
    return found.word_scores("sky").log_odds.tolist(), len(snapshot.model().scores)


def test_a_store_stops_growing(night, tmp_path):
    sizes = [(night(), size_of(tmp_path / "store"))[1] for _ in range(6)]
    assert sizes[5] - sizes[3] < 0.1 * (sizes[2] - sizes[0])
    assert len(all_cards(Store.open(tmp_path / "store"))) == 3
    assert night(verify=True).run.notes == []


def test_a_short_reader_outlasts_two_runs(night):
    store = night(keep_versions=1).store
    expected, unread = scores_in(Snapshot(store)), Snapshot(store)
    night()
    night()
    assert scores_in(unread) == expected


def test_nothing_is_freed_under_a_long_reader(night):
    store = night().store
    expected = scores_in(Snapshot(store))
    with Snapshot.reading(store.location, "export") as unread:
        for _ in range(3):
            night()
        with pytest.raises(StoreBusy, match="is being read by `annotate export`"):
            clean.clean_store(store, 1)
        assert scores_in(unread) == expected
    killed = Claim.of_this_process("export").model_dump() | {"born": -99}
    store.write_json(".locks/killed.reader", killed)
    night()
    assert len(all_cards(store)) == 3


def test_an_export_is_a_long_reader(night):
    store, seen = night().store, []
    with patch.object(formats.Format, "write", lambda *_, **__: seen.extend(readers(store))):
        CliRunner().invoke(app, ["export", "--store", store.location, "--format", "csv"])
    assert [claim.command for claim in seen] == ["export"]
    assert readers(store) == []


def test_an_interrupted_change_of_features_is_kept_for_its_next_try(night, tiny):
    night()
    change = {"features": "dinov2", "models": ["auto"], **tiny}
    with (
        patch("annotate_dask.pipeline.train.start_learning", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        night(**change)
    night()
    assert night(**change).run.described == 0


def test_cleaning_keeps_what_an_interrupted_run_has_described(night, scenes):
    store = night().store
    with (
        patch.object(index, "score", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        harness.run(scenes / "few.csv", store.location)
    clean.clean_store(store, 1)
    assert harness.run(scenes / "few.csv", store.location).run.described == 0


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """A folder, and a function that leaves no room in it.

    It is a file system of its own where the tests may mount one. Elsewhere its writes are refused.
    """
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if shutil.which("mount") and subprocess.run(mount, capture_output=True).returncode == 0:

        def fill():
            with suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
                while filler.write(bytes(4096)):
                    pass

        yield disk, fill
        subprocess.run(["umount", disk], check=True)
        return

    def refuse_to_grow():
        limit, write_file = size_of(disk), Permissions.write_file

        def write_within_limit(permissions, path, data):
            if size_of(disk) + len(data) > limit:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            write_file(permissions, path, data)

        monkeypatch.setattr(Permissions, "write_file", write_within_limit)

    yield disk, refuse_to_grow


def test_a_full_disk_can_be_cleaned(night, small_disk):
    disk, fill = small_disk
    store = [night(disk / "store") for _ in range(3)][-1].store
    expected = scores_in(Snapshot(store))
    fill()
    with pytest.raises(OSError, match="No space left"):
        night(disk / "store")
    assert clean.clean_store(store, 1).freed
    assert len(all_cards(store)) == 1
    assert scores_in(Snapshot(store)) == expected
    fill()
    assert clean.clean_store(store, 1).freed == {}
