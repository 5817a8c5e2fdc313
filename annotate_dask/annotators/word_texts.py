"""Turning the texts of a model's words into vectors, with the backbone's text encoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from toolz import partition_all

from annotate_dask.annotators.training import Training
from annotate_dask.features.backbones import Backbones
from annotate_dask.models.regions.locator import BACKDROPS
from annotate_dask.numerics.arrays import Float32s, unit_rows

TEXTS_PER_TASK = 512


@dataclass(frozen=True)
class _Texts:
    """Texts and their vectors, kept so that the next training need not encode them again."""

    texts: tuple[str, ...]
    vectors: Float32s


def read_texts(training: Training) -> tuple[Float32s, Float32s]:
    """Encode the texts of the words, and the names of common backgrounds in `BACKDROPS`.

    A word gets one vector, averaged over its texts. Texts that the last training encoded are not
    encoded again.
    """
    earlier = training.warm.earlier("texts", _Texts)
    known = dict(zip(earlier.texts, earlier.vectors, strict=True)) if earlier else {}
    wanted = list(dict.fromkeys(text for own in (*training.texts, BACKDROPS) for text in own))
    if new := [text for text in wanted if text not in known]:
        backbones = training.batch.backbones
        parts = list(partition_all(TEXTS_PER_TASK, new))
        for vectors in training.cluster.stream("read-words", _vectors, parts, backbones):
            known |= vectors
    kept = training.warm.keep("texts", _Texts(tuple(wanted), np.array([known[t] for t in wanted])))
    known = dict(zip(kept.texts, kept.vectors, strict=True))
    names = [_blend([known[text] for text in own]) for own in training.texts]
    return np.array(names), np.array([known[text] for text in BACKDROPS])


def _vectors(texts: Sequence[str], backbones: Backbones) -> dict[str, Float32s]:
    return dict(zip(texts, backbones.text_encoder(keep=False).vectors(texts), strict=True))


def _blend(vectors: list[Float32s]) -> Float32s:
    """Average the vectors of a word's texts, and rescale the result to their mean length.

    A plain mean is shorter, so a word with more names would match all pictures less.
    """
    return unit_rows(np.sum(vectors, axis=0)) * np.linalg.norm(vectors, axis=1).mean()
