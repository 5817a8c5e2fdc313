"""Make the output of `tag` from pictures' features: keywords, boxes, label maps and overlays."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs, resize_labels
from annotate_dask.annotators.trained import Prediction
from annotate_dask.export.tag_outputs import PictureWriter, Tagged, TagOptions
from annotate_dask.labels.shape_merge import merge_shapes, with_outlines
from annotate_dask.labels.shapes import Shape
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.numerics.arrays import Float64s, Pixels
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.predictor import LabelStates, Predictor
from annotate_dask.snapshot.snapshot import Snapshot


class Answer(NamedTuple):
    """The output for one picture. `label_map` and `overlay` are the contents of their files."""

    keywords: list[str]
    scores: Float64s
    label_map: bytes | None = None
    overlay: bytes | None = None
    boxes: list[dict[str, Any]] | None = None

    def written(self, image: str, writer: PictureWriter) -> Tagged:
        """Write the label map and the overlay under an image's name, and return its result."""
        regions = writer.write(image, self.label_map, self.overlay)
        return Tagged(image, self.keywords, self.scores, regions, self.boxes)


@dataclass(frozen=True)
class Tagger:
    """A predictor with the options of `tag`. It is small enough to send to every task.

    In the label maps that it makes, the value n stands for the nth of `classes`.
    """

    predictor: Predictor
    options: TagOptions
    classes: list[str]

    @classmethod
    def of(
        cls, snapshot: Snapshot, model: ModelVersion, options: TagOptions, precision: float
    ) -> Tagger:
        """Make a tagger, which aims at `precision` unless `options` set `top` or `precision`."""
        choice = Choice(options.top, options.precision).or_precision(precision)
        predictor = Predictor.of(Collection(snapshot), model, choice)
        return cls(predictor, options, options.classes(predictor.names))

    def answers(
        self,
        inputs: Inputs,
        prediction: Prediction,
        photo: Callable[[int], Pixels],
        labels: LabelStates | None,
        shapes: Mapping[str, Sequence[Shape]] | None = None,
    ) -> Iterator[Answer]:
        """Yield the output for each picture. `photo` returns a row's pixels, for its overlay.

        The keywords are the model's alone. People's `labels` only guide the regions and boxes, and
        their `shapes`, by picture id, stand in place of the model's for the same objects.
        """
        _, probabilities, order = prediction
        chosen = self.predictor.choose_words(probabilities, order)
        answers = [
            Answer([self.predictor.names[word] for word in words], own[words])
            for words, own in zip(chosen, probabilities, strict=True)
        ]
        if not self.options.locates:
            yield from answers
            return
        found = self.predictor.locate(inputs, probabilities, order, labels=labels)
        pictures = inputs.batch.pictures
        for row, regions in enumerate(found):
            human = (shapes or {}).get(pictures[row], ())
            label_map = with_outlines(regions.label_map, human) if human else regions.label_map
            boxes = merge_shapes(human, regions.objects()) if self.options.boxes else None
            yield answers[row]._replace(
                label_map=self._label_map(label_map) if self.options.regions else None,
                overlay=self._overlay(label_map, photo(row)) if self.options.overlays else None,
                boxes=None if boxes is None else [one.to_json() for one in boxes],
            )

    def of_video(self, image: str, frames: Mapping[float, Answer]) -> Tagged:
        """Give a video each keyword of its `frames`, by their times, with the best score of any."""
        found = sorted(
            (-score, time, keyword)
            for time, own in frames.items()
            for keyword, score in zip(own.keywords, own.scores, strict=True)
        )
        numbers = {name: number for number, name in enumerate(self.predictor.names)}
        best = [found[n] for n in self.predictor.choose_for_video([numbers[k] for *_, k in found])]
        keywords, times = [one[2] for one in best], [one[1] for one in best]
        boxes = [
            box | {"time": time} for time in sorted(frames) for box in frames[time].boxes or ()
        ]
        scores = [-one[0] for one in best]
        return Tagged(image, keywords, scores, None, boxes if self.options.boxes else None, times)

    def _label_map(self, label_map: NDArray[np.uint16]) -> bytes:
        if self.classes == self.predictor.names:
            return drawing.label_map_png(label_map, self.classes)
        numbers = {word: number for number, word in enumerate(self.classes, start=1)}
        renumbered = np.array([0, *(numbers[name] for name in self.predictor.names)], np.int32)
        return drawing.label_map_png(renumbered[label_map], self.classes)

    def _overlay(self, label_map: NDArray[np.uint16], rgb: Pixels) -> bytes:
        small = resize_labels(label_map, (rgb.shape[1], rgb.shape[0]))
        drawing.overlay(rgb, small, self.predictor.names).save(
            jpeg := io.BytesIO(), "JPEG", quality=90
        )
        return jpeg.getvalue()
