"""The search index: a model's scores of all searchable pictures, stored to be read by word."""

from __future__ import annotations

import errno
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from annotate_storage.model_versions import read_card
from annotate_storage.parts import InParts
from annotate_storage.records import Record
from annotate_storage.schema import INDEX_WORDS
from annotate_storage.scores import Scores
from annotate_storage.sparse_scores import LARGEST_LOG_ODDS, is_pruned, kept_per_picture
from annotate_storage.store import Damaged, Store
from annotate_storage.tables import rows_of, table_of

FOLDER = "indexes"
#: The limits of one part's size. Its row numbers must fit in 16 bits.
SCORES_PER_PART, MOST_PICTURES = 1 << 24, 1 << 16
#: The most row groups in a part's Parquet file. More would make its footer slow to read.
MOST_ROW_GROUPS = 512
#: From an object store, parts are fetched whole and kept if all of them have about this size.
MOST_BYTES_WHOLE = 32 << 20

#: One word's `rows`, `log_odds` and `floor`, as in `schema.INDEX_WORDS`.
_Word = tuple[bytes | None, bytes, float]


@dataclass(frozen=True)
class Index(InParts):
    """A stored search index, which gives one word's log-odds for all pictures.

    Each part is a Parquet file with a row for each word, in small row groups. A word thus costs one
    short read for each part, whereas zarr would take milliseconds for each chunk.
    """

    folder = FOLDER

    @staticmethod
    def open(store: Store, name: str) -> Index:
        """Open a complete index for searching."""
        index = Index(store, name)
        if "parts" in index.record.facts:
            return index
        from annotate_storage.migrations.indexes import BlockIndex

        return BlockIndex(store, name)

    @property
    def version(self) -> str:
        """The version of the model that gave the scores."""
        return str(self.record.facts["model"])

    def verify(self) -> None:
        """Read the whole index, and raise `Damaged` if any of it is missing or corrupt."""
        for name in self.keys:
            for word in range(0, self._n_words, _group_size(self._n_words)):
                self._read_word(name, word)

    def word(self, number: int) -> NDArray[np.float32]:
        """Read all pictures' log-odds for the model's word of this number.

        `rows_of` gives a picture's position in the result.
        """
        return np.concatenate([self._read_word(name, number) for name in self.parts])

    @cached_property
    def _n_words(self) -> int:
        return len(read_card(self.store, self.version).words)

    @cached_property
    def _footers(self) -> dict[str, pq.FileMetaData]:
        return {}

    @cached_property
    def _remote_files(self) -> dict[str, bytes | int]:
        """For the parts in an object store, the file's content if it is small, or else its size."""
        return {}

    def _open(self, path: str) -> Any:
        fs, url = self.store.fs, self.store.url(path)
        if self.store.is_local:
            return fs.open(url, "rb")
        if path not in self._remote_files:
            is_small = (size := fs.size(url)) * len(self.parts) <= MOST_BYTES_WHOLE
            self._remote_files[path] = fs.cat_file(url) if is_small else size
        if isinstance(known := self._remote_files[path], int):
            return fs.open(url, "rb", cache_type="none", size=known)
        return pa.BufferReader(known)

    def _read_word(self, part: str, number: int) -> NDArray[np.float32]:
        path, size = f"{self.parts[part].path}/words.parquet", _group_size(self._n_words)
        table = self._read_group(path, number // size)
        words = list(rows_of(table))
        numbers = range(self._n_words)[number // size * size :][:size]
        sound = (_checksum(n, own[:-1]) == own[-1] for n, own in zip(numbers, words, strict=True))
        if len(words) != len(numbers) or not all(sound):
            raise Damaged(self.store, path, "it fails its checksum")
        rows, values, floor, _ = words[number % size]
        if rows is None:
            return np.frombuffer(values, "<f4")
        log_odds = np.full(len(self.keys[part]), floor, np.float32)
        log_odds[np.frombuffer(rows, "<u2")] = np.frombuffer(values, "<f4")
        return log_odds

    def _read_group(self, path: str, group: int) -> pa.Table:
        try:
            with self._open(path) as file:
                footer = self._footers.get(path)
                table = pq.ParquetFile(
                    file,
                    metadata=footer,
                    page_checksum_verification=True,
                    pre_buffer=not self.store.is_local,
                )
                self._footers[path] = table.metadata
                return table.read_row_group(group, use_threads=False)
        except (pa.ArrowException, OSError, LookupError, UnicodeError) as error:
            if getattr(error, "errno", None) not in (None, errno.ENOENT):
                raise
            raise Damaged(self.store, path, str(error)) from error


def pictures_per_part(n_words: int) -> int:
    """Return how many pictures a part may hold, so that its scores fit in a worker's memory."""
    return min(max(1, SCORES_PER_PART // kept_per_picture(n_words)), MOST_PICTURES)


def write_part(part: Record, scores: Scores, n_words: int) -> None:
    """Write the `scores` of some pictures as one part of a search index."""
    words = ((*word, _checksum(n, word)) for n, word in enumerate(_words(scores, n_words)))
    pq.write_table(
        table_of(INDEX_WORDS, words).combine_chunks(),
        buffer := pa.BufferOutputStream(),
        row_group_size=_group_size(n_words),
        compression="none",
        use_dictionary=False,
        write_statistics=False,
    )
    part.store.write_bytes(f"{part.path}/words.parquet", buffer.getvalue().to_pybytes())
    part.write({"keys": scores.keys}, {})


def _words(scores: Scores, n_words: int) -> Iterator[_Word]:
    def packed(log_odds: NDArray[np.float32]) -> bytes:
        return log_odds.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS).astype("<f4").tobytes()

    if not is_pruned(n_words):
        yield from ((None, packed(own), 0) for own in np.ascontiguousarray(scores.read().T))
        return
    kept, floors = scores.pruned()
    kept = kept.tocsc()
    for (start, stop), floor in zip(pairwise(kept.indptr), floors.tolist(), strict=True):
        yield kept.indices[start:stop].astype("<u2").tobytes(), packed(kept.data[start:stop]), floor


def _group_size(n_words: int) -> int:
    return -(-n_words // MOST_ROW_GROUPS)


def _checksum(number: int, word: _Word) -> int:
    """Compute a checksum for one word's row, which is read without the rest of its file."""
    rows, values, floor = word
    head = np.array([number, floor], "<f8").tobytes()
    return zlib.crc32(values or b"", zlib.crc32(rows or b"", zlib.crc32(head)))
