"""Older catalogues: those that lack columns, and that of format 1, with a file for each table."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pandas as pd
import pyarrow as pa

from annotate_storage.catalogue import FOLDER, TABLES
from annotate_storage.store import Store
from annotate_storage.tables import as_frame


def table_readers(store: Store, version: str) -> dict[str, Callable[[], pd.DataFrame]] | None:
    """Return a function that reads each table, or None if the catalogue is not of format 1."""
    if not store.exists(f"{FOLDER}/{version}/listed.parquet"):
        return None
    return {name: partial(read_whole_table, store, version, name) for name in TABLES}


def read_whole_table(store: Store, version: str, name: str) -> pd.DataFrame:
    """Read a table with today's columns. Those that it lacks are null, and later tables empty."""
    parts = [TABLES[name].empty_table()]
    if name not in ("words", "shapes", "archives"):
        parts.append(store.read_table(f"{FOLDER}/{version}/{name}.parquet"))
    return as_frame(TABLES[name], [pa.concat_tables(parts, promote_options="default")])


def with_all_columns(schema: pa.Schema, part: pa.Table) -> pa.Table:
    """Return a part of a table with today's columns. Those that it lacks are null."""
    for field in schema:
        if field.name not in part.schema.names:
            part = part.append_column(field, pa.nulls(len(part), field.type))
    return part
