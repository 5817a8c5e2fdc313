import numpy as np
import pytest

from annotate_dask.models.auto.name_trust import fit_trusts
from harness import CONSTANTS, examples_of, in_parts

#: Words 0 to 2 have informative names, 3 an uninformative one, and 4 a misleading one. Word 5 has
#: no example, and word 6 gives every picture a keyword list.
TRUTH = (np.arange(200)[:, None] % 25 == np.arange(7)) & (np.arange(7) < 5) | (np.arange(7) == 6)
MATCHES = np.random.default_rng(0).normal(0.8, 0.8, TRUTH.shape) + TRUTH * [
    4.5,
    4.5,
    3.5,
    0,
    -3,
    0,
    0,
]


@pytest.mark.parametrize("n_parts", [1, 5])
def test_only_informative_names_and_those_without_examples_are_trusted(n_parts):
    wholes = MATCHES, examples_of(TRUTH.astype(int))
    parts = (in_parts(n_parts, 200, whole.__getitem__) for whole in wholes)
    assert fit_trusts(*parts, CONSTANTS.language)[:6].round().tolist() == [1, 1, 1, 0, 0, 1]
