"""Rank a collection's files by a query, by similarity to a picture, or by both."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.search.filters import Filter
from annotate_dask.search.query import parse_query
from annotate_dask.search.terms import FreeText, KnownWord, Like, Subject, Term
from annotate_dask.snapshot.collection import Collection, Hit

#: A file is relevant if each clause of the query is at least this likely.
RELEVANT = 0.3
_NOT_RELEVANT = 1.001 * (1 / RELEVANT - 1)
_LAST = np.finfo(float).min
_NO_ROWS = np.empty(0, np.intp)

Origin = Literal["human", "suggested"]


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


class Ranking:
    """The results of one search. A file's score is the probability that all clauses hold.

    People's labels count as certain, and the model only orders such files among themselves. A file
    that fails a filter, or probably has what is excluded, is left out. A video's frames are scored
    one by one, and the best stands for the video.

    Parameters
    ----------
    text : the query.
    similarity : each file's cosine similarity to an example picture. Scores fall with the distance
        from that picture.
    origin : keeps only the files that match by people's keywords, or only those that do not.
    """

    def __init__(
        self,
        collection: Collection,
        text: str,
        *,
        similarity: Float32s | None = None,
        origin: Origin | None = None,
    ) -> None:
        collection.snapshot.require_store()
        self._collection, language = collection, collection.language
        try:
            self.query = parse_query(text, collection.searchable_words(), language)
        except InputError:
            if collection.searchable_words() or language or ":" in text:
                raise
            raise no_index(collection) from None
        if not self.query.clauses and similarity is None:
            raise InputError("the query is empty: give a word, or a picture with --like")
        has_filter = any(isinstance(subject, Filter) for subject in self.query.subjects)
        if has_filter and collection.snapshot.manifest.is_outdated:
            from annotate_storage.migrations.manifests import hints_on_filters

            self.query.hints.extend(hints_on_filters(collection.snapshot.manifest))

        n_files, n_wanted = len(collection.files), 0
        log_scores, self._doubts = np.zeros(n_files), np.zeros(n_files, np.float32)
        left_out, self._irrelevant = np.zeros((2, n_files), bool)
        n_human = np.zeros(n_files, np.int16)
        for clause in self.query.clauses:
            if (passes := self._passing(clause)) is not None:
                left_out |= ~passes
                continue
            against, doubts, human = reduce(_either, map(self._odds, clause))
            if all(term.is_excluded or isinstance(term.subject, Filter) for term in clause):
                left_out |= against > 1
            else:
                n_wanted += 1
                n_human[human] += 1
                self._irrelevant |= against > 1 / RELEVANT - 1
                if all(self._is_a_fact(term.subject) for term in clause):
                    left_out |= against > 1
            self._doubts += doubts
            log_scores -= np.log1p(against, out=against)
        if similarity is not None:
            constants = collection.snapshot.backbones.constants.similarity
            log_scores += constants.search_weight * np.minimum(similarity - 1, 0)
            self._irrelevant |= (similarity < constants.relevant_cosine) & (not n_wanted)
        elif self.query.only_filters:
            self._doubts[collection.by_path] = np.arange(n_files)
        self._human = (n_human == n_wanted) & bool(n_wanted)
        if origin:
            left_out |= (self._human if n_wanted else _labelled(collection)) != (origin == "human")
        self._irrelevant |= left_out
        self._log_scores = np.maximum(log_scores, _LAST, out=log_scores)
        self._log_scores[left_out] = -np.inf
        lesser = collection.videos.lesser_frames(self._irrelevant, -log_scores, self._doubts)
        self._log_scores[lesser], self._irrelevant[lesser], self._lesser_frames = (
            -np.inf,
            True,
            lesser,
        )

    @property
    def count(self) -> int:
        """The number of files that are relevant, and not just the best of poor matches."""
        return len(self._irrelevant) - int(np.count_nonzero(self._irrelevant))

    def hits(
        self, limit: int, offset: int = 0, *, relevant: bool = False, collapse: bool = False
    ) -> list[Hit]:
        """Return the best `limit` files after the first `offset`.

        `relevant` leaves out poor matches. `collapse` keeps only the best of each group of
        duplicates.
        """
        if collapse:
            from annotate_dask.search import duplicates

            # The same hits are collapsed for every page, or pages would overlap.
            most = duplicates.HITS_TO_COLLAPSE
            best = self.hits(most + offset + limit, relevant=relevant)
            kept = duplicates.collapse(self._collection.snapshot, best[:most]) + best[most:]
            return kept[offset : offset + limit]
        log_scores = (
            np.where(self._irrelevant, -np.inf, self._log_scores) if relevant else self._log_scores
        )
        return self._hits(_best(log_scores, self._doubts, offset + limit)[offset:])

    def relevant_urls(self, *, collapse: bool = False) -> list[str]:
        """Return the urls of all relevant files, best first. `collapse` is as for `hits`."""
        return [h.path for h in self.hits(max(self.count, 1), relevant=True, collapse=collapse)]

    def of(self, pictures: Sequence[str]) -> list[Hit]:
        """Return the hits for the files that show the `pictures`, wherever they rank."""
        chosen = self._collection.videos.with_other_frames(self._collection.showing(pictures))
        chosen[self._lesser_frames] = False
        return self._hits(np.flatnonzero(chosen))

    def _hits(self, rows: NDArray[np.intp]) -> list[Hit]:
        scores, relevant = np.exp(self._log_scores[rows]), ~self._irrelevant[rows]
        return self._collection.hits(rows, scores, self._human[rows], relevant)

    def _passing(self, clause: Sequence[Term]) -> NDArray[np.bool_] | None:
        """Return the files that pass a clause of filters alone, or None for any other clause.

        Such a clause needs no odds, which take far longer to compute.
        """
        filters = [(t.subject, t.is_excluded) for t in clause if isinstance(t.subject, Filter)]
        if len(filters) < len(clause):
            return None
        details = self._collection.details
        return reduce(np.logical_or, (own.passes(details) ^ is_not for own, is_not in filters))

    def _is_a_fact(self, subject: Subject) -> bool:
        """Return whether a query term is true or false of a file, without any model's probability.

        That holds for filters and for search-only words.
        """
        if isinstance(subject, KnownWord):
            return self._collection.is_search_only(subject.id)
        return isinstance(subject, Filter)

    def _odds(self, term: Term) -> _Odds:
        if isinstance(term.subject, KnownWord):
            log_odds, yes, no = self._collection.word_scores(term.subject.id)
            holds, fails = (no, yes) if term.is_excluded else (yes, no)
            # Faster than working in logarithms. The log-odds are bounded, so nothing overflows.
            doubts = np.exp(log_odds if term.is_excluded else -log_odds)
            against = doubts.copy()
            if not term.is_excluded:  # Of words that exclude each other, only the best is relevant.
                rows = self._collection.outranked(term.subject.id)
                against[rows] = np.maximum(against[rows], _NOT_RELEVANT)
            against[holds], against[fails] = 0, np.inf
            return _Odds(against, doubts, _NO_ROWS if term.is_excluded else yes)
        with np.errstate(divide="ignore"):
            against = self._against(term.subject)
            return _Odds(1 / against if term.is_excluded else against)

    def _against(self, subject: FreeText | Filter | Like) -> NDArray[np.floating]:
        collection = self._collection
        if isinstance(subject, Filter):
            return np.where(subject.passes(collection.details), 0, np.inf)
        if isinstance(subject, Like):
            cosines = collection.similarity_to(collection.picture_named(subject.image))
            least = collection.snapshot.backbones.constants.similarity.relevant_cosine
            return np.expm1(
                np.log(RELEVANT) / (least - 1) * np.maximum(1 - cosines, 0), dtype=float
            )
        assert collection.language
        # A name such as Bella means nothing to the text encoder, so its learned score is used.
        uninformative = [word for word in subject.words if collection.trust(word.id) < 0.5]
        text = (
            " ".join(str(p) for p in subject.parts if p not in uninformative)
            if uninformative
            else subject.typed
        )
        against = np.exp(-collection.language.log_odds(text, is_searched=True))
        if collection.language.is_meaningless(text):
            self.query.hints.append(f"“{text}” says little about how a picture looks.")
        for word in uninformative:
            own = self._odds(Term(word)).against
            against = np.expm1(np.log1p(against, dtype=float) + np.log1p(own))
        for word in subject.words:
            against[collection.word_scores(word.id).rejected] = np.inf
        return against


def browse(
    collection: Collection, limit: int, *, origin: Origin | None = None, offset: int = 0
) -> list[Hit]:
    """List the files in the order of their paths, for a page without a query.

    `origin` keeps only the files with people's keywords ("human"), or only those without.
    """
    rows = collection.by_path
    is_listed = _labelled(collection) == (origin == "human") if origin else np.ones(len(rows), bool)
    is_listed[collection.videos.lesser_frames()] = False
    rows = rows[is_listed[rows]]
    rows = rows[offset : offset + limit]
    return collection.hits(rows, np.ones(len(rows)), False)


def search_stored(
    collection: Collection, text: str, like: str | None = None, origin: Origin | None = None
) -> Ranking:
    """Rank by a query, and by similarity to the stored picture `like`. No image file is read."""
    similarity = collection.similarity_to(collection.picture_named(like)) if like else None
    return Ranking(collection, text, similarity=similarity, origin=origin)


def similarity_to(collection: Collection, image: str) -> Float32s:
    """Return each file's cosine similarity to `image`, a file or the name of a stored image."""
    from annotate_dask.snapshot.pictures import picture_batch

    if collection.index is None:
        raise no_index(collection)
    with picture_batch(collection.snapshot, image) as batch:
        similarity, directions = collection.similarity()
        return directions @ similarity.directions(batch)[0]


