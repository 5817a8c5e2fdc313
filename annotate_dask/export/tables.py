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
from annotate_dask.export.results import Result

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


def rows(results: Iterable[Result]) -> Iterator[tuple[Any, ...]]:
    """Yield a row of `SCHEMA` for each keyword, and a row without one for an image with none."""
    for result in results:
        for keyword in result.keywords:
            yield result.image, *keyword, result.url
        if not result.keywords:
            yield result.image, None, None, None, result.url


def export_csv(request: ExportRequest) -> None:
    """Write a row for each keyword. No cell can run as a formula in a spreadsheet."""
    with request.writing_results() as (results, file):
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(SCHEMA.names)
        for row in rows(results):
            writer.writerow(inert(cell) if isinstance(cell, str) else cell for cell in row)


def export_json_lines(request: ExportRequest) -> None:
    """Write a line of JSON for each image."""
    with request.writing_results() as (results, file):
        for result in results:
            line = {"image": result.image, "keywords": result.keywords_json(), "path": result.url}
            file.write(json.dumps(line).encode() + b"\n")


def export_parquet(request: ExportRequest) -> None:
    """Write a row for each keyword."""
    with (
        request.writing_results() as (results, file),
        pq.ParquetWriter(file, SCHEMA, compression="zstd") as writer,
    ):
        waiting = rows(results)
        while group := list(islice(waiting, ROWS_PER_GROUP)):
            writer.write_table(pa.table(list(map(list, zip(*group, strict=True))), schema=SCHEMA))
