"""Export a dataset of boxes or outlines, as Ultralytics' YOLO reads it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

import numpy as np

from annotate_dask.export.datasets import Files, Layout, Sample, text_file, write_dataset
from annotate_dask.export.outlines import one_polygon
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import Results
from annotate_dask.labels.shapes import Shape
from annotate_dask.metadata.xmp import xml_text
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.sources.datasets.splits import TEST, TRAIN, VALIDATION
from annotate_dask.sources.datasets.yolo import SUGGESTED_LINES


def export_boxes(request: ExportRequest) -> None:
    """Write a dataset for detection, with a box for each object."""
    write_dataset(request, _Boxes)


def export_outlines(request: ExportRequest) -> None:
    """Write a dataset for instance segmentation, with a polygon for each object."""
    write_dataset(request, _Outlines)


class _Boxes(Layout):
    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self._suggested: list[str] = []
        self._n_crowds = 0

    def of_sample(self, sample: Sample) -> Files:
        objects = [shape for shape in sample.objects if not shape.is_crowd]
        self._n_crowds += len(sample.objects) - len(objects)
        lines = list(map(self._line, objects))
        self._suggested += [
            f"{sample.name} {line}"
            for line, shape in zip(lines, objects, strict=True)
            if not shape.is_human
        ]
        yield f"images/{sample.split}/{sample.name}{sample.suffix}", sample.photo
        yield f"labels/{sample.split}/{sample.name}.txt", text_file(lines)

    def of_all(self, names: dict[str, list[str]]) -> Files:
        splits = {TRAIN: TRAIN, VALIDATION: _validation_split(names)}
        splits |= {TEST: TEST} if TEST in names else {}
        # JSON is valid YAML, and its quotes keep a word such as `no` from being read as a boolean.
        words = json.dumps(list(map(xml_text, self.words)), ensure_ascii=False)
        lines = [
            f"# Written by annotate-dask. {SUGGESTED_LINES} lists the labels that are a model's.",
            *(f"{role}: images/{split}" for role, split in splits.items()),
            f"nc: {len(self.words)}",
            f"names: {words}",
        ]
        yield "data.yaml", text_file(lines)
        yield SUGGESTED_LINES, text_file(self._suggested)

    def shortfalls(self, splits: Iterable[str]) -> Iterator[str]:
        if (used := _validation_split(splits)) != VALIDATION:
            yield f"There is no val split, so data.yaml validates on the {used} images."
        if self._n_crowds:
            yield f"YOLO has no label for a crowd of objects, so {self._n_crowds:,} are left out."

    def _line(self, shape: Shape) -> str:
        # People's numbers keep all the digits that they came with.
        numbers = self._numbers(shape).round(10 if shape.is_human else 6) + 0.0
        texts = (np.format_float_positional(number, min_digits=6) for number in numbers)
        return " ".join([str(shape.word), *texts])

    def _numbers(self, shape: Shape) -> Float64s:
        corners = np.reshape(shape.box.corners, (2, 2)) / shape.picture_shape[::-1]
        numbers = _centre_and_size(corners)
        # Ultralytics drops a whole image for one number outside this range.
        is_valid = ((numbers >= 0) & (numbers <= 1)).all()
        return numbers if is_valid else _centre_and_size(corners.clip(0, 1))


class _Outlines(_Boxes):
    def _numbers(self, shape: Shape) -> Float64s:
        return (one_polygon(shape) / shape.picture_shape[::-1]).clip(0, 1).ravel()


def _centre_and_size(corners: Float64s) -> Float64s:
    return np.append(corners.mean(axis=0), corners[1] - corners[0])


def _validation_split(splits: Iterable[str]) -> str:
    """Choose the split to validate on, since Ultralytics loads no dataset without one."""
    return min(splits, key=lambda split: (split != VALIDATION, split == TRAIN, split != TEST))
