"""Each image's keywords: what people have stated, and then what the model suggests."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from threadpoolctl import threadpool_limits
from toolz import partition_all

from annotate_dask.annotators.base import Inputs
from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.progress import Progress
from annotate_dask.export.own_keywords import OwnKeywords
from annotate_dask.features.batch import Batch, Place, places
from annotate_dask.models.calibration.word_choice import Choice
from annotate_dask.models.regions.masks_and_boxes import Located
from annotate_dask.numerics.arrays import Float64s, rows_at_once
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.thresholds import thresholds
from annotate_dask.sources.tables.table import CONFIRMED, HUMAN, SUGGESTED
from annotate_storage.keys import picture_keys
from annotate_storage.tables import ROWS_AT_ONCE, where

PICTURES_PER_BATCH = 256
#: A picture's regions are as large as the photo, so only a few are made ahead.
MOST_THREADS, PICTURES_PER_THREAD = 8, 4
#: A parent is a keyword in its own right if it has no child in this share of its examples.
USED_ALONE = 0.2


class Keyword(NamedTuple):
    """What a person gave or confirmed has the score 1."""

    keyword: str
    score: float
    origin: str


class Result(NamedTuple):
    """`image` is the path as its source gave it, and `url` where the file is."""

    image: str
    url: str
    stamp: str
    place: Place
    keywords: list[Keyword]
    rejected: list[str]

    def keywords_json(self) -> list[dict[str, Any]]:
        return [keyword._asdict() for keyword in self.keywords]


class Region(NamedTuple):
    """The model's region of a keyword, whoever gave that. `mask` covers the upright image.

    `number` is the word's place in the vocabulary, from 1. `box` is x, y, width and height.
    """

    keyword: Keyword
    number: int
    score: float
    mask: NDArray[np.bool_]
    box: tuple[int, ...]


class _Suggestions(NamedTuple):
    """Each picture's row of `scores` has its words in the order in which they are given."""

    keys: pd.Index
    scores: sparse.csr_array


def chosen_files(snapshot: Snapshot, source: str | None) -> pd.DataFrame:
    """The readable files of one source or of all, once each."""
    if source is None:
        return snapshot.catalogue.distinct
    files = snapshot.catalogue.readable
    return where(files, files.source == snapshot.sources.find(source))


