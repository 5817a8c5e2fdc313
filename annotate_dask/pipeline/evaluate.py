"""Scoring models against a source's keywords, masks and boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.annotators.base import Inputs
from annotate_dask.evaluation.box_metrics import Matches, box_figures, match_boxes
from annotate_dask.evaluation.region_metrics import confusion
from annotate_dask.evaluation.results import Evaluation, ModelResult
from annotate_dask.features.batch import Batch, places
from annotate_dask.keywords import distinct, human_keywords, normalise
from annotate_dask.labels.shapes import Shape
from annotate_dask.labels.source_shapes import entry_shapes, is_drawn_as_stored
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.word_advice import note_unplaced_words
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.predictor import Predictor
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.datasets.masks import BACKGROUND, read_mask
from annotate_dask.sources.entries import Entry
from annotate_storage.catalogue import starts_file

PICTURES_PER_TASK = 256


class _TrueBoxes(NamedTuple):
    """A picture's true `objects`, and the `unknown` words, which it has without all their boxes."""

    objects: list[Shape]
    unknown: set[int]


@dataclass(frozen=True)
class _Task:
    """Some pictures with their masks. `boxes` has, for each model, their true boxes where known."""

    number: int
    batch: Batch
    masks: list[str | None]
    boxes: list[list[_TrueBoxes | None]]

    def __len__(self) -> int:
        return len(self.batch)


class _Scored(NamedTuple):
    probabilities: Float64s
    order: Float64s
    confusion: NDArray[np.int64]
    matches: list[Matches]


