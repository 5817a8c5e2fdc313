"""How well pictures match texts, and what that alone says of a word's probability.

A match is a cosine in `UNIT`s, about its deviation among pictures that lack the word. The constants
are means of logistic regressions over the training images of two fully labelled collections, by
`benchmarks/language_tables.py constants`. They need no statistic of the collection at hand.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from toolz import partition_all

from annotate_dask.numerics.arrays import Float32s, rows_at_once, unit_rows

UNIT = 0.025
#: Of the whole picture's match, beside that of its best regions.
PICTURE_WEIGHT = 0.7
#: Of the soft maximum over the regions.
SHARPNESS = 100


class Line(NamedTuple):
    slope: float
    intercept: float

    def __call__(self, values: Any) -> Any:
        return self.slope * values + self.intercept


#: Log-odds from `matches`, and from the whole picture's match alone.
BY_NAME = Line(1.4, -6.1)
BY_PICTURE = Line(2.1, -3.45)


def matches(pictures: Float32s, regions: Sequence[NDArray[np.int8]], texts: Float32s) -> Float32s:
    """(n_pictures, n_texts). Regions find the small things that a picture's vector leaves out."""
    best = []
    for some in partition_all(rows_at_once(64, len(texts) * len(regions[0])), regions):
        terms = np.exp((SHARPNESS * unit_rows(np.concatenate(some))) @ texts.T)
        edges = accumulate(map(len, some), initial=0)
        best += [terms[start:stop].sum(axis=0) for start, stop in pairwise(edges)]
    both = np.log(best) / SHARPNESS + PICTURE_WEIGHT * pictures @ texts.T
    return np.asarray(both / UNIT, np.float32)
