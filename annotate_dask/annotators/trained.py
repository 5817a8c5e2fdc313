"""A trained annotator with its calibration, as it is stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import expit

from annotate_dask.annotators import registry
from annotate_dask.annotators.base import Annotator, Inputs
from annotate_dask.annotators.taught_words import ReviewCorrections
from annotate_dask.cluster.cache import cached_in_process
from annotate_dask.migrations.model_trees import todays_tree
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.numerics.arrays import Float64s
from annotate_storage import Store, persistence
from annotate_storage.model_versions import model_record


class Prediction(NamedTuple):
    """A model's output for a batch, as three arrays of shape (n_images, n_words).

    Use `log_odds` or `probabilities` to rank the images for a word, and `order`, highest first, to
    list the words of an image.
    """

    log_odds: Float64s
    probabilities: Float64s
    order: Float64s


@dataclass(frozen=True)
class TrainedModel:
    """An annotator, the calibration of its scores, and the corrections from people's answers.

    The field `lessons` holds those corrections, or None. Stored models use that field name.
    """

    annotator: Annotator
    calibration: Calibration
    lessons: ReviewCorrections | None = None

    def log_odds(self, inputs: Inputs) -> Float64s:
        """Return calibrated log-odds, (n_images, n_words), corrected by answers from review."""
        return self._calibrated(inputs, self.annotator.log_scores(inputs))

    def predict(self, inputs: Inputs) -> Prediction:
        """Score a batch, and return its log-odds, probabilities and order of words."""
        log_scores = self.annotator.log_scores(inputs)
        log_odds = self._calibrated(inputs, log_scores)
        probabilities = expit(log_odds)
        order = self.annotator.word_order(log_scores, probabilities, self.calibration)
        return Prediction(log_odds, probabilities, order)

    def _calibrated(self, inputs: Inputs, log_scores: Float64s) -> Float64s:
        log_odds = self.calibration.log_odds(log_scores)
        return self.lessons.applied(inputs.batch, log_odds) if self.lessons else log_odds


@cached_in_process
def load_model(store: Store, version: str) -> TrainedModel:
    """Load a trained model by its version. Each process caches the models it has used lately."""
    registry.import_models()
    record = model_record(store, version)
    return persistence.load(record, TrainedModel, todays_tree(record))