def no_index(collection: Collection) -> InputError:
    """Make the error for a store without a search index, which says how to get one."""
    location, has_model = collection.snapshot.store.location, collection.snapshot.manifest.models
    advice = "`annotate tag SOURCE`" if has_model else "`annotate run` on images with keywords"
    return InputError(f"{location} has no search index yet: {advice} makes one")


def _either(one: _Odds, other: _Odds) -> _Odds:
    """Combine the odds of two terms that are joined by OR, treating them as independent."""
    with np.errstate(divide="ignore"):
        first, second = (np.log1p(1 / odds.against, dtype=np.float64) for odds in (one, other))
        against = 1 / np.expm1(first + second)
    return _Odds(against, np.minimum(one.doubts, other.doubts), np.union1d(one.human, other.human))


def _best(log_scores: Float64s, doubts: Float32s, n: int) -> NDArray[np.intp]:
    """Return the rows of the `n` highest finite scores. Ties go by least doubt, and then by row."""
    # The n-th best of any sample is a lower bound, which spares partitioning the rest.
    sample = log_scores[:: max(1, len(log_scores) // (256 * n))]
    bound = np.partition(sample, -n)[-n] if n <= len(sample) else -np.inf
    rows = np.flatnonzero(log_scores >= max(bound, _LAST))
    return rows[np.lexsort((doubts[rows], -log_scores[rows]))[:n]]


def _labelled(collection: Collection) -> NDArray[np.bool_]:
    labelled = collection.showing(collection.snapshot.labels().with_words)
    return collection.videos.with_other_frames(labelled)
