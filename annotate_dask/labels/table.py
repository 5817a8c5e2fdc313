"""Settle which label stands for each picture and word.

When labels conflict, the first of these wins: an answer given in review, a parent implied by such
an answer, a keyword from a source, a 0 in a table. Drawing a word's shape is a "yes" for the word.

Among words that exclude each other, a label for one is a "no" to the others, and the latest "yes"
overrules their keywords and earlier answers.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy
from numpy.typing import NDArray

from annotate_dask.labels import rivals
from annotate_dask.labels.shape_table import ShapeTable, implied_answers
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.labels.word_edits import Edits
from annotate_dask.models.partial_labels import ABSENT, DENIED, UNLISTED, PartialLabels
from annotate_dask.settings import Settings
from annotate_storage.catalogue import Catalogue
from annotate_storage.journal import arrival_times
from annotate_storage.keys import picture_keys
from annotate_storage.schema import ALL_TICKED, FROM_LIST, FROM_PARTIAL_LIST, FROM_ZERO, LISTS
from annotate_storage.tables import among, frame, joined, where

_LINEAGES = pa.schema([("text", pa.string()), ("word", pa.string()), ("decided", pa.bool_())])
_COLUMNS = ["picture", "word", "present", "listed", "decided", "time", "source"]


class WordLabels(NamedTuple):
    """The labels of one word, with an entry for each picture that has one.

    Attributes
    ----------
    picture : the picture's position in `LabelTable.pictures`.
    present : whether it shows the word.
    time : when the answer reached the store, in nanoseconds, or 0 for a source's keyword.
    """

    picture: NDArray[np.intp]
    present: NDArray[np.bool_]
    time: NDArray[np.int64]


class _Sources(NamedTuple):
    """The labels that the sources give, before any answer from a person.

    `given` has a row for each file and word. `bare_lists` has the keyword lists that count although
    they name no word, such as a table's row of zeros.
    """

    catalogue: Catalogue
    vocabulary: Vocabulary
    given: pd.DataFrame
    bare_lists: pd.DataFrame


class LabelTable:
    """A store's labels: for each picture and word, whether the word is known to be present.

    `rows` has the explicit labels. `matrix` also works out what a missing label means.
    """

    def __init__(
        self,
        sources: _Sources,
        answers: pd.DataFrame,
        drawn: pd.DataFrame,
        without_checks: LabelTable | None = None,
    ) -> None:
        self._catalogue, self.vocabulary, self._given, self._bare_lists = sources
        self._journal_rows, self._drawn = answers, drawn
        by_shapes = implied_answers(self._catalogue, drawn, self.vocabulary)
        said = _answers(answers, by_shapes, self.vocabulary)
        self._answers = rivals.with_overruled(self._given, said, self.vocabulary.groups)
        #: The labels without spot checks' answers. Models learn from these, so checks stay fair.
        self.without_checks = without_checks or self

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each `picture` and `word` id that has an explicit label.

        `present` is the label. A word is `listed` if a source's keyword list has it, and `decided`
        if a person answered on this very word rather than on a child of it. `time` is when the
        answer reached the store, or 0 without one. `source` is the first source that gave it, if
        any.
        """
        return _settle(self._given, self._answers)

    @cached_property
    def shapes(self) -> ShapeTable:
        """People's boxes, outlines, masks and spots, from the sources and from this store."""
        denied = self._answers[~self._answers.present.to_numpy(bool)]
        return ShapeTable(self._catalogue, self._drawn, denied, self.vocabulary)

    @cached_property
    def with_lists(self) -> pd.Series:
        """The ids of the pictures for which a source gives a list of keywords."""
        return self._lists.picture.drop_duplicates()

    @cached_property
    def with_complete_lists(self) -> pd.Series:
        """The ids of the pictures with a list that is meant to have all their words."""
        return self._lists.picture[self._lists.origin != FROM_PARTIAL_LIST]

    @cached_property
    def with_words(self) -> pd.Series:
        """The ids of the pictures in which at least one word is present."""
        return self.rows.picture[self.rows.present].drop_duplicates()

    @cached_property
    def learned_rows(self) -> pd.DataFrame:
        """The `rows` that models learn from, which are all but those of search-only words."""
        return self.rows[~among(self.rows.word, list(self.vocabulary.edits.search_only))]

    @cached_property
    def labelled(self) -> pd.Series:
        """The ids of the pictures to train on: those with a label, or an empty list that counts.

        An empty keyword list counts if it says that words are absent, as a table's row of zeros
        does.
        """
        return pd.concat([self.learned_rows.picture, self._bare_lists.picture]).drop_duplicates()

    def giving(self, pictures: list[str]) -> pd.DataFrame:
        """Return which files give which words to the `pictures`.

        The columns are `source`, `image`, `picture` and `word`.
        """
        given = self._given[among(self._given.picture, pictures) & self._given.present]
        return given[["source", "image", "picture", "word"]]

    @cached_property
    def _listed(self) -> pd.DataFrame:
        hidden = among(self._given.word, list(self.vocabulary.edits.search_only))
        return self._given[self._given.listed & ~hidden]

    @cached_property
    def _lists(self) -> pd.DataFrame:
        lists = joined(self._listed, self._bare_lists)
        return lists[["picture", "source", "origin"]].drop_duplicates()

    @cached_property
    def started(self) -> list[str]:
        """The ids of the words that have a yes answer, in the order of their first such answer."""
        return list(self._answers.sort_values("time", kind="stable").query("present").word.unique())

    @cached_property
    def pictures(self) -> pd.Index:
        """The ids of the pictures that have an explicit label."""
        return pd.Index(pd.concat([self._given.picture, self._answers.picture]).unique())

    def answered_since(self, time: int) -> set[str]:
        """Return the ids of the words with an answer that arrived after `time`, in nanoseconds."""
        return {word for word, last in self._last_answers.items() if last > time}

    @property
    def last_answer(self) -> int:
        """When the latest answer reached the store, in nanoseconds, or 0 if there is none."""
        return int(max(self._last_answers.values(), default=0))

    @cached_property
    def _last_answers(self) -> dict[str, int]:
        return dict(self._answers.groupby("word").time.max())

    def answered_before(self, time: int, words: Sequence[str]) -> pd.Series:
        """Return the ids of the pictures that had an answer on any of the `words` by `time`."""
        return self._answers.picture[
            among(self._answers.word, words) & (self._answers.time <= time)
        ]

    def answers_behind(self, word: str, pictures: Sequence[str]) -> pd.DataFrame:
        """Return the stored answers that gave a word its labels in `pictures`, the oldest first.

        A picture has several if people answered on words that have since been merged into this one.
        """
        rows = self._journal_rows[among(self._journal_rows.picture, pictures)]
        own = [
            key
            for key, keyword in rows[["key", "keyword"]].drop_duplicates("key").to_numpy()
            if self.vocabulary.lineage_today(key, keyword)[-1:] == (word,)
        ]
        return rows[among(rows.key, own)]

    def on_word(self, word: str) -> WordLabels:
        """Return one word's labels as arrays, for search. `where` takes milliseconds longer."""
        own = self._stated_on([word])
        if not (others := self.vocabulary.rivals(word)):
            return own
        pictures, present, time = self._stated_on(sorted(others))
        both = WordLabels(
            np.append(pictures[present], own.picture),
            np.append(~present[present], own.present),
            np.append(time[present], own.time),
        )
        return _last_of_each(both, both.picture)

    def _stated_on(self, words: Sequence[str]) -> WordLabels:
        """Return the explicit labels of some words, with an entry for each picture and word."""
        numbers = pc.index_in(self._statements["word"], pa.array(words, pa.string()))
        rows = self._statements.filter(numbers.is_valid())
        labels = WordLabels(*(rows[name].to_numpy() for name in WordLabels._fields))
        return _last_of_each(labels, labels.picture * len(words) + numbers.drop_null().to_numpy())

    @cached_property
    def _statements(self) -> pa.Table:
        """All keywords and answers, unresolved. Of two rows on one label, the later one wins."""
        rows = joined(self._given, self._answers)
        columns = {
            "word": pa.array(rows.word, pa.string()),
            "picture": pd.Index(picture_keys(self.pictures)).get_indexer(
                picture_keys(rows.picture)
            ),
            "present": rows.present.to_numpy(bool),
            "time": rows.time.to_numpy(np.int64),
        }
        return pa.table(columns)

    def where(self, column: str, value: str) -> pd.DataFrame:
        """Return the label `rows` whose `column`, "picture" or "word", equals `value`.

        This is quicker than filtering `rows`, which resolves the conflicts among all labels. A
        word's rows also have the "no" that follows from each label of a word that excludes it.
        """
        others = self.vocabulary.rivals(value) if column == "word" else ()
        values, said = [value, *others], (self._given, self._answers)
        rows = _settle(*(own[own[column].isin(values)] for own in said))
        if not others:
            return rows
        noes = rivals.implied_noes(rows, [value], self.vocabulary.groups)
        return joined(rows[rows.word == value], noes)

    def matrix(
        self, pictures: Sequence[str], words: Sequence[str], rows: pd.DataFrame | None = None
    ) -> PartialLabels:
        """Return the labels as (n_pictures, n_words) matrices. The `pictures` must be distinct.

        With `rows`, only those of the table's `rows` count.
        """
        labelled = self.rows if rows is None else rows
        keys = pd.Index(picture_keys(pictures))

        def ones(rows: pd.DataFrame, words: Sequence[str] = words) -> scipy.sparse.csr_array:
            distinct = pd.Index(words).unique()
            at = keys.get_indexer(picture_keys(rows.picture))
            numbers, own = pd.factorize(rows.word[at >= 0])
            cells = np.array([at[at >= 0], distinct.get_indexer(own)[numbers]], np.int32)
            cells = cells[:, (cells >= 0).all(axis=0)]
            values, shape = np.ones(cells.shape[1], np.float32), (len(pictures), len(distinct))
            return scipy.sparse.csr_array((values, tuple(cells)), shape)[
                :, distinct.get_indexer(words)
            ]

        said = labelled[["picture", "word"]]
        present, denied = (ones(where(said, labelled.present == own)) for own in (True, False))
        labels = PartialLabels(
            present, denied, *_silences(self._lists, self._listed, pictures, words)
        )
        if not (groups := self.vocabulary.groups):
            return labels
        members = sorted({word for group in groups for word in group})
        has_member = ones(where(said, labelled.present & among(said.word, members)), members)
        of_members, of_words = (
            scipy.sparse.csr_array(np.array([among(own, g) for g in groups], np.float32))
            for own in (members, words)
        )
        settled = scipy.sparse.csr_array(has_member @ of_members.T)
        return replace(labels, settled=settled, groups=of_words)


