"""Decide for each patch of a picture which of the picture's words it shows, if any.

The model is a softmax over those words and the background, whose logit is 0. A small perceptron,
the same for all words and collections, turns a patch's `Cues` for a word into the word's logit.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from annotate_dask.models.constants import Constants, LanguageConstants
from annotate_dask.models.regions.foreground import foreground_of
from annotate_dask.models.regions.masks_and_boxes import EDGE_RADII
from annotate_dask.models.regions.patch_grid import Patches, PatchGraph
from annotate_dask.models.regions.patch_space import PatchSpace, View
from annotate_dask.models.regions.perceptron import Perceptron
from annotate_dask.numerics.arrays import Float32s, Float64s, unit_rows

#: The weight of a patch's match with an informative name, where its response has 1.
MATCH_WEIGHT = 1.5
#: The coverage before there is any example. It assumes that words are objects on a background.
USUAL_COVERAGE = 0.3, 0.7


class Cues(NamedTuple):
    """The kinds of evidence that a patch shows a word. Each broadcasts to (n_patches, n_words)."""

    #: The patch's response to the word, over similar patches and relative to the usual peak.
    response: Any
    #: How near the patch comes to the picture's best, by its response and its match with the name.
    contrast: Any
    #: The same over its similar neighbours, and the same by its own token alone.
    neighbours: Any
    token: Any
    #: The patch's similarity to the picture's best patches for the word.
    affinity: Any
    #: The patch's match with the word's name, as far as that is trusted.
    match: Any
    #: Its best match with a common background such as "sky", and that times the trust.
    backdrop: Any
    trusted_backdrop: Any
    #: How much it resembles all words' prototypes together, and how unusual it is.
    subject: Any
    novelty: Any
    #: Its score as foreground and its neighbours', and whether outlines have taught such a score.
    foreground: Any
    near_foreground: Any
    has_foreground: Any
    #: The logarithm of the word's probability for the whole picture, and the trust in its name.
    probability: Any
    trust: Any
    #: The picture's highest response, and the logarithm of the share of its patches that stand out.
    peak: Any
    area: Any
    #: How few examples the word has, how much it touches their borders, and `PatchModel.coverage`.
    scarcity: Any
    reach: Any
    coverage: Any
    best_reach: Any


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
    """

    names: Float32s
    trusts: Float32s
    prototypes: Float32s
    examples: Float32s
    peaks: Float32s
    areas: Float32s
    reaches: Float32s

    @classmethod
    def unseen(cls, names: Float32s, trusts: Float32s, width: int) -> Words:
        """Return words that have no examples, for a `PatchSpace` of this `width`."""
        prototypes = np.zeros((len(names), width), np.float32)
        return cls(names, trusts, prototypes, *np.zeros((4, len(names)), np.float32))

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
    coverage : (2,), the means in training of the share of a picture's border that its words cover,
        and of their highest reach. Both are high in scenes, which have little background.
    network : turns cues into logits. A trained model keeps its own copy, so that its regions stay
        the same when `cue_network` is fitted again.
    foreground : (width,), the result of `fit_foreground`, if people have outlined many words.
    """

    edge_radii = EDGE_RADII

    space: PatchSpace
    words: Words
    backdrops: Float32s
    coverage: Float64s
    network: Perceptron
    foreground: Float32s | None = None

    def view(self, patches: Patches, constants: Constants) -> View:
        """Prepare a picture's patches for `logits`."""
        return self.space.view(patches, constants)

    def logits(self, view: View, words: Words, probabilities: NDArray[Any]) -> Float32s:
        """Return the logit of each of `words` at each patch, of shape (n_patches, n_words).

        `probabilities` has each word's probability for the whole picture.
        """
        cues = self.cues(view, words, probabilities)
        return self.network(cues.reshape(-1, cues.shape[-1])).reshape(cues.shape[:2])

    def for_text(self, text: Float32s, constants: LanguageConstants) -> PatchModel:
        """Return a model whose only word is a text, which is given as its vector."""
        words = Words.unseen(text[None], np.ones(1, np.float32), self.space.width)
        backdrops = backdrops_unlike(self.backdrops, words.names, constants)
        return replace(self, words=words, backdrops=backdrops, coverage=np.array(USUAL_COVERAGE))

    def cues(self, view: View, words: Words, probabilities: NDArray[Any]) -> Float32s:
        """Gather the `Cues` for `words` at each patch, of shape (n_patches, n_words, n_cues)."""
        graph, vectors = view
        n_tokens = self.space.tokens.axes.shape[1]
        responses = vectors @ words.prototypes.T
        tokens = vectors[:, :n_tokens] @ words.prototypes[:, :n_tokens].T
        match, backdrop = match_and_backdrop(graph, words.names, self.backdrops)
        match = words.trusts * match
        own = contrasts(responses + MATCH_WEIGHT * match)
        peaks = np.maximum(words.peaks, 1)
        subject = vectors @ self._subject
        novelty = np.linalg.norm(vectors, axis=1, keepdims=True)
        foreground = (
            0 * novelty if self.foreground is None else foreground_of(view, self.foreground)
        )
        cues = Cues(
            response=graph.smooth_over_similar(responses / peaks),
            contrast=own,
            neighbours=graph.smooth_over_neighbours(own),
            token=contrasts(tokens),
            peak=responses.max(axis=0) / peaks,
            match=match,
            backdrop=backdrop,
            trusted_backdrop=words.trusts * backdrop,
            foreground=foreground,
            near_foreground=graph.smooth_over_neighbours(foreground),
            has_foreground=self.foreground is not None,
            affinity=graph.smooth_over_neighbours(graph.affinity_to_best(10 * own)),
            subject=(subject - subject.mean())[:, None] / (subject.std() + 1),
            novelty=novelty / (novelty.mean() + 1e-6),
            probability=np.log(probabilities),
            trust=words.trusts,
            scarcity=1 / np.sqrt(1 + words.examples),
            area=np.log((2 * own - 0.5).clip(0, 1).mean(axis=0) + 0.003),
            reach=words.reaches,
            coverage=self.coverage[0],
            best_reach=self.coverage[1],
        )
        return np.stack(np.broadcast_arrays(*cues), axis=-1, dtype=np.float32)

    @cached_property
    def _subject(self) -> Float32s:
        return unit_rows(self.words.prototypes.sum(axis=0))


@cache
def cue_network() -> Perceptron:
    """Load the perceptron that `benchmarks/region_cues.py` has fitted."""
    layers = json.loads(files(__package__).joinpath("cue_network.json").read_bytes())
    return Perceptron(*(np.array(layers[name], np.float32) for name in ("hidden", "output")))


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
    """Measure one picture's `Words.peaks`, `areas` and `reaches`, and its `PatchModel.coverage`.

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


def with_background(logits: NDArray[Any]) -> Float32s:
    """Return the softmax of each row of logits, after a first column of 0 for the background."""
    return softmax(np.pad(logits.astype(np.float32), ((0, 0), (1, 0))), axis=1)
