"""Draw the bounded sample on which the patch models and the weights of evidence are fitted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.labels import Examples
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import uniform

MOST_PICTURES, MOST_WORDS = 1024, 256
#: When words are chosen, one whose name is trusted counts as if it had this share of its examples.
TRUSTED_SHARE = 0.1


class Sample(NamedTuple):
    """Some of the training pictures and words.

    Attributes
    ----------
    mask : (n_pictures,), marks the chosen pictures.
    weights : (n_chosen,), how many pictures each stands for, scaled to a mean of 1.
    words : the numbers of the chosen words, in rising order.
    """

    mask: NDArray[np.bool_]
    weights: Float64s
    words: NDArray[np.intp]


def draw_sample(examples: Examples, trusts: Float64s, seed: int) -> Sample:
    """Choose the words with the most examples, and pictures that give each word an equal share.

    Words whose names have low `trusts` are preferred, because they have only examples to go by. The
    pictures are drawn by priority sampling (Duffield, Lund and Thorup, 2007).
    """
    counts = examples.labels.counts()[0]
    needs = counts * (1 - (1 - TRUSTED_SHARE) * trusts)
    words = np.sort(np.argsort(-needs, kind="stable")[: min(MOST_WORDS, np.count_nonzero(counts))])
    # A quarter of the draws go to any picture, so that those without the words are there too.
    shares = examples.labels.present[:, words] @ (1 / counts[words])
    shares += len(words) / len(examples) / 3
    priorities = uniform(examples.keys, seed) / shares
    cut = np.sort(np.append(priorities, np.inf))[min(MOST_PICTURES, len(shares))]
    mask = priorities < cut
    weights = 1 / np.minimum(cut * shares[mask], 1)
    return Sample(mask, weights / weights.mean(), words)
