"""The frozen stores and their photos, unpacked as if they had been written where they now lie.

All here works on the formats' files and uses none of the product, so it never has to change.
"""

import hashlib
import json
import stat
import tarfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ARCHIVE = "stores.tar.xz"
#: What the archive and the recorded answers call the folder in which the stores were written.
WRITTEN_IN = "/frozen"
#: Each store of format 1, with the source that it learns from and its feature set.
STORES = {
    "classic": ("album", "classic"),
    "dinov2": ("listed/photos.csv", "dinov2"),
    "untrained": ("unsorted", "classic"),
}
STORES_OF_2 = {
    "language": ("album", "dinov2+siglip2"),
    "many-words": ("many words.csv", "dinov2"),
    "no-networks": ("ticks.csv", "classic"),
}
#: Format 3 has stores like format 2's, and two more. `mixed` has several sources.
STORES_OF_3 = STORES_OF_2 | {
    "mixed": ("trip", "dinov2+siglip2"),
    "other-networks": ("ticks.csv", None),
}
#: The sources of the store `mixed`. The run of the last one was interrupted.
MIXED_SOURCES = (
    *("trip", "boxes/instances.json", "spots/tasks.json"),
    *("shards/train-000.tar", "shards/val-000.parquet", "lightroom/Catalog-v13.lrcat", "late"),
)
#: The sidecar in `trip` that has too many keywords to be read.
REFUSED_SIDECAR = "t8.jpg.xmp"
#: The settings that all the stores' descriptors were made with.
SIZES = {"sift_words": 48, "hue_words": 16, "working_size": 128, "segment_scale": 600}


def data_of(format):
    return Path(__file__).with_name("data") / str(format)


def recorded(name, format=1):
    return json.loads((data_of(format) / f"{name}.json").read_text(encoding="utf-8"))


def unpack(root, format=1):
    """The photos keep their sizes and times, so a run finds them unchanged."""
    with tarfile.open(data_of(format) / ARCHIVE) as archive:
        archive.extractall(root, filter="data")
    return rename_folder(root, f"{WRITTEN_IN}/", f"{root.as_posix()}/")


def rename_folder(root, old, new):
    """In every path that the stores under `root` hold."""
    for manifest in root.glob("*/annotate-store.json"):
        store = manifest.parent
        for path in (manifest, *store.glob("runs/*.json")):
            text = path.read_text(encoding="utf-8")
            path.write_bytes(_sealed(text.replace(old, json.dumps(new)[1:-1]).encode()))
        tables = "catalogue/*/*.parquet", "indexes/*/files.parquet", "scans/*/*.parquet"
        for path in (path for pattern in tables for path in store.glob(pattern)):
            _replace_in_table(path, old, new)
    return root


def put_in_service(store, model, version):
    """As `annotate models --restore`, but for the index."""
    path = store / "annotate-store.json"
    manifest = json.loads(path.read_bytes())
    manifest["models"][model] = version
    path.write_bytes(_sealed(json.dumps(manifest).encode()))


@contextmanager
def read_only(folder):
    """Permissions do not bind the superuser, so this also checks that nothing was written."""
    modes = {path: path.stat().st_mode for path in (folder, *folder.rglob("*"))}
    before = _contents(folder)
    try:
        for path, mode in modes.items():
            path.chmod(mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert _contents(folder) == before


def _contents(folder):
    """Whatever a write to `folder` would change."""
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.sha1(path.read_bytes()).digest())
        for path in (folder, *folder.rglob("*"))
    }


def _replace_in_table(path, old, new):
    table = pq.read_table(path)
    columns = [
        pc.replace_substring(column, old, new) if column.type == pa.string() else column
        for column in table.columns
    ]
    pq.write_table(pa.table(columns, schema=table.schema), path, compression="zstd")
    path.write_bytes(_sealed(path.read_bytes()))


def _sealed(data):
    """With its checksum made right, if it has one."""
    before, name, after = data.rpartition(b"annotate-crc32:")
    checksum = zlib.crc32(before + name + b"-" * 8 + after[8:])
    return before + name + b"%08x" % checksum + after[8:] if name else data
