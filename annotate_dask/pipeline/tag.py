"""Keywords and regions for a source's images."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs
from annotate_dask.errors import UnreadableImage
from annotate_dask.export.tag_outputs import Tagged, TagOptions
from annotate_dask.export.tagger import Answer, Tagger
from annotate_dask.features.batch import Batch, places
from annotate_dask.images.decode import decode_again
from annotate_dask.io.files import read_bytes
from annotate_dask.io.isolation import isolated
from annotate_dask.models.partial_labels import PartialLabels
from annotate_dask.numerics.arrays import Pixels, rows_at_once
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.predictor import people_labels
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.keys import picture_keys
from annotate_storage.schema import Run
from annotate_storage.scores import write_scores
from annotate_storage.tables import where

PICTURES_PER_TASK = 512
# Pictures come back to the driver with their label maps and overlays.
PICTURES_PER_DRAWING_TASK = 128


class Tags:
    """What `tag` found, in `images`, and what it did, in `run`. Iterating takes less memory."""

    # Not a dataclass, or Prefect would walk through every keyword looking for its own futures.
    def __init__(self, packed: list[bytes], run: Run) -> None:
        self._packed, self.run = packed, run

    def __iter__(self) -> Iterator[Tagged]:
        for image, keywords, scores, *rest in map(pickle.loads, self._packed):
            yield Tagged(image, keywords, np.array(scores), *rest)

    @cached_property
    def images(self) -> list[Tagged]:
        return list(self)

    @staticmethod
    def pack(tagged: Tagged) -> bytes:
        return pickle.dumps(tuple(tagged._replace(scores=list(map(float, tagged.scores)))))


@dataclass(frozen=True)
class _Task:
    """`urls` has a file of each picture; `unscored` the rows whose scores the index lacks."""

    start: int
    batch: Batch
    urls: list[str]
    unscored: list[int]
    labels: PartialLabels | None

    def __len__(self) -> int:
        return len(self.batch)


def check_options(options: TagOptions, request: Request) -> None:
    sources = [request.source.location, *request.base.sources.locations]
    model = request.base.model(request.models[0])
    options.check(model, request.base.words(model).names, sources)


def tag(work: Work, request: Request, snapshot: Snapshot, scan: Scan, options: TagOptions) -> Tags:
    """Tag the source's readable images, in its order, and write the files that `options` names."""
    model, files = snapshot.model(request.models[0]), scan.files[["image", "url", "picture"]]
    files = where(files, files.picture.notna())
    tagger = Tagger.of(snapshot, model, options, request.settings.precision)
    pictures = snapshot.catalogue.locate(files.picture)
    shown = pd.Index(picture_keys(pictures.picture)).get_indexer(picture_keys(files.picture))
    by_picture = np.argsort(shown, kind="stable")
    edges = np.searchsorted(shown[by_picture], np.arange(len(pictures) + 1))

    indexes = request.policy.indexes and model == snapshot.default_model
    is_unscored, labels = ~model.scores.has(pictures.picture) & indexes, None
    if options.locates:
        labels = people_labels(snapshot.labels(), pictures.picture, snapshot.words(model))

    def task(rows: slice) -> _Task:
        return _Task(
            rows.start,
            Batch(work.store, snapshot.manifest.features, places(pictures[rows])),
            files.url.iloc[by_picture[edges[rows]]].tolist(),
            np.flatnonzero(is_unscored[rows]).tolist(),
            None if labels is None else labels[rows],
        )

    most = PICTURES_PER_DRAWING_TASK if options.locates else PICTURES_PER_TASK
    tasks = work.cluster.parts(len(pictures), rows_at_once(most, len(model.card.words)), task)
    writer = options.prepare_pictures(files.image, files.url, tagger.classes)
    packed = [b""] * len(files)
    with work.cluster.progress.stage("tag"):
        for start, answers in work.cluster.stream("tag", _tag, tasks, tagger):
            own = by_picture[edges[start] : edges[start + len(answers)]]
            for file, image in zip(own, files.image.iloc[own], strict=True):
                packed[file] = Tags.pack(answers[shown[file] - start].written(image, writer))
    work.run.tagged = len(files)
    options.write_table(tags := Tags(packed, work.run))
    return tags


def _tag(task: _Task, tagger: Tagger) -> tuple[int, list[Answer]]:
    batch, inputs, model = task.batch, Inputs(task.batch), tagger.model
    prediction = model.predict(inputs)
    if rows := task.unscored:
        write_scores(batch.store, model.version, batch[rows].pictures, prediction.log_odds[rows])
    states = None if task.labels is None else task.labels.states()
    return task.start, list(tagger.answers(inputs, prediction, partial(_photo, task), states))


def _photo(task: _Task, row: int) -> Pixels:
    try:
        data, picture = read_bytes(task.urls[row]), task.batch.pictures[row]
        return isolated(decode_again, data, picture, drawing.OVERLAY_SIDE).rgb
    except UnreadableImage:  # It has gone or changed since the scan.
        return next(iter(task.batch[[row]].previews()))
