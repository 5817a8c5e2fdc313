"""A model version: its facts, its stored scores, and the one way to make it predict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.annotators.registry import MODELS
from annotate_dask.errors import InputError
from annotate_dask.models.partial_labels import ABSENT, DENIED, PRESENT, UNKNOWN
from annotate_dask.numerics.arrays import Float64s
from annotate_storage import Store
from annotate_storage.schema import ModelCard
from annotate_storage.scores import Scores
from annotate_storage.versions import read_card

if TYPE_CHECKING:
    from annotate_dask.annotators.base import Inputs, RegionAnnotator, Size
    from annotate_dask.annotators.trained import Prediction, TrainedModel
    from annotate_dask.features.batch import Batch
    from annotate_dask.models.regions.masks_and_boxes import Located


@dataclass(frozen=True)
class Served:
    """Small enough to pass to every task."""

    store: Store
    version: str

    def __reduce__(self) -> tuple[Any, ...]:
        return Served, (self.store, self.version)

    @cached_property
    def card(self) -> ModelCard:
        return read_card(self.store, self.version)

    @cached_property
    def scores(self) -> Scores:
        return Scores.of(self.store, self.card)

    @property
    def trained(self) -> TrainedModel:
        # The models take seconds to import, which a search of stored scores should not pay.
        from annotate_dask.annotators.trained import load_model

        return load_model(self.store, self.version)

    @property
    def has_regions(self) -> bool:
        return MODELS[self.card.name].regions

    def require_regions(self) -> None:
        if not self.has_regions:
            able = ", ".join(name for name, recipe in MODELS.items() if recipe.regions)
            raise InputError(
                f"{self.card.name} scores whole images and has no regions; these have: {able}"
            )

    def predict(self, inputs: Inputs) -> Prediction:
        return self.trained.predict(inputs)

    def log_odds(self, batch: Batch) -> Float64s:
        """Stored ones where there are some, which for a training picture are out of fold."""
        from annotate_dask.annotators.base import Inputs

        log_odds = np.empty((len(batch), len(self.card.words)))
        is_stored = np.zeros(len(batch), bool) if batch.scratch else self.scores.has(batch.pictures)
        if rows := np.flatnonzero(is_stored).tolist():
            log_odds[rows] = self.scores[batch[rows].pictures].read()
        if rows := np.flatnonzero(~is_stored).tolist():
            log_odds[rows] = self.trained.log_odds(Inputs(batch[rows]))
        return log_odds

    @property
    def has_background(self) -> bool:
        return self.has_regions and self._locator.has_background

    def locate(
        self, inputs: Inputs, probabilities: Float64s, sizes: Sequence[Size] = ()
    ) -> Iterator[Located]:
        """At the pictures' own sizes, unless others are given."""
        sizes = sizes or [(place.width, place.height) for place in inputs.batch.places]
        return self._locator.locate(inputs, probabilities, sizes)

    def for_regions(
        self, probabilities: Float64s, thresholds: Float64s, states: NDArray[np.int8] | None = None
    ) -> Float64s:
        """With what people have said, by `PartialLabels.states`, and only if some word is given.

        A word that is never suggested is nowhere, unless people gave it.
        """
        thresholds = thresholds[: probabilities.shape[1]]
        states = np.full(probabilities.shape, UNKNOWN) if states is None else states
        if not self.has_background:
            return np.select([states == PRESENT, states == DENIED], [1, 0], probabilities)
        is_out = (states >= ABSENT) | np.isinf(thresholds)
        known = np.select([states == PRESENT, is_out], [1, 0], probabilities)
        return known * ((known >= thresholds) | (states == PRESENT)).any(axis=1, keepdims=True)

    def heat_map(self, inputs: Inputs, probabilities: Float64s, word: int) -> NDArray[np.floating]:
        """How much each pixel of the first picture's preview shows `word`, from 0 to 1."""
        return self._locator.heat_map(inputs, probabilities, word)

    @property
    def _locator(self) -> RegionAnnotator:
        self.require_regions()
        return self.trained.annotator  # type: ignore[return-value]
