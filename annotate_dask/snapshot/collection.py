"""The files that can be searched, with each file's score and label for each word."""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.images.frame_ids import clock, time_in
from annotate_dask.labels.table import LabelTable
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.exclusive_words import Totals
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.snapshot.file_details import FileDetails
from annotate_dask.snapshot.free_text import FreeTextScorer
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.videos import Videos
from annotate_dask.snapshot.word_groups import WordGroup, WordGroups
from annotate_storage.catalogue import distinct_files, starts_file
from annotate_storage.index import Index
from annotate_storage.keys import KeyIndex, Keys, is_among, picture_keys
from annotate_storage.sparse_scores import LARGEST_LOG_ODDS
from annotate_storage.tables import as_table, where

if TYPE_CHECKING:
    from annotate_dask.features.batch import Batch
    from annotate_dask.features.similarity import SimilaritySpace

#: The size of each of a collection's two caches of word scores.
CACHE_BYTES = 32 << 20
_ID = re.compile("[0-9a-f]{32}")


class UnknownPicture(InputError):
    """The picture that was asked for is not among the files that can be searched."""


class Hit(NamedTuple):
    """One file in the results of a search.

    Attributes
    ----------
    image : the file's path as its source gave it.
    path : where the file is.
    picture : the id of the picture that the file shows.
    human : whether the query asked for words, and people have given the picture all of them.
    relevant : whether the file matches the query well, and is not just the best of poor matches.
    time : for a video, the second at which it shows that picture.
    """

    image: str
    score: float
    path: str
    picture: str
    human: bool = False
    relevant: bool = True
    time: float | None = None

    @property
    def label(self) -> str:
        """The file's name for people, with the moment if it is a video."""
        return self.image if self.time is None else f"{self.image} at {clock(self.time)}"


class WordScores(NamedTuple):
    """What the model and people say about one word, for all files of a `Collection`.

    Attributes
    ----------
    log_odds : (n_files,), the model's log-odds that each file shows the word.
    present, rejected : the rows of the files for which people have said yes, and no.
    """

    log_odds: Float32s
    present: NDArray[np.intp]
    rejected: NDArray[np.intp]


