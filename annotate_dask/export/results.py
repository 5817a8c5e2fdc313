"""What the exports write for each image: people's keywords, the suggestions, and their shapes."""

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
from annotate_dask.errors import InputError
from annotate_dask.export.own_keywords import OwnKeywords
from annotate_dask.features.batch import Batch, Place, places
from annotate_dask.labels.shape_merge import merge_shapes
from annotate_dask.labels.shapes import Shape
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.models.partial_labels import ABSENT, DENIED, PartialLabels
from annotate_dask.numerics.arrays import Float64s, rows_at_once
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.placement import unplaced_words
from annotate_dask.snapshot.predictor import LabelStates, PictureRegions, Predictor, people_labels
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.tables.table import CONFIRMED, HUMAN, SUGGESTED
from annotate_storage.catalogue import distinct_files, starts_file, without_frames
from annotate_storage.keys import picture_keys
from annotate_storage.tables import ROWS_AT_ONCE, among, where

PICTURES_PER_BATCH = 256
#: Limits on the regions that are computed ahead, since each label map is as large as its photo.
MOST_THREADS, PICTURES_PER_THREAD = 8, 4
#: A parent is a keyword in its own right if it has no child in this share of its examples.
USED_ALONE = 0.2


class Keyword(NamedTuple):
    """A keyword of an image. One that a person gave or confirmed has the score 1."""

    keyword: str
    score: float
    origin: str


class Result(NamedTuple):
    """One file to export, with its keywords.

    Attributes
    ----------
    image : the file's path in its source.
    url : where the file is.
    stamp : a text that changes when the file does, from the last scan.
    place : where the store keeps the file's picture, and its size.
    keywords : people's keywords, and then the suggestions, best first.
    rejected : the names of the words that people have said the picture lacks.
    pictures : the id of that picture, or those of all a video's frames.
    """

    image: str
    url: str
    stamp: str
    place: Place
    keywords: list[Keyword]
    rejected: list[str]
    pictures: Sequence[str]

    def keywords_json(self) -> list[dict[str, Any]]:
        """Return the keywords as JSON objects with `keyword`, `score` and `origin`."""
        return [keyword._asdict() for keyword in self.keywords]


class _Suggestions(NamedTuple):
    """The scores of all suggested words, as a sparse matrix with a row for each picture in `keys`.

    The entries of a row are stored best first, and not in the order of the columns.
    """

    keys: pd.Index
    scores: sparse.csr_array


def chosen_files(
    snapshot: Snapshot,
    source: str | None,
    only: Sequence[str] | None = None,
    *,
    with_frames: bool = False,
) -> pd.DataFrame:
    """Return the catalogue's rows of the readable files of one source or of all, once each.

    `only` limits them to the files with these urls, such as the hits of a search. A video has the
    row of its most typical frame, or `with_frames` those of all.
    """
    files = snapshot.catalogue.readable
    if source is not None:
        files = where(files, files.source == snapshot.sources.find(source))
    files = distinct_files(files, with_frames=with_frames)
    if only is not None and (files := where(files, among(files.url, only))).empty:
        raise InputError("the search has no likely hits here, so there is nothing to export")
    return files


