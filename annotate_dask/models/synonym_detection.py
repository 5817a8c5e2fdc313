"""Find pairs of words in a vocabulary that probably mean the same.

Two names for one thing have similar pictures, and a picture seldom has both names. The second test
separates synonyms such as `cow` and `cattle` from companions such as `polar` and `bear`. The more
similar the pictures are, the less similar the names need to be.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from annotate_dask.models.constants import (
    Constants,
)
from annotate_dask.numerics.arrays import Float32s, rows_at_once, unit_rows

#: The largest share of the rarer word's pictures that may have both words, unless the names are
#: clear synonyms.
MOST_TOGETHER = 0.2
#: The number of pictures that both words need to be paired on their pictures alone.
FEWEST_ALONE = 12
#: The fewest letters of a word in which typos are sought. Shorter words, such as `boat` and `goat`,
#: often differ by one letter and are unrelated.
SHORTEST_FOR_TYPOS = 5
#: Each word is compared with this many nearest words by name, and as many by pictures.
N_CANDIDATES = 4

Evidence = Literal["spelling", "meaning", "pictures"]


class WordPair(NamedTuple):
    """Two words that probably mean the same, by their numbers, and the evidence for that."""

    rarer: int
    commoner: int
    evidence: Evidence


def find_synonyms(
    names: Sequence[str],
    meanings: Float32s | None,
    present: sparse.csr_array,
    pictures: Float32s,
    constants: Constants,
) -> list[WordPair]:
    """Find for each word the commoner word that most probably means the same, if there is one.

    `meanings` has the names' text vectors, or is None without a text encoder. `present` is
    (n_pictures, n_words), and `pictures` has centred embeddings of unit length. The most convincing
    pair comes first.
    """
    counts, sums = present.sum(axis=0), present.T @ pictures
    # One photo with thousands of keywords has millions of pairs, too many for a dictionary.
    together = sparse.csr_array(present.T @ present)
    # A word's cohesion is the mean cosine between two of its pictures. No picture is paired with
    # itself, which would inflate the value for a word with few examples.
    cohesions = (np.square(sums).sum(axis=1) - counts) / np.maximum(counts * (counts - 1), 1)
    meanings = np.zeros((len(names), 1), np.float32) if meanings is None else unit_rows(meanings)
    spelled_alike = set(_spelled_alike(names))
    best: dict[int, tuple[float, WordPair]] = {}
    for pair in sorted({*spelled_alike, *_nearest(meanings), *_nearest(unit_rows(sums))}):
        a, b = sorted(pair, key=lambda word: (counts[word], -word))
        if not counts[a] or re.findall(r"\d+", names[a]) != re.findall(r"\d+", names[b]):
            continue
        both, meaning = together[a, b], float(meanings[a] @ meanings[b])
        between = (sums[a] @ sums[b] - both) / max(counts[a] * counts[b] - both, 1)
        own = np.maximum(cohesions[[a if counts[a] > 2 else b, b]], 0.01)
        similarity = min(float(between / np.sqrt(own.prod())), 1.0)
        evidence: Evidence
        if pair in spelled_alike and (
            similarity >= constants.similarity.merge_if_spelled_alike
            or _is_certain(names[a], names[b])
        ):
            evidence, merit = "spelling", 2 + similarity
        elif _mean_the_same(meaning, similarity, counts[a], both, constants):
            evidence, merit = "meaning", meaning + similarity
        elif (
            similarity >= constants.similarity.merge_on_pictures_alone
            and counts[a] >= FEWEST_ALONE
            and not both
        ):
            evidence, merit = "pictures", similarity
        else:
            continue
        if a not in best or merit > best[a][0]:
            best[a] = merit, WordPair(a, b, evidence)
    return [pair for _, pair in sorted(best.values(), reverse=True)]


def _mean_the_same(
    meaning: float, similarity: float, n_rarer: int, n_together: int, constants: Constants
) -> bool:
    """Tell whether two names are close enough in meaning to propose a merge.

    `meaning` is the cosine between the names. It must be higher if the `similarity` of the words'
    pictures is low, if the rarer word has few pictures, or if many pictures have both words.
    """
    if (language := constants.language) is None:
        return False
    shortfall = max(constants.similarity.merge_if_related - similarity, 0)
    needed = language.related_cosine + language.related_slope * shortfall + 0.4 / n_rarer
    are_apart = n_together <= MOST_TOGETHER * n_rarer
    return meaning >= needed and (are_apart or meaning >= language.synonym_cosine)


def _letters(name: str) -> str:
    bare = (c for c in unicodedata.normalize("NFKD", name.casefold()) if c.isalnum())
    return "".join(bare) or name


def _is_certain(first: str, second: str) -> bool:
    """Tell whether two names differ only in case, spaces, punctuation, accents or a final s."""
    return _letters(first).removesuffix("s") == _letters(second).removesuffix("s")


def _spelled_alike(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the pairs of word numbers whose names differ by a typo or a plural ending.

    Two names that are one typo apart become equal when each loses at most one letter.
    """
    by_form = defaultdict(list)
    for number, word in enumerate(map(_letters, names)):
        forms = {word, re.sub("(?<=..)s$", "", word), re.sub("(?<=...)es$", "", word)}
        forms.add(re.sub("(?<=...)ies$", "y", word))
        if len(word) >= SHORTEST_FOR_TYPOS:
            forms.update(word[:i] + word[i + 1 :] for i in range(len(word)))
        for form in forms:
            by_form[form].append(number)
    for numbers in by_form.values():
        yield from combinations(numbers, 2)


def _nearest(vectors: Float32s) -> Iterator[tuple[int, int]]:
    """Yield each row's number paired with those of its nearest rows, the lower number first."""
    n = min(N_CANDIDATES + 1, len(vectors))
    for start in range(0, len(vectors), step := rows_at_once(len(vectors), len(vectors))):
        cosines = vectors[start : start + step] @ vectors.T
        for word, others in enumerate(np.argpartition(-cosines, n - 1)[:, :n].tolist(), start):
            yield from ((min(word, other), max(word, other)) for other in others if other != word)
