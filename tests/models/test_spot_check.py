import numpy as np
import pytest
from scipy.special import expit

from annotate_dask.models.calibration.spot_check_posterior import Posterior, draw_questions


def checks(bias, n_draws):
    """Of a model whose log-odds are too high by `bias`."""
    rng = np.random.default_rng(0)
    margins = rng.normal(np.where(rng.random(20_000) < 0.08, 1, -6), 2)
    truth = rng.random(len(margins)) < expit(margins - bias)
    for _ in range(n_draws):
        asked, answers = draw_questions(margins, 100, rng), np.zeros(len(margins), np.int8)
        answers[asked] = np.where(truth[asked], 1, -1)
        yield margins, truth, Posterior(margins, answers, 0.5)


def actual(margins, truth, outcome):
    given = margins >= outcome.margin
    return truth[given].mean(), given[truth].mean()


def test_a_model_that_boasts_is_corrected_and_the_intervals_hold():
    precisions, holds = [], []
    for margins, truth, posterior in checks(1.5, 20):
        corrected = posterior.corrected(0.8, 0.5)
        precisions.append(actual(margins, truth, corrected)[0])
        for outcome in (posterior.uncorrected, corrected):
            pairs = zip(outcome[1:], actual(margins, truth, outcome), strict=True)
            holds += [estimate.low <= value <= estimate.high for estimate, value in pairs]
    assert actual(margins, truth, posterior.uncorrected)[0] < 0.65
    assert np.median(precisions) == pytest.approx(0.8, abs=0.05)
    assert 0.8 <= np.mean(holds) < 1


def test_a_shy_model_is_allowed_more():
    assert all(posterior.corrected(0.8, 0.5).margin < -0.5 for *_, posterior in checks(-2, 3))


def test_with_every_pair_answered_there_is_no_doubt_left():
    margins, answers = np.array([2.0, 1, 0, 0.5, -1, -3]), np.int8([1, 1, 1, -1, 1, -1])
    assert Posterior(margins, answers, 0.5).uncorrected[1:] == ((0.75,) * 3, (0.75,) * 3)


def test_if_no_threshold_is_precise_enough_nothing_is_suggested():
    posterior = Posterior(np.linspace(-1, 1, 50), np.full(50, -1, np.int8), 0.5)
    assert posterior.corrected(0.8, 0.5) == (np.inf, None, None)


@pytest.mark.parametrize(
    ("n_suggested", "n_missed", "expected"),
    [(500, 500, (60, 40)), (10, 500, (10, 90)), (500, 5, (95, 5)), (3, 0, (3, 0))],
)
def test_the_questions_are_shared_between_suggestions_and_near_misses(
    n_suggested, n_missed, expected
):
    margins = np.repeat([1.0, -1.0], [n_suggested, n_missed])
    asked = margins[np.unique(draw_questions(margins, 100, np.random.default_rng(0)))]
    assert (np.sum(asked > 0), np.sum(asked < 0)) == expected