class Results:
    """The keywords to export: an iterable of one `Result` per readable file, in the sources' order.

    A file's human keywords are only those that a source gives that very file, and the answers on
    its picture. A keyword that only another copy of the picture has is not even suggested for it.

    A video has the keywords of all its frames. A no on any frame stops that word's suggestion.

    `source` and `only` choose the files, as in `chosen_files`.

    If `bare_parents` is false, a word that people use only to group others is not suggested.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        choice: Choice,
        *,
        model: str | None = None,
        source: str | None = None,
        only: Sequence[str] | None = None,
        progress: Progress | None = None,
        bare_parents: bool = True,
    ) -> None:
        snapshot.require_store()
        self.snapshot, self.model = snapshot, snapshot.model(model)
        self._collection = Collection(snapshot)
        self._label_table = snapshot.labels()
        self.words, self.labels = self._collection.words_of(self.model), self._label_table.rows
        rows = chosen_files(snapshot, source, only, with_frames=True)
        self.files, self._pictures = without_frames(rows), rows.picture
        #: By url, the ids of each video's frames after the first.
        self._further_frames = rows[~starts_file(rows)].groupby("url").picture.agg(list).to_dict()
        self._choice = choice
        self._progress = progress or Progress()
        self._unwanted = [] if bare_parents else self._grouping_words()
        self.own_keywords = OwnKeywords(snapshot.catalogue, self._pictures)
        self._wanted: set[str] = set()
        self._lineage = cache(self._label_table.vocabulary.lineage)
        #: By picture and word: whether a word that is present was confirmed by an answer here.
        self._present: dict[str, dict[str, bool]] = defaultdict(dict)
        self._rejected: dict[str, list[str]] = defaultdict(list)
        labels = self.labels[["picture", "word", "present", "time"]]
        labels = where(labels, among(labels.picture, self._pictures))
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

    @cached_property
    def classes(self) -> WordList:
        """The words that shapes are numbered by: `words`, and any others that people have drawn."""
        rows = self._label_table.shapes.rows
        return self.words.extended(sorted(rows.word[rows.present].unique()))

    @property
    def unplaced(self) -> dict[str, str]:
        """By id, why the model gave a word no shapes, where `with_shapes` has wanted some."""
        return {word: why for word, why in self._unplaceable.items() if word in self._wanted}

    def with_shapes(self, *, by_object: bool = False) -> Iterator[tuple[Result, list[Shape]]]:
        """Yield each result with people's shapes, and the model's where people's may lack some.

        The model gives a shape for each keyword, or for each separate object. The results come
        shard by shard. Of a picture's copies, the one with the most keywords of its own is first.
        """
        keys = self._suggestions.keys
        rows = keys.get_indexer(picture_keys(self.files.picture))
        n_keywords = np.array([len(self.own_keywords.of(url)) for url in self.files.url], int)
        order, start = np.lexsort((-n_keywords, rows)), 0
        edges = rows[order].searchsorted(np.arange(len(keys) + 1))
        for batch, probabilities in self._scored("find regions"):
            stop = start + len(batch)
            results = self._results(self.files.iloc[order[edges[start] : edges[stop]]])
            copies = [list(islice(results, n)) for n in np.diff(edges[start : stop + 1])]
            states = self._said[start:stop].states()
            yield from self._add_shapes(batch, copies, probabilities.clip(0), states, by_object)
            start = stop

    def keywords_by_word(self, result: Result) -> dict[int, Keyword]:
        """Return a result's keywords by their numbers in `classes`, as in `Shape.word`."""
        numbers = ((self.classes.number(keyword.keyword), keyword) for keyword in result.keywords)
        return {number: keyword for number, keyword in numbers if number is not None}

    def _add_shapes(
        self,
        batch: Batch,
        copies: list[list[Result]],
        probabilities: Float64s,
        states: LabelStates,
        by_object: bool,
    ) -> Iterator[tuple[Result, list[Shape]]]:
        """Yield the results of a batch's pictures, which are in `copies`, with their shapes."""
        drawn = self._label_table.shapes.by_picture(batch.pictures, self.classes)
        human = [drawn.get(picture, []) for picture in batch.pictures]
        wanted = [
            [self._words_to_place(result, human[row], states[row], by_object) for result in own]
            for row, own in enumerate(copies)
        ]
        rows = [row for row, own in enumerate(wanted) if any(own)]
        found = self._locate(batch[rows], probabilities[rows], states[rows])
        for row, picture in enumerate(batch.pictures):
            regions, present = (
                next(found) if any(wanted[row]) else None,
                self._present.get(picture, {}),
            )
            for result, words in zip(copies[row], wanted[row], strict=True):
                # A word that only another copy has must not show in this one's shapes either.
                has = self.keywords_by_word(result)
                own = [s for s in human[row] if s.word in has or s.word_id not in present]
                shown = [n for n in words if n in has or (regions and n in regions.words)]
                suggested = regions.shapes(shown, by_object=by_object) if regions else ()
                yield result, merge_shapes(own, suggested)

    def _words_to_place(
        self, result: Result, human: list[Shape], states: LabelStates, by_object: bool
    ) -> list[int]:
        """Return the numbers of those keywords of a file that need shapes from the model."""
        # A region of a whole word cannot add to the objects that people have drawn.
        done = {s.word for s in human if s.is_complete or (s.is_object and not by_object)}
        if any(shape.origin == "source" for shape in human):
            done.update(np.flatnonzero(states == ABSENT).tolist())
        words = [word for word in self.keywords_by_word(result) if word not in done]
        self._wanted.update(self.classes.ids[word] for word in words)
        placed = (word for word in words if self.classes.ids[word] not in self._unplaceable)
        # The model finds a common word that people have drawn by its objects, suggested or not.
        common = {
            n for n in self._predictor.common_drawn_words if states[n] not in (ABSENT, DENIED)
        }
        return [*filter(self._predictor.has_region, placed), *sorted(common - done - set(words))]

    @cached_property
    def _unplaceable(self) -> dict[str, str]:
        return unplaced_words(self.snapshot, self.model)

    def _results(self, files: pd.DataFrame) -> Iterator[Result]:
        words, (keys, suggested) = self.words, self._suggestions
        rows = keys.get_indexer(picture_keys(files.picture))
        named = files[["image", "url", "stamp"]].to_numpy().tolist()
        for file, row, place in zip(named, rows, places(self._located.iloc[rows]), strict=True):
            pictures = [place.picture, *self._further_frames.get(file[1], ())]
            present, rejected = self._said_of(pictures)
            if len(pictures) == 1:
                own = np.arange(*suggested.indptr[row : row + 2])
            else:
                own = self._suggested_for_video(pictures, {*present, *rejected})
            keywords = list(self._stated_by_people(file[1], present))
            keywords += [
                Keyword(words.names[number], float(score), SUGGESTED)
                for number, score in zip(suggested.indices[own], suggested.data[own], strict=True)
                if words.ids[number] not in present
            ]
            lacked = list(map(words.name_of, rejected))
            yield Result(file[0], file[1], file[2], place, keywords, lacked, pictures)

    def _said_of(self, pictures: Sequence[str]) -> tuple[dict[str, bool], list[str]]:
        """Join the `_present` and `_rejected` words of a file's pictures. A yes beats a no."""
        present: dict[str, bool] = {}
        for picture in pictures:
            for word, is_answered in self._present.get(picture, {}).items():
                present[word] = present.get(word, False) or is_answered
        rejected = dict.fromkeys(word for own in pictures for word in self._rejected.get(own, ()))
        return present, [word for word in rejected if word not in present]

    def _suggested_for_video(self, frames: Sequence[str], settled: set[str]) -> NDArray[np.intp]:
        """Choose among the suggestions for a video's frames, by their places in `_suggestions`."""
        keys, suggested = self._suggestions
        rows = keys.get_indexer(picture_keys(frames))
        own = np.concatenate([np.arange(*suggested.indptr[row : row + 2]) for row in rows])
        own = own[[self.words.ids[word] not in settled for word in suggested.indices[own]]]
        own = own[np.argsort(-suggested.data[own], kind="stable")]
        return own[self._predictor.choose_for_video(suggested.indices[own].tolist())]

    def _stated_by_people(self, url: str, present: dict[str, bool]) -> Iterator[Keyword]:
        """Yield the keywords that the file at `url` has itself, or that a person confirmed.

        `present` maps the id of each word in the file's picture to whether an answer confirmed it.
        """
        given = self.own_keywords.of(url)
        own = {word for keyword, _ in given for word in self._lineage(keyword)}
        listed = {w for keyword, is_listed in given if is_listed for w in self._lineage(keyword)}
        for word, is_answered in present.items():
            if word in own or is_answered:
                yield Keyword(self.words.name_of(word), 1.0, HUMAN if word in listed else CONFIRMED)

    def _locate(
        self, batch: Batch, probabilities: Float64s, labels: LabelStates
    ) -> Iterator[PictureRegions]:
        """Find the regions of a batch's pictures, on all cores if the model allows it."""
        predictor = self._predictor
        if not predictor.has_background:
            # These models look up each picture's neighbours, which is faster for a whole batch.
            yield from predictor.locate(Inputs(batch), probabilities, labels=labels)
            return

        def locate(some: Sequence[int]) -> list[PictureRegions]:
            rows = list(some)
            inputs = Inputs(batch[rows])
            return list(predictor.locate(inputs, probabilities[rows], labels=labels[rows]))

        n_threads = min(os.cpu_count() or 1, MOST_THREADS)
        with threadpool_limits(1), ThreadPoolExecutor(n_threads) as threads:
            few = partition_all(PICTURES_PER_THREAD, range(len(batch)))
            for some in partition_all(n_threads, few):
                yield from chain.from_iterable(threads.map(locate, some))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor.of(self._collection, self.model, self._choice)

    @cached_property
    def _said(self) -> PartialLabels:
        """The labels that people gave, with a row for each picture whose regions are exported."""
        return people_labels(self._label_table, self._located.picture, self.words)

    @cached_property
    def _located(self) -> pd.DataFrame:
        return self.snapshot.catalogue.locate(self._pictures)

    @cached_property
    def _suggestions(self) -> _Suggestions:
        parts = [sparse.csr_array((0, len(self.words)))]
        for _, probabilities in self._scored("choose keywords"):
            chosen = self._predictor.choose_words(probabilities)
            edges, words = np.cumsum([0, *map(len, chosen)]), np.concatenate(chosen)
            scores = probabilities[np.arange(len(chosen)).repeat(np.diff(edges)), words]
            parts.append(sparse.csr_array((scores, words, edges), shape=probabilities.shape))
        keys = pd.Index(picture_keys(self._located.picture))
        return _Suggestions(keys, sparse.vstack(parts, format="csr"))

    def _scored(self, stage: str) -> Iterator[tuple[Batch, Float64s]]:
        """Yield batches of pictures with the probabilities of their words.

        A word that must not be suggested for a picture has -1, which is under every threshold.
        """
        everyone, started, done = self._located, time.monotonic(), 0
        most = rows_at_once(PICTURES_PER_BATCH, len(self.words))
        with self._progress.stage(stage):
            for batch in self.snapshot.batches(everyone.picture, Cluster(), most):
                probabilities = expit(self._collection.log_odds(self.model, batch))
                probabilities[:, self._unwanted] = -1
                probabilities[self._said[done : done + len(batch)].ruled_out().nonzero()] = -1
                yield batch, probabilities
                done += len(batch)
                self._progress.update(stage, done, len(everyone), time.monotonic() - started)

    def _grouping_words(self) -> list[int]:
        """Return the parent words that people seldom give without one of their children."""
        uses, alone = Counter[str](), Counter[str]()
        for keyword, n in self.snapshot.catalogue.keywords.keyword.value_counts().items():
            lineage = self.words.vocabulary.lineage(keyword)
            uses.update(dict.fromkeys(lineage, n))
            alone.update(dict.fromkeys(lineage[-1:], n))
        return [i for i, word in enumerate(self.words.ids) if alone[word] < USED_ALONE * uses[word]]
