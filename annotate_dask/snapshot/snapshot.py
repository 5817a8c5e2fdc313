"""`Snapshot`, the view of a store through one manifest, from which all reading starts."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from annotate_dask.annotators.registry import MODELS
from annotate_dask.errors import InputError, check_name
from annotate_dask.features.backbones import Backbones
from annotate_dask.features.vector_index import VectorIndex
from annotate_dask.labels.table import LabelReader, LabelTable
from annotate_dask.labels.word_list import WordList
from annotate_dask.metadata.keyword_list import parse_entries
from annotate_dask.settings import Settings
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.sources.known_sources import KnownSources
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue
from annotate_storage.decisions import JOURNALS
from annotate_storage.lock import reading
from annotate_storage.records import content_name
from annotate_storage.schema import Manifest

if TYPE_CHECKING:
    from annotate_dask.cluster.base import Cluster, LazyParts
    from annotate_dask.features.batch import Batch

T = TypeVar("T")
_HELD: ContextVar[dict[Hashable, Any] | None] = ContextVar("held", default=None)


@contextmanager
def steady_labels() -> Iterator[None]:
    """Keep every snapshot's labels, within this block, as they were when it first read them.

    A reader asks for the labels many times. If someone added a word in between, the reader's lists
    of words and its arrays of scores would no longer fit each other.
    """
    token = _HELD.set({})
    try:
        yield
    finally:
        _HELD.reset(token)


def _steady(key: Hashable, read: Callable[[], T]) -> T:
    if (held := _HELD.get()) is None:
        return read()
    if key not in held:
        held[key] = read()
    return held[key]


class Snapshot:
    """A consistent view of a store: its catalogue, models and index as one manifest names them.

    Each of these is read once, when it is first needed. People's decisions and word edits are not
    part of the manifest, so `labels` has the latest, except within `steady_labels`.

    A run makes new snapshots with `replace`. Nobody else sees them until the last is published.
    """

    def __init__(
        self, store: Store, manifest: Manifest | None = None, catalogue: Catalogue | None = None
    ) -> None:
        self.store, self.manifest = store, manifest or store.manifest()
        self.catalogue = catalogue or Catalogue.of(store, self.manifest)
        self.version = cache(partial(ModelVersion, store))
        self._words = lru_cache(4)(lambda model, words: WordList.of(model and model.card, words))

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> Snapshot:
        """Open the published state of the store at `location`."""
        return cls(Store.open(location))

    @classmethod
    @contextmanager
    def reading(cls, location: str | os.PathLike[str], command: str) -> Iterator[Snapshot]:
        """Open a store for a long read. No run deletes the data in use until the block ends."""
        store = Store.open(location)
        with reading(store, command):
            yield cls(store)

    def replace(self, catalogue: Catalogue | None = None, /, **manifest: Any) -> Snapshot:
        """Return a snapshot with another catalogue or other manifest fields. Nothing is stored."""
        changed = self.manifest.model_copy(update=manifest)
        return Snapshot(self.store, changed, catalogue or self.catalogue)

    def require_store(self) -> None:
        """Raise `InputError` if this is an exported model rather than a store with pictures."""
        if self.manifest.is_model:
            raise InputError(
                f"{self.store.location} is an exported model, which has no images and never "
                "changes: `annotate tag`, `Library.tag` and `POST /api/tag` work with it"
            )

    def is_current(self) -> bool:
        """Return whether this snapshot's manifest is still the one that the store publishes."""
        return self.store.manifest() == self.manifest

    def revision(self) -> str:
        """Return a hash that changes with every answer, shape, word edit and new manifest."""
        histories = (journal.rows(self.store) for journal in JOURNALS)
        times = (f"{len(rows)} {rows.time.sum()}" for rows in histories)
        return content_name(self.manifest.model_dump_json(), *times)

    @cached_property
    def settings(self) -> Settings:
        """The store's settings."""
        return Settings.parse(self.manifest.settings)

    @property
    def backbones(self) -> Backbones:
        """The networks or codebooks that describe the store's pictures, with their constants."""
        return Backbones(self.store, self.manifest.features)

    @cached_property
    def sources(self) -> KnownSources:
        """The sources that the store has taken pictures from."""
        return KnownSources(self.manifest.sources)

    def labels(self) -> LabelTable:
        """Return the labels, from the sources' keywords and people's latest answers and edits."""
        return _steady(self._labels, lambda: self._labels.under(*self._journals()))

    def labels_with_ignored(self) -> LabelTable:
        """Return the labels as they would be if ignored keywords and containers were words too."""
        return _steady(self._all_labels, lambda: self._all_labels.under(*self._journals()))

    def words(self, model: ModelVersion | None) -> WordList:
        """Return a model's words in its own order, under today's names. None gives no words."""
        return self._words(model, self.labels().vocabulary)

    def model(self, name: str | None = None) -> ModelVersion:
        """Return the version in use of the model `name`, or of the default model.

        Raises `InputError`, which says how to train one, if the store has none.
        """
        name, location = name or self.manifest.default_model, self.store.location
        if name is None:
            raise InputError(
                f"{location} has no model yet: give `annotate run` some images with keywords"
            )
        check_name("model", name, MODELS)
        if name not in self.manifest.models:
            has = ", ".join(self.manifest.models) or "none"
            raise InputError(
                f"{location} has no {name} model (it has {has}): "
                f"train one with `annotate train SOURCE --model {name}`"
            )
        return self.version(self.manifest.models[name])

    @property
    def default_model(self) -> ModelVersion | None:
        """The version in use of the default model, or None if nothing has been trained."""
        version = self.manifest.models.get(self.manifest.default_model or "")
        return self.version(version) if version else None

    def batch(self, pictures: Iterable[str]) -> Batch:
        """Return a batch of stored pictures, without repeats, in storage order and not as given."""
        # Descriptors take a second to import, which a search of stored scores should not pay.
        from annotate_dask.features.batch import Batch, places

        return Batch(self.store, self.manifest.features, places(self.catalogue.places(pictures)))

    def batches(self, pictures: Iterable[str], cluster: Cluster, most: int) -> LazyParts[Batch]:
        """Split `batch(pictures)` into batches of at most `most` pictures, one for each task."""
        from annotate_dask.features.batch import Batch, places

        rows, table = self.catalogue.rows_of(pictures), self.catalogue.pictures

        def batch(own: slice) -> Batch:
            return Batch(self.store, self.manifest.features, places(table.iloc[rows[own]]))

        return cluster.parts(len(rows), most, batch)

    @cached_property
    def vector_index(self) -> VectorIndex | None:
        """The stored vectors of the pictures, or None if no run has written any."""
        name = self.manifest.likeness and self.manifest.vectors
        return VectorIndex(self.store, name) if name else None

    @cached_property
    def _labels(self) -> LabelReader:
        return LabelReader(self.catalogue, self.settings, self.sources.keyword_list)

    @cached_property
    def _all_labels(self) -> LabelReader:
        of_catalogues = self.sources.keyword_list
        listed = parse_entries((*self.settings.words, *of_catalogues))
        if not (self.settings.ignore or listed.containers or any(listed.synonyms.values())):
            return self._labels
        return LabelReader(self.catalogue, self.settings, of_catalogues, has_all=True)

    def _journals(self) -> list[pd.DataFrame]:
        return _steady(self.store, lambda: [journal.latest(self.store) for journal in JOURNALS])