class LabelReader:
    """Builds the `LabelTable` of one catalogue for the latest answers and word edits.

    Most answers do not change how the sources' keywords are read, so that part is cached.
    `Vocabulary` describes `of_catalogues` and `has_all`.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        settings: Settings,
        of_catalogues: Sequence[str] = (),
        *,
        has_all: bool = False,
    ) -> None:
        self._catalogue, self._settings = catalogue, settings
        self._vocabulary = partial(Vocabulary, of_catalogues=of_catalogues, has_all=has_all)
        self._of_sources = lru_cache(1)(self._read_sources)
        self._last: tuple[tuple[pd.DataFrame, ...], Edits, LabelTable] | None = None

    def under(
        self,
        decisions: pd.DataFrame,
        checks: pd.DataFrame,
        word_edits: pd.DataFrame,
        drawn: pd.DataFrame,
    ) -> LabelTable:
        """Return the labels that result from these answers, spot checks, word edits and shapes.

        Each argument is the result of a `Journal.latest`. The same data frames give the same table
        object, so that callers can use it as a cache key.
        """
        journals, last = (decisions, checks, word_edits, drawn), self._last
        if last and all(map(operator.is_, last[0], journals)):
            return last[2]
        edits = last[1] if last and last[0][2] is word_edits else Edits.of(word_edits)
        standing = joined(decisions, drawn).dropna(subset="present").drop_duplicates("key")
        decided = tuple(zip(standing.key, standing.keyword, strict=True))
        sources = self._of_sources(decided, _loaded_words(journals), edits)
        decisions = without_echoes(decisions, checks)
        table = LabelTable(sources, self._shown(decisions), drawn := self._shown(drawn))
        if len(answered := checks.dropna(subset="present").drop(columns="scope")):
            both = joined(decisions, answered).sort_values("time", kind="stable")
            both = both.drop_duplicates(["picture", "key"], keep="last")
            table = LabelTable(sources, self._shown(both), drawn, table)
        self._last = journals, edits, table
        return table

    def _shown(self, answers: pd.DataFrame) -> pd.DataFrame:
        # An answer is kept, but does not count, while no file shows its picture.
        files = self._catalogue.files.picture
        if answers.empty:
            return answers
        return answers[among(answers.picture, files[among(files, answers.picture)])]

    def _read_sources(
        self, decided: Sequence[tuple[str, str]], loaded: Sequence[tuple[str, str]], edits: Edits
    ) -> _Sources:
        given, known = self._catalogue.keywords, dict(self._catalogue.words.to_numpy().tolist())
        # Answers may be loaded before their photos are scanned. Their words must keep their ids.
        known |= {word: keyword for word, keyword in loaded if word not in known}
        counts = given.keyword.value_counts().to_dict()
        vocabulary = self._vocabulary(counts, dict(decided), known, self._settings, edits)
        rows = _in_words(given, "keyword", {k: vocabulary.lineage(k) for k in counts})
        rest = self._catalogue.given.drop(index=given.index)
        zeros = rest[rest.origin == FROM_ZERO]
        own = {keyword: vocabulary.lineage(keyword)[-1:] for keyword in zeros.keyword.unique()}
        rows = joined(rows.iloc[:0], _in_words(zeros, "keyword", own), rows)
        rows = rows.assign(
            present=rows.origin != FROM_ZERO,
            listed=among(rows.origin, LISTS),
            decided=False,
            time=0,
        )
        columns = [*_COLUMNS, "origin", "image"]
        return _Sources(self._catalogue, vocabulary, rows[columns], rest[rest.origin != FROM_ZERO])


def without_echoes(decisions: pd.DataFrame, checks: pd.DataFrame) -> pd.DataFrame:
    """Leave out the decisions that only repeat an earlier answer in a spot check.

    Someone who changes such an answer and changes it back has not made it one to train on.
    """
    if decisions.empty or (answered := checks.dropna(subset="present")).empty:
        return decisions
    said = ["picture", "key", "present"]
    latest = answered.drop_duplicates(["picture", "key"], keep="last")
    checked = decisions[said].merge(latest[[*said, "time"]], how="left").time.to_numpy(float)
    return decisions[~(checked < decisions.time.to_numpy())]


def _last_of_each(labels: WordLabels, keys: NDArray[np.intp]) -> WordLabels:
    last = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
    return WordLabels(labels.picture[last], labels.present[last], labels.time[last])


def _loaded_words(journals: Sequence[pd.DataFrame]) -> tuple[tuple[str, str], ...]:
    """Return the id and the keyword of each word that was loaded from a file of saved answers."""
    loaded = (rows[rows.loaded > 0].drop_duplicates("key") for rows in journals)
    return tuple(sorted({(row.key, row.keyword) for rows in loaded for row in rows.itertuples()}))


def _answers(decisions: pd.DataFrame, drawn: pd.DataFrame, vocabulary: Vocabulary) -> pd.DataFrame:
    """Turn decisions and drawn shapes into label rows, where a yes also labels the word's parents.

    The implied rows come first, so that an answer on the parent itself wins.
    """
    decisions = joined(decisions.assign(is_drawn=False), drawn.assign(is_drawn=True))
    words = decisions[["key", "keyword"]].drop_duplicates("key").to_numpy().tolist()
    rows = _in_words(decisions, "key", {w: vocabulary.lineage_today(w, k) for w, k in words})
    rows = rows.assign(decision=rows.groupby(["picture", "key", "is_drawn"]).ngroup())
    # The latest decision wins, even if an earlier one was on a synonym.
    own = rows[rows.decided].drop_duplicates(["picture", "word", "is_drawn"], keep="last")
    own = own.dropna(subset="present").astype({"present": bool})
    if len(drawn):  # Withdrawing a decision leaves a shape's "yes", but a later "no" overrules it.
        own = own.sort_values("time", kind="stable")
        own = own.drop_duplicates(["picture", "word"], keep="last")
    implied = rows[~rows.decided & rows.decision.isin(own.decision[own.present])]
    both = joined(own.iloc[:0], implied.assign(present=True), own)
    return both.assign(listed=False, source="", time=arrival_times(both))[_COLUMNS]


def _in_words(rows: pd.DataFrame, by: str, lineages: dict[str, tuple[str, ...]]) -> pd.DataFrame:
    """Repeat each row for every word that its keyword stands for: itself and its parents.

    The new column `decided` is true for the keyword's own word.
    """
    pairs = ((text, word, word == own[-1]) for text, own in lineages.items() for word in own)
    return rows.merge(frame(_LINEAGES, pairs), left_on=by, right_on="text")


def _settle(given: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Resolve all rows on one picture and word into one. The last row gives the label."""
    by_label = joined(given, answers).groupby(["picture", "word"], sort=False, as_index=False)
    return by_label.agg(
        {"present": "last", "listed": "max", "decided": "last", "time": "last", "source": "first"}
    )


