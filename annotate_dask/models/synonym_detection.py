"""Which words of a vocabulary are probably one word.

Two names for one thing have the same kind of pictures, and a picture seldom has both: that tells
`cow` and `cattle` from `polar` and `bear`. The surer the pictures, the less the names matter.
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

from annotate_dask.numerics.arrays import Float32s, rows_at_once, unit_rows

#: The cosine that two names need if their pictures are `SAME`, and how much more for less.
RELATED, SAME, TRADE = 0.5, 0.95, 3.0
#: Names that are this alike may both be on one picture. Others may on this share of the fewer's.
SYNONYMOUS, MOST_TOGETHER = 0.82, 0.2
#: What pictures must reach beside a near spelling, and beside a name that says nothing.
BESIDE_SPELLING, ALONE, FEWEST_ALONE = 0.6, 0.985, 12
#: `boat` and `goat` are no slip, and so are many other short words.
SHORTEST_SLIP = 5
N_CANDIDATES = 4

Evidence = Literal["spelling", "meaning", "pictures"]


class WordPair(NamedTuple):
    """`rarer` and `commoner` are the words' numbers."""

    rarer: int
    commoner: int
    evidence: Evidence


def same_words(
    names: Sequence[str], meanings: Float32s | None, present: sparse.csr_array, pictures: Float32s
) -> list[WordPair]:
    """Each word's best commoner partner, if it has one.

    `meanings` are the names' vectors, `present` is (n_pictures, n_words), and `pictures` are
    centred vectors of unit length.
    """
    counts, sums, together = (
        present.sum(axis=0),
        present.T @ pictures,
        (present.T @ present).todok(),
    )
    # Each is the mean cosine between two different pictures, which a few examples do not inflate.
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
        likeness = min(float(between / np.sqrt(own.prod())), 1.0)
        needed = RELATED + TRADE * max(SAME - likeness, 0) + 0.4 / counts[a]
        evidence: Evidence
        if pair in spelled_alike and (
            likeness >= BESIDE_SPELLING or _is_certain(names[a], names[b])
        ):
            evidence, merit = "spelling", 2 + likeness
        elif meaning >= needed and (both <= MOST_TOGETHER * counts[a] or meaning >= SYNONYMOUS):
            evidence, merit = "meaning", meaning + likeness
        elif likeness >= ALONE and counts[a] >= FEWEST_ALONE and not both:
            evidence, merit = "pictures", likeness
        else:
            continue
        if a not in best or merit > best[a][0]:
            best[a] = merit, WordPair(a, b, evidence)
    return [pair for _, pair in sorted(best.values(), reverse=True)]


def _letters(name: str) -> str:
    bare = (c for c in unicodedata.normalize("NFKD", name.casefold()) if c.isalnum())
    return "".join(bare) or name


def _is_certain(first: str, second: str) -> bool:
    """They differ in signs, accents or a plural's s alone."""
    return _letters(first).removesuffix("s") == _letters(second).removesuffix("s")


def _spelled_alike(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Words one slip apart become the same when each loses a letter. So do most plurals."""
    by_form = defaultdict(list)
    for number, word in enumerate(map(_letters, names)):
        forms = {word, re.sub("(?<=..)s$", "", word), re.sub("(?<=...)es$", "", word)}
        forms.add(re.sub("(?<=...)ies$", "y", word))
        if len(word) >= SHORTEST_SLIP:
            forms.update(word[:i] + word[i + 1 :] for i in range(len(word)))
        for form in forms:
            by_form[form].append(number)
    for numbers in by_form.values():
        yield from combinations(numbers, 2)


def _nearest(vectors: Float32s) -> Iterator[tuple[int, int]]:
    n = min(N_CANDIDATES + 1, len(vectors))
    for start in range(0, len(vectors), step := rows_at_once(len(vectors), len(vectors))):
        cosines = vectors[start : start + step] @ vectors.T
        for word, others in enumerate(np.argpartition(-cosines, n - 1)[:, :n].tolist(), start):
            yield from ((min(word, other), max(word, other)) for other in others if other != word)
