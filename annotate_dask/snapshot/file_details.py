"""The files' dates, cameras, ratings, folders and texts, in a form that is quick to filter by."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annotate_dask.keywords import fold
from annotate_storage.long_columns import ColumnBuilder
from annotate_storage.tables import contiguous, slices

Test = Callable[[pa.Array], pa.Array]


class FileDetails:
    """The metadata of a collection's files, encoded so that a filter tests each value only once.

    The columns are those of the table `schema.FILES`, and each file's `folder` and `name`.
    """

    def __init__(self, files: pa.Table) -> None:
        self._files = files
        self._encoded = cache(self._encode)
        self._folded = cache(self._fold)

    def passing(self, column: str, test: Test) -> NDArray[np.bool_]:
        """Return a mask of the files whose value in a column passes the `test`.

        The test gets texts without accents, as from `fold`, but perhaps in upper case. Where it
        gives null, the file fails.
        """
        numbers = self._encoded(column)[1]
        passes = np.array(test(self._folded(column)).fill_null(False))
        return passes if numbers is None else passes[numbers]

    def in_folder(self, text: str) -> NDArray[np.bool_]:
        """Return a mask of the files whose folder's path has a folded `text`.

        The folders above a source, such as ``/home/me``, match only as the start of a longer path.
        """
        is_absolute = text.startswith("/") or ":/" in text
        passes = [
            path.find(text, max(n_above - len(text) + 1, 0)) >= 0
            or (is_absolute and path.startswith(text))
            for path, n_above in self._folders
        ]
        return np.array(passes, bool)[self._encoded("folder")[1]]

    def counts(self, column: str) -> tuple[pd.Series, pd.Series]:
        """Return the distinct values of a column, and how many files have each."""
        values, numbers = self._encoded(column)
        assert numbers is not None
        return values.to_pandas(), pd.Series(np.bincount(numbers, minlength=len(values)))

    @cached_property
    def _folders(self) -> list[tuple[str, int]]:
        """Each distinct folder's folded path, with the length of its part above the source."""
        values, numbers = self._encoded("folder")
        assert numbers is not None
        firsts = self._files.take(np.unique(numbers, return_index=True)[1])
        paths, sources = list(map(fold, values.to_pylist())), firsts["source"].to_pylist()
        tops: dict[str, str] = {}
        for path, source, image in zip(paths, sources, firsts["image"].to_pylist(), strict=True):
            # The folders that a source names in a relative path are its own.
            named = posixpath.join(posixpath.dirname(fold(image).replace("\\", "/")), "")
            top = path.removesuffix(named) if path.endswith(f"/{named}") else path
            tops[source] = posixpath.commonprefix([tops.get(source, top), top])
        # The source's own folder counts, since it tells one source from another.
        n_above = {own: top.rpartition("/")[0].rfind("/") + 1 for own, top in tops.items()}
        return [(path, n_above[source]) for path, source in zip(paths, sources, strict=True)]

    def _fold(self, column: str) -> pa.Array:
        values = self._encoded(column)[0]
        if column == "rating":
            return values
        is_accented = pc.invert(pc.string_is_ascii(values)).fill_null(False)
        folded = pa.array(map(fold, values.filter(is_accented).to_pylist()), values.type)
        return pc.replace_with_mask(values, is_accented, folded) if len(folded) else values

    def _encode(self, column: str) -> tuple[pa.Array, NDArray[np.int32] | None]:
        if column in (
            "name",
            "title",
            "caption",
        ):  # These hardly repeat, so encoding gains nothing.
            return contiguous(self._column(column)), None
        encoded = pc.dictionary_encode(self._column(column), "encode").combine_chunks()
        return encoded.dictionary, encoded.indices.to_numpy()

    def _column(self, name: str) -> pa.ChunkedArray:
        if name not in ("folder", "name"):
            return self._files[name]
        paths, column = (
            self._files["url" if name == "folder" else "image"],
            ColumnBuilder(pa.string()),
        )
        slash, nothing = (pa.scalar(text, paths.type) for text in ("/", ""))
        for some in slices(paths):
            own = pc.replace_substring(some, "\\", "/")
            halves = pc.split_pattern(own, "/", max_splits=1, reverse=True).combine_chunks()
            edges = halves.offsets.to_numpy()
            piece = halves.values.take(edges[:-1] if name == "folder" else edges[1:] - 1)
            piece = (
                pc.binary_join_element_wise(piece, nothing, slash) if name == "folder" else piece
            )
            column.add(pa.chunked_array([piece]))
        return pa.chunked_array([column.finish()])