class Collection:
    """The searchable files of a snapshot, and their scores for each word.

    These are the files in the search index, or all readable files if there is no index yet. Arrays
    have one row for each image and for each frame of a video, in the order of `files`. A `word`
    argument is a word's id.

    Scores come from the index, but follow people's decisions at once: a word with decisions that
    the model has not seen is corrected, or learned from scratch, when it is asked for. Words that
    exclude each other then share their probability.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, name = snapshot, snapshot.manifest.index
        self.index = Index.open(snapshot.store, name) if name else None
        self.model = snapshot.version(self.index.version) if self.index else None
        scores: LRUCache[Any, WordScores] = LRUCache(CACHE_BYTES, lambda s: s.log_odds.nbytes)
        self._word_scores = cached(scores, lock=threading.Lock())(self._score_word)
        revised: LRUCache[Any, Float32s] = LRUCache(CACHE_BYTES, lambda log_odds: log_odds.nbytes)
        self._revised = cached(revised, _revision_key, threading.Lock())(self._revise)
        self._groups = lru_cache(4)(self._list_groups)
        self._totals = lru_cache(2)(self._add_up_group)
        self._trained_totals = lru_cache(2)(self._add_up_trained)
        self._words = lru_cache(1)(self._list_words)
        self._searchable = lru_cache(1)(self._list_searchable)
        self._rows_with_labels = lru_cache(3)(self._find_rows_with_labels)
        self._rejections = lru_cache(2)(lambda _: dict[str, NDArray[np.intp]]())
        self._spaces = cached({}, condition=threading.Condition())(self._space)

    @cached_property
    def files(self) -> pa.Table:
        """A table with the `image`, `url` and `picture` of each file."""
        return self._rows.select(["image", "url", "picture"])

    @cached_property
    def videos(self) -> Videos:
        """Which rows are frames of the same video."""
        return Videos(starts_file(self._rows.select(["source", "url"]).to_pandas()))

    @cached_property
    def keys(self) -> Keys:
        """The integer key of each file's picture, which is faster to compare than its id."""
        return picture_keys(self.files["picture"])

    @cached_property
    def is_first_copy(self) -> NDArray[np.bool_]:
        """A mask that selects one file for each picture, and leaves out its copies."""
        return self._key_index.rows_of(self.keys) == np.arange(len(self.keys))

    @cached_property
    def by_path(self) -> NDArray[np.intp]:
        """The files' row numbers, sorted by their paths."""
        return pc.sort_indices(self.files["url"]).to_numpy().astype(np.intp)

    @cached_property
    def details(self) -> FileDetails:
        """The files' dates, cameras and other metadata, for the filters of a query."""
        return FileDetails(self._rows)

    @cached_property
    def language(self) -> FreeTextScorer | None:
        """The scorer of free text, or None if the store has no text encoder or no files."""
        has_it = self.snapshot.backbones.has_language and len(self.files)
        return FreeTextScorer(self.snapshot, self.files["picture"]) if has_it else None

    def trust(self, word: str) -> float:
        """Rate how well a word's name describes its pictures, from 0 ("Bella") to 1 ("cow").

        A search-only word gets 0. A word of a model that does not use names gets 1.
        """
        if self.is_search_only(word):
            return 0
        number = self.snapshot.words(self.model).numbers.get(word)
        if self.model is None or number is None:
            from annotate_dask.models.auto.single_word import trust_in_name

            answers = self._signs(self.snapshot.labels().without_checks, word)
            return trust_in_name(
                self._by_name(self._text(word)), answers, self.snapshot.backbones.constants
            )
        trust = self.model.card.words[number].trust
        return 1 if trust is None else trust

    def is_search_only(self, word: str) -> bool:
        """Return whether a word can be searched for, but is never suggested.

        A person's edit or the setting `ignore` makes a word search-only.
        """
        words = self.words()
        return word in words.vocabulary.edits.search_only or word not in words.numbers

    def picture_named(self, image: str) -> str:
        """Return the id of the picture that `image` names: by id, by path, or by a path's end.

        Raises `UnknownPicture` if none matches, and `InputError` if several do.
        """
        files = self.files
        if _ID.fullmatch(image) and self.rows_of([image])[0] >= 0:
            return image
        exact = (pc.equal(files[column], image) for column in ("url", "image"))
        for found in (*exact, pc.ends_with(files["url"], f"/{image}")):
            is_first = np.array(found)
            is_first[self.videos.lesser_frames()] = False
            if len(pictures := files["picture"].filter(is_first).unique()) > 1:
                raise InputError(f"several images are named {image}: give more of its path")
            if len(pictures):
                return str(pictures[0])
        raise UnknownPicture(f"the index has no picture {image}")

    def similarity_to(self, picture: str) -> Float32s:
        """Return each file's cosine similarity to one of the collection's pictures."""
        directions = self.similarity()[1]
        return directions @ directions[self.rows_of([picture])][0]

    def rows_of(self, pictures: Iterable[str]) -> NDArray[np.intp]:
        """Return for each picture the row of a file that shows it, or -1 if there is none."""
        return self._key_index.rows_of(picture_keys(pictures))

    def words(self) -> WordList:
        """Return the search index's words, then those that people have since added or restored."""
        return self._words(self.snapshot.labels())

    def searchable_words(self) -> WordList:
        """Return the words that a query may name: `words`, followed by the search-only ones."""
        return self._searchable(self.snapshot.labels(), self.snapshot.labels_with_ignored())

    def words_of(self, model: ModelVersion | None) -> WordList:
        """Return the words that are the columns of `log_odds` for this model."""
        return self.words() if model == self.model else self.snapshot.words(model)

    def groups_of(self, model: ModelVersion | None) -> WordGroups:
        """Return the groups of exclusive words among the model's `words_of`."""
        return self._groups(self.snapshot.labels(), model)

    def log_odds(self, model: ModelVersion | None, batch: Batch) -> Float64s:
        """Return a model's log-odds of each word in a batch's pictures, (n_pictures, n_words).

        For the index's model and the collection's own pictures, these include the corrections from
        recent decisions, and so agree with `word_scores`.
        """
        words, labels = self.words_of(model), self.snapshot.labels()
        log_odds = np.full((len(batch), len(words)), -LARGEST_LOG_ODDS, float)
        if model:
            log_odds[:, : len(model.card.words)] = model.log_odds(batch)
        if model == self.model and (changed := self._changed_words(labels)):
            rows = self.rows_of(batch.pictures)
            for word in changed:
                own = self._word_scores(labels, word).log_odds[rows[rows >= 0]]
                log_odds[rows >= 0, words.numbers[word]] = own
        return self.groups_of(model).log_odds(log_odds)

    def word_scores(self, word: str) -> WordScores:
        """Return each file's score and label for a word. Do not change the cached arrays.

        The scores are corrected by the decisions that the model has not been trained on.
        """
        scores = self._word_scores(self.snapshot.labels(), word)
        own = scores.log_odds[:, None]
        joint = [group.log_odds(own, totals) for group, totals in self._groups_with(word)]
        return (
            scores._replace(log_odds=np.min(joint, axis=0)[:, 0].astype(own.dtype))
            if joint
            else scores
        )

    def rejecting(self, word: str) -> NDArray[np.intp]:
        """Return `word_scores(word).rejected`, without reading any scores."""
        is_ignored = self.is_search_only(word)
        labels = self.snapshot.labels_with_ignored() if is_ignored else self.snapshot.labels()
        if word not in (known := self._rejections(labels)):
            known[word] = np.flatnonzero(self._signs(labels, word) < 0)
        return known[word]

    def outranked(self, word: str) -> NDArray[np.intp]:
        """Return the rows of the files in which a word that excludes this one is likelier."""
        own = self._word_scores(self.snapshot.labels(), word).log_odds
        rows = (np.flatnonzero(own < totals.best) for _, totals in self._groups_with(word))
        return np.concatenate([np.empty(0, np.intp), *rows])

    def showing(self, pictures: Iterable[str]) -> NDArray[np.bool_]:
        """Return a mask of the files that show any of the `pictures`."""
        return is_among(self.keys, picture_keys(pictures))

    def hits(
        self,
        rows: NDArray[np.intp],
        scores: NDArray[np.floating],
        human: NDArray[np.bool_] | bool,
        relevant: NDArray[np.bool_] | bool = True,
    ) -> list[Hit]:
        """Make a `Hit` for each of the `rows`, from its entry in each of the other arguments."""
        images, urls, pictures = (column.to_numpy() for column in self.files.take(rows).columns)
        flags = (np.broadcast_to(flag, len(rows)).tolist() for flag in (human, relevant))
        return list(
            map(Hit, images, scores.tolist(), urls, pictures, *flags, map(time_in, urls, pictures))
        )

    def similarity(self, *, for_new_words: bool = False) -> tuple[SimilaritySpace, CodedVectors]:
        """Return the embedding space for comparing pictures, and each file's unit vector in it.

        A store without a projection of its own for this borrows its model's. That was fitted only
        to the pictures with keywords, so `for_new_words` fits one to the whole collection instead.
        """
        has_own = self.snapshot.manifest.likeness or for_new_words
        return self._spaces(None if has_own else self.model)

    def _space(self, model: ModelVersion | None) -> tuple[SimilaritySpace, CodedVectors]:
        from annotate_dask.snapshot.similarity import directions, similarity_of

        pictures = self.files["picture"].to_pandas()
        similarity = similarity_of(self.snapshot, model, pictures)
        return similarity, directions(self.snapshot, similarity, pictures)

    @cached_property
    def _rows(self) -> pa.Table:
        """The collection's files as rows of the table `schema.FILES`."""
        files = self.snapshot.catalogue.readable
        if not self.index:
            return as_table(distinct_files(files, with_frames=True)).combine_chunks()
        files = distinct_files(where(files, files.indexed), with_frames=True)
        return as_table(where(files, self.index.rows_of(files.picture) >= 0)).combine_chunks()

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @cached_property
    def _rows_in_index(self) -> NDArray[np.intp]:
        assert self.index
        return self.index.rows_of(self.files["picture"])

    def _trained(self, number: int) -> Float32s:
        assert self.index
        return self.index.word(number)[self._rows_in_index]

    def _changed_words(self, labels: LabelTable) -> set[str]:
        """Return the ids of the words whose scores are not simply those in the index."""
        words, n_trained = self.words(), len(self.model.card.words) if self.model else 0
        answered = labels.without_checks.answered_since(self._answers_until)
        return {*answered, *words.ids[n_trained:]} & words.numbers.keys()

    def _list_groups(self, labels: LabelTable, model: ModelVersion | None) -> WordGroups:
        return WordGroups.of(model, self.words_of(model), labels.without_checks)

    def _groups_with(self, word: str) -> list[tuple[WordGroup, Totals]]:
        """Return a word's groups of exclusive words, each with its totals in all files."""
        labels, number = self.snapshot.labels(), self.words().numbers.get(word)
        if not labels.vocabulary.rivals(word):
            return []
        groups = (group for group in self.groups_of(self.model) if number in group.words)
        return [(g, self._totals(labels, g.words, g.calibration.sharpness)) for g in groups]

    def _add_up_group(self, labels: LabelTable, words: tuple[int, ...], sharpness: float) -> Totals:
        # An answer changes few words, so the totals of the others are cached apart.
        ids, changed = self.words().ids, self._changed_words(labels)
        parts = (self._word_scores(labels, ids[n]).log_odds for n in words if ids[n] in changed)
        steady = self._trained_totals(tuple(n for n in words if ids[n] not in changed), sharpness)
        return steady.adding(parts, sharpness)

    def _add_up_trained(self, words: tuple[int, ...], sharpness: float) -> Totals:
        return Totals.of_nothing(len(self.files)).adding(map(self._trained, words), sharpness)

    def _list_words(self, labels: LabelTable) -> WordList:
        # An exported model has no examples from which to bring a word back.
        restored = [] if self.snapshot.manifest.is_model else labels.vocabulary.restored
        if only := set(map(labels.vocabulary.id_of, self.snapshot.settings.vocabulary)):
            restored = [word for word in restored if word in only]
        return self.snapshot.words(self.model).extended([*labels.started, *restored])

    def _list_searchable(self, labels: LabelTable, with_ignored: LabelTable) -> WordList:
        words, vocabulary = self.words(), with_ignored.vocabulary
        ignored = (
            w for w in vocabulary.ids if not labels.vocabulary.lineage(vocabulary.name_of(w))
        )
        hidden = [
            *sorted(vocabulary.edits.search_only),
            *(ignored if with_ignored is not labels else ()),
        ]
        if not hidden:
            return words
        return WordList(words.names, words.ids, vocabulary).extended(hidden)

    @cached_property
    def _answers_until(self) -> int:
        return self.model.card.last_answer if self.model else 0

    def _score_word(self, labels: LabelTable, word: str) -> WordScores:
        if self.is_search_only(word):
            said = self._signs(self.snapshot.labels_with_ignored(), word)
            log_odds = np.full(len(said), -LARGEST_LOG_ODDS, np.float32)
            return WordScores(log_odds, np.flatnonzero(said > 0), np.flatnonzero(said < 0))
        said, taught = self._signs(labels, word), labels.without_checks
        number = self.snapshot.words(self.model).numbers.get(word)
        if not self.index or number is None:
            log_odds = self._revised(self._text(word), self._signs(taught, word))
        elif word in taught.answered_since(self._answers_until):
            log_odds = self._revised(number, self._signs(taught, word, self._answers_until))
        else:
            log_odds = self._trained(number)
        return WordScores(log_odds, np.flatnonzero(said > 0), np.flatnonzero(said < 0))

    def _revise(self, start: int | str, answers: NDArray[np.int8]) -> Float32s:
        """Fit one word to people's `answers`, and return each file's log-odds.

        `start` is the number of a word in the index, whose scores are then corrected, or the text
        of a new word, which is learned from scratch.
        """
        from annotate_dask.models.auto.single_word import correct_word, learn_word

        constants = self.snapshot.backbones.constants
        if isinstance(start, str):
            vectors, by_name = self.similarity(for_new_words=True)[1], self._by_name(start)
            return learn_word(vectors, answers, by_name, constants).log_odds(vectors, by_name)
        vectors, trained = self.similarity()[1], self._trained(start)
        return correct_word(vectors, answers, trained).log_odds(vectors, trained)

    def _text(self, word: str) -> str:
        return self.snapshot.labels().vocabulary.texts(self.words().name_of(word))[0]

    def _by_name(self, text: str) -> Float32s | None:
        return self.language.log_odds(text) if self.language else None

    def _signs(self, labels: LabelTable, word: str, since: int = -1) -> NDArray[np.int8]:
        """Return for each file 1 if the word is present, -1 if it is rejected, and else 0.

        Only labels that reached the store after the time `since` count.
        """
        pictures, present, time = labels.on_word(word)
        by_picture, signs = (np.zeros(len(own), np.int8) for own in (labels.pictures, self.files))
        by_picture[pictures] = np.where(present, 1, -1) * (time > since)
        rows, places = self._rows_with_labels(labels)
        signs[rows] = by_picture[places]
        return signs

    def _find_rows_with_labels(
        self, labels: LabelTable
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the rows of the files that have labels, and their places in `labels.pictures`."""
        places = pd.Index(picture_keys(labels.pictures)).get_indexer(self.keys)
        return np.flatnonzero(places >= 0), places[places >= 0]


def _revision_key(start: int | str, answers: NDArray[np.int8]) -> tuple[int | str, bytes]:
    """Make the cache key of `_revise`, so that an answer refits only the word that it is on."""
    return start, hashlib.blake2b(answers.tobytes()).digest()
