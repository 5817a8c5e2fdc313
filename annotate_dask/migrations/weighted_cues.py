"""The model of patches of format 2. It still finds regions, but none is trained any more.

A word's logit at a patch is a weighted sum of cues. There is one set of weights for informative
names and one for uninformative names, and the word's trust mixes them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.constants import Constants, LanguageConstants
from annotate_dask.models.regions.patch_grid import Patches, PatchGraph
from annotate_dask.models.regions.patch_model import backdrops_unlike, match_and_backdrop
from annotate_dask.models.regions.patch_space import View
from annotate_dask.numerics.arrays import Float32s
from annotate_storage.persistence import Kinded

#: The weights of a constant, and of the cues in the order of `WeightedCues.logits`.
BY_PROTOTYPE = -1.6, 0.0, 0.0, 5.0, 1.0, 0.1, 1.5, 0.8, 0.7
BY_NAME = -1.4, 0.7, -1.9, 3.3, 1.3, 0.5, 1.5, 1.5, 2.7


@dataclass(frozen=True)
class Words:
    """The words' text vectors and trusts, their linear functions of a patch, and their reaches."""

    names: Float32s
    trusts: Float32s
    looks: Float32s
    reaches: Float32s

    def __len__(self) -> int:
        return len(self.trusts)

    def __getitem__(self, rows: NDArray[np.intp]) -> Words:
        return Words(*(array[rows] for array in vars(self).values()))


@dataclass(frozen=True)
class WeightedCues(Kinded, kind="weighted-cues"):
    """Stands in for a `PatchModel`, but cannot learn from people's shapes."""

    edge_radii, background = (1.0,), 0.0

    words: Words
    centre: Float32s
    subject: Float32s
    backdrops: Float32s
    coverages: Float32s

    def view(self, patches: Patches, constants: Constants) -> View:
        graph = PatchGraph(patches, self.centre, constants)
        return View(graph, graph.directions)

    def for_text(self, text: Float32s, constants: LanguageConstants) -> WeightedCues:
        blank, ones = np.zeros_like(self.subject), np.ones(1, np.float32)
        return replace(
            self,
            words=Words(text[None], ones, blank[None], 0 * ones),
            subject=blank,
            backdrops=backdrops_unlike(self.backdrops, text[None], constants),
            coverages=np.full(2, -0.5, np.float32),
        )

    def logits(self, view: View, words: Words, probabilities: NDArray[Any]) -> Float32s:
        graph, language = view.graph, view.graph.constants.language
        match, backdrop = match_and_backdrop(graph, words.names, self.backdrops)
        planes = np.vstack([words.looks, self.subject])
        responses = graph.smooth_over_similar(view.vectors @ planes[:, :-1].T + planes[:, -1])
        unseen = match - 1 if language else -np.ones_like(match)
        prototype = np.where(words.looks.any(axis=1), responses[:, :-1], unseen)
        prototype = prototype / (np.abs(prototype).max(axis=0) + 0.1)
        merits = 3 * words.trusts * match + (8 - 5 * words.trusts) * prototype
        smooth = map(graph.smooth_over_neighbours, (prototype, graph.affinity_to_best(merits)))
        by_word = np.log(probabilities), words.reaches
        cues: list[Any] = [1, match, backdrop, *smooth, responses[:, -1:], *by_word]
        by_name, by_prototype = (
            sum(weight * cue for weight, cue in zip(weights, (*cues, coverage), strict=True))
            for weights, coverage in zip((BY_NAME, BY_PROTOTYPE), self.coverages, strict=True)
        )
        return words.trusts * by_name + (1 - words.trusts) * by_prototype
