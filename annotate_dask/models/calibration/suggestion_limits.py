"""The limits that the options `--top` and `--precision` put on the words suggested for an image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import InputError


@dataclass(frozen=True)
class Choice:
    """The user's limits on the words that an image is given.

    `top` is the most words for one image. `precision` is the share of the given words that should
    be right, from which the thresholds are derived. Each is None if the user did not give it.
    """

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
        """Build a choice from the user's options, where `top` is a number as text, or "all"."""
        return cls(int(top) if top and top.isdecimal() else cast(Any, top), precision)

    def or_precision(self, usual: float) -> Choice:
        """Return these limits, or the `usual` precision if the user gave no limit at all."""
        return self if self.top or self.precision else Choice(precision=usual)

    def words(
        self, order: NDArray[Any], probabilities: NDArray[Any], thresholds: NDArray[Any]
    ) -> list[NDArray[np.int64]]:
        """Return for each image the numbers of its `top` words that reach their thresholds.

        The words are sorted by falling `order`. `order` and `probabilities` are (n_images,
        n_words), and `thresholds` is (n_words,).
        """
        most = None if self.top == "all" else self.top
        ranked = np.argsort(-order, axis=1, kind="stable")
        return [
            words[own[words] >= thresholds[words]][:most]
            for words, own in zip(ranked, probabilities, strict=True)
        ]
