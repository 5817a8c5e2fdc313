"""Learning and calibrating from lists that leave words out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_expit
from sklearn.metrics import average_precision_score

from annotate_dask.models.auto.keyword_ridge import fit_keyword_ridge
from annotate_dask.models.calibration.partial_lists import fit_partial_calibration
from annotate_dask.models.calibration.probabilities import RULED_OUT, fit_calibration
from annotate_dask.models.labels import Examples
from annotate_dask.models.partial_labels import DENIED, UNKNOWN, UNLISTED, PartialLabels
from annotate_dask.numerics.sharded import Sharded
from harness import in_parts

RATES = np.linspace(0.2, 0.9, 8)


def partial(listed, has_list=True, denied=None, silence=UNLISTED):
    present, denied = (
        sparse.csr_array(np.float32(cells))
        for cells in (listed, listed * 0 if denied is None else denied)
    )
    silences = np.int8([[UNKNOWN], [silence]]).repeat(listed.shape[1], axis=1)
    return PartialLabels(present, denied, np.ones(len(listed), int) * has_list, silences)


def examples(labels):
    rows = np.arange(len(labels))
    return Sharded([Examples(labels.as_complete(), rows.astype(np.uint64), rows)])


@pytest.fixture(scope="module")
def thinned():
    """Scores that are too low by one, the truth, and the words that are listed."""
    rng = np.random.default_rng(0)
    log_odds = rng.normal(np.where(rng.random((3000, 8)) < 0.2, 3, -4), 1.5)
    truth = rng.random(log_odds.shape) < expit(log_odds)
    return log_expit(log_odds - 1), truth, truth & (rng.random(truth.shape) < RATES)


def outcome(calibration, log_scores, truth, precision=0.8):
    given = expit(calibration.log_odds(log_scores)) >= calibration.threshold(precision)
    return truth[given].mean(), given[truth].mean()


def test_each_words_listing_rate_and_quality_are_recovered(thinned):
    log_scores, truth, listed = thinned
    calibration = fit_partial_calibration(Sharded([log_scores]), Sharded([partial(listed)]))
    assert_allclose(calibration.listing_rates, RATES, atol=0.07)
    exact = average_precision_score(truth, log_scores, average=None)
    assert_allclose(calibration.average_precisions, exact, atol=0.08)


def test_the_precision_is_met_at_twice_the_recall_and_asking_for_less_gives_more(thinned):
    log_scores, truth, listed = thinned
    calibration = fit_partial_calibration(Sharded([log_scores]), Sharded([partial(listed)]))
    as_complete = fit_calibration(Sharded([log_scores]), examples(partial(listed)))
    precision, recall = outcome(calibration, log_scores, truth)
    assert precision > 0.8
    assert recall > max(0.85, 2 * outcome(as_complete, log_scores, truth)[1])
    assert calibration.threshold(0.5) < calibration.threshold(0.8) < calibration.threshold(0.97)


def test_the_cut_changes_nothing(thinned):
    log_scores, _, listed = thinned
    whole, cut = (
        fit_partial_calibration(
            *(in_parts(n, 3000, own.__getitem__) for own in (log_scores, partial(listed)))
        )
        for n in (1, 4)
    )
    assert_allclose(whole.log_odds(log_scores), cut.log_odds(log_scores), atol=1e-4)


def test_an_explicit_no_is_absent_also_on_a_picture_with_a_list(thinned):
    log_scores, _, listed = thinned
    labels = partial(listed, denied=~listed & (np.arange(8) == 0))
    calibration = fit_partial_calibration(Sharded([log_scores]), Sharded([labels]))
    among_the_best = expit(calibration.log_odds(log_scores))[log_scores[:, 0] > -0.2].mean(axis=0)
    assert among_the_best[0] == pytest.approx(RATES[0], abs=0.07)


def test_a_word_that_cannot_be_seen_fails_however_common(thinned):
    log_scores, _, listed = thinned
    at_random = np.random.default_rng(1).random(3000) < 0.4
    labels = partial(np.column_stack([listed[:, 1:], at_random]))
    calibration = fit_partial_calibration(Sharded([np.roll(log_scores, -1, 1)]), Sharded([labels]))
    assert calibration.failed.tolist() == [False] * 7 + [True]


def test_a_list_that_leaves_a_word_out_makes_it_less_likely_and_a_zero_rules_it_out(thinned):
    log_scores, _, listed = thinned
    calibration = fit_partial_calibration(Sharded([log_scores]), Sharded([partial(listed)]))
    nothing, even = np.zeros((2, 8), bool), np.zeros((2, 8))
    unlisted, unknown = calibration.adjust_for_unlisted(
        even, partial(nothing, np.array([True, False]))
    )
    assert_allclose(expit(unlisted), (1 - RATES) / (2 - RATES), atol=0.05)
    assert not unknown.any()
    assert (
        calibration.adjust_for_unlisted(even, partial(nothing, silence=DENIED)) == RULED_OUT
    ).all()


@pytest.fixture(scope="module")
def clusters():
    rng = np.random.default_rng(0)
    kinds = rng.integers(8, size=400)
    vectors = rng.normal(size=(8, 40))[kinds] + rng.normal(size=(400, 40))
    return np.float32(vectors), np.equal.outer(kinds, np.arange(8)), rng.random((400, 8))


def test_thinner_lists_choose_a_stronger_penalty(clusters):
    vectors, truth, lots = clusters
    penalties = [
        fit_keyword_ridge(Sharded([vectors]), examples(partial(listed)), seed=0, is_partial=True)[
            0
        ].penalty
        for listed in (truth, truth & (lots < 0.3))
    ]
    assert penalties[0] < penalties[1]


def test_unlabelled_pictures_keep_a_word_that_every_list_has_from_going_to_all(clusters):
    vectors, truth, lots = clusters
    listed = (truth & (lots < 0.3))[:, :1]
    labels = partial(listed, listed[:, 0])
    _, held_out = fit_keyword_ridge(Sharded([vectors]), examples(labels), seed=0, is_partial=True)
    calibration = fit_partial_calibration(held_out, Sharded([labels]))
    assert min(outcome(calibration, held_out.gather()[0], truth[:, :1])) > 0.8


def test_pictures_that_wait_for_keywords_score_as_high_as_new_ones(clusters):
    vectors, truth, _ = clusters
    has_list = np.arange(120) < 60
    labels = partial(truth[:120] & has_list[:, None], has_list)
    model, _ = fit_keyword_ridge(
        Sharded([vectors[:120]]), examples(labels), seed=0, is_partial=True
    )
    scores = np.exp(model.log_scores(vectors))
    waiting, new = (scores[rows][truth[rows]].mean() for rows in (slice(60, 120), slice(120, None)))
    assert waiting == pytest.approx(new, abs=0.05)
