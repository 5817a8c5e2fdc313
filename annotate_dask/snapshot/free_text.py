"""Score a snapshot's pictures against any text."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from annotate_dask.models.auto.text_matches import picture_log_odds, vagueness
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.sparse_scores import LARGEST_LOG_ODDS

TEXTS_REMEMBERED = 4
#: From this many pictures, a search for a text starts from estimates.
FEWEST_FOR_ESTIMATES = 1 << 17


class FreeTextScorer:
    """Scores pictures against free text, with the store's text encoder.

    Nothing is loaded until a text is asked for, since most searches are for known words.
    """

    def __init__(self, snapshot: Snapshot, pictures: pa.ChunkedArray) -> None:
        self._snapshot, self._pictures = snapshot, pictures
        self._backbones = snapshot.backbones
        self._reading = threading.Lock()
        self.log_odds = lru_cache(TEXTS_REMEMBERED)(self._log_odds)
        self.estimates = lru_cache(1)(self._estimates)
        self._vector = lru_cache(8 * TEXTS_REMEMBERED)(self._encode)

    @property
    def needs_estimates(self) -> bool:
        """Whether there are so many pictures that a person would have to wait for `log_odds`."""
        return len(self._pictures) >= FEWEST_FOR_ESTIMATES

    def log_odds_of(self, text: str, rows: NDArray[np.intp]) -> Float32s:
        """Return a searched text's `log_odds` in a few rows, reading only those rows' vectors."""
        vectors, vector = self._vectors_and(text)
        return self._as_log_odds(vectors.products_of(rows, vector), self._vagueness(text))

    def is_a_word(self, typed: str) -> bool:
        """Return whether the text encoder knows `typed` as a word, which a typo would not be."""
        return self._backbones.text_encoder().is_a_word(typed)

    def is_meaningless(self, text: str) -> bool:
        """Return whether a text says next to nothing of how a picture looks, as ``asdfgh`` does."""
        return self._vagueness(text) >= self._backbones.constants.for_language.meaningless

    def mean_the_same(self, one: str, other: str) -> bool:
        """Return whether the encoder reads two texts alike, as ``Elefant`` and ``elephant``."""
        first, second = unit_rows(np.array([self._vector(one), self._vector(other)]))
        return bool(first @ second >= self._backbones.constants.for_language.same_meaning_cosine)

    def _encode(self, text: str) -> Float32s:
        return self._backbones.text_encoder().vectors([text])[0]

    def _vagueness(self, text: str) -> float:
        return vagueness(self._vector(text), self._backbones.text_encoder().nonsense)

    def _log_odds(self, text: str, *, is_searched: bool = False) -> Float32s:
        """Return the log-odds that each picture shows the text. Do not change the array.

        A text that `is_searched` gets low odds if it is vague. The name of a word does not, because
        the word's examples tell how far to trust it.
        """
        vectors, vector = self._vectors_and(text)
        return self._as_log_odds(vectors @ vector, self._vagueness(text) if is_searched else 0)

    def _estimates(self, text: str) -> Float32s:
        """Estimate a searched text's `log_odds`, reading a quarter as many bytes."""
        vectors, vector = self._vectors_and(text)
        return self._as_log_odds(vectors.estimates(vector), self._vagueness(text))

    def _as_log_odds(self, cosines: Float32s, vagueness: float) -> Float32s:
        log_odds = picture_log_odds(cosines, self._backbones.constants.for_language, vagueness)
        return np.clip(log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS, out=log_odds)

    def _vectors_and(self, text: str) -> tuple[CodedVectors, Float32s]:
        if "_vectors" in vars(self):
            return self._vectors, self._vector(text)
        # The first call loads the encoder and verifies the vectors. These take about equally long
        # and mostly release the GIL, so they run side by side.
        with self._reading, ThreadPoolExecutor(1) as thread:
            encoded = thread.submit(self._vector, text)
            return self._vectors, encoded.result()

    @cached_property
    def _vectors(self) -> CodedVectors:
        assert self._snapshot.vector_index
        return self._snapshot.vector_index.vectors("language", self._pictures)
