"""The files' dates, cameras, ratings, folders and texts, in a form that is quick to filter by."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annotate_storage.tables import ROWS_AT_ONCE

Test = Callable[[pa.Array], pa.Array]


class FileDetails:
    """The metadata of a collection's files, encoded so that a filter tests each value only once.

    The columns are those of the table `schema.FILES`, and each file's `folder` and `name`.
    """

    def __init__(self, files: pa.Table) -> None:
        self._files = files
        self._encoded = cache(self._encode)

    def passing(self, column: str, test: Test) -> NDArray[np.bool_]:
        """Return a mask of the files whose value in a column passes the `test`.

        A file without a value fails.
        """
        values, numbers = self._encoded(column)
        passes = np.array(test(values).fill_null(False))
        return passes if numbers is None else passes[numbers]

    def counts(self, column: str) -> tuple[pd.Series, pd.Series]:
        """Return the distinct values of a column, and how many files have each."""
        values, numbers = self._encoded(column)
        assert numbers is not None
        return values.to_pandas(), pd.Series(np.bincount(numbers, minlength=len(values)))

    def _encode(self, column: str) -> tuple[pa.Array, NDArray[np.int32] | None]:
        if column in (
            "name",
            "title",
            "caption",
        ):  # These hardly repeat, so encoding gains nothing.
            return self._column(column).combine_chunks(), None
        encoded = pc.dictionary_encode(self._column(column), "encode").combine_chunks()
        return encoded.dictionary, encoded.indices.to_numpy()

    def _column(self, name: str) -> pa.ChunkedArray:
        if name not in ("folder", "name"):
            return self._files[name]
        paths, pieces = self._files["url" if name == "folder" else "image"], []
        for start in range(0, len(paths), ROWS_AT_ONCE):
            own = pc.replace_substring(paths.slice(start, ROWS_AT_ONCE), "\\", "/")
            halves = pc.split_pattern(own, "/", max_splits=1, reverse=True).combine_chunks()
            edges = halves.offsets.to_numpy()
            pieces.append(halves.values.take(edges[:-1] if name == "folder" else edges[1:] - 1))
        column = pa.chunked_array(pieces, paths.type)
        slash, nothing = (pa.scalar(text, paths.type) for text in ("/", ""))
        return pc.binary_join_element_wise(column, nothing, slash) if name == "folder" else column