def _silences(
    lists: pd.DataFrame, listed: pd.DataFrame, pictures: Sequence[str], words: Sequence[str]
) -> tuple[NDArray[np.intp], NDArray[np.int8]]:
    """Work out whether a word that a picture's keyword lists omit is absent or only unknown.

    Returns the `kinds` and `silences` of `PartialLabels`. `lists` has a `picture`, `source` and
    `origin` for each keyword list, and `listed` a `source`, `origin` and `word` for each word in
    one. Even a complete list says nothing of a word that only partial lists of other sources have.
    """
    at = pd.Index(picture_keys(pictures)).get_indexer(picture_keys(lists.picture))
    lists, at = lists[at >= 0], at[at >= 0]
    in_complete_lists = among(words, listed.word[listed.origin == FROM_LIST])
    kinds, table = np.zeros(len(pictures), np.intp), [np.zeros(len(words), np.int8)]
    for (source, origin), rows in lists.groupby(["source", "origin"]).indices.items():
        meaning = np.full(len(words), UNLISTED, np.int8)
        if origin != FROM_PARTIAL_LIST:
            own = among(words, listed.word[listed.source == source])
            meaning[in_complete_lists] = ABSENT
            meaning[own] = DENIED if origin == ALL_TICKED else ABSENT
        before, ranks = np.unique(kinds[at[rows]], return_inverse=True)
        kinds[at[rows]] = len(table) + ranks
        table += [np.maximum(table[kind], meaning) for kind in before]
    used, kinds = np.unique(np.append(0, kinds), return_inverse=True)
    return kinds[1:], np.array(table)[used]
