"""Decide for each patch of a picture which of the picture's words it shows, if any.

The model is a softmax over those words and the background. A word's logit at a patch is a weighted
sum of `Cues`. The weights are the same for all collections.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from annotate_dask.models.constants import Constants, LanguageConstants
from annotate_dask.models.regions.foreground import foreground_of
from annotate_dask.models.regions.masks_and_boxes import EDGE_RADII
from annotate_dask.models.regions.patch_grid import Patches, PatchGraph
from annotate_dask.models.regions.patch_space import PatchSpace, View
from annotate_dask.numerics.arrays import Float32s, Float64s, unit_rows

#: The weight of a patch's match with an informative name, where its response has 1.
MATCH_WEIGHT = 1.5
#: The share of a picture's highest response or match that is subtracted from every patch's, so that
#: a clear example of a word does not spread further than a faint one.
PEAK_SHARE = 0.45
#: The logarithm of the share of a picture that a typical word covers.
TYPICAL_AREA = -2.5
#: The `PatchModel.coverage` from which pictures begin to count as scenes, and at which they fully
#: do, and the background's logit in a scene. Elsewhere that is 0.
SCENE_COVERAGES, SCENE_BACKGROUND = (0.35, 0.7), -12


class Cues(NamedTuple):
    """The kinds of evidence that a patch shows a word. Each broadcasts to (n_patches, n_words)."""

    constant: Any = 0
    #: The logarithm of the word's probability for the whole picture.
    probability: Any = 0
    #: The response of the patch's similar neighbours, and its own, relative to the usual peak.
    response: Any = 0
    own_response: Any = 0
    #: The logarithm of the share of the patches that stand out for the word: in this picture, and
    #: in the word's examples.
    area: Any = 0
    usual_area: Any = 0
    #: The patch's similarity to the picture's best patches for the word.
    affinity: Any = 0
    #: How well the patch fits the best of the picture's other words.
    rival: Any = 0
    #: Its match with the word's name, as far as that is trusted, and with a background like "sky".
    match: Any = 0
    backdrop: Any = 0
    #: How unusual the patch is in the collection.
    novelty: Any = 0
    #: How much the word touches the border in its examples.
    reach: Any = 0
    #: The patch's score as foreground, if outlines have taught such a score.
    foreground: Any = 0


#: The cues' weights for words with an uninformative name and an informative one. Keywords give only
#: a rough prototype, which needs general knowledge of what objects look like.
FROM_KEYWORDS = (
    Cues(0, 2.3, response=4.4, area=1.1, affinity=1.2, rival=-1.3, match=1.2, backdrop=-3.8,
         novelty=5.5, reach=0.9, foreground=3),
    Cues(-0.2, 2.7, response=1.4, area=1, usual_area=-0.8, affinity=2.8, rival=-2.9, match=1.2,
         backdrop=-3.6, novelty=7, reach=1.3, foreground=3),
)  # fmt: skip
#: The same for words that people have outlined, whose prototypes mostly speak for themselves.
FROM_OUTLINES = (
    Cues(1.6, 2.3, response=1.5, own_response=5, area=2.2, usual_area=1, affinity=2.8, rival=-2,
         match=0.7, backdrop=-2, foreground=3.4),
    Cues(-1, 2.4, response=6.2, rival=-2, match=0.7, backdrop=-2, foreground=3.4),
)  # fmt: skip


@dataclass(frozen=True)
class Words:
    """What the `PatchModel` knows of some words. Each array has a row for each word.

    Attributes
    ----------
    names : (n_words, text_width)
        The text vectors of the words' names. There are no columns without a text encoder.
    trusts : (n_words,)
        The probability that each name is informative, or 0 without a text encoder.
    prototypes : (n_words, width)
        Unit vectors in the `PatchSpace`, or zeros for a word without examples. A patch's
        *response* to a word is its product with the word's prototype.
    examples : (n_words,)
        The number of pictures from which each prototype was learned.
    peaks, areas, reaches : (n_words,)
        The means, over those pictures, of the highest response, of the logarithm of the word's
        share of the patches, and of how much its patches touch the border.
    outlined : (n_words,)
        How far each prototype rests on people's outlines or boxes, from 0 to 1.
    """

    names: Float32s
    trusts: Float32s
    prototypes: Float32s
    examples: Float32s
    peaks: Float32s
    areas: Float32s
    reaches: Float32s
    outlined: Float32s

    @classmethod
    def unseen(cls, names: Float32s, trusts: Float32s, width: int) -> Words:
        """Return words that have no examples, for a `PatchSpace` of this `width`."""
        prototypes = np.zeros((len(names), width), np.float32)
        return cls(names, trusts, prototypes, *np.zeros((5, len(names)), np.float32))

    def __len__(self) -> int:
        return len(self.trusts)

    def __getitem__(self, rows: NDArray[np.intp]) -> Words:
        return Words(*(array[rows] for array in vars(self).values()))


@dataclass(frozen=True)
class PatchModel:
    """A model that assigns the patches of a picture to its words, or to the background.

    Attributes
    ----------
    words : the whole vocabulary.
    backdrops : (n_backdrops, text_width), the text vectors of common backgrounds, if any.
    coverage : the mean, in training, of the share of a picture's border that its words cover, times
        the mean of their highest reach. It is high in scenes, which have little background.
    foreground : (width,), the result of `fit_foreground`, if people have outlined many words.
    """

    edge_radii = EDGE_RADII

    space: PatchSpace
    words: Words
    backdrops: Float32s
    coverage: float = 0
    foreground: Float32s | None = None

    @property
    def background(self) -> float:
        """The logit of the background, which is the same at every patch."""
        return float(np.interp(self.coverage, SCENE_COVERAGES, (0, SCENE_BACKGROUND)))

    def view(self, patches: Patches, constants: Constants) -> View:
        """Prepare a picture's patches for `logits`."""
        return self.space.view(patches, constants)

    def logits(self, view: View, words: Words, probabilities: NDArray[Any]) -> Float32s:
        """Return the logit of each of `words` at each patch, of shape (n_patches, n_words).

        `probabilities` has each word's probability for the whole picture.
        """
        by_trust = np.array([1 - words.trusts, words.trusts])
        shares = np.vstack([by_trust * (1 - words.outlined), by_trust * words.outlined])
        weights = np.transpose([*FROM_KEYWORDS, *FROM_OUTLINES]) @ shares
        terms = zip(weights, self.cues(view, words, probabilities), strict=True)
        return np.asarray(sum(weight * cue for weight, cue in terms), np.float32)

    def for_text(self, text: Float32s, constants: LanguageConstants) -> PatchModel:
        """Return a model whose only word is a text, which is given as its vector."""
        words = Words.unseen(text[None], np.ones(1, np.float32), self.space.width)
        backdrops = backdrops_unlike(self.backdrops, words.names, constants)
        return replace(self, words=words, backdrops=backdrops, coverage=0)

    def cues(self, view: View, words: Words, probabilities: NDArray[Any]) -> Cues:
        """Gather the evidence for `words` at each patch."""
        graph, vectors = view
        smooth, peaks = graph.smooth_over_neighbours, np.maximum(words.peaks, 1)
        responses = vectors @ words.prototypes.T
        match, backdrop = match_and_backdrop(graph, words.names, self.backdrops)
        match = words.trusts * match
        merits = responses + MATCH_WEIGHT * match
        # A trusted name picks a word's best patches more surely than its prototype does.
        seeds = contrasts(merits - words.trusts * responses)
        fits = smooth(merits / np.maximum(merits.max(axis=0), 1))
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return Cues(
            constant=1,
            probability=np.log(probabilities),
            response=(smooth(responses) - PEAK_SHARE * responses.max(axis=0)) / peaks,
            own_response=(responses - responses.mean(axis=0)) / peaks,
            area=np.log((2 * contrasts(merits) - 0.5).clip(0, 1).mean(axis=0) + 0.003),
            usual_area=(words.areas - TYPICAL_AREA) * (words.examples > 0),
            affinity=smooth(graph.affinity_to_best(10 * seeds)),
            rival=best_of_others(fits * probabilities),
            match=smooth(match) - PEAK_SHARE * match.max(axis=0),
            backdrop=smooth(backdrop),
            novelty=smooth(lengths / (lengths.mean() + 1e-6)) - 1,
            reach=words.reaches,
            foreground=0 if self.foreground is None else foreground_of(view, self.foreground),
        )


