"""Probabilities within a group of words that exclude each other, and finding such groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

from annotate_dask.models.exclusive_words import (
    THRESHOLDS,
    Totals,
    find_groups,
    fit_group,
    joint_log_odds,
    precisions_of_best,
)


def joint(log_odds, sharpness=1, offset=0):
    return joint_log_odds(log_odds, Totals.of(log_odds, sharpness), sharpness, offset)


def test_unfitted_probabilities_are_those_of_independent_words_of_which_one_at_most_is_present():
    odds = np.array([[4, 2, 1], [1e-3, 1e9, 1e-9]])
    assert_allclose(expit(joint(np.log(odds))), odds / (1 + odds.sum(axis=1, keepdims=True)))


def test_the_fit_finds_the_sharpness_and_offset_and_promises_the_true_precision():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-3, 1.5, (6000, 8))
    has_any = rng.random(6000) < expit(logsumexp(log_odds, axis=1) + 1.5)
    targets = rng.multinomial(1, softmax(2 * log_odds, axis=1)) * has_any[:, None] * 1.0
    sharpness, offset = fit_group(log_odds[:3000], targets[:3000])
    assert (sharpness, offset) == pytest.approx((2, 1.5), abs=0.15)

    fitted = joint(log_odds, sharpness, offset)
    threshold = THRESHOLDS[(precisions_of_best(fitted[:3000], targets[:3000]) >= 0.8).argmax()]
    assert 0.78 < targets[3000:][expit(fitted[3000:]) >= threshold].mean() < 0.86


def groups_in(*columns):
    present = sparse.csr_array(np.column_stack(columns).astype(np.float32))
    return sorted(find_groups(present, range(present.shape[1])))


def test_species_and_grades_are_found_as_two_groups():
    rng = np.random.default_rng(0)
    species, grades = (np.eye(n)[rng.integers(n, size=90)] for n in (6, 3))
    assert groups_in(species, grades, rng.random(90) < 0.3) == [[0, 1, 2, 3, 4, 5], [6, 7, 8]]


def test_the_kinds_of_a_common_word_are_a_group_among_other_photos():
    rng = np.random.default_rng(0)
    is_bird = np.arange(400) < 60
    species = np.eye(4)[rng.integers(4, size=400)] * is_bird[:, None]
    assert groups_in(is_bird, species, rng.random((400, 5)) < 0.4) == [[1, 2, 3, 4]]


def test_words_that_miss_each_other_by_chance_are_no_group():
    assert groups_in(np.eye(2)[[0, 0, 0, 1, 1]]) == []
    assert groups_in(np.random.default_rng(0).random((300, 80)) < 0.03) == []
