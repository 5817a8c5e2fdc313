"""Show where in one picture a typed word, or any other text, is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from annotate_dask.annotators.base import Inputs
from annotate_dask.models.auto.text_matches import picture_log_odds, vagueness
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.search.spelling import Speller
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.predictor import Predictor, people_labels


class HeatMap(NamedTuple):
    """Where a word or a text is in a picture, assuming that the picture has it.

    Attributes
    ----------
    word : the word's id, or None for free text.
    keyword : the word's name, or the text.
    score : the probability that the picture has it.
    heat : a value from 0 to 1 for each pixel of the preview, or None if the model has no regions.
    """

    word: str | None
    keyword: str
    score: float
    heat: NDArray[np.floating] | None


def heat_map(collection: Collection, model: ModelVersion, inputs: Inputs, typed: str) -> HeatMap:
    """Make the heat map of what a person typed, for the first picture of `inputs`.

    A word that the model was not trained on is treated as free text. A plural or a misspelling
    stands for its word, as in a search. Raises `InputError` if the model cannot read free text.
    """
    snapshot, batch = collection.snapshot, inputs.batch
    trained, words = snapshot.words(model), collection.words_of(model)
    probabilities = expit(collection.log_odds(model, batch))
    # A heat map needs no thresholds, and those for a precision take time to work out.
    predictor = Predictor.of(collection, model, Choice(top="all"))
    number = words.number(typed)
    # An exported model leaves the text encoder behind.
    has_encoder = snapshot.backbones.has_language and not snapshot.manifest.is_model
    if number is None:
        number = Speller(words, collection.language if has_encoder else None).meant(typed)
    if number is not None and (number < len(trained) or predictor.has_region(number)):
        heat = None
        if model.has_regions:
            labels = people_labels(snapshot.labels(), batch.pictures, words).states()
            heat = predictor.heat_map(inputs, probabilities, number, labels=labels)
    else:
        if not (has_encoder and predictor.locates_text and typed.strip()):
            raise trained.unknown(typed)
        encoder = snapshot.backbones.text_encoder()
        text = typed if number is None else words.vocabulary.texts(words.names[number])[0]
        (vector,) = encoder.vectors([text])
        heat = predictor.text_heat_map(inputs, vector)
        if number is None:
            cosine = batch.language_vectors()[0] @ vector
            vague = vagueness(vector, encoder.nonsense)
            score = expit(picture_log_odds(cosine, batch.constants.for_language, vague))
            return HeatMap(None, typed, float(score), heat)
    return HeatMap(words.ids[number], words.names[number], float(probabilities[0, number]), heat)
