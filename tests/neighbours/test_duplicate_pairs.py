from typing import NamedTuple

import numpy as np

from annotate_dask.neighbours import duplicate_pairs
from annotate_dask.neighbours.compared import Compared
from annotate_dask.numerics.sharded import Sharded, mix


class InMemory(NamedTuple):
    pictures: Compared
    is_new: np.ndarray

    def read(self):
        return self.pictures


def test_regions_find_the_pairs_with_a_new_picture_however_the_parts_are_cut(monkeypatch):
    monkeypatch.setattr(duplicate_pairs, "NEW_AT_ONCE", 100)
    monkeypatch.setattr(duplicate_pairs, "ROWS_PER_REGION", 400)
    rng, numbers = np.random.default_rng(0), np.arange(4000)
    # Random pairs are at a squared distance of 1, and the two of a couple at 0.04.
    couples = rng.normal(0, 1 / 8, (2000, 32)).repeat(2, axis=0) + rng.normal(0, 1 / 40, (4000, 32))
    embeddings = np.pad(couples, ((0, 0), (0, 1))).astype(np.float32)
    everyone = Compared(embeddings, mix(numbers, 0), numbers, numbers >= 1001)

    def pairs(n_parts):
        parts = (everyone.only(rows) for rows in np.array_split(rng.permutation(4000), n_parts))
        stored = Sharded(InMemory(own, own.is_new) for own in parts)
        found = np.vstack(duplicate_pairs.duplicate_pairs(stored, 4000, 2999, 0.08, seed=0))
        return set(map(tuple, np.sort(found).tolist()))

    found, expected = pairs(1), {(n, n + 1) for n in range(1000, 4000, 2)}
    assert found <= expected
    assert len(found) > 0.97 * len(expected)
    assert pairs(7) == found
