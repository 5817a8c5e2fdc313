"""From a batch of described pictures to all that `tag` gives of them."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs, resize_labels
from annotate_dask.annotators.trained import Prediction
from annotate_dask.export.tag_outputs import PictureWriter, Tagged, TagOptions
from annotate_dask.models.calibration.word_choice import Choice
from annotate_dask.models.partial_labels import PRESENT
from annotate_dask.models.regions.masks_and_boxes import Located
from annotate_dask.numerics.arrays import Float64s, Pixels
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import Served
from annotate_dask.snapshot.regions import boxes
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.thresholds import thresholds


class Answer(NamedTuple):
    """`label_map` and `overlay` are the bytes of their files."""

    keywords: list[str]
    scores: Float64s
    label_map: bytes | None = None
    overlay: bytes | None = None
    boxes: list[dict[str, Any]] | None = None

    def written(self, image: str, writer: PictureWriter) -> Tagged:
        regions = writer.write(image, self.label_map, self.overlay)
        return Tagged(image, self.keywords, self.scores, regions, self.boxes)


@dataclass(frozen=True)
class Tagger:
    """Small enough to pass to every task. A label map's value n stands for the nth of `classes`."""

    model: Served
    options: TagOptions
    names: list[str]
    classes: list[str]
    choice: Choice
    thresholds: Float64s

    @classmethod
    def of(cls, snapshot: Snapshot, model: Served, options: TagOptions, precision: float) -> Tagger:
        choice = Choice(options.top, options.precision).or_precision(precision)
        least = thresholds(Collection(snapshot), model, choice.precision)
        names = snapshot.words(model).names
        return cls(model, options, names, options.classes(names), choice, least)

    def answers(
        self,
        inputs: Inputs,
        prediction: Prediction,
        photo: Callable[[int], Pixels],
        states: NDArray[np.int8] | None = None,
    ) -> Iterator[Answer]:
        """`photo` gives a row's picture for an overlay. Regions also go by the `states`."""
        _, probabilities, order = prediction
        chosen = self.choice.words(order, probabilities, self.thresholds)
        answers = [
            Answer([self.names[word] for word in words], own[words])
            for words, own in zip(chosen, probabilities, strict=True)
        ]
        if not self.options.locates:
            yield from answers
            return
        known = self.model.for_regions(probabilities, self.thresholds, states)
        for row, located in enumerate(self.model.locate(inputs, known)):
            given = {
                *chosen[row],
                *(() if states is None else np.flatnonzero(states[row] == PRESENT)),
            }
            yield answers[row]._replace(
                label_map=self._label_map(located) if self.options.regions else None,
                overlay=self._overlay(located, photo(row)) if self.options.overlays else None,
                boxes=boxes(located, sorted(given), self.names) if self.options.boxes else None,
            )

    def _label_map(self, located: Located) -> bytes:
        if self.classes == self.names:
            return drawing.label_map_png(located.labels, self.classes)
        numbers = {word: number for number, word in enumerate(self.classes, start=1)}
        renumbered = np.array([0, *(numbers[name] for name in self.names)], np.int32)
        return drawing.label_map_png(renumbered[located.labels], self.classes)

    def _overlay(self, located: Located, rgb: Pixels) -> bytes:
        small = resize_labels(located.labels, (rgb.shape[1], rgb.shape[0]))
        drawing.overlay(rgb, small, self.names).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        return jpeg.getvalue()
