"""Find the groups of similar photos that no word explains, so that a person can name them.

A sample of the pictures is clustered by average linkage, once for a snapshot. A word explains a
cluster if most of its pictures get the word, and if the word's pictures as a whole look like the
cluster. So "grass" does not explain the cows that stand on it, though nearly all of them have it.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.review.word_reach import WordReach

#: The mean cosine within a cluster exceeds that of a relevant hit for an example by this much.
TIGHTER = 0.1
#: A smaller cluster is too little to teach a word from. Near-duplicates count as one picture.
FEWEST_PICTURES = 4
#: The share of a cluster that a word must have, and the cosine between their mean pictures.
LEAST_SHARE, LEAST_COSINE = 0.5, 0.6
#: A large cluster draws the mean of its backdrop's word towards itself. So a word that is mostly
#: elsewhere also needs this cosine between the cluster and the mean of its other pictures.
LEAST_COSINE_ELSEWHERE = 0.25
MOST_SHOWN = 12


class UnexplainedGroup(NamedTuple):
    """A group of similar photos that no word explains.

    Attributes
    ----------
    size : its number of pictures.
    is_estimate : whether that number comes from a sample of a large collection.
    keywords : the words that most of its pictures get, but that are not particular to it.
    images, paths, pictures : the names, places and ids of some of them, the most typical first.
    """

    size: int
    is_estimate: bool
    keywords: list[str]
    images: list[str]
    paths: list[str]
    pictures: list[str]


class UnexplainedGroups:
    """The clusters of a collection's pictures, held against the words that those would get."""

    def __init__(self, reach: WordReach) -> None:
        self._reach, self._collection = reach, reach.collection

    def find(self) -> list[UnexplainedGroup]:
        """Return the groups that no word explains by now, the largest first."""
        if len(self._reach.sample) < FEWEST_PICTURES:
            return []
        words, vectors = self._reach.by_name(), self._vectors
        gets = np.array([own.in_sample for own in words.values()], bool).reshape(-1, len(vectors))
        scale, groups = len(self._reach.pictures) / len(vectors), []
        is_bare = np.asarray(~gets.any(axis=0))
        for whole in self._clusters:
            # Where most pictures have no word at all, the few that have one need no name.
            members = whole[is_bare[whole]] if is_bare[whole].mean() > LEAST_SHARE else whole
            is_common = gets[:, members].mean(axis=1) >= LEAST_SHARE
            if any(is_about(own, members, vectors) for own in gets[is_common]):
                continue
            centre = vectors[members].sum(axis=0)
            shown = members[np.argsort(-vectors[members] @ centre, kind="stable")[:MOST_SHOWN]]
            files = self._collection.files.take(self._reach.sample[shown]).to_pydict()
            common = [name for name, has in zip(words, is_common, strict=True) if has]
            named = files["image"], files["url"], files["picture"]
            groups.append(UnexplainedGroup(round(scale * len(members)), scale > 1, common, *named))
        return sorted(groups, key=lambda group: -group.size)

    @cached_property
    def _vectors(self) -> Float32s:
        return self._collection.similarity(for_new_words=True)[1][self._reach.sample]

    @cached_property
    def _clusters(self) -> list[NDArray[np.intp]]:
        """The places in the sample of each cluster's pictures, for the largest cluster first."""
        snapshot = self._collection.snapshot
        least = snapshot.backbones.constants.similarity.relevant_cosine + TIGHTER
        pictures = self._collection.files["picture"].take(self._reach.sample).to_pylist()
        shots = snapshot.catalogue.locate(pictures).set_index("picture").group[pictures]
        shots = pd.factorize(shots.fillna(shots.index.to_series()))[0]
        clusters = cluster(self._vectors, least)
        return [own for own in clusters if len(set(shots[own])) >= FEWEST_PICTURES]


def is_about(has_word: NDArray[np.bool_], members: NDArray[np.intp], vectors: Float32s) -> bool:
    """Tell whether a word that most `members` of a cluster have is particular to such pictures."""
    elsewhere = has_word.copy()
    elsewhere[members] = False
    sums = np.array([vectors[rows].sum(axis=0) for rows in (members, has_word, elsewhere)])
    centre, of_all, of_others = unit_rows(sums)
    is_mostly_here = 2 * elsewhere.sum() <= has_word.sum()
    return bool(
        of_all @ centre >= LEAST_COSINE
        and (is_mostly_here or of_others @ centre >= LEAST_COSINE_ELSEWHERE)
    )


def cluster(vectors: Float32s, least_cosine: float) -> list[NDArray[np.intp]]:
    """Return the rows of each cluster of unit `vectors`, for the largest cluster first.

    Two clusters are joined as long as the mean cosine between their rows is `least_cosine` or more.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    distances = squareform(np.maximum(1 - vectors @ vectors.T, 0), checks=False)
    numbers = fcluster(linkage(distances, "average"), 1 - least_cosine, "distance")
    clusters = (np.flatnonzero(numbers == number) for number in np.unique(numbers))
    return sorted(clusters, key=len, reverse=True)
