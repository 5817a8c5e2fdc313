"""Rank a collection's files by a query, by similarity to a picture, or by both."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.search.filters import Filter
from annotate_dask.search.query import parse_query
from annotate_dask.search.scoring import ALL, LOWEST, Scorer, Scores, labelled_files
from annotate_dask.search.terms import FreeText
from annotate_dask.snapshot.collection import Collection, Hit

#: In a large collection, this many of a text's first hits are taken from the `N_RESCORED` files
#: with the best estimates.
MOST_QUICK_HITS, N_RESCORED = 640, 2048

Origin = Literal["human", "suggested"]


class Ranking:
    """The results of one search. A file's score is the probability that all clauses hold.

    People's labels count as certain, and the model only orders such files among themselves. A file
    that fails a filter, or probably has what is excluded, is left out. A video's frames are scored
    one by one, and the best stands for the video.

    In a large collection, the first hits of free text are found from estimates, and so may lack one
    that belongs among them. Their scores, the filters, the count and longer lists are always exact.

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

        self._n_rows = len(collection.files)
        self._scorer = Scorer(collection, self.query, similarity, origin and origin == "human")
        has_text = any(isinstance(subject, FreeText) for subject in self.query.subjects)
        self._is_slow = bool(has_text and language and language.needs_estimates)
        # Either way, the query's errors and hints come now.
        _ = self._scorer.scores(np.arange(1)) if self._is_slow else self._exact

    @property
    def count(self) -> int:
        """The number of files that are relevant, and not just the best of poor matches."""
        return len(self._exact.irrelevant) - int(np.count_nonzero(self._exact.irrelevant))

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
        if self._is_slow and offset + limit <= MOST_QUICK_HITS:
            scores, rescored = self._estimated
            if np.isin(rows := _best(scores, offset + limit, relevant), rescored).all():
                return self._hits(scores, rows[offset:])
        return self._hits(self._exact, _best(self._exact, offset + limit, relevant)[offset:])

    def relevant_urls(self, *, collapse: bool = False) -> list[str]:
        """Return the urls of all relevant files, best first. `collapse` is as for `hits`."""
        return [h.path for h in self.hits(max(self.count, 1), relevant=True, collapse=collapse)]

    def of(self, pictures: Sequence[str]) -> list[Hit]:
        """Return the hits for the files that show the `pictures`, wherever they rank."""
        chosen = self._collection.videos.with_other_frames(self._collection.showing(pictures))
        chosen[self._lesser_frames(self._exact)] = False
        return self._hits(self._exact, np.flatnonzero(chosen))

    @cached_property
    def _exact(self) -> Scores:
        return self._by_best_frames(self._scorer.scores(ALL))

    @cached_property
    def _estimated(self) -> tuple[Scores, NDArray[np.intp]]:
        """Estimates of all files' scores, and the rows of the best, whose scores are exact."""
        scores, chosen = self._scorer.scores(ALL, roughly=True), np.zeros(self._n_rows, bool)
        chosen[_best(scores, N_RESCORED, False)] = True
        rows = np.flatnonzero(self._collection.videos.with_other_frames(chosen))
        estimated: Any
        for estimated, exact in zip(scores, self._scorer.scores(rows), strict=True):
            estimated[rows] = exact
        return self._by_best_frames(scores), rows

    def _by_best_frames(self, scores: Scores) -> Scores:
        lesser = self._lesser_frames(scores)
        scores.log_scores[lesser], scores.irrelevant[lesser] = -np.inf, True
        return scores

    def _lesser_frames(self, scores: Scores) -> NDArray[np.intp]:
        videos = self._collection.videos
        if videos.n_files == self._n_rows:
            return np.empty(0, np.intp)
        return videos.lesser_frames(scores.irrelevant, -scores.log_scores, scores.doubts)

    def _hits(self, scores: Scores, rows: NDArray[np.intp]) -> list[Hit]:
        chances, relevant = np.exp(scores.log_scores[rows]), ~scores.irrelevant[rows]
        return self._collection.hits(rows, chances, scores.human[rows], relevant)


def browse(
    collection: Collection, limit: int, *, origin: Origin | None = None, offset: int = 0
) -> list[Hit]:
    """List the files in the order of their paths, for a page without a query.

    `origin` keeps only the files with people's keywords ("human"), or only those without.
    """
    rows = collection.by_path
    is_listed = (
        labelled_files(collection) == (origin == "human") if origin else np.ones(len(rows), bool)
    )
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


def _best(scores: Scores, n: int, relevant: bool) -> NDArray[np.intp]:
    """Return the rows of the `n` highest finite scores. Ties go by least doubt, and then by row.

    With `relevant`, poor matches are left out.
    """
    logs = (
        np.where(scores.irrelevant, -np.inf, scores.log_scores) if relevant else scores.log_scores
    )
    # The n-th best of any sample is a lower bound, which spares partitioning the rest.
    rows = np.flatnonzero(logs >= _nth_best(logs[:: max(1, len(logs) // (32 * n))], n))
    rows = rows[logs[rows] >= _nth_best(logs[rows], n)]
    return rows[np.lexsort((scores.doubts[rows], -logs[rows]))[:n]]


def _nth_best(logs: Float64s, n: int) -> float:
    return float(max(np.partition(logs, -n)[-n], LOWEST) if n <= len(logs) else LOWEST)
