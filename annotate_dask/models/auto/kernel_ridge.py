"""Solve kernel ridge regression for all words at once, by Nyström's method.

Let K = L Lᵀ be the kernel matrix of the landmarks, whose Cholesky factor L the code calls `root`,
and let k(x) be the kernel between an image and the landmarks. The image's features are then
φ(x) = L⁻¹ k(x), and the model is plain ridge regression on those features. The result is exact if
every image is a landmark. The moments Σ φ φᵀ and Σ φ yᵀ are sums over rows, so leaving out a fold
takes only a subtraction.

Williams and Seeger, "Using the Nyström method to speed up kernel machines", NIPS 2000.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from toolz import identity

from annotate_dask.models.auto.landmarks import Landmarks
from annotate_dask.models.labels import N_FOLDS, Examples, Labels
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.numerics.sharded import Sharded, add

#: How fast the kernel falls as the cosine between two images falls.
SHARPNESS = 1.3
#: The ridge penalties. Complete lists use the first. Partial lists are noisier, so training chooses
#: among all of them.
PENALTIES = (0.11, 0.33, 1.0, 3.0)
#: The largest penalty whose error exceeds the lowest by at most this share is chosen. The very best
#: fit would also learn which words people tend to list.
TOLERATED_EXTRA_ERROR = 0.03
#: The most rows that are used to choose the penalty.
ROWS_FOR_PENALTY = 1500
#: With partial lists, the mean of the pictures without a list counts as a picture that lacks every
#: word. Each of them adds the first number to its weight, up to the second.
BACKGROUND_WEIGHT, LARGEST_BACKGROUND_WEIGHT = 0.25, 30.0
#: Added to the kernel's diagonal, so that the Cholesky factorisation succeeds in single precision
#: even among identical images.
JITTER = 0.01
#: The number of folds if not every image is a landmark. It is lower than usual, because each fold's
#: moments then take up to 45 MB.
N_FOLDS_IF_SAMPLED = 5


class _Moments(NamedTuple):
    """The sums over rows from which the ridge regression is solved.

    `gram` is Σ φ φᵀ as a packed triangle, and `cross` is Σ φ yᵀ, of shape (n_landmarks, n_words).
    Both are 0 if there are no rows.
    """

    gram: Any = 0
    cross: Any = 0

    @classmethod
    def of(cls, features: Float32s, labels: Labels) -> _Moments:
        gram = linalg.lapack.strttp(linalg.blas.ssyrk(1, features.T))[0]
        return cls(gram, (labels.present.astype(np.float32).T @ features).T)


def kernel(cosines: Float32s) -> Float32s:
    """Return the Gaussian kernel between unit vectors, given their cosines."""
    return np.exp(SHARPNESS * (cosines - 1))


class KernelRidge:
    """A solver that gives the regression's coefficients, from all rows or without one fold.

    The landmarks, the moments and the coefficients are large, so each stays on a worker as a
    `Sharded` of one part. `is_partial` says that the keyword lists may leave out true words.

    Attributes
    ----------
    n_folds : int
        The number of folds, to be passed to `Examples.folds`.
    penalty : float
        The ridge penalty, one of `PENALTIES`.
    """

    def __init__(
        self,
        vectors: Sharded[Float32s],
        examples: Sharded[Examples],
        landmarks: Sharded[Landmarks],
        is_partial: bool,
    ) -> None:
        is_sampled = bool(examples.sum("ridge-count", _count_others, landmarks))
        steps = [(_root,), (_choose_penalty,)][: 1 + is_partial]
        prepared = landmarks.totals("ridge-root", lambda own, step: step(own), steps)
        root = prepared.only(0)
        self._others: list[Sharded[_Moments] | _Moments] = [_Moments()] * N_FOLDS
        rest: Sharded[_Moments] | _Moments = _Moments()
        if is_sampled:
            folds = [(examples, landmarks, root, fold) for fold in range(N_FOLDS_IF_SAMPLED)]
            others = vectors.totals("ridge-moments", _moments_of_others, folds)
            self._others = list(map(others.only, range(len(others))))
            rest = others.total("ridge-moments", identity)
        self.n_folds = len(self._others)
        self.penalty = prepared.only(1).gather()[0] if is_partial else PENALTIES[0]
        self._terms = _Terms(self.n_folds, self.penalty, is_partial, is_sampled)
        self._given = root, landmarks
        self._total = root.map("ridge-moments", self._terms.total, landmarks, rest)

    def coefficients(self, without: Sequence[int | None]) -> Sharded[Float32s]:
        """Solve for the weights of the `kernel` values, of shape (n_landmarks, n_words).

        The result has a part for each entry of `without`, which is the number of a fold to leave
        out, or None to use all rows. On a cluster, they are solved side by side.
        """
        variants = [(*self._given, n, None if n is None else self._others[n]) for n in without]
        return self._total.totals("ridge-solve", self._terms.solve, variants)


def _root(landmarks: Landmarks) -> Float32s:
    """Return the lower Cholesky factor of the landmarks' kernel matrix."""
    matrix = kernel(landmarks.directions @ landmarks.directions.T)
    matrix[np.diag_indices_from(matrix)] += JITTER
    return linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)


