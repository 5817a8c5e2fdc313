"""A training set on the workers, and the work that its models share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from annotate_dask.annotators.drawn_shapes import DrawnShapes
from annotate_dask.annotators.papers.neighbour_tables import write_own_tables
from annotate_dask.annotators.papers.references import References, build_references
from annotate_dask.annotators.warm_start import WarmStart
from annotate_dask.cluster.base import Cluster
from annotate_dask.features.base import Level
from annotate_dask.features.batch import Batch
from annotate_dask.models.calibration.partial_lists import fit_partial_calibration
from annotate_dask.models.calibration.probabilities import Calibration, fit_calibration
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.partial_labels import PartialLabels
from annotate_dask.neighbours.duplicates import shuffle_groups
from annotate_dask.numerics.arrays import Float64s, rows_at_once
from annotate_dask.numerics.sharded import Sharded, uniform
from annotate_dask.settings import Settings
from annotate_storage.keys import picture_keys

T = TypeVar("T")

PICTURES_PER_BATCH = 1024
FEWEST_SAMPLED_EXAMPLES = 10


class Training:
    """A training set spread over the workers, with a cache of the work that its models share.

    Parameters
    ----------
    labels : the words of each picture of `batch`, with every keyword list taken as complete.
    series : each picture's series, which no fold may divide.
    warm : what can be reused from earlier trainings. By default, nothing.
    texts : for each word, the texts that describe it to a text encoder.
    stated : the labels as they were given, if some keyword lists are partial.
    taught : for each word, whether it is learned from its answers in review alone.
    usual : a random sample of all pictures, with or without labels. By default, `batch`.
    collection_size : the number of pictures that the models will score. By default, the batch's.
    shapes : people's boxes, outlines and clicks, from which only `auto` learns its regions.

    Attributes
    ----------
    batches, examples : Sharded
        The pictures and their labels, cut alike. `all_examples` has those labels in one piece.
    groups : (n_pictures,)
        The series, numbered in random order.
    n_series : (n_words,)
        The number of series among each word's examples.
    """

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        batch: Batch,
        labels: Labels,
        series: NDArray[Any],
        warm: WarmStart | None = None,
        texts: Sequence[Sequence[str]] = (),
        stated: PartialLabels | None = None,
        taught: NDArray[np.bool_] | None = None,
        usual: Batch | None = None,
        collection_size: int = 0,
        shapes: DrawnShapes | None = None,
    ) -> None:
        self.shapes = shapes
        self.cluster, self.settings, self.batch, self.labels = cluster, settings, batch, labels
        self.store, self.warm = batch.store, warm or WarmStart(batch.store)
        self.texts, self.taught = texts, taught
        self.usual, self.collection_size = usual or batch, collection_size or len(batch)
        self.n_segments = batch.n_rows("segment")
        self._done: dict[Hashable, Any] = {}
        keys = picture_keys(batch.pictures)
        # Pictures without a list come last, so that an answer does not reshuffle the others' folds.
        self.groups = shuffle_groups(series, uniform(keys, settings.seed) + ~labels.complete)
        self.all_examples = Examples(labels, keys, self.groups)
        self.n_series = self.all_examples.count_series()
        self._cuts = cluster.cut(len(batch), rows_at_once(PICTURES_PER_BATCH, labels.n_words))
        self.batches = cluster.spread([batch.of(batch.places[rows]) for rows in self._cuts])
        self.examples: Sharded[Examples] = self.spread(self.all_examples)
        self.stated = None if stated is None else self.spread(stated)

    def spread(self, by_picture: Any) -> Sharded[Any]:
        """Split data with a row for each training picture over the workers, as `batches` is."""
        return self.cluster.spread([by_picture[rows] for rows in self._cuts])

    def calibrate(self, held_out: Sharded[Float64s]) -> Calibration:
        """Fit the mapping from a model's held-out log scores to probabilities.

        The result is cached for these scores.
        """
        return self.once(_calibrate, held_out)

    def once(self, fit: Callable[..., T], *args: Hashable) -> T:
        """Return ``fit(self, *args)``, which is computed only for the first model that needs it."""
        if (fit, args) not in self._done:
            self._done[fit, args] = fit(self, *args)
        return self._done[fit, args]

    def sample(self, size: int) -> Training:
        """Return a training set of about `size` of the pictures, with examples of every word."""
        if len(self.labels) <= size:
            return self
        # Pictures come in the order of their hashes, and the first ones lie in few shards.
        by_word = self.labels.present.T.tolil().rows
        rows = sorted(set(range(size)).union(*(own[:FEWEST_SAMPLED_EXAMPLES] for own in by_word)))
        data = self.batch[rows], self.labels[np.array(rows)], self.groups[rows]
        return Training(self.cluster, self.settings, *data, self.warm.within("sample"))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Report the work within this context as the progress stage `name`."""
        self.cluster.release_memory()
        with self.cluster.progress.stage(name):
            yield
            self.cluster.catch_up()

    def references(self, level: Level) -> References:
        """Return the search index of the training images or segments, building it at first use."""
        return self.once(_build_references, level)

    def neighbours(self, level: Level, k: int) -> References:
        """Find and store the nearest other training rows of each training image or segment.

        The result is the search index under which they are stored.
        """
        return self.once(_write_tables, level, k)

    def segments_by_batch(self) -> Sharded[NDArray[np.int64]]:
        """Count the segments of each training picture, in one array for each of `batches`."""
        return self.batches.map("count-segments", Batch.n_rows, "segment")


def _calibrate(training: Training, held_out: Sharded[Float64s]) -> Calibration:
    of_words = training.taught, training.n_series
    if training.stated is None:
        return fit_calibration(held_out, training.examples, *of_words)
    return fit_partial_calibration(held_out, training.stated, *of_words)


def _build_references(training: Training, level: Level) -> References:
    seed, earlier = training.settings.seed, training.warm.earlier_references(level)
    with training.stage(f"index {level}s"):
        references = build_references(
            training.store, training.batch.features, training.batches, level, seed, earlier
        )
    return training.warm.keep_references(references)


def _write_tables(training: Training, level: Level, k: int) -> References:
    references, earlier = training.references(level), training.warm.earlier_references(level)
    groups = np.repeat(training.groups, training.n_segments if level == "segment" else 1)
    with training.stage(f"{level} neighbours"):
        write_own_tables(training.store, training.cluster, references, k, groups, earlier)
    return references