def evaluate(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> Evaluation:
    """Measure the request's models against the keywords, masks and boxes of the scanned source.

    The run's notes warn of words that a model never learned, and of images that it was trained on.
    """
    classes, snapshot = (
        request.check_keywords(scan.listing),
        snapshot.replace(settings=request.remembered),
    )
    files = scan.files.assign(entry=list(scan.listing.entries), is_first=starts_file(scan.files))
    files = files.dropna(subset="picture")
    files = files.merge(snapshot.catalogue.pictures, on="picture").sort_values(["shard", "row"])
    names = snapshot.labels().vocabulary.names
    entries = [
        entry._replace(
            keywords=distinct(n for k in human_keywords(entry.keywords) for n in names(k))
        )
        for entry in files.entry
    ]
    everyone = Batch(work.store, snapshot.manifest.features, places(files))
    models = {model: snapshot.words(model) for model in map(snapshot.model, request.models)}
    blank_is_none = request.settings.blank_keywords == "none"
    listed = np.array([bool(e.keywords) or e.all_ticked or blank_is_none for e in entries])
    shapes = _source_shapes(work, list(files.entry), everyone)
    has_boxes = listed & any(shapes)
    boxes = [
        [
            _true_boxes(entry, own, words) if is_known else None
            for entry, own, is_known in zip(files.entry, shapes, has_boxes, strict=True)
        ]
        for words in models.values()
    ]
    tasks = [
        _Task(
            i,
            everyone.of(everyone.places[rows]),
            [entry.mask for entry in entries[rows]],
            [own[rows] for own in boxes],
        )
        for i, rows in enumerate(work.cluster.cut(len(entries), PICTURES_PER_TASK))
    ]
    collection, precision = Collection(snapshot), request.settings.precision
    predictors = [Predictor.of(collection, model, Choice(precision=precision)) for model in models]
    as_classes = [_as_classes(words, classes) for words in models.values()]
    with work.cluster.progress.stage("evaluate"):
        done = dict(
            work.cluster.stream("evaluate", _evaluate, tasks, predictors, as_classes, len(classes))
        )

    # A video counts once, with each word's best score in any of its frames.
    urls, firsts = pd.factorize(files.url)[0], np.flatnonzero(files.is_first)
    files, everyone, listed = files.iloc[firsts], everyone[firsts.tolist()], listed[firsts]
    entries = [entries[row] for row in firsts]

    def by_file(parts: Sequence[Float64s]) -> Float64s:
        scores = np.concatenate(parts)
        best = np.full_like(scores[: len(firsts)], -np.inf)
        np.maximum.at(best, urls, scores)
        return best[urls[firsts]]

    results, was_trained_on = [], np.zeros(len(files), bool)
    given = distinct(word for entry in entries for word in entry.keywords)
    for i, (model, words) in enumerate(models.items()):
        *scores, confusions, matches = zip(*(done[task.number][i] for task in tasks), strict=True)
        probabilities, order = map(by_file, scores)
        by_word = box_figures(chain.from_iterable(matches))
        truth, counts = _truth(entries, words), np.sum(confusions, axis=0)
        results.append(
            ModelResult(
                model.card,
                truth,
                listed,
                probabilities,
                order,
                counts,
                predictors[i],
                _background(words, classes),
                {words.names[word]: figures for word, figures in by_word.items()},
            )
        )
        if unknown := sorted(normalise(word) for word in given if not words.has(word)):
            work.note(
                f"{len(unknown)} of this source's words were never learned, and count in no "
                f"keyword figure: {_some(unknown)}"
            )
        if results[-1].boxes:
            note_unplaced_words(work, snapshot, model)
        was_trained_on |= model.scores.held_out.has(files.picture)
    if seen := sorted(files.image[was_trained_on]):
        work.note(
            f"Warning: {len(seen)} of these {len(entries)} images were also trained on, which "
            f"flatters the figures: {_some(seen)}"
        )
    work.record_seconds()
    return Evaluation(scan.listing.location, entries, everyone, classes, results, seen, work.run)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + ", …" * (len(names) > 3)


def _truth(entries: Sequence[Entry], words: WordList) -> NDArray[np.bool_]:
    truth = np.zeros((len(entries), len(words)), bool)
    for row, entry in enumerate(entries):
        truth[row, [n for n in map(words.number, entry.keywords) if n is not None]] = True
    return truth


def _source_shapes(work: Work, entries: Sequence[Entry], batch: Batch) -> list[list[Shape]]:
    """Return the shapes that the source gives each picture, and note any that cannot be used."""
    sizes = [(place.height, place.width) for place in batch.places]
    as_stored, shapes, faults = is_drawn_as_stored(entries, sizes), [], []
    for entry, size in zip(entries, sizes, strict=True):
        reasons: list[str] = []
        shapes.append(entry_shapes(entry, size, as_stored, reasons.append))
        faults += [f"{entry.image} ({reason})" for reason in reasons]
    if faults:
        work.note(
            f"{len(faults):,} of this source's boxes cannot be used, so their words' boxes are not "
            f"scored in those images: {_some(faults)}"
        )
    return shapes


def _true_boxes(entry: Entry, shapes: Sequence[Shape], words: WordList) -> _TrueBoxes:
    numbered = [(words.number(shape.keyword), shape) for shape in shapes if shape.is_complete]
    objects = [replace(s, word=n) for n, s in numbered if n is not None and s.is_object]
    given = (word for keyword in entry.keywords for word in words.vocabulary.lineage(keyword))
    numbers = {words.numbers[word] for word in given if word in words.numbers}
    return _TrueBoxes(objects, numbers - {shape.word for shape in objects})


def _background(words: WordList, classes: Sequence[str]) -> int:
    """Return the masks' value for the class "background", or 0 if that is absent or is a word."""
    names = list(map(normalise, classes))
    return names.index(BACKGROUND) + 1 if BACKGROUND in names and not words.has(BACKGROUND) else 0


def _as_classes(words: WordList, classes: Sequence[str]) -> NDArray[np.uint16]:
    """Return the table that maps each value of a model's label map to the masks' class value."""
    numbers = {words.number(name): value for value, name in enumerate(classes, start=1)}
    return np.array(
        [_background(words, classes), *(numbers.get(word, 0) for word in range(len(words)))],
        np.uint16,
    )


def _evaluate(
    task: _Task,
    predictors: Sequence[Predictor],
    as_classes: Sequence[NDArray[np.uint16]],
    n_classes: int,
) -> tuple[int, list[_Scored]]:
    inputs, scored = Inputs(task.batch), []
    for predictor, as_class, boxes in zip(predictors, as_classes, task.boxes, strict=True):
        _, probabilities, order = predictor.predict(inputs)
        counts = np.zeros((n_classes + 1,) * 2, np.int64)
        matches = []
        if (any(task.masks) or any(boxes)) and predictor.model.has_regions:
            # People's labels would give the answers away.
            found = predictor.locate(inputs, probabilities, labels=None)
            for regions, url, true in zip(found, task.masks, boxes, strict=True):
                if true:
                    matches += match_boxes(true.objects, regions.objects(), true.unknown)
                if url:
                    labels = regions.label_map
                    mask = read_mask(url, size=labels.shape[::-1], n_classes=n_classes)
                    counts += confusion(mask, as_class[labels], n_classes)
        scored.append(_Scored(probabilities, order, counts, matches))
    return task.number, scored
