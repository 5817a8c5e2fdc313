"""Labels as people give them, where a word that a list leaves out may still be in the picture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from annotate_dask.models.labels import Labels

#: The states of a word in a picture, from the least known to the most. A word is `UNLISTED` if a
#: partial list leaves it out, and `ABSENT` if a complete list does. It is `DENIED` if a person
#: answered no, or a table has a 0 for it.
UNKNOWN, UNLISTED, ABSENT, DENIED, PRESENT = range(5)
#: The share of a word's pictures whose partial lists are expected to have it, before any is seen.
USUAL_RATE = 0.6


@dataclass(frozen=True)
class PartialLabels:
    """Labels that keep apart what was stated, and what a keyword list merely leaves out.

    Attributes
    ----------
    present, denied : sparse (n_rows, n_words) of 0 and 1
        The words that were stated to be in each picture, and stated not to be.
    kinds : (n_rows,) int
        Each picture's row of `silences`. Pictures with lists from the same sources share a kind,
        and pictures without any list are of kind 0.
    silences : (n_kinds, n_words) int8
        For each kind of picture, the state of a word that nobody has mentioned, such as `UNLISTED`
        or `ABSENT`.
    settled, groups : sparse (n_rows, n_groups) and (n_groups, n_words), or None without groups
        The groups of exclusive words of which each picture has a word, and each group's words. The
        other words of a settled group are denied.
    """

    present: scipy.sparse.csr_array
    denied: scipy.sparse.csr_array
    kinds: NDArray[np.intp]
    silences: NDArray[np.int8]
    settled: scipy.sparse.csr_array | None = None
    groups: scipy.sparse.csr_array | None = None

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: NDArray[Any] | slice) -> PartialLabels:
        settled = None if self.settled is None else self.settled[rows]
        own = self.present[rows], self.denied[rows], self.kinds[rows]
        return PartialLabels(*own, self.silences, settled, self.groups)

    @property
    def has_list(self) -> NDArray[np.bool_]:
        """A mask of the rows that have a keyword list, whether complete or partial."""
        return self.kinds > 0

    @property
    def partly_listed(self) -> NDArray[np.bool_]:
        """A mask of the words that some partial list may have left out, of shape (n_words,)."""
        return (self.silences == UNLISTED).any(axis=0)

    @property
    def is_plain(self) -> bool:
        """Whether every keyword list is complete, so that each word it leaves out is absent."""
        return bool((self.silences[1:] == ABSENT).all())

    def ruled_out(self) -> scipy.sparse.csr_array:
        """Return the words that are `denied`, or that a present word excludes, as 0 and 1."""
        if self.settled is None:
            return self.denied
        excluded = (self.settled @ self.groups).sign() > self.present
        return scipy.sparse.csr_array((self.denied + excluded).sign(), dtype=np.float32)

    def states(self) -> NDArray[np.int8]:
        """Return the state of every label, from `UNKNOWN` to `PRESENT`, as (n_rows, n_words)."""
        states = self.silences[self.kinds]
        states[self.ruled_out().nonzero()], states[self.present.nonzero()] = DENIED, PRESENT
        return states

    def filled_in(self, log_odds: NDArray[np.floating]) -> PartialLabels:
        """Return a copy with the words that partial lists omit present where `log_odds` > 0."""
        likely = scipy.sparse.csr_array(
            (self.states() == UNLISTED) & (log_odds > 0), dtype=np.float32
        )
        return replace(self, present=self.present + likely)

    def as_complete(self) -> Labels:
        """Convert to `Labels` by treating every list as complete, so that unlisted means absent."""
        lacks_list = ~self.has_list[:, None]
        # Only these rows are expanded, because a large group denies many words in every picture.
        settled = (
            None if self.settled is None else scipy.sparse.csr_array(self.settled * lacks_list)
        )
        rejected = scipy.sparse.csr_array(
            replace(self, settled=settled).ruled_out().multiply(lacks_list)
        )
        rejected.eliminate_zeros()
        return Labels(self.present, self.has_list, rejected)
