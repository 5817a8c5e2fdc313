"""Picture keys: 64-bit integers that are far quicker to look up and sort than pictures' ids."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annotate_storage.tables import slices

Keys = NDArray[np.uint64]


def picture_keys(pictures: Iterable[str]) -> Keys:
    """Convert picture ids to keys, by reading the first 16 hex digits of each as an integer.

    Keys sort as the ids do. Ids are hashes, so that order is effectively random.
    """
    texts = pictures if isinstance(pictures, pa.Array | pa.ChunkedArray) else pa.array(pictures)
    keys = [np.empty(0, np.uint64)]
    for chunk in chain.from_iterable(map(slices, getattr(texts, "chunks", [texts]))):
        digits = pc.binary_slice(chunk.cast(pa.large_binary()), 0, 16).cast(pa.binary(16))
        keys.append(np.frombuffer(bytes.fromhex(str(digits.buffers()[1], "ascii")), ">u8"))
    return np.concatenate(keys, dtype=np.uint64)


class KeyIndex:
    """Finds the first position of a key in an array of keys, by binary search.

    A hash table would take three times the memory.
    """

    def __init__(self, keys: Keys) -> None:
        order = np.argsort(keys)
        ordered, is_new = keys[order], np.ones(len(keys), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        firsts = np.minimum.reduceat(order, np.flatnonzero(is_new))
        # A sentinel at the end catches the keys that are larger than all others.
        self._keys = np.append(ordered[is_new], ~np.uint64(0))
        self._rows = np.append(firsts, -1).astype(np.int32)

    def rows_of(self, keys: Keys) -> NDArray[np.intp]:
        """Return the first position of each key, or -1 for a key that is not in the index."""
        order, rows = np.argsort(keys), np.empty(len(keys), np.intp)
        at = np.searchsorted(self._keys, ordered := keys[order])  # Sorted, for the CPU's cache.
        rows[order] = np.where(self._keys[at] == ordered, self._rows[at], -1)
        return rows


def is_among(keys: Keys, others: Keys) -> NDArray[np.bool_]:
    """Tell for each of `keys` whether it occurs in `others`."""
    return pd.Index(keys).isin(others)


def first_of_each(pictures: pd.Series, most: int | None = None) -> NDArray[np.intp]:
    """Return the position of each distinct picture id's first occurrence, in order of id.

    Ids are hashes, so keeping only the first `most` gives a reproducible random sample.
    """
    return np.unique(picture_keys(pictures), return_index=True)[1][:most]


def sample_of(pictures: pd.Series, size: int) -> pd.Series:
    """Draw a reproducible random sample of at most `size` distinct picture ids."""
    return pictures.iloc[first_of_each(pictures, size)]
