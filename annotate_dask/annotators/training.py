"""A training set on the workers, and the work that its models share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.batch import Batch, cut_batches, picture_keys
from annotate_dask.cluster.references import References, build_references
from annotate_dask.features.base import Level
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.neighbours.duplicates import link_groups, near_duplicates
from annotate_dask.settings import Settings
from annotate_dask.sharded import Sharded, uniform
from annotate_storage import Store

T = TypeVar("T")

PICTURES_PER_BATCH = 1024


class Training:
    """`pictures` holds rows of the catalogue, and `labels` one row for each.

    Attributes
    ----------
    batches, examples : Sharded
        The pictures and their labels, cut alike.
    groups : (n_pictures,)
    """

    def __init__(
        self,
        store: Store,
        cluster: Cluster,
        settings: Settings,
        pictures: pd.DataFrame,
        labels: Labels,
    ) -> None:
        self.store, self.cluster, self.settings, self.labels = store, cluster, settings, labels
        self.n_segments = pictures.segments.to_numpy()
        self._done: dict[Hashable, Any] = {}
        batches = cut_batches(store, pictures, cluster, PICTURES_PER_BATCH)
        self.has_patches = batches[0].has("patches")
        self.batches = cluster.spread(batches)

        keys = picture_keys(pictures.picture)
        references = self.references("image")
        with self.stage("group near-duplicates"):
            links = self.batches.collect("near-duplicates", _near_duplicates, references)
            self.groups = link_groups(np.concatenate(links), uniform(keys, settings.seed))
        everyone = Examples(labels, keys, self.groups)
        stops = np.cumsum([len(batch) for batch in batches])
        self.examples = cluster.spread(
            [everyone[stop - len(batch) : stop] for batch, stop in zip(batches, stops, strict=True)]
        )

    def once(self, fit: Callable[..., T], *args: Hashable) -> T:
        """``fit(self, *args)``, computed only for the first model that needs it."""
        if (fit, args) not in self._done:
            self._done[fit, args] = fit(self, *args)
        return self._done[fit, args]

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self.cluster.progress.stage(name)

    def references(self, level: Level) -> References:
        return self.once(_build_references, level)

    def neighbours(self, level: Level, k: int) -> References:
        """The references, once every training batch has its leave-one-out table in the store."""
        return self.once(_write_tables, level, k)

    def segments_by_batch(self) -> Sharded[NDArray[np.int64]]:
        return self.batches.map("load", Batch.n_rows, "segment")


def _build_references(training: Training, level: Level) -> References:
    with training.stage(f"index {level}s"):
        return build_references(training.store, training.batches, level, training.settings.seed)


def _write_tables(training: Training, level: Level, k: int) -> References:
    references = training.references(level)
    all_groups = np.repeat(training.groups, training.n_segments if level == "segment" else 1)
    with training.stage(f"{level} neighbours"):
        training.batches.collect(
            f"{level}-neighbours", _write_table, training.examples, references, k, all_groups
        )
    return references


def _write_table(
    batch: Batch, examples: Examples, references: References, k: int, all_groups: NDArray[np.int64]
) -> None:
    references.write_own_table(batch, k, examples.groups, all_groups)


def _near_duplicates(batch: Batch, references: References) -> NDArray[np.int32]:
    embeddings = references.projection.embed(batch.descriptors("image"))
    return near_duplicates(embeddings, references.index(batch.store))
