"""Export each image's keywords as CSV, JSON Lines or Parquet."""

import codecs
import csv
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from annotate_dask.export.output_paths import inert
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import Result, Results

ROWS_PER_GROUP = 100_000
SCHEMA = pa.schema(
    [
        ("image", pa.string()),
        ("keyword", pa.string()),
        ("score", pa.float64()),
        ("origin", pa.string()),
        ("path", pa.string()),
    ],
    metadata={"generator": "annotate-dask"},
)
#: The columns that a source's table may have and an export keeps, with their names in `files`.
_KEPT_COLUMNS = {"split": "split", "group": "series"}


def rows(results: Iterable[Result]) -> Iterator[tuple[Any, ...]]:
    """Yield a row of `SCHEMA` for each keyword, and a row without one for an image with none."""
    for result in results:
        for keyword in result.keywords:
            yield result.image, *keyword, result.url
        if not result.keywords:
            yield result.image, None, None, None, result.url


def _extra_columns(results: Results) -> dict[str, dict[str, str]]:
    """Return the sources' `split` and `group` of each file by its url, if any file has one."""
    known = {name: results.files.dropna(subset=own) for name, own in _KEPT_COLUMNS.items()}
    return {
        name: dict(zip(files.url, files[_KEPT_COLUMNS[name]], strict=True))
        for name, files in known.items()
        if len(files)
    }


def _table(results: Results) -> tuple[pa.Schema, Iterator[tuple[Any, ...]]]:
    """Return the schema and the rows of a table, with any of the sources' extra columns."""
    extra = _extra_columns(results)
    schema = pa.schema([*SCHEMA, *((name, pa.string()) for name in extra)], SCHEMA.metadata)
    return schema, ((*row, *(own.get(row[-1]) for own in extra.values())) for row in rows(results))


def export_csv(request: ExportRequest) -> None:
    """Write a row for each keyword. No cell can run as a formula in a spreadsheet."""
    with request.writing_results() as (results, file):
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        schema, table = _table(results)
        writer.writerow(schema.names)
        for row in table:
            writer.writerow(inert(cell) if isinstance(cell, str) else cell for cell in row)


def export_json_lines(request: ExportRequest) -> None:
    """Write a line of JSON for each image."""
    with request.writing_results() as (results, file):
        extra = _extra_columns(results)
        for result in results:
            line = {"image": result.image, "keywords": result.keywords_json(), "path": result.url}
            line |= {name: own[result.url] for name, own in extra.items() if result.url in own}
            file.write(json.dumps(line).encode() + b"\n")


def export_parquet(request: ExportRequest) -> None:
    """Write a row for each keyword."""
    with request.writing_results() as (results, file):
        schema, waiting = _table(results)
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            while group := list(islice(waiting, ROWS_PER_GROUP)):
                columns = list(map(list, zip(*group, strict=True)))
                writer.write_table(pa.table(columns, schema=schema))
