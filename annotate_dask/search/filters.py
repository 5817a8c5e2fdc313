"""Search filters on a file's metadata, such as ``date:2019`` or ``rating:4..``."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.keywords import fold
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

    A date or rating may be a range. The others match any part of a text, ignoring case and
    accents. A value that cannot be read raises `InputError`.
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

    @staticmethod
    def unreadable(name: str, typed: str) -> InputError:
        """Make the error for a date or rating filter that was `typed` with a bad value."""
        return InputError(f"{typed}: give {_EXAMPLES[name]}")

    def passes(self, files: FileDetails) -> NDArray[np.bool_]:
        """Return a mask of the files that match the filter."""
        match self.name:
            case "date":
                return files.passing("taken", self._has_date)
            case "rating":
                return files.passing("rating", self._has_rating)
            case "camera":
                return files.passing("camera", self._has_camera)
            case "folder":
                return files.in_folder(fold(self.value).replace("\\", "/"))
        columns = "title", "caption", "name"
        return reduce(np.logical_or, (files.passing(own, self._has_text) for own in columns))

    def _has_date(self, dates: pa.Array) -> pa.Array:
        """Test whether each day, month or year lies wholly within the range."""
        low, high = self._range()
        # "~" sorts after all digits, so that "2019-08~" stands for the end of August.
        ends = pc.binary_join_element_wise(dates, *(pa.scalar(x, dates.type) for x in ("~", "")))
        checks = [pc.greater_equal(dates, re.sub("(-01)+$", "", str(low)))] if low else []
        checks += [pc.less_equal(ends, _longest_period_ending(str(high)) + "~")] if high else []
        return reduce(pc.and_, checks)

    def _has_rating(self, ratings: pa.Array) -> pa.Array:
        (low, high), stars = self._range(), ratings.fill_null(0)
        checks = [pc.greater_equal(stars, low)] if low is not None else []
        checks += [pc.less_equal(stars, high)] if high is not None else []
        return reduce(pc.and_, checks)

    def _has_camera(self, cameras: pa.Array) -> pa.Array:
        """Test whether each name has all the words, so that ``canon 5d`` finds a Canon EOS 5D."""
        names = pc.replace_substring_regex(cameras, "[- ]", "")
        words = fold(self.value).replace("-", "").split() or [self.value]
        return reduce(pc.and_, (pc.match_substring(names, w, ignore_case=True) for w in words))

    def _has_text(self, texts: pa.Array) -> pa.Array:
        return pc.match_substring(texts, fold(self.value), ignore_case=True)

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
            raise self.unreadable(self.name, f"{self.name}:{self.value}")
        return low, high


def _stars(text: str) -> int | None:
    return int(text) if re.fullmatch("-1|[0-5]", text) else None


def _longest_period_ending(period: str) -> str:
    """Return the month or year that ends with a day or month, or else the period itself."""
    if len(period) == len("2019-06-30") and (date.fromisoformat(period) + timedelta(1)).day == 1:
        period = period[:-3]
    return period[:4] if period[4:] == "-12" else period
