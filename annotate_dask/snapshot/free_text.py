"""Score a snapshot's pictures against any text."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from annotate_dask.models.auto.text_matches import picture_log_odds, vagueness
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.sparse_scores import LARGEST_LOG_ODDS

TEXTS_REMEMBERED = 8


class FreeTextScorer:
    """Scores pictures against free text, with the store's text encoder.

    Nothing is loaded until a text is asked for, since most searches are for known words.
    """

    def __init__(self, snapshot: Snapshot, pictures: pa.ChunkedArray) -> None:
        self._snapshot, self._pictures = snapshot, pictures
        self._backbones = snapshot.backbones
        self._reading = threading.Lock()
        self.log_odds = lru_cache(TEXTS_REMEMBERED)(self._log_odds)
        self._vector = lru_cache(4 * TEXTS_REMEMBERED)(self._encode)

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
        # The first call loads both the encoder and the vectors. These take about equally long and
        # mostly release the GIL, so they run side by side.
        with self._reading, ThreadPoolExecutor(1) as thread:
            encoded = thread.submit(self._vector, text)
            vectors = self._vectors
        log_odds = picture_log_odds(
            vectors @ encoded.result(),
            self._backbones.constants.for_language,
            self._vagueness(text) if is_searched else 0,
        )
        return np.clip(log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)

    @cached_property
    def _vectors(self) -> CodedVectors:
        assert self._snapshot.vector_index
        return self._snapshot.vector_index.vectors("language", self._pictures)