class Results:
    """One `Result` for each readable file, in the sources' order.

    A file has as a person's only the keywords that a source gives that very file, and the answers
    on its picture. The keywords that only another copy has are not even suggested for it.

    Without `bare_parents`, a word that people use only to group others is not suggested.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        choice: Choice,
        *,
        model: str | None = None,
        source: str | None = None,
        progress: Progress | None = None,
        bare_parents: bool = True,
    ) -> None:
        snapshot.require_store()
        self.snapshot, self.model = snapshot, snapshot.model(model)
        self._collection = Collection(snapshot)
        self.words, self.labels = self._collection.words_of(self.model), snapshot.labels().rows
        self.files = chosen_files(snapshot, source)
        self._choice = choice.or_precision(snapshot.settings.precision)
        self._progress = progress or Progress(quiet=True)
        self._unwanted = [] if bare_parents else self._grouping_words()
        self.own_keywords = OwnKeywords(snapshot.catalogue)
        self._lineage = cache(snapshot.labels().vocabulary.lineage)
        #: By picture and word: whether a word that is present was confirmed by an answer here.
        self._present: dict[str, dict[str, bool]] = defaultdict(dict)
        self._rejected: dict[str, list[str]] = defaultdict(list)
        labels = self.labels[["picture", "word", "present", "time"]]
        for picture, word, present, answered_at in labels.to_numpy().tolist():
            if present:
                self._present[picture][word] = answered_at > 0
            else:
                self._rejected[picture].append(word)

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[Result]:
        for start in range(0, len(self.files), ROWS_AT_ONCE):
            yield from self._results(self.files.iloc[start : start + ROWS_AT_ONCE])

    def with_regions(self, *, by_object: bool = False) -> Iterator[tuple[Result, Iterator[Region]]]:
        """The results shard by shard, each with a region for each keyword or separate object.

        Among the copies of a picture, the one with the most keywords of its own comes first.
        """
        words, keys = self.snapshot.words(self.model), self._suggestions.keys
        labels = self.snapshot.labels().matrix(self._located.picture, words.ids)
        rows = keys.get_indexer(picture_keys(self.files.picture))
        n_keywords = np.array([len(self.own_keywords.of(url)) for url in self.files.url], int)
        order, start = np.lexsort((-n_keywords, rows)), 0
        edges = rows[order].searchsorted(np.arange(len(keys) + 1))
        for batch, probabilities in self._scored("find regions"):
            stop = start + len(batch)
            known = self.model.for_regions(
                probabilities[:, : len(words)].clip(0),
                self._thresholds,
                labels[start:stop].states(),
            )
            results = self._results(self.files.iloc[order[edges[start] : edges[stop]]])
            for row, located in enumerate(self._locate(batch, known), start):
                for result in islice(results, edges[row + 1] - edges[row]):
                    yield result, self._regions(result, located, by_object)
            start = stop

    def _results(self, files: pd.DataFrame) -> Iterator[Result]:
        words, (keys, suggested) = self.words, self._suggestions
        rows = keys.get_indexer(picture_keys(files.picture))
        named = files[["image", "url", "stamp"]].to_numpy().tolist()
        for file, row, place in zip(named, rows, places(self._located.iloc[rows]), strict=True):
            present = self._present.get(place.picture, {})
            own = slice(*suggested.indptr[row : row + 2])
            keywords = list(self._stated_by_people(file[1], present))
            keywords += [
                Keyword(words.names[number], float(score), SUGGESTED)
                for number, score in zip(suggested.indices[own], suggested.data[own], strict=True)
                if words.ids[number] not in present
            ]
            rejected = list(map(words.name_of, self._rejected.get(place.picture, ())))
            yield Result(file[0], file[1], file[2], place, keywords, rejected)

    def _stated_by_people(self, url: str, present: dict[str, bool]) -> Iterator[Keyword]:
        """Those of the words `present` in its picture that are this file's own."""
        given = self.own_keywords.of(url)
        own = {word for keyword, _ in given for word in self._lineage(keyword)}
        listed = {w for keyword, is_listed in given if is_listed for w in self._lineage(keyword)}
        for word, is_answered in present.items():
            if word in own or is_answered:
                yield Keyword(self.words.name_of(word), 1.0, HUMAN if word in listed else CONFIRMED)

    def _locate(self, batch: Batch, known: Float64s) -> Iterator[Located]:
        """On all cores, unless the model has to find its neighbours anew for each few pictures."""
        if not self.model.has_background:
            yield from self.model.locate(Inputs(batch), known)
            return

        def locate(rows: Sequence[int]) -> list[Located]:
            return list(self.model.locate(Inputs(batch[rows]), known[list(rows)]))

        n_threads = min(os.cpu_count() or 1, MOST_THREADS)
        with threadpool_limits(1), ThreadPoolExecutor(n_threads) as threads:
            few = partition_all(PICTURES_PER_THREAD, range(len(batch)))
            for some in partition_all(n_threads, few):
                yield from chain.from_iterable(threads.map(locate, some))

    def _regions(self, result: Result, located: Located, by_object: bool) -> Iterator[Region]:
        numbers = ((self.words.number(keyword.keyword), keyword) for keyword in result.keywords)
        keywords = {number: keyword for number, keyword in numbers if number is not None}
        for word in located.among(keywords):
            for part in located.parts(word) if by_object else [located.whole(word)]:
                yield Region(keywords[word], word + 1, part.score, part.mask, part.box)

    @cached_property
    def _thresholds(self) -> Float64s:
        return thresholds(self._collection, self.model, self._choice.precision)

    @cached_property
    def _located(self) -> pd.DataFrame:
        return self.snapshot.catalogue.locate(self.files.picture)

    @cached_property
    def _suggestions(self) -> _Suggestions:
        parts = [sparse.csr_array((0, len(self.words)))]
        for _, probabilities in self._scored("choose keywords"):
            chosen = list(self._choice.words(probabilities, probabilities, self._thresholds))
            edges, words = np.cumsum([0, *map(len, chosen)]), np.concatenate(chosen)
            scores = probabilities[np.arange(len(chosen)).repeat(np.diff(edges)), words]
            parts.append(sparse.csr_array((scores, words, edges), shape=probabilities.shape))
        keys = pd.Index(picture_keys(self._located.picture))
        return _Suggestions(keys, sparse.vstack(parts, format="csr"))

    def _scored(self, stage: str) -> Iterator[tuple[Batch, Float64s]]:
        """A rejected word has -1, which no choice takes, and so have all words under it."""
        under = defaultdict(list)
        for number, name in enumerate(self.words.names):
            for word in {self.words.ids[number], *self.words.vocabulary.lineage(name)}:
                under[word].append(number)
        # A model that was trained before a word was ignored still knows it.
        ignored = [n for n, word in enumerate(self.words.ids) if self._is_ignored(word, n)]
        everyone, started, done = self._located, time.monotonic(), 0
        most = rows_at_once(PICTURES_PER_BATCH, len(self.words))
        with self._progress.stage(stage):
            for batch in self.snapshot.batches(everyone.picture, Cluster(), most):
                probabilities = expit(self._collection.log_odds(self.model, batch))
                probabilities[:, [*self._unwanted, *self.words.retired, *ignored]] = -1
                for row, picture in enumerate(batch.pictures):
                    for word in self._rejected.get(picture, ()):
                        probabilities[row, under[word]] = -1
                yield batch, probabilities
                done += len(batch)
                self._progress.update(stage, done, len(everyone), time.monotonic() - started)

    def _is_ignored(self, word: str, number: int) -> bool:
        return not self.words.vocabulary.lineage_today(word, self.words.names[number])

    def _grouping_words(self) -> list[int]:
        uses, alone = Counter[str](), Counter[str]()
        for keyword, n in self.snapshot.catalogue.keywords.keyword.value_counts().items():
            lineage = self.words.vocabulary.lineage(keyword)
            uses.update(dict.fromkeys(lineage, n))
            alone.update(dict.fromkeys(lineage[-1:], n))
        return [i for i, word in enumerate(self.words.ids) if alone[word] < USED_ALONE * uses[word]]
