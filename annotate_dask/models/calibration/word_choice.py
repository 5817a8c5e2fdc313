"""Which of its words an image is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import InputError


@dataclass(frozen=True)
class Choice:
    """The `top` words, of those so likely that the share `precision` of them is right."""

    top: int | Literal["all"] | None = None
    precision: float | None = None

    def __post_init__(self) -> None:
        if self.top not in (None, "all") and not (
            isinstance(self.top, int | np.integer) and self.top > 0
        ):
            raise InputError(f"--top {self.top}: give a number from 1 up, or `all`")
        if self.precision is not None and not 0 < self.precision < 1:
            raise InputError(f"--precision {self.precision}: give a share between 0 and 1")

    @classmethod
    def parse(cls, top: str | None, precision: float | None) -> Choice:
        return cls(int(top) if top and top.isdecimal() else cast(Any, top), precision)

    def or_precision(self, usual: float) -> Choice:
        """With neither limit given, the `usual` precision applies."""
        return self if self.top or self.precision else Choice(precision=usual)

    def words(
        self, order: NDArray[Any], probabilities: NDArray[Any], thresholds: NDArray[Any]
    ) -> list[NDArray[np.int64]]:
        """Each image's words, by falling `order`. The first two are (n_images, n_words)."""
        most = None if self.top == "all" else self.top
        ranked = np.argsort(-order, axis=1, kind="stable")
        return [
            words[own[words] >= thresholds[words]][:most]
            for words, own in zip(ranked, probabilities, strict=True)
        ]
