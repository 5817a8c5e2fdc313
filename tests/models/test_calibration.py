import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit
from sklearn.metrics import average_precision_score

from annotate_dask.models.calibration.probabilities import fit_calibration
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.numerics.sharded import Sharded


def overconfident_model(n, seed):
    """Log scores, the true probabilities, and labels drawn from those."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(np.linspace(-6, 0, 8), 3, (n, 8))
    truth = rng.random(log_odds.shape) < expit(log_odds)
    return log_expit(1.4 * log_odds + np.linspace(2, 0, 8)), expit(log_odds), truth


def calibrate(log_scores, indicators, n_parts=1):
    # One more word, unknown throughout, keeps a row of zeros from reading as unlabelled.
    labels = Labels.from_indicators(np.column_stack([indicators, np.full(len(indicators), -1)]))
    labels = Labels(labels.present[:, :-1], labels.complete, labels.rejected[:, :-1])
    rows = np.arange(len(labels))
    examples = Examples(labels, rows.astype(np.uint64), rows)
    parts = np.array_split(rows, n_parts)
    return fit_calibration(
        Sharded(log_scores[part] for part in parts), Sharded(examples[part] for part in parts)
    )


@pytest.fixture(scope="module")
def calibration():
    log_scores, _, truth = overconfident_model(6000, seed=0)
    return calibrate(log_scores, truth)


def test_probabilities_match_frequencies(calibration):
    log_scores, _, truth = overconfident_model(20000, seed=1)
    probabilities = expit(calibration.log_odds(log_scores))
    bands = np.digitize(probabilities, [0.02, 0.1, 0.3, 0.5, 0.7, 0.9])
    for band in range(7):
        inside = bands == band
        assert probabilities[inside].mean() == pytest.approx(truth[inside].mean(), abs=0.02)


@pytest.mark.parametrize("precision", [0.85, 0.9, 0.95])
def test_threshold_gives_the_asked_precision(calibration, precision):
    log_scores, _, truth = overconfident_model(20000, seed=1)
    given = expit(calibration.log_odds(log_scores)) >= calibration.threshold(precision)
    assert truth[given].mean() == pytest.approx(precision, abs=0.015)


def test_average_precisions_match_the_exact_ones(calibration):
    log_scores, _, truth = overconfident_model(6000, seed=0)
    exact = average_precision_score(truth, log_scores, average=None)
    assert_allclose(calibration.average_precisions, exact, atol=0.015)


def test_one_part_or_many(calibration):
    log_scores, _, truth = overconfident_model(6000, seed=0)
    many = calibrate(log_scores, truth, n_parts=7)
    assert_allclose(many.log_odds(log_scores), calibration.log_odds(log_scores), atol=1e-4)


def test_unknown_labels_are_not_taken_as_absent():
    log_scores, expected, truth = overconfident_model(6000, seed=0)
    hidden = np.random.default_rng(2).random(truth.shape) < 0.5
    calibration = calibrate(log_scores, np.where(hidden, -1, truth))
    assert np.abs(expit(calibration.log_odds(log_scores)) - expected).mean() < 0.02


def test_a_handful_of_misses_does_not_silence_the_model():
    indicators = np.array([[1, 0], [1, 0], [0, 1], [0, 0], [0, 0]])
    calibration = calibrate(np.log(np.where(indicators, 0.02, 0.03)), indicators)
    assert (expit(calibration.log_odds(np.log([[0.95, 0.95]]))) > 0.8).all()
    assert np.isnan(calibration.average_precisions).tolist() == [False, True]
