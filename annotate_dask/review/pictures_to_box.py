"""Choose the pictures in which a drawn box would teach the most about where a word is."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from annotate_dask.snapshot.collection import Collection, Hit

#: The pictures are chosen among this many of those that most likely have the word.
N_CANDIDATES = 500
#: The most boxed pictures with which the candidates are compared.
MOST_BOXED = 200


def pictures_to_box(
    collection: Collection, typed: str, n: int, skip: Iterable[str] = ()
) -> list[Hit]:
    """Return up to `n` pictures that lack shapes of a word and should get some, the best first.

    A box helps most in a picture that has the word and is typical of many such pictures which no
    boxed one resembles yet. Each choice therefore covers as many of the rest as it can. The
    pictures with the ids in `skip` are left out. Raises `InputError` if the word is unknown.
    """
    words = collection.words()
    word = words.ids[words.find(typed)]
    scores, shapes = collection.word_scores(word), collection.snapshot.labels().shapes.rows
    chances = expit(scores.log_odds.astype(float))
    chances[scores.present], chances[scores.rejected] = 1, 0
    shapes = shapes[shapes.word == word]
    is_boxed = collection.showing(shapes.picture[shapes.present]) & collection.is_first_copy
    is_open = collection.is_first_copy & ~collection.showing([*shapes.picture, *skip])
    is_open[scores.rejected] = False
    # Pictures are named by a hash, so ties fall in a random order.
    rows = np.flatnonzero(is_open)
    rows = rows[np.lexsort((collection.keys[rows], -chances[rows]))[: max(N_CANDIDATES, n)]]
    if not len(rows):
        return []

    vectors = collection.similarity(for_new_words=True)[1]
    candidates, boxed = vectors[rows], np.flatnonzero(is_boxed)[:MOST_BOXED]
    likeness, covered = candidates @ candidates.T, np.zeros(len(rows))
    if len(boxed):
        covered = (candidates @ vectors[boxed].T).max(axis=1, initial=0)
    chosen: list[int] = []
    for _ in range(min(n, len(rows))):
        gains = chances[rows] * ((likeness - covered).clip(0) @ chances[rows])
        gains[chosen] = -1
        chosen.append(int(np.argmax(gains)))
        covered = np.maximum(covered, likeness[chosen[-1]])
    is_given = np.isin(rows[chosen], scores.present)
    return collection.hits(rows[chosen], chances[rows[chosen]], is_given)
