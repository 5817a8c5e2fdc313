"""Helpers for pandas frames whose text stays in Arrow, so that millions of rows remain cheap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from toolz import partition_all

ROWS_AT_ONCE = 1 << 15


def table_of(schema: pa.Schema, rows: Iterable[Sequence[Any]] = ()) -> pa.Table:
    """Build an Arrow table from tuples. Trailing columns that the tuples lack are null."""
    parts = [schema.empty_table()]
    for some in partition_all(ROWS_AT_ONCE, rows):
        columns = list(zip(*some, strict=True))
        columns += [(None,) * len(some)] * (len(schema) - len(columns))
        parts.append(pa.table([list(column) for column in columns], schema=schema))
    return pa.concat_tables(parts)


def frame(schema: pa.Schema, rows: Iterable[Sequence[Any]] = ()) -> pd.DataFrame:
    """Build a data frame from tuples. Trailing columns that the tuples lack are null."""
    return as_frame(schema, [table_of(schema, rows)])


def as_frame(schema: pa.Schema, parts: Iterable[pa.Table]) -> pd.DataFrame:
    """Concatenate Arrow tables into a data frame with the columns of `schema`.

    Each column is made contiguous, because taking a few rows from a chunked column would copy all
    of it.
    """
    chunks: dict[str, list[pa.Array]] = {field.name: [pa.array([], field.type)] for field in schema}
    for part in parts:
        for field in schema:
            chunks[field.name] += part[field.name].cast(field.type).chunks
    columns = {}
    for field in schema:
        kind = pa.large_string() if field.type == pa.string() else field.type
        whole = pa.concat_arrays([chunk.cast(kind) for chunk in chunks.pop(field.name)])
        columns[field.name] = whole.to_pandas(types_mapper=_in_pandas)
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def as_table(rows: pd.DataFrame) -> pa.Table:
    """Convert a data frame to an Arrow table, without its index and without copying its text."""
    return pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()


def among(texts: Iterable[str], others: Iterable[str]) -> NDArray[np.bool_]:
    """Compute ``texts.isin(others)`` in Arrow. pandas would convert each of `others` in Python."""
    own, known = (pa.array(column, pa.large_string()) for column in (texts, others))
    return np.array(pc.is_in(own, known))


def where(rows: pd.DataFrame, chosen: Any) -> pd.DataFrame:
    """Return ``rows[chosen]`` for a boolean mask, without a copy if it selects all rows."""
    return rows if np.all(chosen) else rows[chosen]


def joined(*tables: pd.DataFrame) -> pd.DataFrame:
    """Concatenate data frames by rows. Empty frames do not affect the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def each_of(column: pa.ChunkedArray) -> Iterator[Any]:
    """Iterate over an Arrow column as Python objects, converting only a slice at a time."""
    for start in range(0, len(column), ROWS_AT_ONCE):
        yield from column.slice(start, ROWS_AT_ONCE).to_numpy().tolist()


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Iterate over the rows of an Arrow table as tuples of Python objects."""
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def _in_pandas(kind: pa.DataType) -> Any:
    if kind == pa.large_string():
        return pd.StringDtype("pyarrow", np.nan)
    return pd.ArrowDtype(kind) if pa.types.is_list(kind) else None
