"""Score a collection's files by a query: all of them, or only some rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.search.filters import Filter
from annotate_dask.search.terms import FreeText, KnownWord, Like, Query, Subject, Term
from annotate_dask.snapshot.collection import Collection

#: A file is relevant if each clause of the query is at least this likely.
RELEVANT = 0.3
#: The lowest log score of a file that is not left out.
LOWEST = np.finfo(float).min
_NOT_RELEVANT = 1.001 * (1 / RELEVANT - 1)
_NO_ROWS = np.empty(0, np.intp)

#: `ALL`, or the numbers of some of a collection's rows.
Rows: TypeAlias = slice | NDArray[np.intp]
ALL = slice(None)


class Scores(NamedTuple):
    """How well each of some files matches a query.

    Attributes
    ----------
    log_scores : the log of the probability that all clauses hold, or -inf if the file is left out.
    doubts : the model's own odds against the terms, which break ties.
    irrelevant : whether the file is left out, or is only a poor match.
    human : whether the query asks for words, and people have given the picture all of them.
    """

    log_scores: Float64s
    doubts: Float32s
    irrelevant: NDArray[np.bool_]
    human: NDArray[np.bool_]


class _Odds(NamedTuple):
    """Each file's odds against a term of a query.

    Attributes
    ----------
    against : the odds that the term does not hold. People's labels make them 0 or infinite.
    doubts : the model's own odds against it, whatever people have said. They break ties.
    human : the rows of the files to which people have given the term's word.
    """

    against: NDArray[np.floating]
    doubts: NDArray[np.floating] | float = 0.0
    human: NDArray[np.intp] = _NO_ROWS


class Scorer:
    """Scores files by a parsed `query`, and adds any hints to it.

    `similarity` is as in `Ranking`. If `by_people` is True, only the files that match by people's
    keywords are kept, and if it is False, only the others.
    """

    def __init__(
        self,
        collection: Collection,
        query: Query,
        similarity: Float32s | None,
        by_people: bool | None,
    ) -> None:
        self._collection, self._query = collection, query
        self._similarity, self._by_people = similarity, by_people
        self._passes = cache(lambda own: own.passes(collection.details))
        self._cosines = cache(lambda own: collection.similarity_to(collection.picture_named(own)))

    def scores(self, rows: Rows, *, roughly: bool = False) -> Scores:
        """Score the files in `rows`. With `roughly`, the matches of free text are estimated."""
        collection = self._collection
        n_files = len(collection.files if isinstance(rows, slice) else rows)
        log_scores, doubts = np.zeros(n_files), np.zeros(n_files, np.float32)
        left_out, irrelevant = np.zeros((2, n_files), bool)
        human: NDArray[np.intp] | None = None  # It stays None if no clause asks for anything.
        for clause in self._query.clauses:
            if (passes := self._passing(clause)) is not None:
                left_out |= ~passes[rows]
                continue
            odds = reduce(_either, (self._odds(term, rows, roughly) for term in clause))
            if all(term.is_excluded or isinstance(term.subject, Filter) for term in clause):
                left_out |= odds.against > 1
            else:
                human = odds.human if human is None else np.intersect1d(human, odds.human)
                irrelevant |= odds.against > 1 / RELEVANT - 1
                if all(self._is_a_fact(term.subject) for term in clause):
                    left_out |= odds.against > 1
            if np.ndim(odds.doubts):
                doubts += odds.doubts
            log_scores -= np.log1p(odds.against, out=odds.against)
        if self._similarity is not None:
            constants, cosines = collection.snapshot.backbones.constants, self._similarity[rows]
            log_scores += constants.similarity.search_weight * np.minimum(cosines - 1, 0)
            irrelevant |= (cosines < constants.similarity.relevant_cosine) & (human is None)
        elif self._query.only_filters:
            doubts[collection.by_path] = np.arange(n_files)
        is_human = np.zeros(n_files, bool)
        is_human[_NO_ROWS if human is None else human] = True
        if self._by_people is not None:
            by_people = labelled_files(collection)[rows] if human is None else is_human
            left_out |= by_people != self._by_people
        np.maximum(log_scores, LOWEST, out=log_scores)
        np.putmask(log_scores, left_out, -np.inf)
        return Scores(log_scores, doubts, irrelevant | left_out, is_human)

    def _passing(self, clause: Sequence[Term]) -> NDArray[np.bool_] | None:
        """Return the files that pass a clause of filters alone, or None for any other clause.

        Such a clause needs no odds, which take far longer to compute.
        """
        filters = [(t.subject, t.is_excluded) for t in clause if isinstance(t.subject, Filter)]
        if len(filters) < len(clause):
            return None
        return reduce(np.logical_or, (self._passes(own) ^ is_not for own, is_not in filters))

    def _is_a_fact(self, subject: Subject) -> bool:
        """Return whether a query term is true or false of a file, without any model's probability.

        That holds for filters and for search-only words.
        """
        if isinstance(subject, KnownWord):
            return self._collection.is_search_only(subject.id)
        return isinstance(subject, Filter)

    def _odds(self, term: Term, rows: Rows, roughly: bool = False) -> _Odds:
        if isinstance(term.subject, KnownWord):
            log_odds, yes, no = self._collection.word_scores(term.subject.id)
            log_odds, yes, no = log_odds[rows], _places(yes, rows), _places(no, rows)
            holds, fails = (no, yes) if term.is_excluded else (yes, no)
            # Faster than working in logarithms. The log-odds are bounded, so nothing overflows.
            doubts = np.exp(log_odds if term.is_excluded else -log_odds)
            against = doubts.copy()
            if not term.is_excluded:  # Of words that exclude each other, only the best is relevant.
                beaten = _places(self._collection.outranked(term.subject.id), rows)
                against[beaten] = np.maximum(against[beaten], _NOT_RELEVANT)
            against[holds], against[fails] = 0, np.inf
            return _Odds(against, doubts, _NO_ROWS if term.is_excluded else yes)
        with np.errstate(divide="ignore"):
            # What is excluded is left out for good, so no estimate may decide that.
            against = self._against(term.subject, rows, roughly and not term.is_excluded)
            return _Odds(1 / against if term.is_excluded else against)

    def _against(
        self, subject: FreeText | Filter | Like, rows: Rows, roughly: bool
    ) -> NDArray[np.floating]:
        collection = self._collection
        if isinstance(subject, Filter):
            return np.where(self._passes(subject)[rows], 0, np.inf)
        if isinstance(subject, Like):
            cosines = self._cosines(subject.image)[rows]
            least = collection.snapshot.backbones.constants.similarity.relevant_cosine
            return np.expm1(
                np.log(RELEVANT) / (least - 1) * np.maximum(1 - cosines, 0), dtype=float
            )
        language = collection.language
        assert language
        # A name such as Bella means nothing to the text encoder, so its learned score is used.
        uninformative = [word for word in subject.words if collection.trust(word.id) < 0.5]
        text = (
            " ".join(str(p) for p in subject.parts if p not in uninformative)
            if uninformative
            else subject.typed
        )
        if not isinstance(rows, slice):
            against = -language.log_odds_of(text, rows)
        else:
            against = -(
                language.estimates(text) if roughly else language.log_odds(text, is_searched=True)
            )
        np.exp(against, out=against)
        hint = f"“{text}” says little about how a picture looks."
        if language.is_meaningless(text) and hint not in self._query.hints:
            self._query.hints.append(hint)
        for word in uninformative:
            own = self._odds(Term(word), rows).against
            against = np.expm1(np.log1p(against, dtype=float) + np.log1p(own))
        for word in subject.words:
            against[_places(collection.rejecting(word.id), rows)] = np.inf
        return against


def labelled_files(collection: Collection) -> NDArray[np.bool_]:
    """Return a mask of the files to which people have given any word."""
    labelled = collection.showing(collection.snapshot.labels().with_words)
    return collection.videos.with_other_frames(labelled)


def _places(listed: NDArray[np.intp], rows: Rows) -> NDArray[np.intp]:
    """Return where the `listed` rows of the collection are among `rows`."""
    return listed if isinstance(rows, slice) else np.flatnonzero(np.isin(rows, listed))


def _either(one: _Odds, other: _Odds) -> _Odds:
    """Combine the odds of two terms that are joined by OR, treating them as independent."""
    with np.errstate(divide="ignore"):
        first, second = (np.log1p(1 / odds.against, dtype=np.float64) for odds in (one, other))
        against = 1 / np.expm1(first + second)
    return _Odds(against, np.minimum(one.doubts, other.doubts), np.union1d(one.human, other.human))
