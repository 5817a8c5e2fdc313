"""Metrics of predicted boxes: precision, recall, F1 and average precision, as in Pascal VOC."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from annotate_dask.labels.shape_merge import intersections
from annotate_dask.labels.shapes import Shape

#: A predicted box is right from this intersection over union with a true box of its word.
LEAST_IOU = 0.5


class Matches(NamedTuple):
    """One word's predicted boxes in one picture: their `scores`, and whether each `is_right`."""

    word: int
    n_true: int
    scores: list[float]
    is_right: list[bool]


class BoxFigures(NamedTuple):
    """How many `true` boxes a word has and how many were `found`, and its metrics from 0 to 1."""

    true: int
    found: int
    precision: float
    recall: float
    f1: float
    ap: float


def match_boxes(
    true: Sequence[Shape], found: Sequence[Shape], unknown: Collection[int] = ()
) -> list[Matches]:
    """Match one picture's `found` boxes to its `true` ones, for all but the `unknown` words.

    The surest box goes first, and takes the free true box that it overlaps most. As in COCO, a
    crowd need not be found, and an unmatched box that lies mostly within one does not count.
    """
    words = {shape.word for shape in (*true, *found)}.difference(unknown)
    return [
        _match(word, *([s for s in shapes if s.word == word] for shapes in (true, found)))
        for word in sorted(words)
    ]


def box_figures(matches: Iterable[Matches]) -> dict[int, BoxFigures]:
    """Add up the matches of all pictures, for each word that has a true box."""
    by_word = defaultdict(list)
    for one in matches:
        by_word[one.word].append(one)
    return {w: _figures(by_word[w]) for w in sorted(by_word) if any(m.n_true for m in by_word[w])}


def _match(word: int, true: list[Shape], found: list[Shape]) -> Matches:
    found = sorted(found, key=lambda shape: -shape.score)
    shared = intersections([shape.box for shape in found], [shape.box for shape in true])
    true_areas = np.array([shape.box.width * shape.box.height for shape in true])
    is_crowd = np.array([shape.is_crowd for shape in true], bool)
    matches, is_free = Matches(word, int((~is_crowd).sum()), [], []), ~is_crowd
    for shape, own in zip(found, shared, strict=True):
        area = shape.box.width * shape.box.height
        ious = own / (area + true_areas - own) * is_free
        if is_right := bool(ious.max(initial=0) >= LEAST_IOU):
            is_free[ious.argmax()] = False
        if is_right or own[is_crowd].max(initial=0) < LEAST_IOU * area:
            matches.scores.append(shape.score)
            matches.is_right.append(is_right)
    return matches


def _figures(matches: Sequence[Matches]) -> BoxFigures:
    scores = np.array([score for one in matches for score in one.scores])
    is_right = np.array([right for one in matches for right in one.is_right], bool)
    # Among equal scores the wrong boxes go first, so that the pictures' order plays no part.
    is_right = is_right[np.lexsort((is_right, -scores))]
    n_true, n_found, n_right = sum(one.n_true for one in matches), len(scores), int(is_right.sum())
    precisions = is_right.cumsum() / np.arange(1, n_found + 1)
    best_ahead = np.maximum.accumulate(precisions[::-1])[::-1]
    shares = n_right / max(n_found, 1), n_right / n_true, 2 * n_right / (n_found + n_true)
    return BoxFigures(n_true, n_found, *shares, float(best_ahead[is_right].sum() / n_true))
