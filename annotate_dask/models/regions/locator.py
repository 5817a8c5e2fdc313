"""Which of a picture's words each patch shows, or none.

It is a softmax over those words and the background, whose logit is 0. A word's logit is a weighted
sum of `Cues`. There is one set of weights for an informative name and one for an uninformative
name, and the trust in the name mixes them.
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

#: What things are usually seen against. One that means the same as a word is dropped.
BACKDROPS = (
    *("sky", "grass", "ground", "floor", "wall", "ceiling", "road", "pavement", "water", "snow"),
    *("sand", "trees", "building", "mountain", "field", "fence", "window", "rocks", "curtain"),
    *("cabinet", "shelf", "bushes"),
)
#: Before any example, words are taken to be things on a background.
USUAL_COVERAGE = -0.5


@dataclass(frozen=True)
class Words:
    """What is known of how some words look. Each array has a row for each.

    `looks` are planes, whose last weight is the intercept: 1 at the word and 0 around it, or all
    zeros without an example. Without language, `names` have no columns and `trusts` are 0.
    """

    names: Float32s
    trusts: Float32s
    looks: Float32s
    reaches: Float32s

    @classmethod
    def unseen(cls, names: Float32s, trusts: Float32s, width: int) -> Words:
        prototypes = np.zeros((len(names), width + 1), np.float32)
        return cls(names, trusts, prototypes, np.zeros(len(names), np.float32))

    def __getitem__(self, rows: NDArray[np.intp]) -> Words:
        return Words(*(array[rows] for array in vars(self).values()))

    def joined(self, other: Words) -> Words:
        return Words(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Locator:
    """Assigns the patches of a picture to its words, or to the background.

    Attributes
    ----------
    centre : (width,) the direction of the usual patch.
    subject : (width + 1,) a plane, as in `Words.looks`.
    coverages : (2,) by the names, and by the looks.
    """

    words: Words
    centre: Float32s
    subject: Float32s
    backdrops: Float32s
    coverages: Float32s

    @classmethod
    def unseen(cls, words: Words, centre: Float32s, backdrops: Float32s) -> Locator:
        """Before any example."""
        subject = np.zeros(len(centre) + 1, np.float32)
        return cls(words, centre, subject, backdrops, np.full(2, USUAL_COVERAGE, np.float32))

    def chances(self, graph: PatchGraph, words: Words, probabilities: NDArray[Any]) -> Float32s:
        """Return probabilities of shape (n_patches, n_words + 1), with the background first."""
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
        """Drop the backdrops that mean the same as one of these names' vectors."""
        cosines = unit_rows(self.backdrops) @ unit_rows(names).T
        is_named = (cosines >= constants.same_thing_cosine).any(axis=1)
        return replace(self, backdrops=self.backdrops[~is_named])

    def match_and_backdrop(self, graph: PatchGraph, words: Words) -> tuple[Float32s, Float32s]:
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
        # A word without examples has only its name to go by, and without language nothing.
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
    return values / (np.abs(values).max(axis=0) + slack)


def with_background(logits: NDArray[Any]) -> Float32s:
    return softmax(np.pad(logits.astype(np.float32), ((0, 0), (1, 0))), axis=1)
