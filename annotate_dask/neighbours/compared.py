"""The pictures that one task compares with others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Compared(NamedTuple):
    """Some pictures' `embeddings` and `keys`, the `numbers` to report, and which are new."""

    embeddings: NDArray[Any]
    keys: NDArray[np.uint64]
    numbers: NDArray[np.intp]
    is_new: NDArray[np.bool_]

    def only(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Compared:
        """Return the chosen pictures."""
        return Compared._make(column[rows] for column in self)

    @classmethod
    def joined(cls, parts: Sequence[Compared]) -> Compared:
        """Join some parts in the order of the keys, which does not depend on how they were cut."""
        whole = cls._make(map(np.concatenate, zip(*parts, strict=True)))
        return whole.only(np.argsort(whole.keys))
