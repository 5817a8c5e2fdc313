"""Kernel ridge regression on every word at once, by Nyström's method.

With K = L Lᵀ the kernel among the landmarks, an image's features are φ(x) = L⁻¹ k(x), and the
model is plain ridge regression on those. If every image is a landmark, it is exact. The moments
Σ φ φᵀ and Σ φ yᵀ are sums over rows, so a model without some fold only takes a subtraction.

Williams and Seeger, "Using the Nyström method to speed up kernel machines", NIPS 2000.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from annotate_dask.models.auto.landmarks import Landmarks
from annotate_dask.models.labels import N_FOLDS, Examples, Labels
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.numerics.sharded import Sharded, add

SHARPNESS = 1.3
#: The first is for complete lists. Partial ones are noisier, and choose among them all.
PENALTIES = (0.11, 0.33, 1.0, 3.0)
#: Fitting best what is listed also learns who lists what, so a slightly worse fit is the better.
TOLERATED_EXTRA_ERROR = 0.03
ROWS_FOR_PENALTY = 1500
#: Beside partial lists, the pictures without any count together as this many that lack all words.
BACKGROUND_WEIGHT, LARGEST_BACKGROUND_WEIGHT = 30.0, 0.25
# Keeps the kernel's factor sound in single precision, even among identical images.
JITTER = 0.01
# A fold's moments take up to 45 MB, so large collections get fewer folds.
N_FOLDS_IF_SAMPLED = 5


class _Moments(NamedTuple):
    """Σ φ φᵀ as a packed triangle, and Σ φ yᵀ, (n_landmarks, n_words). Both 0 for no rows."""

    gram: Any = 0
    cross: Any = 0

    @classmethod
    def of(cls, features: Float32s, labels: Labels) -> _Moments:
        return cls(_gram(features), (labels.present.astype(np.float32).T @ features).T)


def kernel(cosines: Float32s) -> Float32s:
    """A Gaussian kernel on the unit sphere."""
    return np.exp(SHARPNESS * (cosines - 1))


class KernelRidge:
    """The landmarks, the moments and the results are large, and so are single parts on a worker.

    Attributes
    ----------
    n_folds : int
        Folds are those of `Examples.folds`.
    penalty : float
    """

    def __init__(
        self,
        vectors: Sharded[Float32s],
        examples: Sharded[Examples],
        landmarks: Sharded[Landmarks],
        is_partial: bool,
    ) -> None:
        root = landmarks.map("ridge-root", _root)
        self._others: list[Sharded[_Moments] | _Moments] = [_Moments()] * N_FOLDS
        rest: Sharded[_Moments] | _Moments = _Moments()
        if is_sampled := bool(examples.sum("ridge-count", _count_others, landmarks)):
            self._others = []
            for fold in range(N_FOLDS_IF_SAMPLED):
                given = examples, landmarks, root, fold
                own = vectors.total("ridge-moments", _moments_of_others, *given)
                rest = own.map("ridge-moments", add, rest)
                self._others.append(own)
        self.n_folds, self.penalty = len(self._others), PENALTIES[0]
        if is_partial:
            (self.penalty,) = landmarks.collect("ridge-penalty", _choose_penalty)
        self._terms = _Terms(self.n_folds, self.penalty, is_partial, is_sampled)
        self._given = root, landmarks
        self._total = root.map("ridge-moments", self._terms.total, landmarks, rest)

    def coefficients(self, without: int | None = None) -> Sharded[Float32s]:
        """Of the `kernel`, (n_landmarks, n_words): from all rows, or `without` one fold."""
        others = None if without is None else self._others[without]
        return self._total.map("ridge-solve", self._terms.solve, *self._given, without, others)


def _root(landmarks: Landmarks) -> Float32s:
    matrix = kernel(landmarks.directions @ landmarks.directions.T)
    matrix[np.diag_indices_from(matrix)] += JITTER
    return linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)


def _choose_penalty(landmarks: Landmarks) -> float:
    """By the squared error out of fold, which one inverse gives for all folds."""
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
    """If the landmarks are a sample, `others` are the moments of the rows that are none."""

    n_folds: int
    penalty: float
    is_partial: bool
    is_sampled: bool

    def total(self, root: Float32s, landmarks: Landmarks, others: _Moments) -> _Moments:
        return self._moments(root, landmarks, np.ones(len(landmarks), bool), others)

    def solve(
        self,
        total: _Moments,
        root: Float32s,
        landmarks: Landmarks,
        fold: int | None,
        others: _Moments | None,
    ) -> Float32s:
        labels, held_out = landmarks.examples.labels, landmarks.examples.folds(self.n_folds) == fold
        if others is not None:
            own = self._moments(root, landmarks, held_out, others)
            total = _Moments(*(np.subtract(a, b, out=b) for a, b in zip(total, own, strict=True)))
        # A held-out landmark must get no coefficient, or its score would be noisier than a new
        # image's. Where every row is a landmark, the representer theorem sees to that.
        barred = _inverse_columns(root, np.flatnonzero(held_out & self.is_sampled))
        is_settled = ~labels.complete & ((labels.present + labels.rejected).sum(axis=1) > 0)
        rows = np.flatnonzero(is_settled & ~held_out)
        weights = _solve(total, root[rows], labels[rows], barred, self.penalty)
        return linalg.solve_triangular(
            root, weights, lower=True, trans="T", overwrite_b=True, check_finite=False
        )

    def _moments(
        self, root: Float32s, landmarks: Landmarks, chosen: NDArray[np.bool_], others: _Moments
    ) -> _Moments:
        # The landmarks' own features are the rows of the root.
        labels = landmarks.examples.labels
        rows = np.flatnonzero(labels.complete & chosen)
        own = _Moments.of(root[rows], labels[rows])
        if self.is_partial and len(rows := np.flatnonzero(~labels.complete & chosen)):
            weight = min(BACKGROUND_WEIGHT / np.sum(~labels.complete), LARGEST_BACKGROUND_WEIGHT)
            own.gram[:] += float(weight) * _gram(root[rows])
        return add(own, others)


def _gram(features: Float32s) -> Float32s:
    return linalg.lapack.strttp(linalg.blas.ssyrk(1, features.T))[0]


def _solve(
    moments: _Moments, features: Float32s, labels: Labels, barred: Float32s, penalty: float
) -> Float32s:
    """Ridge weights from the complete rows' `moments`, and from some partly labelled rows.

    Each of the latter counts only for the words that it settles, by Woodbury's identity. The
    weights are kept orthogonal to the columns of `barred`.
    """
    gram = linalg.lapack.stpttr(len(moments.cross), moments.gram)[0]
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
    return examples.labels.complete & ~np.isin(examples.keys, landmarks.examples.keys)


def _count_others(examples: Examples, landmarks: Landmarks) -> int:
    return int(_others(examples, landmarks).sum())


def _moments_of_others(
    vectors: Float32s, examples: Examples, landmarks: Landmarks, root: Float32s, fold: int
) -> _Moments:
    """The moments of one fold's complete rows that are not landmarks."""
    in_fold = examples.folds(N_FOLDS_IF_SAMPLED) == fold
    rows = np.flatnonzero(in_fold & _others(examples, landmarks))
    if not len(rows):
        return _Moments()
    similarity = kernel(landmarks.cosines(vectors[rows]))
    features = linalg.solve_triangular(root, similarity.T, lower=True, check_finite=False).T
    return _Moments.of(features, examples.labels[rows])
