"""Intermediate results that one training run saves, so that the next can reuse them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from annotate_dask.annotators.papers.references import References, load_references
from annotate_storage import Store, persistence
from annotate_storage.model_versions import model_record
from annotate_storage.records import Record
from annotate_storage.schema import ModelCard

T = TypeVar("T")


@dataclass(frozen=True)
class WarmStart:
    """Loads intermediate results of earlier trainings, and collects this one's for the next.

    `ancestors` are the model versions to start from, in order of preference. With none, all is
    learned from scratch. `references` collects the names of this training's neighbour indexes, for
    the model's card.
    """

    store: Store
    ancestors: Sequence[ModelCard] = ()
    references: dict[str, str] = field(default_factory=dict)
    _kept: dict[str, Any] = field(default_factory=dict)
    _prefix: str = ""

    def within(self, name: str) -> WarmStart:
        """Return a view of this warm start that prefixes the names of its results with `name`.

        It serves a training inside this one, such as one on a sample of the pictures.
        """
        return replace(self, _prefix=f"{name}-")

    def earlier(self, name: str, expected: type[T]) -> T | None:
        """Load the intermediate result `name` from the first earlier model that has it, or None."""
        records = (self._record(card.version, self._prefix + name) for card in self.ancestors)
        return next((persistence.load(r, expected) for r in records if r.is_complete()), None)

    def keep(self, name: str, value: T) -> T:
        """Note `value` to be saved for the next training under `name`, and return it."""
        self._kept[self._prefix + name] = value
        return value

    def earlier_references(self, level: str) -> References | None:
        """Load an earlier model's search index of training images or segments, or return None.

        The first of `ancestors` that has an index for this `level` is used.
        """
        names = filter(None, (card.references.get(self._prefix + level) for card in self.ancestors))
        return next((load_references(self.store, name) for name in names), None)

    def keep_references(self, references: References) -> References:
        """Note the name of a neighbour index for the next training, and return the index."""
        self.references[self._prefix + references.level] = references.name
        return references

    def save(self, version: str) -> None:
        """Write the intermediate results noted by `keep` into the folder of the model `version`."""
        for name, value in self._kept.items():
            persistence.save(self._record(version, name), value)

    def _record(self, version: str, name: str) -> Record:
        return Record(self.store, f"{model_record(self.store, version).path}/start-{name}")
