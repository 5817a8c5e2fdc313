"""Map-reduce over data that is cut into parts, and random numbers that ignore the cut.

Models are written against `Sharded` and never learn where its parts live. This class keeps them
in a list; `annotate_dask.cluster` has the subclass that keeps them on Dask workers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Part = TypeVar("Part", covariant=True)
Result = TypeVar("Result")


class Sharded(Generic[Part]):
    """A collection that is cut into ordered parts, over which functions are mapped and summed.

    In each method, `name` labels the tasks on the Dask dashboard, and `function` is called as
    ``function(part, *args)``. An argument that is itself `Sharded` contributes its matching part,
    or its only one. Any other argument goes whole to every call. Functions must not change their
    arguments, and may run twice.
    """

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts: list[Any] = list(parts)

    def __len__(self) -> int:
        return len(self._parts)

    def map(self, name: str, function: Callable[..., Result], *args: Any) -> Sharded[Result]:
        """Apply `function` to every part, and leave the results where they were computed."""
        return Sharded(self._apply(function, args))

    def total(self, name: str, function: Callable[..., Result], *args: Any) -> Sharded[Result]:
        """Apply `function` to every part, and add up the results into a single part.

        A result may be a number, an array, or a tuple of those.
        """
        return Sharded([reduce(add, self._apply(function, args))])

    def totals(
        self, name: str, function: Callable[..., Result], variants: Iterable[Sequence[Any]]
    ) -> Sharded[Result]:
        """Compute ``total(name, function, *args)`` for each of the `variants` of its arguments.

        The result has a part for each variant. On a cluster, they are computed side by side.
        """
        return Sharded(reduce(add, self._apply(function, args)) for args in variants)

    def only(self, number: int) -> Sharded[Part]:
        """Return a collection that has only the part with this number."""
        one = copy(self)
        one._parts = [self._parts[number]]
        return one

    def beside(self, name: str, function: Callable[..., Result], *args: Any) -> Sharded[Result]:
        """Compute ``function(*args)`` once, on a worker if any, and keep it as a single part.

        This shares a value that is too large to pass through the caller.
        """
        return Sharded([function(*args)])

    def with_all(
        self, name: str, function: Callable[..., Result], variants: Iterable[Any]
    ) -> list[Result]:
        """Return ``function(parts, variant)`` for each variant, in parallel on a cluster.

        Each call gets the list of all parts, so the parts must be small.
        """
        return [function(self._parts, variant) for variant in variants]

    def sum(self, name: str, function: Callable[..., Result], *args: Any) -> Result:
        """Apply `function` to every part, and return the sum of the results to the caller."""
        return self.total(name, function, *args).gather()[0]

    def collect(self, name: str, function: Callable[..., Result], *args: Any) -> list[Result]:
        """Apply `function` to every part, and return the results, which should be small."""
        return self.map(name, function, *args).gather()

    def wait(self) -> None:
        """Block until the parts have been computed. On a cluster, `map` returns before that."""

    def gather(self) -> list[Part]:
        """Bring the parts themselves to the caller."""
        return list(self._parts)

    def _part(self, i: int) -> Any:
        return self._parts[i if len(self) > 1 else 0]

    def _apply(self, function: Callable[..., Result], args: Iterable[Any]) -> Iterator[Result]:
        for i, part in enumerate(self._parts):
            yield function(part, *(a._part(i) if isinstance(a, Sharded) else a for a in args))


def add(*statistics: Any) -> Any:
    """Add up numbers or arrays, or tuples of them field by field."""
    first = statistics[0]
    if isinstance(first, tuple):
        fields = [add(*field) for field in zip(*statistics, strict=True)]
        return first._make(fields) if hasattr(first, "_make") else tuple(fields)
    return reduce(lambda a, b: a + b, statistics)


def mix(keys: NDArray[np.integer], salt: NDArray[np.integer] | int) -> NDArray[np.uint64]:
    """Derive new, unrelated 64-bit keys from keys and a salt (SplitMix64's finaliser)."""
    step = (np.atleast_1d(salt).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = keys.astype(np.uint64) + step
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def uniform(keys: NDArray[np.integer], seed: int) -> NDArray[np.float64]:
    """Return a random number in [0, 1) for each row, determined by its key and the seed.

    A generator's stream would make a sample depend on how the rows are cut into parts.
    """
    return (mix(keys, seed) >> np.uint64(11)) / 2.0**53
