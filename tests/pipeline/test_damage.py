"""A damaged store, a full disk and a crashing decoder."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest

import harness
from annotate_dask.sources import pictures

OLD, NEW = 12, 12


@pytest.fixture(scope="module")
def night(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    rows = harness.read_rows(scenes / "photos.csv")[: OLD + NEW]
    rows = [row | {"image": scenes / row["image"]} for row in rows]
    source = harness.write_rows(folder / "photos.csv", rows[:OLD])
    harness.run(source, folder / "yesterday", shard_size=4)
    harness.write_rows(source, rows)
    harness.run(source, shutil.copytree(folder / "yesterday", folder / "today"))
    before, after = (harness.indexed_scores(folder / name) for name in ("yesterday", "today"))
    return SimpleNamespace(folder=folder, rows=rows, source=source, before=before, after=after)


def spoil(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 4] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("harm", ["spoil", "remove"])
def test_a_damaged_shard_is_described_again_by_the_next_run(night, tmp_path, harm):
    store = shutil.copytree(night.folder / "yesterday", tmp_path / "store")
    shard = min((store / "shards").iterdir())
    (counts,) = store.glob(f"descriptors/*/{shard.name}/image_counts/c.0")
    spoil(counts) if harm == "spoil" else shutil.rmtree(shard)
    harness.assert_same_scores(harness.indexed_scores(store), night.before)
    run = harness.run(night.source, store).run
    assert run.described == NEW + 4
    assert shard.name in run.notes[0]
    harness.assert_same_scores(harness.indexed_scores(store), night.after)


RECORDS = [
    "shards/*/preview/c.0",
    "descriptors/*/*/segment_bins/zarr.json",
    "likeness/*/*/c.*",
    "vectors/*/directions/c.*",
    "vectors/*/zarr.json",
    "indexes/*/keys/c.*",
    "neighbours/*/table*/*/c.*",
    "models/*/*/c.*",
    "scores/*/*/log_odds/c.*",
    "indexes/*/words.parquet",
]


@pytest.mark.parametrize("pattern", harness.some(RECORDS, 2))
def test_verifying_makes_again_whatever_is_damaged(night, tmp_path, pattern):
    store = shutil.copytree(night.folder / "today", tmp_path / "store")
    for path in list(store.glob(pattern)):
        spoil(path)
    assert "was damaged" in harness.run(night.source, store, verify=True).run.notes[0]
    assert harness.run(night.source, store, verify=True).run.notes == []
    harness.assert_same_scores(harness.indexed_scores(store), night.after)


def test_a_disk_that_fills_at_any_time(night, tmp_path, monkeypatch):
    store, sync = shutil.copytree(night.folder / "yesterday", tmp_path / "store"), os.fsync
    failures = 0
    for room in count(3, 11):
        left = iter(range(room))

        def fill(descriptor, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        monkeypatch.setattr(os, "fsync", fill)
        try:
            run = harness.run(night.source, store).run
            break
        except OSError as error:
            failures += error.filename.startswith(str(store))
        harness.assert_same_scores(harness.indexed_scores(store), night.before)
    assert (failures > 5, run.described) == (True, 0)
    assert [path for path in store.rglob(".*") if path.is_file()] == []
    harness.assert_same_scores(harness.indexed_scores(store), night.after)


CRASHING = """
import ctypes
from annotate_dask.images.decode import decode as really_decode

def decode(data, picture, size):
    return ctypes.string_at(0) if data.endswith(b"crash") else really_decode(data, size)
"""


def test_an_image_that_crashes_its_decoder_is_skipped_by_name(night, scenes, tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text(CRASHING)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(pictures, "decode_again", __import__("crashing").decode)
    (tmp_path / "bad.png").write_bytes((scenes / "flat.png").read_bytes() + b"crash")
    store = shutil.copytree(night.folder / "yesterday", tmp_path / "store")
    source = harness.write_rows(
        tmp_path / "more.csv",
        [{"image": "bad.png"}, *({"image": row["image"]} for row in night.rows[OLD:])],
    )
    # A new thread starts its own decoding process, which then finds that module.
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(harness.run, source, store, shard_size=99).result().run
    assert [(one.image, one.reason) for one in run.skipped] == [
        ("bad.png", "crashes its decoder (Segmentation fault)")
    ]
    assert run.described == NEW
    harness.run(night.source, store)
    harness.assert_same_scores(harness.indexed_scores(store), night.after)
