"""The stage that gives keywords, boxes and regions to a source's images."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs
from annotate_dask.errors import UnreadableImage
from annotate_dask.export.tag_outputs import Tagged, TagOptions
from annotate_dask.export.tagger import Answer, Tagger
from annotate_dask.features.batch import Batch, places
from annotate_dask.features.describer import Describer
from annotate_dask.images.decode import Picture
from annotate_dask.images.frame_ids import time_in
from annotate_dask.images.video import MOST_FRAMES
from annotate_dask.labels.shapes import Shape
from annotate_dask.models.partial_labels import PartialLabels
from annotate_dask.numerics.arrays import Pixels, rows_at_once
from annotate_dask.pipeline.describe import record_unreadable
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.summary import count
from annotate_dask.pipeline.word_advice import note_unplaced_words
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.pictures import PICTURES_AT_ONCE, unstored_batch
from annotate_dask.snapshot.predictor import people_labels
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.pictures import decode_picture
from annotate_dask.sources.registry import reading_together
from annotate_storage.catalogue import starts_file
from annotate_storage.keys import picture_keys
from annotate_storage.schema import Run
from annotate_storage.scores import write_scores
from annotate_storage.tables import where

PICTURES_PER_TASK = 512
#: Tasks that find regions are smaller, since they send label maps and overlays back.
PICTURES_PER_DRAWING_TASK = 128


class Tags:
    """The result of `tag`: each image's keywords in `images`, and the record of the `run`.

    Iterating over the object itself gives the same images, and takes less memory.
    """

    # Not a dataclass, or Prefect would walk through every keyword looking for its own futures.
    def __init__(self, packed: list[bytes], run: Run) -> None:
        self._packed, self.run = packed, run

    def __iter__(self) -> Iterator[Tagged]:
        for image, keywords, scores, *rest in map(pickle.loads, self._packed):
            yield Tagged(image, keywords, np.array(scores), *rest)

    @cached_property
    def images(self) -> list[Tagged]:
        """Each image's result, in the order of the source."""
        return list(self)

    @staticmethod
    def pack(tagged: Tagged) -> bytes:
        """Return an image's result in the compact form that the constructor takes."""
        return pickle.dumps(tuple(tagged._replace(scores=list(map(float, tagged.scores)))))


@dataclass(frozen=True)
class _Task:
    """The pictures from number `start` on, with the URL of a file for each.

    `batch` has their stored descriptors, and is None if the task has to describe them itself.
    `unscored` are the rows whose scores the index lacks, and `labels` what people have said.
    `shapes` has what they have drawn, by picture id.
    """

    start: int
    pictures: list[str]
    urls: list[str]
    batch: Batch | None
    unscored: list[int]
    labels: PartialLabels | None
    shapes: dict[str, list[Shape]]

    def __len__(self) -> int:
        return len(self.pictures)


def check_options(options: TagOptions, request: Request) -> None:
    """Raise `InputError` if the model cannot do what `options` ask, or a file is in the way."""
    sources = [request.listing.location, *request.base.sources.locations]
    model = request.base.model(request.models[0])
    options.check(model, request.base.words(model).names, sources)


