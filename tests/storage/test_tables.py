import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from annotate_storage import long_columns, tables
from annotate_storage.schema import FILES
from annotate_storage.tables import as_frame, as_table, frame, take, where

ROWS = [("s", "é" * (n % 300), f"/{n}", "", f"{n:x}" if n % 7 else None) for n in range(5000)]


@pytest.fixture
def in_memory(monkeypatch):
    """A frame in memory. All frames that are made after it count as large."""
    rows = frame(FILES, ROWS)
    monkeypatch.setattr(long_columns, "FEWEST_ROWS_ON_DISK", 100)
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 64)
    return rows


def test_a_large_frame_has_the_same_rows_but_its_text_is_not_in_memory(in_memory):
    table, before = as_table(in_memory), pa.total_allocated_bytes()
    large = as_frame(FILES, [table[:3], table[3:3], table[3:4001], table[4001:]])
    assert pa.total_allocated_bytes() - before < table.nbytes / 10
    long_columns.page_out()
    as_table(large).validate(full=True)
    pd.testing.assert_frame_equal(large, in_memory)


def test_rows_are_chosen_from_a_large_frame_as_pandas_chooses_them(in_memory):
    rows, numbers = pd.concat([in_memory[9:], in_memory[:9]]), np.arange(4000)[::-3]
    pd.testing.assert_frame_equal(take(rows, numbers), rows.iloc[numbers])
    pd.testing.assert_frame_equal(where(rows, rows.picture.notna()), rows[rows.picture.notna()])
    pd.testing.assert_series_equal(where(rows.url, rows.image > "é"), rows.url[rows.image > "é"])
