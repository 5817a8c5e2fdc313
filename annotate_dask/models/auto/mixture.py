"""Learn how much each kind of evidence counts for a word, from out-of-fold scores (stacking).

A word's log-odds are a weighted sum of the evidence, and the weights are those of a logistic
regression. Words with equally trusted names and equally many examples share most of their weights,
so a word with few examples learns from the others.

Wolpert, "Stacked generalization", Neural Networks 5, 1992.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from annotate_dask.models.partial_labels import USUAL_RATE
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.hierarchical import fit_hierarchical


class Evidence(NamedTuple):
    """The kinds of evidence that pictures show words, or a weight for each kind.

    Each kind is (n_pictures, n_words), or 0 where a model lacks it.
    """

    #: Always 1, so that its weight is the intercept.
    constant: Any = 1
    #: What was learned from examples: by the regression on whole pictures, and by the
    #: multiple-instance models on patches and on the regions that texts are compared with. Each is
    #: about 0 in a picture that resembles no example.
    picture: Any = 0
    patches: Any = 0
    regions: Any = 0
    #: The match with the word's name, as `text_matches.matches` gives it. The next three tell a
    #: thing from its surroundings. They are the name's match with the whole picture and with its
    #: average region, and how well other words' names match. All four are multiplied by the trust.
    name: Any = 0
    name_in_picture: Any = 0
    name_in_scene: Any = 0
    other_names: Any = 0

    def weighted(self, weights: Float64s) -> Float64s:
        """Return the log-odds, (n_pictures, n_words), for `weights` of (n_words, n_kinds)."""
        return np.asarray(sum(kind * own for kind, own in zip(self, weights.T, strict=True)))

    def stacked(self) -> NDArray[np.float32]:
        """Join the kinds into one array of (n_pictures, n_words, n_kinds)."""
        return np.stack(np.broadcast_arrays(*self), axis=2, dtype=np.float32)


#: The weights that are expected before any data is seen, for a name that is not trusted and for one
#: that is: first with evidence from patches, and then without it. They are rounded means over
#: several collections' training pictures. The intercept is for a word on one picture in 20.
USUAL_WEIGHTS = np.array(
    [
        Evidence(-5.0, 0.3, 0.7, 0.55, 1.0, -0.2, -0.5, -0.45),
        Evidence(-6.0, 0.2, 0.6, 0.3, 1.0, -0.2, -0.5, -0.45),
        Evidence(-5.5, 0.85, 0, 0, 1.3, -0.45, -0.55, -0.5),
        Evidence(-6.4, 0.6, 0, 0, 1.3, -0.45, -0.55, -0.5),
    ]
)
#: How much a word's intercept is expected to rise with the log-odds of its frequency.
USUAL_FREQUENCY_WEIGHT = 0.6
#: The prior standard deviations of the intercept, of a weight, and of the logit of the listing
#: rate. The columns are for what all words share, for its change with the trust and with the
#: frequency, and for a single word's own change.
DEVIATIONS = np.array([[0.7, 0.7, 0.2, 0.7], [0.25, 0.15, 0.05, 0.1], [1.5, 0.01, 0.01, 0.6]])


@dataclass(frozen=True)
class HeldOut:
    """The out-of-fold evidence for some words in a sample of the training pictures.

    Attributes
    ----------
    words : (n_words,), the words' numbers.
    evidence : (n_words, n_pictures, n_kinds)
    present, weights : (n_words, n_pictures), the labels, and their weights in the loss.
    is_partial : whether a word that is not present may merely be unlisted.
    """

    words: NDArray[np.intp]
    evidence: NDArray[np.float32]
    present: NDArray[np.bool_]
    weights: Float64s
    is_partial: bool


class Mixture(NamedTuple):
    """The fitted `weights` of all words, (n_words, n_kinds), and the held-out words' `losses`."""

    weights: Float64s
    losses: Float64s


def fit_mixture(
    held_out: HeldOut, trusts: Float64s, frequencies: Float64s, *, with_patches: bool
) -> Mixture:
    """Fit the weights of the evidence. A word that is not in `held_out` gets the shared weights.

    `trusts` and `frequencies`, the share of the pictures that have a word, are given for all words.
    With partial lists, a word that is present is listed only at some rate, which is fitted too.
    """
    n_kinds, words = len(Evidence._fields), held_out.words
    if not with_patches:
        is_kept = np.array(Evidence(1, 1, 0, 0, 1, 1, 1, 1), np.float32)
        held_out = replace(held_out, evidence=held_out.evidence * is_kept)
    commonness = scipy.special.logit(frequencies) - scipy.special.logit(1 / 20)
    untrusted, trusted = USUAL_WEIGHTS[:2] if with_patches else USUAL_WEIGHTS[2:]
    rates = np.full(len(trusts), scipy.special.logit(USUAL_RATE) if held_out.is_partial else 30)
    start = np.column_stack([untrusted + np.outer(trusts, trusted - untrusted), rates])
    start[:, 0] += USUAL_FREQUENCY_WEIGHT * commonness
    covariates = np.column_stack([np.ones(len(trusts)), trusts - 0.5, commonness])
    deviations = DEVIATIONS.repeat([1, n_kinds - 1, 1], axis=0)

    def loss(theta: Float64s) -> tuple[float, Float64s, Float64s]:
        losses, gradients, curvatures = _negative_log_likelihood(theta, held_out)
        return float(losses.sum()), gradients, curvatures

    design = np.kron(np.eye(n_kinds + 1), covariates[words, None]).astype(np.float64)
    priors = deviations[:, :-1].ravel(), deviations[:, -1]
    shared, own = fit_hierarchical(loss, start[words], design, *priors)
    weights = start + covariates @ shared.reshape(n_kinds + 1, -1).T
    # A word's own intercept is left to the calibration, which sees all the training pictures.
    weights[words, 1:] = own[:, 1:]
    # Out of fold, examples that have nothing in common score under the mean, since their own fold's
    # model lacks them. A negative weight would turn that into skill.
    weights[:, 1:5] = weights[:, 1:5].clip(0)
    return Mixture(weights[:, :-1], _negative_log_likelihood(own, held_out)[0])


def _negative_log_likelihood(theta: Float64s, held_out: HeldOut) -> Sequence[Float64s]:
    """Return each word's loss, gradient and Fisher information.

    A row of `theta` has a word's weights, and then the logit of its listing rate.
    """
    log_odds, rate_logits = (held_out.evidence @ theta[:, :-1, None])[..., 0], theta[:, -1:]
    rates, q = scipy.special.expit(rate_logits), scipy.special.expit(-log_odds)
    unlisted = scipy.special.expit(-rate_logits) + rates * q
    odds = rates * scipy.special.expit(log_odds) / unlisted
    log_listed = scipy.special.log_expit(log_odds) + scipy.special.log_expit(rate_logits)
    losses = -np.vecdot(held_out.weights, np.where(held_out.present, log_listed, np.log(unlisted)))
    # The derivatives of the logarithm of the probability that the word is listed.
    slopes = np.dstack([held_out.evidence * q[..., None], np.broadcast_to(1 - rates, q.shape)])
    errors = held_out.weights * np.where(held_out.present, -1, odds)
    curvatures = (slopes * (held_out.weights * odds)[..., None]).swapaxes(1, 2) @ slopes
    return losses, (errors[:, None] @ slopes)[:, 0], curvatures
