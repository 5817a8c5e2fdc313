"""One stored version of a model: its card, its stored scores and its trained parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from annotate_dask.annotators.registry import MODELS
from annotate_dask.errors import InputError
from annotate_dask.numerics.arrays import Float64s
from annotate_storage import Store
from annotate_storage.model_versions import read_card
from annotate_storage.schema import ModelCard
from annotate_storage.scores import Scores

if TYPE_CHECKING:
    from annotate_dask.annotators.base import Inputs
    from annotate_dask.annotators.trained import Prediction, TrainedModel
    from annotate_dask.features.batch import Batch


@dataclass(frozen=True)
class ModelVersion:
    """A reference to a stored model version, which reads its parts when they are first needed.

    Only the reference is pickled, so it is small enough to send to every task. `Predictor` turns
    the model's probabilities into words and regions.
    """

    store: Store
    version: str

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelVersion, (self.store, self.version)

    @cached_property
    def card(self) -> ModelCard:
        """The version's name, words, settings and measured quality."""
        return read_card(self.store, self.version)

    @cached_property
    def scores(self) -> Scores:
        """The word scores that have been stored for this version."""
        return Scores.of(self.store, self.card)

    @property
    def trained(self) -> TrainedModel:
        """The trained model itself, loaded from the store."""
        # The models take seconds to import, which a search of stored scores should not pay.
        from annotate_dask.annotators.trained import load_model

        return load_model(self.store, self.version)

    @property
    def has_regions(self) -> bool:
        """Whether the model can say where in a picture a word is."""
        return MODELS[self.card.name].regions

    def require_regions(self) -> None:
        """Raise `InputError` unless the model can say where in a picture a word is."""
        if not self.has_regions:
            able = ", ".join(name for name, recipe in MODELS.items() if recipe.regions)
            raise InputError(
                f"{self.card.name} scores whole images and has no regions; these have: {able}"
            )

    def predict(self, inputs: Inputs) -> Prediction:
        """Run the model on pictures' descriptors, whether or not they have stored scores."""
        return self.trained.predict(inputs)

    def log_odds(self, batch: Batch) -> Float64s:
        """Return each picture's log-odds of each word, (n_pictures, n_words).

        Stored scores are used where they exist. Those of a training picture are out of fold.
        """
        from annotate_dask.annotators.base import Inputs

        log_odds = np.empty((len(batch), len(self.card.words)))
        is_stored = np.zeros(len(batch), bool) if batch.scratch else self.scores.has(batch.pictures)
        if rows := np.flatnonzero(is_stored).tolist():
            log_odds[rows] = self.scores[batch[rows].pictures].read()
        if rows := np.flatnonzero(~is_stored).tolist():
            log_odds[rows] = self.trained.log_odds(Inputs(batch[rows]))
        return log_odds
