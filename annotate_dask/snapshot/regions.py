"""Where a word, or any text, is in one picture."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from annotate_dask.annotators.auto_regions import LocatingAnnotator
from annotate_dask.annotators.base import Inputs
from annotate_dask.models.auto.text_matches import picture_log_odds
from annotate_dask.models.calibration.word_choice import Choice
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import Served
from annotate_dask.snapshot.predictor import Predictor, people_labels


class Spotlight(NamedTuple):
    """`heat` lies over the preview, given that the picture has it. Free text has no `word`."""

    word: str | None
    keyword: str
    score: float
    heat: NDArray[np.floating] | None


def spotlight(collection: Collection, model: Served, inputs: Inputs, typed: str) -> Spotlight:
    snapshot, batch, trained = collection.snapshot, inputs.batch, collection.snapshot.words(model)
    words, probabilities = collection.words_of(model), expit(collection.log_odds(model, batch))
    if (number := words.number(typed)) is not None and number < len(trained):
        heat = None
        if model.has_regions:
            labels = people_labels(snapshot.labels(), batch.pictures, trained).states()
            # A heat map needs no thresholds, and those for a precision take time to work out.
            predictor = Predictor.of(collection, model, Choice(top="all"))
            heat = predictor.heat_map(inputs, probabilities, number, labels=labels)
        return Spotlight(
            words.ids[number], words.names[number], float(probabilities[0, number]), heat
        )

    annotator, language = model.trained.annotator, snapshot.backbones.has_language
    is_able = isinstance(annotator, LocatingAnnotator) and annotator.names_as_vectors() is not None
    # An exported model leaves the text tower behind.
    if not (is_able and language and typed.strip()) or snapshot.manifest.is_model:
        raise trained.unknown(typed)
    encoder = snapshot.backbones.text_encoder()
    if (
        number is None
        and len(typed.split()) == 1
        and trained.near_miss(typed)
        and not encoder.is_a_word(typed)
    ):
        raise trained.unknown(typed)
    assert isinstance(annotator, LocatingAnnotator)
    (text,) = encoder.vectors(
        [typed if number is None else words.vocabulary.texts(words.names[number])[0]]
    )
    heat = annotator.text_map(inputs, text)
    if number is not None:
        return Spotlight(
            words.ids[number], words.names[number], float(probabilities[0, number]), heat
        )
    score = expit(
        picture_log_odds(batch.language_vectors()[0] @ text, batch.constants.for_language)
    )
    return Spotlight(None, typed, float(score), heat)
