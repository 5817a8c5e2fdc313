"""Helpers for pandas frames whose text stays in Arrow, so that millions of rows remain cheap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from toolz import partition_all

from annotate_storage.long_columns import ColumnBuilder, page_out

Rows = TypeVar("Rows", pd.DataFrame, pd.Series)

ROWS_AT_ONCE = 1 << 15
#: `among` goes through its texts at most this often.
MOST_LOOKUPS = 8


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
    of it. The text of a large frame is kept in temporary files.
    """
    builders = {field.name: ColumnBuilder(field.type) for field in schema}
    for part in chain.from_iterable(map(slices, parts)):
        for name, builder in builders.items():
            builder.add(part[name])
    columns = {
        name: own.finish().to_pandas(types_mapper=_in_pandas) for name, own in builders.items()
    }
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def as_table(rows: pd.DataFrame) -> pa.Table:
    """Convert a data frame to an Arrow table, without its index and without copying its text."""
    return pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()


def among(texts: Iterable[str], others: Iterable[str]) -> NDArray[np.bool_]:
    """Compute ``texts.isin(others)`` in Arrow. pandas would convert each of `others` in Python."""
    own, known = (pa.array(column, pa.large_string()) for column in (texts, others))
    # A hash table takes several times the size of its texts, so many are looked up piece by piece.
    found, step = np.zeros(len(own), bool), max(-(-len(known) // MOST_LOOKUPS), 4 * ROWS_AT_ONCE)
    for start in range(0, len(known), step):
        found |= np.asarray(pc.is_in(own, known[start : start + step]))
    page_out()
    return found


def where(rows: pd.DataFrame, chosen: Any) -> pd.DataFrame:
    """Return ``rows[chosen]`` for a boolean mask, without a copy if it selects all rows."""
    if np.all(chosen):
        return rows
    mask = np.asarray(chosen, bool)
    return rows[chosen] if mask.sum() < ROWS_AT_ONCE else take(rows, np.flatnonzero(mask))


def take(rows: Rows, numbers: NDArray[np.intp]) -> Rows:
    """Return ``rows.iloc[numbers]`` of a frame or a series, with long text in temporary files."""
    if isinstance(rows, pd.DataFrame):
        return pd.DataFrame({name: take(rows[name], numbers) for name in rows}, copy=False)
    if rows.dtype != _in_pandas(pa.large_string()) or len(numbers) < ROWS_AT_ONCE:
        return rows.iloc[numbers]
    whole, builder = contiguous(as_table(rows.to_frame())[0]), ColumnBuilder(pa.string())
    for start in range(0, len(numbers), ROWS_AT_ONCE):
        builder.add(pa.chunked_array([whole.take(numbers[start : start + ROWS_AT_ONCE])]))
    page_out()
    taken = builder.finish().to_pandas(types_mapper=_in_pandas)
    return taken.set_axis(rows.index[numbers]).rename(rows.name)


def contiguous(column: pa.ChunkedArray) -> pa.Array:
    """Return a column as one array, without a copy if it is one already."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def joined(*tables: pd.DataFrame) -> pd.DataFrame:
    """Concatenate data frames by rows. Empty frames do not affect the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def each_of(column: pa.ChunkedArray) -> Iterator[Any]:
    """Iterate over an Arrow column as Python objects, converting only a slice at a time."""
    for some in slices(column):
        yield from some.to_numpy().tolist()


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Iterate over the rows of an Arrow table as tuples of Python objects."""
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def slices(rows: Any) -> Iterator[Any]:
    """Cut a table or a column into slices, of which only one at a time is paged in."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        yield rows.slice(start, ROWS_AT_ONCE)
        if len(rows) > ROWS_AT_ONCE:
            page_out()


def _in_pandas(kind: pa.DataType) -> Any:
    if kind == pa.large_string():
        return pd.StringDtype("pyarrow", np.nan)
    return pd.ArrowDtype(kind) if pa.types.is_list(kind) else None
