"""Search filters on a file's metadata, such as ``date:2019`` or ``rating:4..``."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.metadata.details import parse_date
from annotate_dask.snapshot.file_details import FileDetails

FILTERS = ("date", "folder", "camera", "rating", "text")
_EXAMPLES = {
    "date": "a year, month or day, or a range, as in date:2019 or date:2019-06..2019-08",
    "rating": "stars from -1 to 5, or a range, as in rating:5 or rating:4..",
}


@dataclass(frozen=True)
class Filter:
    """One ``name:value`` term of a query, where the name is one of `FILTERS`.

    A date or rating may be a range. The others match any part of a text, ignoring case. A value
    that cannot be read raises `InputError`.
    """

    name: str
    value: str

    def __post_init__(self) -> None:
        if not self.value.strip():
            raise InputError(f"{self.name}: needs a value right after its colon")
        if self.name in _EXAMPLES:
            self._range()

    def __str__(self) -> str:
        if self.name not in _EXAMPLES:
            where = "title, caption or file name" if self.name == "text" else self.name
            return f"{where} has “{self.value}”"
        low, high = self._range()
        name = "taken" if self.name == "date" else "rated"
        span = low if low == high else f"up to {high}" if low is None else f"from {low}"
        return f"{name} {span}" + f" to {high}" * (None not in (low, high) and low != high)

    def passes(self, files: FileDetails) -> NDArray[np.bool_]:
        """Return a mask of the files that match the filter."""
        if self.name in _EXAMPLES:
            return files.passing("taken" if self.name == "date" else "rating", self._is_in_range)
        columns = ("title", "caption", "name") if self.name == "text" else (self.name,)
        return reduce(np.logical_or, (files.passing(own, self._has_text) for own in columns))

    def _is_in_range(self, values: pa.Array) -> pa.Array:
        low, high = self._range()
        # Dates are cut to the bound's length, so that "..2019-08" includes all of August.
        cut = pc.utf8_slice_codeunits(values, 0, len(high)) if isinstance(high, str) else values
        checks = [pc.greater_equal(values, low)] if low is not None else []
        checks += [pc.less_equal(cut, high)] if high is not None else []
        return reduce(pc.and_, checks)

    def _has_text(self, texts: pa.Array) -> pa.Array:
        # macOS stores an accent apart from its letter, so both Unicode forms are tried.
        forms = dict.fromkeys(unicodedata.normalize(form, self.value) for form in ("NFC", "NFD"))
        return reduce(pc.or_, (pc.match_substring(texts, form, ignore_case=True) for form in forms))

    def _range(self) -> tuple[str | int | None, str | int | None]:
        parse: Callable[[str], str | int | None] = parse_date if self.name == "date" else _stars
        ends = self.value.split("..")
        low, high = (parse(end) if end else None for end in (ends[0], ends[-1]))
        is_read = all(
            (end is None) == (not text) for end, text in ((low, ends[0]), (high, ends[-1]))
        )
        is_reversed = (
            low is not None and high is not None and str(low)[: len(str(high))] > str(high)
        )
        if len(ends) > 2 or not is_read or not any(ends) or is_reversed:
            raise InputError(f"{self.name}:{self.value}: give {_EXAMPLES[self.name]}")
        return low, high


def _stars(text: str) -> int | None:
    return int(text) if re.fullmatch("-1|[0-5]", text) else None
