"""Decide for each patch of a picture which of the picture's words it shows, if any.

The model is a softmax over those words and the background, whose logit is 0. A word's logit is a
weighted sum of `Cues`. There is one set of weights for informative names and one for uninformative
names. They are mixed by the word's *trust*, the probability that its name is informative.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from annotate_dask.models.constants import (
    Cues,
    LanguageConstants,
)
from annotate_dask.models.regions.patch_grid import PatchGraph
from annotate_dask.numerics.arrays import Float32s, unit_rows

#: The names of common backgrounds. One that means the same as a word of the vocabulary is dropped.
BACKDROPS = (
    *("sky", "grass", "ground", "floor", "wall", "ceiling", "road", "pavement", "water", "snow"),
    *("sand", "trees", "building", "mountain", "field", "fence", "window", "rocks", "curtain"),
    *("cabinet", "shelf", "bushes"),
)
#: The coverage cue before there is any example. It assumes that words are objects on a background.
USUAL_COVERAGE = -0.5


@dataclass(frozen=True)
class Words:
    """What the `Locator` needs to find some words in pictures. Each array has a row for each.

    Attributes
    ----------
    names : (n_words, text_width)
        The text vectors of the words' names. There are no columns without a text encoder.
    trusts : (n_words,)
        The probability that each name is informative, or 0 without a text encoder.
    looks : (n_words, width + 1)
        The words' prototypes. A prototype is a linear function of a patch, with its intercept last,
        that is about 1 on the word and 0 around it. It is all zeros for a word without examples.
    reaches : (n_words,)
        How much each word's regions touch the border in its examples.
    """

    names: Float32s
    trusts: Float32s
    looks: Float32s
    reaches: Float32s

    @classmethod
    def unseen(cls, names: Float32s, trusts: Float32s, width: int) -> Words:
        """Return words not yet learned from examples, for patch tokens of length `width`."""
        prototypes = np.zeros((len(names), width + 1), np.float32)
        return cls(names, trusts, prototypes, np.zeros(len(names), np.float32))

    def __getitem__(self, rows: NDArray[np.intp]) -> Words:
        return Words(*(array[rows] for array in vars(self).values()))

    def joined(self, other: Words) -> Words:
        """Return these words followed by the `other` words."""
        return Words(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Locator:
    """A model that assigns the patches of a picture to its words, or to the background.

    Attributes
    ----------
    words : Words
        The whole vocabulary.
    centre : (width,)
        The mean of the collection's patch tokens, each scaled to unit length.
    subject : (width + 1,)
        A linear function, with its intercept last, that is high on the patches of any word.
    backdrops : (n_backdrops, text_width)
        The text vectors of common backgrounds. There are none without a text encoder.
    coverages : (2,)
        How much of their pictures' borders the words cover in training, rescaled to at most 2.
        The first value serves words with informative names, and the second the others.
    """

    words: Words
    centre: Float32s
    subject: Float32s
    backdrops: Float32s
    coverages: Float32s

    @classmethod
    def unseen(cls, words: Words, centre: Float32s, backdrops: Float32s) -> Locator:
        """Return a locator that has not learned from any example."""
        subject = np.zeros(len(centre) + 1, np.float32)
        return cls(words, centre, subject, backdrops, np.full(2, USUAL_COVERAGE, np.float32))

    def chances(self, graph: PatchGraph, words: Words, probabilities: NDArray[Any]) -> Float32s:
        """Return the probability that each patch shows the background, or each of `words`.

        `probabilities` has each word's probability for the whole picture. The result is (n_patches,
        n_words + 1), with the background first.
        """
        cues, language = self._cues(graph, words, probabilities), graph.constants.language

        def logits(weights: Cues, coverage: float) -> Any:
            own = cues._replace(coverage=coverage)
            return sum(weight * cue for weight, cue in zip(weights, own, strict=True))

        by_prototype = logits(graph.constants.for_regions.cue_weights, self.coverages[1])
        if language is None:
            return with_background(by_prototype)
        by_name = logits(language.cue_weights, self.coverages[0])
        return with_background(words.trusts * by_name + (1 - words.trusts) * by_prototype)

    def without_backdrops_like(self, names: Float32s, constants: LanguageConstants) -> Locator:
        """Return a copy without the common backgrounds that mean the same as one of `names`.

        Both are text vectors. A search for "grass" must not treat grass as background.
        """
        cosines = unit_rows(self.backdrops) @ unit_rows(names).T
        is_named = (cosines >= constants.same_thing_cosine).any(axis=1)
        return replace(self, backdrops=self.backdrops[~is_named])

    def match_and_backdrop(self, graph: PatchGraph, words: Words) -> tuple[Float32s, Float32s]:
        """Return how well each patch matches each word's name, and the best common background.

        The shapes are (n_patches, n_words) and (n_patches, 1). The second is a soft maximum minus
        its typical value, or 0 if `backdrops` is empty.
        """
        matches = graph.matches(np.vstack([words.names, self.backdrops]))
        own, backdrops = np.split(matches, [len(words.names)], axis=1)
        if not backdrops.size:
            return own, np.zeros((len(own), 1), np.float32)
        best = logsumexp(2 * backdrops, axis=1, keepdims=True) / 2
        return own, best - graph.constants.for_language.usual_backdrop

    def _cues(self, graph: PatchGraph, words: Words, probabilities: NDArray[Any]) -> Cues:
        match, backdrop = self.match_and_backdrop(graph, words)
        planes = np.vstack([words.looks, self.subject])
        responses = graph.smooth_over_similar(graph.directions @ planes[:, :-1].T + planes[:, -1])
        # A word without examples uses its name's match as a prototype, or -1 without a text
        # encoder.
        language = graph.constants.language
        by_name = match - language.low_match if language else -np.ones_like(match)
        prototype = share_of_peak(np.where(words.looks.any(axis=1), responses[:, :-1], by_name))
        affinity = graph.affinity_to_best(
            3 * words.trusts * match + (8 - 5 * words.trusts) * prototype
        )
        return Cues(
            constant=1,
            match=match,
            backdrop=backdrop,
            prototype=graph.smooth_over_neighbours(prototype),
            affinity=graph.smooth_over_neighbours(affinity),
            subject=responses[:, -1:],
            probability=np.log(probabilities),
            reach=words.reaches,
            coverage=None,
        )


def share_of_peak(values: Float32s, slack: float = 0.1) -> Float32s:
    """Divide each column by its largest magnitude plus `slack`, which keeps weak columns weak."""
    return values / (np.abs(values).max(axis=0) + slack)


def with_background(logits: NDArray[Any]) -> Float32s:
    """Return the softmax of each row of logits, after a first column of 0 for the background."""
    return softmax(np.pad(logits.astype(np.float32), ((0, 0), (1, 0))), axis=1)
