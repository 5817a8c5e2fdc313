"""What scans have read that no catalogue has yet, so that an interrupted scan can resume.

Each task of a long scan writes its rows of the tables `files` and `keyword_files` here. They are
only a cache: a row counts while its stamp is that of its file, and the next finished run frees all.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import pyarrow as pa

from annotate_storage.read_ahead import read_each
from annotate_storage.store import Damaged, Store

FOLDER = "scans"


def keep(store: Store, run: str, **tables: bytes) -> None:
    """Store one task's rows of the named tables, given as Parquet, for the run with this id."""
    task = secrets.token_hex(8)
    for name, data in tables.items():
        store.write_bytes(f"{FOLDER}/{run}/{name}-{task}.parquet", data)


def kept_rows(store: Store, name: str) -> Iterator[pa.Table]:
    """Read the kept rows of the table `name`, those of the latest run last.

    The column `source` tells the tasks apart. A damaged part is left out, to be scanned again.
    """

    def read(path: str) -> list[pa.Table]:
        with suppress(Damaged):
            rows, task = store.read_table(path), path.rpartition("-")[2]
            return [rows.set_column(0, "source", pa.repeat(task, len(rows)))]
        return []

    runs = (f"{FOLDER}/{run}" for run in store.children(FOLDER))
    paths = (f"{run}/{n}" for run in runs for n in store.children(run) if n.startswith(f"{name}-"))
    return chain.from_iterable(read_each(store, read, paths))
