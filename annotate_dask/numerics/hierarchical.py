"""Fit a small model for each of many words, whose parameters share a Gaussian prior."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from annotate_dask.numerics.arrays import Float64s

#: A function of all words' parameters, (n_words, n), that returns their total loss, and each word's
#: gradient (n,) and curvature (n, n).
Loss = Callable[[Float64s], tuple[float, Float64s, Float64s]]
MOST_STEPS = 100


def fit_hierarchical(
    loss: Loss,
    start: Float64s,
    design: Float64s,
    shared_deviations: Float64s,
    own_deviations: Float64s,
) -> tuple[Float64s, Float64s]:
    """Minimise the loss of the parameters ``start + design @ shared + own``, by Newton's method.

    The `shared` values, (m,), belong to all words together, and each word has its `own`, (n,). Both
    have Gaussian priors with a mean of 0 and the given standard deviations. `design` is (n_words,
    n, m). The words are coupled only through the shared values, so a step solves an n × n system
    for each word and one m × m system.

    Returns the shared values, and the words' parameters.
    """
    shared_precision, own_precision = shared_deviations**-2.0, own_deviations**-2.0

    def objective(shared: Float64s, own: Float64s) -> tuple[float, Float64s, Float64s]:
        value, gradients, curvatures = loss(start + design @ shared + own)
        prior = np.sum(own**2 @ own_precision) + shared**2 @ shared_precision
        return value + float(prior) / 2, gradients, curvatures

    shared, own, length = np.zeros(design.shape[2]), np.zeros(design.shape[:2]), 1.0
    value, gradients, curvatures = objective(shared, own)
    for _ in range(MOST_STEPS):
        inverses, coupling = np.linalg.inv(curvatures + np.diag(own_precision)), curvatures @ design
        alone = (inverses @ (gradients + own_precision * own)[..., None])[..., 0]
        following = inverses @ coupling
        together = np.linalg.solve(
            np.einsum("wai,waj->ij", design - following, coupling) + np.diag(shared_precision),
            np.einsum("wai,wa->i", design, gradients)
            - np.einsum("wai,wa->i", coupling, alone)
            + shared_precision * shared,
        )
        steps = length * together, length * (alone - following @ together)
        if max(np.abs(step).max(initial=0) for step in steps) < 1e-5:
            break
        tried = objective(shared - steps[0], own - steps[1])
        if tried[0] <= value:
            shared, own, length = shared - steps[0], own - steps[1], min(2 * length, 1)
            value, gradients, curvatures = tried
        else:
            length /= 4
    return shared, start + design @ shared + own