def _choose_penalty(landmarks: Landmarks) -> float:
    """Choose the ridge penalty by the out-of-fold squared error on some of the landmarks.

    For each penalty, one matrix inverse gives the residuals of all folds.
    """
    rows = np.flatnonzero(landmarks.examples.labels.complete)[:ROWS_FOR_PENALTY]
    examples, directions = landmarks.examples[rows], landmarks.directions[rows]
    similarity, folds = kernel(directions @ directions.T), examples.folds(N_FOLDS)
    errors = np.zeros(len(PENALTIES))
    for i, penalty in enumerate(PENALTIES):
        inverse = linalg.inv(similarity + penalty * np.eye(len(rows), dtype=np.float32))
        for own in (folds == fold for fold in np.unique(folds)):
            residuals = linalg.solve(inverse[np.ix_(own, own)], inverse[own])
            errors[i] += np.square(examples.labels.present.T @ residuals.T).sum()
    return max(
        np.compress(errors <= (1 + TOLERATED_EXTRA_ERROR) * errors.min(), PENALTIES).tolist()
    )


class _Terms(NamedTuple):
    """The settings of one kernel ridge regression, with the steps that workers run for it.

    `is_sampled` says that some training images with a keyword list are not landmarks, the images
    that the kernel compares with. In the methods, `others` holds the `_Moments` of those that are
    not.
    """

    n_folds: int
    penalty: float
    is_partial: bool
    is_sampled: bool

    def total(self, root: Float32s, landmarks: Landmarks, others: _Moments) -> _Moments:
        """Return the regression's sums Σ φ φᵀ and Σ φ yᵀ over all training images."""
        return self._moments(root, landmarks, np.ones(len(landmarks), bool), others)

    def solve(
        self,
        total: _Moments,
        root: Float32s,
        landmarks: Landmarks,
        fold: int | None,
        others: _Moments | None,
    ) -> Float32s:
        """Return the kernel's coefficients without `fold`, or from all rows if that is None."""
        labels, held_out = landmarks.examples.labels, landmarks.examples.folds(self.n_folds) == fold
        if others is not None:
            own = self._moments(root, landmarks, held_out, others)
            total = _Moments(*(np.subtract(a, b, out=b) for a, b in zip(total, own, strict=True)))
        # A held-out landmark must get no coefficient, or its score would be noisier than a new
        # image's. If every row is a landmark, the representer theorem already ensures that.
        barred = _inverse_columns(root, np.flatnonzero(held_out & self.is_sampled))
        is_settled = ~labels.complete & ((labels.present + labels.rejected).sum(axis=1) > 0)
        rows = np.flatnonzero(is_settled & ~held_out)
        background = _background(root, ~labels.complete & ~held_out & self.is_partial)
        weights = _solve(total, background, root[rows], labels[rows], barred, self.penalty)
        return linalg.solve_triangular(
            root, weights, lower=True, trans="T", overwrite_b=True, check_finite=False
        )

    def _moments(
        self, root: Float32s, landmarks: Landmarks, chosen: NDArray[np.bool_], others: _Moments
    ) -> _Moments:
        """Add the `chosen` landmark images' sums Σ φ φᵀ and Σ φ yᵀ to those in `others`."""
        # The landmarks' own features are the rows of the root.
        labels = landmarks.examples.labels
        rows = np.flatnonzero(labels.complete & chosen)
        return add(_Moments.of(root[rows], labels[rows]), others)


