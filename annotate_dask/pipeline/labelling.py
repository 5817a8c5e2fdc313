"""Keywords into the catalogue, and out of it as the labels of a training set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from annotate_dask.images.keywords import normalise
from annotate_dask.models.labels import Labels
from annotate_dask.pipeline.job import Job
from annotate_storage.catalogue import Catalogue, frame
from annotate_storage.schema import FROM_LIST, LABELS


class TrainingLabels(NamedTuple):
    """`pictures` holds the catalogue's rows, and `labels` one row for each."""

    pictures: pd.DataFrame
    labels: Labels
    vocabulary: list[str]


def record_source(job: Job, *, indexed: bool) -> None:
    """Make the catalogue's view of the source what the scan found.

    Only a job that learns takes the source's keywords. Any other leaves the training set alone.
    """
    source, catalogue = job.source.location, job.catalogue
    old = catalogue.files[catalogue.files.source == source]
    if job.learns:
        labels = frame(
            LABELS,
            (
                (source, picture, " ".join(keyword.split()), True, FROM_LIST)
                for entry, picture in zip(job.source.entries, job.files.picture, strict=True)
                if pd.notna(picture)
                for keyword in entry.keywords
            ),
        ).drop_duplicates()
    else:
        labels = catalogue.listed[catalogue.listed.source == source]
    files = job.files.assign(indexed=indexed or bool(old.indexed.any()))
    job.catalogue = catalogue.with_source(source, files, labels)
    job.run.labelled = int(files.picture.isin(labels.picture).sum())
    job.run.removed += old.picture[~old.picture.isin(files.picture)].nunique()


def training_labels(catalogue: Catalogue, only: Sequence[str] = ()) -> TrainingLabels | None:
    """All sources' labels, with identical pictures merged; None if no word has an example.

    The vocabulary has each word in its commonest spelling. `only` restricts it.
    """
    rows = keyed(catalogue.labels)
    examples = rows[rows.present & (rows.key.isin(set(map(normalise, only))) if only else True)]
    if examples.empty:
        return None
    spellings = (
        examples.groupby(["key", "keyword"]).size().sort_values(ascending=False, kind="stable")
    )
    words = spellings.reset_index().drop_duplicates("key").sort_values("key")
    pictures = catalogue.locate(rows.picture)
    vocabulary = words.keyword.tolist()
    return TrainingLabels(pictures, label_matrix(rows, pictures.picture, vocabulary), vocabulary)


def keyed(labels: pd.DataFrame) -> pd.DataFrame:
    """The catalogue's labels with a column `key`, equal for all spellings of a word."""
    return labels.assign(key=labels.keyword.map({k: normalise(k) for k in labels.keyword.unique()}))


def label_matrix(rows: pd.DataFrame, pictures: Sequence[str], vocabulary: Sequence[str]) -> Labels:
    """`rows` comes from `keyed`; `pictures` are distinct."""
    at = pd.Index(pictures).get_indexer(rows.picture)
    word = pd.Index([normalise(word) for word in vocabulary]).get_indexer(rows.key)

    def matrix(chosen: np.ndarray) -> sparse.csr_array:
        chosen = chosen & (at >= 0) & (word >= 0)
        cells = at[chosen].astype(np.int32), word[chosen].astype(np.int32)
        counts = sparse.csr_array((np.ones(chosen.sum()), cells), (len(pictures), len(vocabulary)))
        return (counts > 0).astype(np.float32)

    complete = np.zeros(len(pictures), bool)
    complete[at[(rows.origin == FROM_LIST).to_numpy() & (at >= 0)]] = True
    stated = rows.present.to_numpy(bool)
    rejected = matrix(~stated)
    present = (matrix(stated) > rejected).astype(np.float32)
    return Labels(present, complete, sparse.csr_array(rejected.multiply(~complete[:, None])))
