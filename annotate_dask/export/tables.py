"""Results as CSV, JSON Lines and Parquet."""

import codecs
import csv
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from annotate_dask.export.output_paths import inert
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
    """One row for each keyword, and a row without one for an image that has none."""
    for result in results:
        for keyword in result.keywords:
            yield result.image, *keyword, result.url
        if not result.keywords:
            yield result.image, None, None, None, result.url


def write_csv(results: Iterable[Result], file: BinaryIO) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(SCHEMA.names)
    for row in rows(results):
        writer.writerow(inert(cell) if isinstance(cell, str) else cell for cell in row)


def write_json_lines(results: Iterable[Result], file: BinaryIO) -> None:
    for result in results:
        line = {"image": result.image, "keywords": result.keywords_json(), "path": result.url}
        file.write(json.dumps(line).encode() + b"\n")


def write_parquet(results: Iterable[Result], file: BinaryIO) -> None:
    waiting = rows(results)
    with pq.ParquetWriter(file, SCHEMA, compression="zstd") as writer:
        while group := list(islice(waiting, ROWS_PER_GROUP)):
            writer.write_table(pa.table(list(map(list, zip(*group, strict=True))), schema=SCHEMA))
