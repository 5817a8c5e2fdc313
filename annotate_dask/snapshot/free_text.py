"""Holding any text against a snapshot's pictures."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from annotate_dask.features.registry import language_part
from annotate_dask.models.auto.text_matches import BY_PICTURE, UNIT
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.thinning import LARGEST_LOG_ODDS

if TYPE_CHECKING:
    from annotate_dask.features.siglip2.texts import TextEncoder

TEXTS_REMEMBERED = 8


class Language:
    """Nothing is read until a text is asked for, since most searches are for known words."""

    def __init__(self, snapshot: Snapshot, pictures: pa.ChunkedArray) -> None:
        self._snapshot, self._pictures = snapshot, pictures
        self._features = str(language_part(snapshot.manifest.features))
        self._reading = threading.Lock()
        self.log_odds = lru_cache(TEXTS_REMEMBERED)(self._log_odds)

    def is_a_word(self, typed: str) -> bool:
        return self._encoder.is_a_word(typed)

    def _log_odds(self, text: str) -> Float32s:
        """That each picture shows it. Read-only."""
        # At first the two take about as long, and neither holds the interpreter for much of it.
        with self._reading, ThreadPoolExecutor(1) as thread:
            encoded = thread.submit(lambda: self._encoder.vectors([text])[0])
            vectors = self._vectors
        log_odds = BY_PICTURE(vectors @ encoded.result() / UNIT)
        return np.clip(log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)

    @property
    def _encoder(self) -> TextEncoder:
        from annotate_dask.features.siglip2.texts import load_encoder

        return load_encoder(self._snapshot.store, self._features)

    @cached_property
    def _vectors(self) -> CodedVectors:
        assert self._snapshot.vector_index
        return self._snapshot.vector_index.vectors("language", self._pictures)
