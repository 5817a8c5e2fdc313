"""Training keywords that are probably wrong or missing, by the out-of-fold scores."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from annotate_dask.pipeline.labelling import keyed, label_matrix
from annotate_dask.pipeline.service import serving
from annotate_dask.search.explaining import named_files
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue
from annotate_storage.versions import read_card, score_records

MISSING_OVER = 0.8
WRONG_UNDER = 0.1
# A model that has hardly learned a word has no standing to doubt it.
FEWEST_EXAMPLES = 4
LOWEST_QUALITY = 0.5


class Doubt(NamedTuple):
    """`score` is the word's probability by a model that did not see this image's keywords."""

    image: str
    keyword: str
    problem: Literal["wrong", "missing"]
    score: float
    path: str
    picture: str


def audit(store: Store, *, model: str | None = None, limit: int = 50) -> list[Doubt]:
    """The surest doubts, with both kinds taking turns so that neither hides the other."""
    manifest = store.manifest()
    version = serving(store, manifest, model)[1]
    card = read_card(store, version)
    vocabulary = card.vocabulary
    learned = np.array(
        [
            word.examples >= FEWEST_EXAMPLES and (word.average_precision or 0) >= LOWEST_QUALITY
            for word in card.words
        ]
    )
    catalogue = Catalogue.read(store, manifest)
    rows = keyed(catalogue.labels)
    names = {f.picture: (f.image, f.url) for f in named_files(catalogue, rows).itertuples()}
    decided = keyed(catalogue.decisions).assign(present=True)

    wrong: list[Doubt] = []
    missing: list[Doubt] = []
    for record in score_records(store, version):
        facts = record.facts()
        if not facts["held_out"]:
            continue
        scores = expit(record.read("log_odds").astype(np.float64))
        labels = label_matrix(rows, facts["pictures"], vocabulary)
        present = labels.present.toarray() > 0
        # A picture whose file has gone since the training is no longer worth a doubt.
        scores[[picture not in names for picture in facts["pictures"]]] = 0.5
        # Nor is a word that a person has looked at and settled.
        scores[label_matrix(decided, facts["pictures"], vocabulary).present.nonzero()] = 0.5
        kinds: tuple[tuple[Literal["wrong", "missing"], list[Doubt], np.ndarray], ...] = (
            ("wrong", wrong, present & learned & (scores < WRONG_UNDER)),
            ("missing", missing, ~present & labels.complete[:, None] & (scores > MISSING_OVER)),
        )
        for problem, doubts, found in kinds:
            for row, word in zip(*found.nonzero(), strict=True):
                picture, score = facts["pictures"][row], float(scores[row, word])
                image, path = names[picture]
                doubts.append(Doubt(image, vocabulary[word], problem, score, path, picture))
    wrong.sort(key=lambda doubt: doubt.score)
    missing.sort(key=lambda doubt: -doubt.score)
    turns = sorted([*enumerate(wrong), *enumerate(missing)], key=lambda ranked: ranked[0])
    return [doubt for _, doubt in turns[:limit]]