def tag_images(
    work: Work, request: Request, snapshot: Snapshot, scan: Scan, options: TagOptions
) -> Tags:
    """Tag the source's readable images, in its order, and write the files that `options` names.

    An exported model cannot store descriptors, so with one each task describes its own pictures.
    """
    model, files = snapshot.model(request.models[0]), scan.files[["image", "url", "picture"]]
    files, is_stored = where(files, files.picture.notna()), not snapshot.manifest.is_model
    # Groups of exclusive words may be given for this command alone.
    asked = snapshot
    if request.settings.one_of != snapshot.settings.one_of:
        asked = snapshot.replace(settings=request.remembered)
    is_first = starts_file(where(scan.files, scan.files.picture.notna()))
    tagger = Tagger.of(asked, model, options, request.settings.precision)
    pictures = (
        snapshot.catalogue.locate(files.picture) if is_stored else files.drop_duplicates("picture")
    )
    shown = pd.Index(picture_keys(pictures.picture)).get_indexer(picture_keys(files.picture))
    by_picture = np.argsort(shown, kind="stable")
    edges = np.searchsorted(shown[by_picture], np.arange(len(pictures) + 1))

    is_unscored, labels, words = np.zeros(len(pictures), bool), None, asked.words(model)
    if request.policy.indexes and model == snapshot.default_model:
        is_unscored = ~model.scores.has(pictures.picture)
    if options.locates and is_stored:
        labels = people_labels(asked.labels(), pictures.picture, words)
    if options.boxes:
        note_unplaced_words(work, snapshot, model)

    def task(rows: slice) -> _Task:
        own = pictures[rows]
        return _Task(
            rows.start,
            own.picture.tolist(),
            files.url.iloc[by_picture[edges[rows]]].tolist(),
            Batch(work.store, snapshot.manifest.features, places(own)) if is_stored else None,
            np.flatnonzero(is_unscored[rows]).tolist(),
            None if labels is None else labels[rows],
            asked.labels().shapes.by_picture(own.picture, words) if options.locates else {},
        )

    most = PICTURES_PER_DRAWING_TASK if options.locates else PICTURES_PER_TASK
    most = rows_at_once(most, len(model.card.words)) if is_stored else PICTURES_AT_ONCE
    tasks = work.cluster.parts(len(pictures), most, task)
    writer = options.prepare_pictures(files.image, files.url, tagger.classes)
    packed, problems = [b""] * len(files), dict[str, str]()
    # A video's frames are tagged apart, and gathered under its first row.
    frames: dict[int, dict[float, Answer]] = defaultdict(dict)
    first_rows = np.maximum.accumulate(np.arange(len(files)) * is_first)
    run_task = _tag if is_stored else partial(_describe_and_tag, snapshot)
    with work.cluster.progress.stage("tag"):
        for start, answers in work.cluster.stream("tag", run_task, tasks, tagger):
            own = by_picture[edges[start] : edges[start + len(answers)]]
            for file, (image, url, picture) in zip(own, files.iloc[own].to_numpy(), strict=True):
                answer, time = answers[shown[file] - start], time_in(url, picture)
                if not isinstance(answer, Answer):
                    problems[picture] = str(answer)
                elif time is None:
                    packed[file] = Tags.pack(answer.written(image, writer))
                else:
                    frames[first_rows[file]][time] = answer._replace(label_map=None, overlay=None)
    for file, by_time in frames.items():
        if len(by_time) == np.count_nonzero(first_rows[file : file + MOST_FRAMES] == file):
            packed[file] = Tags.pack(tagger.of_video(files.image.iloc[file], by_time))
    if frames and options.draws:
        work.note(f"{count(len(frames), 'video')} got keywords, but no label map or overlay.")
    if not is_stored:
        record_unreadable(work, scan, problems)
    packed = list(filter(None, packed))
    work.run.tagged = len(packed)
    options.write_table(tags := Tags(packed, work.run), files.url.tolist())
    return tags


def _tag(task: _Task, tagger: Tagger) -> tuple[int, Sequence[Answer | UnreadableImage]]:
    batch, model = task.batch, tagger.predictor.model
    assert batch is not None
    inputs = Inputs(batch)
    prediction = model.predict(inputs)
    if rows := task.unscored:
        write_scores(batch.store, model.version, batch[rows].pictures, prediction.log_odds[rows])

    def photo(row: int) -> Pixels:
        try:
            return _decode(task, row, drawing.OVERLAY_SIDE).rgb
        except UnreadableImage:  # It has gone or changed since the scan.
            return next(iter(batch[[row]].previews()))

    prediction = tagger.predictor.within_groups(prediction)
    states = None if task.labels is None else task.labels.states()
    with reading_together(task.urls):
        return task.start, list(tagger.answers(inputs, prediction, photo, states, task.shapes))


def _describe_and_tag(
    snapshot: Snapshot, task: _Task, tagger: Tagger
) -> tuple[int, Sequence[Answer | UnreadableImage]]:
    """Compute the descriptors of a task's pictures in memory, and tag the pictures.

    The result for an unreadable picture holds its error.
    """
    size = Describer(snapshot.store, snapshot.manifest.features).decode_size
    decoded: dict[int, Picture] = {}
    results: dict[int, Answer | UnreadableImage] = {}
    with reading_together(task.urls):
        for row in range(len(task)):
            try:
                decoded[row] = _decode(task, row, size)
            except UnreadableImage as error:
                results[row] = error
    if decoded:
        pictures, urls = ([own[row] for row in decoded] for own in (task.pictures, task.urls))
        with unstored_batch(snapshot, *decoded.values()) as batch:
            _, answers = _tag(replace(task, pictures=pictures, urls=urls, batch=batch), tagger)
        results.update(zip(decoded, answers, strict=True))
    return task.start, [results[row] for row in range(len(task))]


def _decode(task: _Task, row: int, size: int | None) -> Picture:
    return decode_picture(task.urls[row], task.pictures[row], size)
