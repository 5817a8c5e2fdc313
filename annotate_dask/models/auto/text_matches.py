"""Measure how well pictures match texts, both as a whole and in their best regions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray
from toolz import partition_all

from annotate_dask.models.auto.mixture import Evidence
from annotate_dask.models.constants import LanguageConstants
from annotate_dask.numerics.arrays import Float32s, Float64s, rows_at_once, unit_rows


def matches(
    pictures: Float32s,
    regions: Sequence[NDArray[np.int8]],
    texts: Float32s,
    constants: LanguageConstants,
) -> Float32s:
    """Return how well each picture matches each text, of shape (n_pictures, n_texts).

    A match is the soft maximum of the text's cosines with the picture's regions, plus a weighted
    cosine with the whole picture. `constants.by_name` turns it into log-odds.

    `pictures` and `texts` have a vector in each row. `regions` has the vectors of each picture's
    regions, which find the small things that the picture's own vector leaves out.
    """
    best, sharpness = [], constants.region_sharpness
    for some in partition_all(rows_at_once(64, len(texts) * len(regions[0])), regions):
        terms = np.exp((sharpness * unit_rows(np.concatenate(some))) @ texts.T)
        edges = accumulate(map(len, some), initial=0)
        best += [terms[start:stop].sum(axis=0) for start, stop in pairwise(edges)]
    both = np.log(best) / sharpness + constants.picture_weight * pictures @ texts.T
    return np.asarray(both / constants.unit, np.float32)


def name_evidence(
    pictures: Float32s,
    regions: Sequence[NDArray[np.int8]],
    matched: Float32s,
    names: Float32s,
    trusts: Float64s,
    constants: LanguageConstants,
) -> Evidence:
    """Return the kinds of `Evidence` that come from the words' names.

    `matched` is the result of `matches` for the same `pictures`, `regions` and `names`.
    """
    scenes = np.array([unit_rows(own).mean(axis=0) for own in regions])
    in_picture, in_scene = (own @ names.T / constants.unit for own in (pictures, scenes))
    trust = trusts.astype(np.float32)
    # Each of these is 1 at the match that gives a word even odds.
    claims = trust * np.exp(matched + constants.by_name.intercept / constants.by_name.slope)
    others = np.log1p(np.maximum(claims.sum(axis=1, keepdims=True) - claims, 0))
    return Evidence(
        name=trust * matched,
        name_in_picture=trust * in_picture,
        name_in_scene=trust * in_scene,
        other_names=trust * others,
    )


def vagueness(text: Float32s, nonsense: Float32s) -> float:
    """Return how little a text means: about 0 for an everyday word, and 1 for random letters.

    It is how far the text's vector lies on the way to `nonsense`, the mean vector of meaningless
    texts. Both have had the mean vector of everyday words subtracted.
    """
    return float(text @ nonsense / (nonsense @ nonsense))


def picture_log_odds(
    cosines: Float32s, constants: LanguageConstants, vagueness: float = 0
) -> Float32s:
    """Turn the cosines between a text and whole pictures into log-odds that they show the text.

    A network learns to put a caption that says nothing near every picture, since any might have it.
    So a text of high `vagueness` needs a higher cosine. The order of the pictures stays the same.
    """
    cost = max(constants.vagueness_cost(vagueness), 0)
    return constants.by_picture(cosines / constants.unit - cost)
