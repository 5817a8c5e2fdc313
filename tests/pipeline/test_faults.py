"""Damage and failing disks must never read as data, and a failed run leaves a trace."""

import errno
import json
import os
import random
import re
import shutil
from collections import Counter, defaultdict
from unittest.mock import patch

import fsspec
import pytest

import harness
from annotate_dask.errors import InputError
from annotate_dask.pipeline import clean
from annotate_dask.review.audit import audit
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import list_runs, status
from annotate_storage import Store, StoreError, journal
from annotate_storage.catalogue import Catalogue
from annotate_storage.decisions import DECISIONS, Decision
from annotate_storage.index import Index
from annotate_storage.lock import Claim
from annotate_storage.records import Record
from annotate_storage.runs import read_run
from annotate_storage.store import new_id


@pytest.fixture(scope="module")
def sound(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    rows = [r | {"image": scenes / r["image"]} for r in harness.read_rows(scenes / "few.csv")[:10]]
    rows[0]["keywords"] = ""
    done = harness.run(harness.write_rows(folder / "t.csv", rows), folder / "store", ["auto"])
    DECISIONS.add(done.store, [Decision(p, "cow", "cow", True) for p in done.files.picture[1:4]])
    return folder


@pytest.fixture
def store(sound, tmp_path):
    return shutil.copytree(sound / "store", tmp_path / "store")


def read(store, path):
    """What the product makes of the file at `path`."""
    match path.split("/"):
        case [_]:
            return store.manifest()
        case ["catalogue", _, _]:
            catalogue = Catalogue(store, store.manifest().catalogue)
            tables = "files", "pictures", "given", "keyword_files", "words"
            return [getattr(catalogue, table).to_csv() for table in tables]
        case ["decisions", _]:
            journal._file.cache_clear(), journal._rows.cache_clear(), journal._latest.cache_clear()
            return DECISIONS.latest(store).to_json()
        case ["runs", name]:
            if (run := read_run(store, name.removesuffix(".json"))).error:
                raise StoreError(run.error)
            return run
        case ["indexes", _, "words.parquet"]:
            (index := Index(store, store.manifest().index)).verify()
            n_words = len(Snapshot(store).version(index.version).card.words)
            return index.record.facts["parts"], [index.word(n).tolist() for n in range(n_words)]
        case [*record, array, _]:
            if not any(name.startswith("c.") for name in store.children(path.rpartition("/")[0])):
                facts = Record(store, "/".join([*record, array])).facts
                return list(facts.items())[:-1]  # The last is the checksum.
            values = Record(store, "/".join(record)).read(array)
            return values.shape, values.dtype, values.tobytes()


def test_each_of_a_thousand_flipped_bits_is_named_or_harmless(store):
    opened, rng, by_kind, outcomes = (
        Store.open(store),
        random.Random(0),
        defaultdict(list),
        Counter(),
    )
    for path in sorted(path for path in store.rglob("*") if path.is_file()):
        parts = path.relative_to(store).parts
        is_array = any(path.parent.glob("c.*"))
        name = "run" if parts[0] in ("runs", "decisions") else re.sub(r"[.-]\d+", "", path.name)
        by_kind[parts[0], is_array, name].append(path)
    kinds = sorted(by_kind)
    assert len(kinds) >= 29
    for flip in range(1000):
        path = rng.choice(by_kind[kinds[flip % len(kinds)]])
        name, data = path.relative_to(store).as_posix(), path.read_bytes()
        expected, changed = read(opened, name), bytearray(data)
        changed[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        path.write_bytes(changed)
        try:
            outcomes["harmless" if read(opened, name) == expected else f"misread {name}"] += 1
        except StoreError as error:
            is_named = name in str(error) or str(path.parent) + ":" in str(error)
            outcomes["named" if is_named else f"unnamed {name}: {error}"] += 1
        path.write_bytes(data)
    assert set(outcomes) == {"named", "harmless"}, outcomes


@pytest.mark.parametrize("held_out", [True, False])
def test_a_score_record_without_its_mark_is_found_and_made_again(sound, store, held_out):
    shutil.rmtree(store / "decisions")
    before = harness.indexed_scores(store)
    for mark in list(store.glob("scores/*/*/zarr.json")):
        if json.loads(mark.read_bytes())["attributes"]["held_out"] == held_out:
            mark.unlink()
    if held_out:
        with pytest.raises(StoreError, match=r"damaged: .*scores/auto.*missing"):
            audit(Snapshot.open(store))
    done = harness.run(sound / "t.csv", store, ["auto"], verify=True)
    assert ("was damaged" in done.run.notes[0], len(done.run.trained)) == (True, held_out)
    assert harness.run(sound / "t.csv", store, ["auto"], verify=True).run.notes == []
    harness.assert_same_scores(harness.indexed_scores(store), before)


@pytest.mark.parametrize("code", [errno.ESTALE, errno.EIO])
@pytest.mark.parametrize("name", ["annotate-store.json", "decisions", "models", "zarr.json"])
def test_a_failing_disk_is_not_an_empty_one(store, monkeypatch, code, name):
    opened, before, disk = (
        Store.open(store),
        sorted(store.rglob("*")),
        type(fsspec.filesystem("file")),
    )
    real = disk.info

    def info(self, path, **options):
        if os.fspath(path).endswith(name):
            raise OSError(code, os.strerror(code), path)
        return real(self, path, **options)

    with monkeypatch.context() as failing:
        failing.setattr(disk, "info", info)
        with pytest.raises(OSError, match=os.strerror(code)):
            status(Snapshot(opened)) if name == "decisions" else clean.clean_store(opened, 1)
    assert set(before) <= set(store.rglob("*"))


@pytest.mark.parametrize("pattern", ["annotate-store.json", "models/*/zarr.json"])
def test_cleaning_does_not_act_on_what_is_missing(store, pattern):
    opened = Store.open(store)
    next(store.glob(pattern)).unlink()
    before = set(store.rglob("*"))
    with pytest.raises(StoreError, match="it is missing"):
        clean.clean_store(opened, 1)
    assert before <= set(store.rglob("*"))


def failure(store):
    return (status(Snapshot.open(store))["last_failure"] or {}).get("error")


def test_a_failed_run_is_recorded_until_one_succeeds(sound, store):
    with (
        patch("annotate_dask.pipeline.index.build_index", lambda *_: 1 / 0),
        pytest.raises(ZeroDivisionError),
    ):
        harness.run(sound / "t.csv", store)
    assert "ZeroDivisionError" in failure(store)
    away = (sound / "t.csv").rename(sound / "away")
    with pytest.raises(InputError):
        harness.run(sound / "t.csv", store)
    away.rename(sound / "t.csv")
    assert failure(store).endswith("t.csv: no such file or folder")
    with pytest.raises(InputError):
        harness.run(sound / "mistyped.csv", store)
    harness.run(sound / "t.csv", store)
    assert failure(store) is None
    assert [bool(run.error) for run in list_runs(Store.open(store), 9)] == [
        False,
        True,
        True,
        False,
    ]


def test_a_killed_run_is_recorded(sound, store):
    opened, claim = Store.open(store), Claim.of_this_process("train").model_dump()
    opened.write_json(f".locks/{new_id()}.json", claim | {"born": -99})
    assert failure(store) == "it was killed, or its machine went down"
    harness.run(sound / "t.csv", store, ["auto"])
    assert [(run.command, bool(run.error)) for run in list_runs(opened, 2)] == [
        ("run", False),
        ("train", True),
    ]


def test_a_damaged_record_of_a_run_breaks_nothing(store):
    (record,) = store.glob("runs/*.json")
    record.write_bytes(record.read_bytes()[:40])
    facts = status(Snapshot.open(store))
    assert (facts["images"], str(record) in facts["last_run"]["error"]) == (10, True)
