"""The search index: for each word, the scores of all indexed files, readable word by word."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from annotate_storage.records import Record
from annotate_storage.store import Store


@dataclass(frozen=True)
class Index:
    """The files are cut into blocks, so that each has one writer and fits in its memory."""

    store: Store
    name: str

    @property
    def _record(self) -> Record:
        return Record(self.store, f"indexes/{self.name}")

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self._record.facts()

    @cached_property
    def files(self) -> pa.Table:
        """The table `schema.INDEXED`."""
        return self.store.read_table(f"{self._record.path}/files.parquet")

    def is_complete(self) -> bool:
        return self._record.is_complete()

    def write_block(self, block: int, log_odds: NDArray[Any], embeddings: NDArray[Any]) -> None:
        """Store `log_odds`, (n_words, n_files), and `embeddings`, (n_files, n)."""
        self._record.write_array(f"log_odds-{block}", log_odds.astype(np.float32), by_row=True)
        self._record.write_array(f"embeddings-{block}", embeddings.astype(np.float16))

    def complete(self, files: pa.Table, blocks: int, model: str, vocabulary: list[str]) -> None:
        self.store.write_table(f"{self._record.path}/files.parquet", files)
        self._record.complete({"blocks": blocks, "model": model, "vocabulary": vocabulary})

    def log_odds(self, words: Sequence[int]) -> NDArray[np.float32]:
        """(len(words), n_files)"""
        blocks = range(self.facts["blocks"])
        return np.hstack([self._record.read(f"log_odds-{i}", list(words)) for i in blocks])

    def embeddings(self, block: int) -> NDArray[np.float32]:
        return self._record.read(f"embeddings-{block}").astype(np.float32)