def backdrops_unlike(backdrops: Float32s, names: Float32s, language: LanguageConstants) -> Float32s:
    """Return the text vectors of the common backgrounds that mean none of the `names`.

    A search for "grass" must not treat grass as background.
    """
    cosines = unit_rows(backdrops) @ unit_rows(names).T
    return backdrops[(cosines < language.same_thing_cosine).all(axis=1)]


def match_and_backdrop(
    graph: PatchGraph, names: Float32s, backdrops: Float32s
) -> tuple[Float32s, Float32s]:
    """Return how well each patch matches each name, and the best of the common backgrounds.

    The shapes are (n_patches, n_names) and (n_patches, 1). The second is a soft maximum minus its
    typical value, or 0 if `backdrops` is empty.
    """
    own, others = np.split(graph.matches(np.vstack([names, backdrops])), [len(names)], axis=1)
    if not others.size:
        return own, np.zeros((len(own), 1), np.float32)
    best = logsumexp(2 * others, axis=1, keepdims=True) / 2
    return own, best - graph.constants.for_language.usual_backdrop


def measures(
    responses: Float32s, on_border: NDArray[np.bool_], matches: Any
) -> tuple[Float32s, Float64s]:
    """Measure one picture's `Words.peaks`, `areas` and `reaches`, and its coverage's two parts.

    `responses` and the trusted `matches` are (n_patches, n_words), for the picture's own words.
    """
    merits = responses + MATCH_WEIGHT * matches
    inside = (3 * merits / np.maximum(merits.max(axis=0), 1) - 0.7).clip(0, 1)
    area, border = inside.mean(axis=0), inside[on_border]
    facts = responses.max(axis=0), np.log(area + 0.003), border.mean(axis=0) / (area + 0.03)
    return np.array(facts), np.array([border.max(axis=1).mean(), facts[2].max()], float)


def contrasts(values: Float32s) -> Float32s:
    """Rescale each column so that a low value of it is 0 and its highest is 1."""
    values = values - np.quantile(values, 0.3, axis=0).astype(np.float32)
    return np.maximum(values / (values.max(axis=0) + 1e-6), -1)


def best_of_others(values: NDArray[Any]) -> NDArray[Any]:
    """Replace each value by the highest other one in its row, or by 0 if that is higher."""
    ranked = np.sort(np.pad(values, ((0, 0), (2, 0))), axis=1)
    second, best = ranked[:, -2:-1], ranked[:, -1:]
    return np.where(values == best, second, best)


def with_background(logits: NDArray[Any]) -> Float32s:
    """Return the softmax of each row of logits, after a first column of 0 for the background."""
    return softmax(np.pad(logits.astype(np.float32), ((0, 0), (1, 0))), axis=1)
