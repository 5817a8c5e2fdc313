"""Export each image's vectors or word probabilities, as Parquet or as a data frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from annotate_dask.cluster.base import Cluster
from annotate_dask.errors import InputError
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import chosen_files
from annotate_dask.export.tables import SCHEMA
from annotate_dask.features.batch import Batch
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.similarity import similarity_of
from annotate_dask.snapshot.snapshot import Snapshot

PICTURES_PER_BATCH = 2048
Kind = Literal["embedding", "descriptor", "language"]
Reader = Callable[[Batch], Float32s]


def vector_readers(snapshot: Snapshot) -> dict[str, Reader]:
    """Return, for each kind of vector in the store, a function that reads it for a batch."""
    _require_images(snapshot)
    pictures = snapshot.catalogue.readable.picture
    readers: dict[str, Reader] = {
        "embedding": similarity_of(snapshot, snapshot.default_model, pictures).directions,
        "descriptor": lambda batch: batch.descriptors("image").vectors,
    }
    if snapshot.backbones.has_language:
        readers["language"] = Batch.language_vectors
    return readers


def score_reader(snapshot: Snapshot, model: str | None) -> tuple[list[str], Reader]:
    """Return the words' names, and a function that gives each word's probability in a batch.

    These are the model's probabilities, even where people have labelled a picture.
    """
    collection, served = Collection(snapshot), snapshot.model(model)
    words = collection.words_of(served)
    used = np.setdiff1d(np.arange(len(words)), words.retired)
    names = [words.names[number] for number in used]
    return names, lambda batch: expit(collection.log_odds(served, batch)[:, used], dtype=np.float32)


def as_frame(snapshot: Snapshot, read: Reader, columns: list[str] | None = None) -> pd.DataFrame:
    """Read all images into a data frame that is indexed by path, in the sources' order."""
    parts = (
        pd.DataFrame(read(batch)[rows], pd.Index(files.url, name="path"), columns)
        for files, batch, rows in _batches(snapshot, None)
    )
    return pd.concat(parts).loc[chosen_files(snapshot, None).url.tolist()]


def export_embeddings(request: ExportRequest) -> None:
    """Write a row for each image, with a column for each kind of vector."""

    def columns(batch: Batch, rows: np.ndarray) -> Iterator[tuple[str, pa.Array]]:
        for name, read in readers.items():
            vectors = read(batch)[rows]
            yield name, pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])

    readers = vector_readers(request.snapshot)
    _write(request, columns)


def export_scores(request: ExportRequest) -> None:
    """Write a row for each image, with a column for each word's probability."""

    def columns(batch: Batch, rows: np.ndarray) -> Iterator[tuple[str, pa.Array]]:
        # A word may have the name of one of the first two columns.
        named = (f"{name} (word)" if name in ("image", "path") else name for name in names)
        return zip(named, map(pa.array, np.ascontiguousarray(read(batch)[rows].T)), strict=True)

    names, read = score_reader(request.snapshot, request.model)
    _write(request, columns)


def _write(
    request: ExportRequest,
    columns: Callable[[Batch, np.ndarray], Iterator[tuple[str, pa.Array]]],
) -> None:
    tables = (
        pa.table(
            {
                "image": files.image.tolist(),
                "path": files.url.tolist(),
                **dict(columns(batch, rows)),
            },
            metadata=SCHEMA.metadata,
        )
        for files, batch, rows in _batches(request.snapshot, request.source, request.only)
    )
    with request.open_file() as file:
        first = next(tables)
        with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    request.say(f"The {request.format.name} are in {request.out}")


def _batches(
    snapshot: Snapshot, source: str | None, only: Sequence[str] | None = None
) -> Iterator[tuple[pd.DataFrame, Batch, np.ndarray]]:
    """Yield chunks of the files: their table, their pictures' batch, and each file's row in it."""
    _require_images(snapshot)
    files = chosen_files(snapshot, source, only)
    everyone = snapshot.batch(files.picture)
    files = files.assign(row=pd.Index(everyone.pictures).get_indexer(files.picture)).sort_values(
        "row", kind="stable"
    )
    for rows in Cluster().cut(len(everyone), PICTURES_PER_BATCH):
        own = files.iloc[slice(*files.row.searchsorted([rows.start, rows.stop]))]
        yield own, everyone.of(everyone.places[rows]), own.row.to_numpy() - rows.start


def _require_images(snapshot: Snapshot) -> None:
    snapshot.require_store()
    if snapshot.catalogue.readable.empty:
        raise InputError(f"{snapshot.store.location} has no images")
