"""Scoring the pictures that lack scores, and adding them to the search index."""

from __future__ import annotations

import numpy as np
import pandas as pd

from annotate_dask.annotators.base import Inputs
from annotate_dask.cluster.base import Headed, LazyParts
from annotate_dask.features.batch import Batch
from annotate_dask.numerics.arrays import rows_at_once
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.index import Index, pictures_per_part, write_part
from annotate_storage.keys import is_among, picture_keys
from annotate_storage.parts import plan_parts
from annotate_storage.records import Record, content_name
from annotate_storage.scores import Scores, write_scores

PICTURES_PER_TASK = 512


def score(work: Work, snapshot: Snapshot) -> None:
    """Store the default model's scores for every searchable picture that does not have them yet."""
    if model := snapshot.default_model:
        pictures = _indexed_pictures(snapshot)
        wanted = pictures[~Scores.of(work.store, model.card).has(pictures)]
        work.executor.declare(len(wanted), Effort.LIGHT)
        most = rows_at_once(PICTURES_PER_TASK, len(model.card.words))
        with work.cluster.progress.stage("tag"):
            work.cluster.each("tag", _score, snapshot.batches(wanted, work.cluster, most), model)


def build_index(work: Work, snapshot: Snapshot) -> Snapshot:
    """Write the parts of the search index that have changed, and return the snapshot with it."""
    pictures, model = _indexed_pictures(snapshot), snapshot.default_model
    if not model or pictures.empty:
        return snapshot.replace(index=None)
    scores, n_words = Scores.of(work.store, model.card), len(model.card.words)
    # Taking pictures in the order of their scores lets each part read only a few records.
    rows = np.flatnonzero(is_among(scores.keys, picture_keys(pictures)))
    earlier = Index(work.store, snapshot.manifest.index) if snapshot.manifest.index else None
    if earlier and not (earlier.record.is_complete() and earlier.version == model.version):
        earlier = None
    plan = plan_parts(earlier, scores.keys[rows], pictures_per_part(n_words), model.version)
    index = Index(work.store, content_name(plan.names))
    parts = LazyParts.of_rows(plan.unwritten(index), lambda own: scores.take(rows[own]))
    work.executor.declare(parts.n_items, Effort.LIGHT)
    if parts.n_items or not index.record.is_complete():
        with work.cluster.progress.stage("index"):
            work.cluster.each("index", _write, parts, n_words)
            index.record.write({}, {"parts": plan.names, "model": model.version})
    return snapshot.replace(index=index.name)


def _indexed_pictures(snapshot: Snapshot) -> pd.Series:
    files = snapshot.catalogue.readable
    wanted = files.indexed & snapshot.catalogue.is_described(picture_keys(files.picture))
    return files.picture if wanted.all() else files.picture[wanted]


def _score(batch: Batch, model: ModelVersion) -> None:
    write_scores(batch.store, model.version, batch.pictures, model.trained.log_odds(Inputs(batch)))


def _write(part: Headed[Record, Scores], n_words: int) -> None:
    write_part(part.head, part.rows, n_words)
