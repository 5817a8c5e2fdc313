"""Pictures as numbers, which are far quicker to look up and to sort than their ids."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Keys = NDArray[np.uint64]


def picture_keys(pictures: Iterable[str]) -> Keys:
    """The first 16 hex digits of each id. They sort as the ids do, which is at random."""
    texts = pictures if isinstance(pictures, pa.Array | pa.ChunkedArray) else pa.array(pictures)
    keys = [np.empty(0, np.uint64)]
    for chunk in filter(len, getattr(texts, "chunks", [texts])):
        digits = pc.binary_slice(chunk.cast(pa.large_binary()), 0, 16).cast(pa.binary(16))
        keys.append(np.frombuffer(bytes.fromhex(str(digits.buffers()[1], "ascii")), ">u8"))
    return np.concatenate(keys, dtype=np.uint64)


class KeyIndex:
    """Where each key first is among some. A hash table would take three times the memory."""

    def __init__(self, keys: Keys) -> None:
        order = np.argsort(keys)
        ordered, is_new = keys[order], np.ones(len(keys), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        firsts = np.minimum.reduceat(order, np.flatnonzero(is_new))
        # Any key that is larger than all ends up at the last.
        self._keys = np.append(ordered[is_new], ~np.uint64(0))
        self._rows = np.append(firsts, -1).astype(np.int32)

    def rows_of(self, keys: Keys) -> NDArray[np.intp]:
        """-1 for a key that it lacks."""
        order, rows = np.argsort(keys), np.empty(len(keys), np.intp)
        at = np.searchsorted(self._keys, ordered := keys[order])  # In order, it stays in the cache.
        rows[order] = np.where(self._keys[at] == ordered, self._rows[at], -1)
        return rows


def is_among(keys: Keys, others: Keys) -> NDArray[np.bool_]:
    return pd.Index(keys).isin(others)


def first_of_each(pictures: pd.Series, most: int | None = None) -> NDArray[np.intp]:
    """Where each picture first is, in order of id. So the first `most` are a random sample."""
    return np.unique(picture_keys(pictures), return_index=True)[1][:most]


def sample_of(pictures: pd.Series, size: int) -> pd.Series:
    return pictures.iloc[first_of_each(pictures, size)]
