"""Ranking the indexed images by words, by likeness to a picture, or by both."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.search.query import parse_query
from annotate_storage import Store
from annotate_storage.index import Index

# The index adds this to the log-odds of a keyword that a person gave.
HUMAN_LOG_ODDS = 200.0
# How many nats of likeness a whole unit of cosine is worth, against a word's log-probability.
LIKENESS_WEIGHT = 3.0


class Hit(NamedTuple):
    """`image` is the path as its source gave it, and `path` where the file is."""

    image: str
    score: float
    path: str
    picture: str


def open_index(store: Store) -> Index:
    manifest = store.manifest()
    if manifest.index is None:
        advice = (
            "`annotate tag SOURCE`" if manifest.models else "`annotate run` on images with keywords"
        )
        raise InputError(f"{store.location} has no search index yet: {advice} makes one")
    return Index(store, manifest.index)


def search(
    index: Index, query: str, limit: int, like: NDArray[np.float32] | None = None
) -> list[Hit]:
    """The best `limit` files. The score is the probability that all of the query holds.

    An image that probably has an excluded word is left out. `like` is a picture's embedding, and
    the score then falls with the distance from it.
    """
    wanted, excluded = parse_query(query, index.facts["vocabulary"])
    if not wanted and not excluded and like is None:
        raise InputError("the query is empty: give a word, or a picture with --like")
    log_scores = np.zeros(len(index.files))
    if wanted:
        log_scores -= np.logaddexp(0, -index.log_odds(wanted).astype(np.float64)).sum(axis=0)
    if excluded:
        log_odds = index.log_odds(excluded).astype(np.float64)
        log_scores -= np.where(log_odds > 0, np.inf, np.logaddexp(0, log_odds)).sum(axis=0)
    if like is not None:
        cosines = np.concatenate([index.embeddings(i) @ like for i in range(index.facts["blocks"])])
        log_scores += LIKENESS_WEIGHT * np.minimum(cosines - 1, 0)

    limit = min(limit, int(np.isfinite(log_scores).sum()))
    if not limit:
        return []
    candidates = np.flatnonzero(log_scores >= np.partition(log_scores, -limit)[-limit])
    best = candidates[np.argsort(-log_scores[candidates], kind="stable")[:limit]]
    return [
        Hit(file["image"], float(np.exp(log_scores[row])), file["url"], file["picture"])
        for row, file in zip(best, index.files.take(best).to_pylist(), strict=True)
    ]
