"""The file formats that a table may have, and the choice of a reader by the file's extension."""

import posixpath

from annotate_dask.errors import InputError
from annotate_dask.io import files, limits
from annotate_dask.io.text import decode_text
from annotate_dask.sources.tables.excel import WORKBOOK_SUFFIXES, read_workbook
from annotate_dask.sources.tables.json_tables import read_json, read_json_lines
from annotate_dask.sources.tables.parquet import read_parquet
from annotate_dask.sources.tables.table import Table, read_csv

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_CSV_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_PARQUET_SUFFIXES = (".parquet", ".pq")


def read_any_table(
    url: str, encoding: str | None = None, sheet: str | None = None, *, has_setting: bool = True
) -> Table:
    """Read the table at `url`. `encoding` and `has_setting` are as for `decode_text`."""

    def decode(data: bytes) -> str:
        return decode_text(data, encoding, has_setting=has_setting)

    suffix = posixpath.splitext(url)[1].lower()
    if suffix in _CSV_SUFFIXES:
        return read_csv(decode(_read_rows(url)))
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(files.read_bytes(url, limits.TABLE), sheet)
    if suffix in _PARQUET_SUFFIXES:
        return read_parquet(files.read_bytes(url, limits.PARQUET_FILE), decode)
    if suffix == ".json":
        return read_json(decode(files.read_bytes(url, limits.TABLE)))
    if suffix in JSON_SUFFIXES:
        return read_json_lines(decode(_read_rows(url)))
    raise InputError(
        "not a folder, an image, or a table saved as CSV, TSV, XLSX, Parquet, JSONL or COCO JSON"
    )


def _read_rows(url: str) -> bytes:
    """Read a table that has a line for each row, unless its rows would not fit in memory."""
    data = files.read_bytes(url, limits.TABLE)
    limits.require_memory(limits.ROW_BYTES * max(data.count(b"\n"), data.count(b"\r")))
    return data