def _background(features: Float32s, chosen: NDArray[np.bool_]) -> Float32s:
    """Return the mean of the `chosen` rows, times the square root of its weight.

    These are the pictures without a list. If each counted against all words by itself, the model
    would learn to withhold the words from the very pictures that are waiting for them.
    """
    n = np.count_nonzero(chosen)
    weight = min(BACKGROUND_WEIGHT * n, LARGEST_BACKGROUND_WEIGHT)
    return (chosen * np.float32(weight**0.5 / max(n, 1))) @ features


def _solve(
    moments: _Moments,
    background: Float32s,
    features: Float32s,
    labels: Labels,
    barred: Float32s,
    penalty: float,
) -> Float32s:
    """Solve for the ridge weights, from fully labelled rows and some partly labelled ones.

    `moments` sums up the fully labelled rows, and `background` is one more row without any word.
    `features` and `labels` belong to the partly labelled rows, which are added by Woodbury's
    identity, each only for the words whose label it knows. The weights are kept orthogonal to the
    columns of `barred`.
    """
    gram = linalg.lapack.stpttr(len(moments.cross), moments.gram)[0]
    gram = linalg.blas.ssyr(1, background, a=gram, overwrite_a=True)
    gram[np.diag_indices_from(gram)] += penalty
    upper = linalg.cholesky(gram, overwrite_a=True, check_finite=False)
    weights, extra, barred = (
        linalg.solve_triangular(upper, columns, trans="T", check_finite=False)
        for columns in (moments.cross, features.T, barred)
    )
    barred = np.linalg.qr(barred)[0]
    for columns in (weights, extra):
        columns -= barred @ (barred.T @ columns)
    present, known = labels.dense()
    residuals = present - extra.T @ weights
    covariance = extra.T @ extra + np.eye(len(labels), dtype=np.float32)
    duals = np.zeros_like(residuals)
    for word in np.flatnonzero(known.any(axis=0)):
        rows = np.flatnonzero(known[:, word])
        factor = linalg.cho_factor(covariance[np.ix_(rows, rows)])
        duals[rows, word] = linalg.cho_solve(factor, residuals[rows, word])
    weights += extra @ duals
    return linalg.solve_triangular(upper, weights, overwrite_b=True, check_finite=False)


def _inverse_columns(root: Float32s, columns: NDArray[np.intp]) -> Float32s:
    identity = np.equal.outer(np.arange(len(root)), columns).astype(np.float32)
    return linalg.solve_triangular(root, identity, lower=True, check_finite=False)


def _others(examples: Examples, landmarks: Landmarks) -> NDArray[np.bool_]:
    """Mark the training images that have a keyword list but are not the kernel's landmarks."""
    return examples.labels.complete & ~np.isin(examples.keys, landmarks.examples.keys)


def _count_others(examples: Examples, landmarks: Landmarks) -> int:
    return int(_others(examples, landmarks).sum())


def _moments_of_others(
    vectors: Float32s, examples: Examples, landmarks: Landmarks, root: Float32s, fold: int
) -> _Moments:
    """Return the regression's sums Σ φ φᵀ and Σ φ yᵀ over some training images of one fold.

    They are the images that have a keyword list but are not among the kernel's landmarks.
    """
    in_fold = examples.folds(N_FOLDS_IF_SAMPLED) == fold
    rows = np.flatnonzero(in_fold & _others(examples, landmarks))
    if not len(rows):
        return _Moments()
    similarity = kernel(landmarks.cosines(vectors[rows]))
    features = linalg.solve_triangular(root, similarity.T, lower=True, check_finite=False).T
    return _Moments.of(features, examples.labels[rows])
