import json
from dataclasses import dataclass

import numpy as np
import pytest
import zarr
from scipy import sparse

from annotate_storage import Store, StoreError, persistence
from annotate_storage.keys import KeyIndex
from annotate_storage.records import Record, complete_records
from annotate_storage.schema import FORMAT, MANIFEST, Manifest


@pytest.fixture
def record(tmp_path):
    return Record(Store.at(tmp_path), "records/one")


def test_a_record_counts_only_once_its_mark_is_written(record):
    record.write_array("zeros", np.zeros((3, 2)))
    assert complete_records(record.store, "records") == []
    record.complete({"n": 3})
    assert complete_records(record.store, "records") == [record]
    group = zarr.open_group(record.store.url(record.path), mode="r")
    assert (group.attrs["n"], group["zeros"].shape) == (3, (3, 2))


def test_a_complete_record_is_never_written_again(record):
    record.write({"a": np.arange(3)}, {})
    record.write({"a": np.arange(5)}, {})
    assert record.read("a").tolist() == [0, 1, 2]


@pytest.mark.parametrize("harm", ["delete", "flip", "truncate"])
def test_a_damaged_chunk_is_an_error_that_names_it(record, tmp_path, harm):
    record.write({"a": np.arange(1000)}, {})
    chunk = tmp_path / "records/one/a/c.0"
    data = chunk.read_bytes()
    chunk.unlink()
    if harm != "delete":
        chunk.write_bytes(data[:50] + (bytes([data[50] ^ 1]) + data[51:]) * (harm == "flip"))
    with pytest.raises(StoreError, match=r"damaged: .*records/one/a"):
        record.read("a")


@pytest.mark.parametrize("shape", [(0,), (5,), (5, 2), (2 << 20,)])
def test_a_vector_reads_the_same_without_zarr(record, shape):
    keys = np.arange(np.prod(shape), dtype=np.uint64).reshape(shape) << np.uint64(40)
    record.write({"keys": keys}, {})
    np.testing.assert_array_equal(record.read_vector("keys"), keys, strict=True)


@pytest.mark.parametrize("content", [None, b"", b"other bytes"])
def test_a_damaged_vector_is_an_error_without_zarr_too(record, content):
    record.write({"keys": np.arange(5, dtype=np.uint64)}, {})
    record.store.remove(chunk := f"{record.path}/keys/c.0")
    if content is not None:
        record.store.write_bytes(chunk, content)
    with pytest.raises(StoreError, match="damaged"):
        record.read_vector("keys")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / MANIFEST).write_text(json.dumps({"format": FORMAT + 1, "models": "anything"}))
    with pytest.raises(StoreError, match=f"has format {FORMAT + 1}.*upgrade"):
        Store.open(tmp_path)


def test_a_folder_of_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "photo.jpg").touch()
    for location in (tmp_path, tmp_path / "photo.jpg"):
        with pytest.raises(StoreError, match="not a store"):
            Store.at(location)


def test_a_failed_publication_keeps_the_old_pointer(tmp_path, monkeypatch):
    store = Store.at(tmp_path)
    store.publish(Manifest(index="old"))
    monkeypatch.setattr("os.fsync", lambda file: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.publish(Manifest(index="new"))
    assert store.manifest().index == "old"


@dataclass(frozen=True)
class Inner:
    values: np.ndarray


@dataclass(frozen=True)
class Outer:
    inners: tuple[Inner, ...]
    matrix: sparse.csr_array
    nothing: Inner | None
    name: str


def test_dataclasses_of_arrays_come_back_as_they_were(record):
    inners = Inner(np.array([True])), Inner(np.empty((0, 3), np.float16))
    persistence.save(record, Outer(inners, sparse.csr_array([[0, 2.5]]), None, "é"))
    loaded = persistence.load(record, Outer)
    assert [(i.values.shape, i.values.dtype) for i in loaded.inners] == [
        ((1,), bool),
        ((0, 3), "f2"),
    ]
    assert (loaded.matrix.toarray().tolist(), loaded.nothing, loaded.name) == (
        [[0, 2.5]],
        None,
        "é",
    )


def test_a_store_holds_only_zarr_parquet_and_json(trained):
    names = [path.name for path in trained.rglob("*") if path.is_file()]
    assert len(names) > 100
    assert all(name.endswith((".json", ".parquet")) or name.startswith("c.") for name in names)


@pytest.mark.parametrize("n_keys", [0, 1, 300])
def test_a_key_is_found_where_it_first_is(n_keys):
    rng = np.random.default_rng(0)
    wanted = np.append(rng.integers(2**64, size=100, dtype=np.uint64), np.uint64([0, 2**64 - 1]))
    keys = rng.choice(wanted[::2], n_keys)
    expected = [keys.tolist().index(key) if key in keys else -1 for key in wanted]
    assert KeyIndex(keys).rows_of(wanted).tolist() == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cannot schedule new futures after shutdown", RuntimeError),
        ("error during blosc decompression: -1", StoreError),
    ],
)
def test_only_a_codecs_error_is_damage(record, monkeypatch, message, expected):
    def fail(*_):
        raise RuntimeError(message)

    record.write({"zeros": np.zeros(3)}, {})
    monkeypatch.setattr(zarr.Array, "__getitem__", fail)
    with pytest.raises(expected, match=message):
        record.read("zeros")
