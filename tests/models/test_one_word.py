import numpy as np
import pytest

from annotate_dask.models.auto.single_word import correct_word, learn_word, trust_in_name
from annotate_dask.numerics.arrays import unit_rows
from harness import CONSTANTS

RNG = np.random.default_rng(0)
KINDS = RNG.integers(15, size=600)
VECTORS = unit_rows(np.float32(RNG.normal(size=(15, 128))[KINDS] + RNG.normal(size=(600, 128))))
NOISE = np.float32(RNG.normal(size=600))
NAMES = {"none": None, "idle": NOISE - 4, "telling": NOISE + np.float32(5 * (KINDS == 0) - 4)}


def yes_to(n):
    answers = np.zeros(600, np.int8)
    answers[np.flatnonzero(KINDS == 0)[:n]] = 1
    return answers


@pytest.mark.parametrize("n", [3, 6, 25])
@pytest.mark.parametrize("name", NAMES)
def test_a_word_is_learned_from_yes_answers_alone(name, n):
    given = (
        learn_word(VECTORS, yes_to(n), NAMES[name], CONSTANTS).log_odds(VECTORS, NAMES[name]) > 0
    )
    # Three examples and no useful name are too little to be sure of most pictures.
    assert given[KINDS == 0].mean() > (0.8 if n > 3 or name == "telling" else 0.4)
    assert given[KINDS != 0].sum() <= 3


def test_a_name_is_trusted_as_far_as_it_picks_the_examples():
    assert [trust_in_name(by_name, yes_to(6), CONSTANTS) for by_name in NAMES.values()] == [0, 0, 1]


def test_yes_answers_raise_what_is_like_them_and_leave_the_rest():
    earlier = NOISE - 3
    rise = correct_word(VECTORS, yes_to(16), earlier).log_odds(VECTORS, earlier) - earlier
    assert rise[KINDS == 0].mean() > 3
    assert abs(rise[KINDS != 0].mean()) < 0.7


@pytest.mark.parametrize("n", [1, 4, 10])
def test_refusing_lookalikes_leaves_the_word_on_the_others(n):
    earlier, answers = NOISE + np.float32(np.where(KINDS == 0, 3, -5)), np.zeros(600, np.int8)
    answers[np.flatnonzero(KINDS == 0)[:n]] = -1
    rest = (KINDS == 0) & (answers == 0)
    given = correct_word(VECTORS, answers, earlier).log_odds(VECTORS, earlier) > 0
    assert given[rest].mean() > 0.95


def test_no_answers_part_two_kinds_that_were_taken_for_one():
    earlier, answers = np.float32(np.where(KINDS < 2, 2, -5)), yes_to(4)
    answers[np.flatnonzero(KINDS == 1)[:8]] = -1
    given = correct_word(VECTORS, answers, earlier).log_odds(VECTORS, earlier) > 0
    assert (given == (KINDS == 0)).mean() > 0.98
