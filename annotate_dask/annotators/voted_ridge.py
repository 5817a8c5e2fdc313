"""The keyword model of format 1: `KeywordRidge`, seconded by votes. None is trained any more."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.auto.kernel_ridge import kernel
from annotate_dask.models.auto.keyword_ridge import KeywordRidge
from annotate_dask.numerics.arrays import Float32s, unit_rows


@dataclass(frozen=True)
class VotedRidge(KeywordRidge):
    """Landmarks vote by their likeness, and by how well their words fit the ridge's guess."""

    voters: NDArray[np.intp]
    cooccurrence: bool

    def _log_odds(self, cosines: Float32s) -> NDArray[np.floating]:
        labels, guesses = self.landmarks.examples.labels, kernel(cosines) @ self.coefficients
        emphasis = np.maximum(labels.present.sum(axis=0), 1) ** -0.25
        lengths = np.sqrt(np.maximum(labels.present @ emphasis**2, 1e-12))
        agreement = (unit_rows(np.maximum(guesses, 0) * emphasis) * emphasis) @ labels.present.T
        weights = np.exp(10 * cosines + 6 * agreement / lengths)
        settled = labels.present.multiply(~labels.complete[:, None]) + labels.rejected
        turnout = (weights @ labels.complete.astype(np.float32))[:, None] + weights @ settled
        shares = (weights @ labels.present) / np.maximum(turnout, 1e-30)
        return 0.8 * super()._log_odds(cosines) + 0.2 * (1.5 * np.log(shares + 1e-4) + 1)
