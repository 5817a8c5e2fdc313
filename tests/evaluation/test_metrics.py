import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from annotate_dask.evaluation.region_metrics import confusion, pixel_figures
from annotate_dask.models.keyword_metrics import KeywordFigures, average_precision, break_even_point


def test_five_words_an_image_averaged_over_the_words_that_occur():
    scores = np.array([[7, 6, 5, 4, 3, 2, 1], [1, 6, 5, 4, 3, 2, 0]])
    truth = np.array([[1, 1, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 0]], bool)
    summary = KeywordFigures.of(scores, truth).summary()
    assert summary["precision"] == pytest.approx((1 + 0.5 + 0) / 3)
    assert summary["recall"] == pytest.approx((0.5 + 1 + 0) / 3)
    assert (summary["f1"], summary["n_plus"]) == (pytest.approx(0.5), 2)


def test_break_even_point():
    assert break_even_point(np.array([4, 3, 2, 1]), np.array([1, 0, 1, 0], bool)) == 0.5


@pytest.mark.parametrize("metric", [break_even_point, average_precision])
@pytest.mark.parametrize("truth", [[1, 0, 0, 0], [0, 0, 0, 1]])
def test_ties_favour_neither_the_answer_nor_the_order(metric, truth):
    assert metric(np.zeros(4), np.array(truth, bool)) == 0.25


def test_average_precision_matches_scikit_learn():
    rng = np.random.default_rng(0)
    scores, truth = rng.integers(20, size=200), rng.random(200) < 0.2
    assert average_precision(scores, truth) == pytest.approx(average_precision_score(truth, scores))


def test_pixel_figures_leave_out_unlabelled_pixels_and_absent_classes():
    mask, predicted = np.array([[0, 0, 1, 1, 1, 2]]), np.array([[1, 2, 1, 1, 2, 3]])
    assert pixel_figures(confusion(mask, predicted, 3)) == pytest.approx(
        {
            "pixel_accuracy": 2 / 4,
            "class_accuracy": (2 / 3 + 0) / 2,
            "miou": (2 / 3 + 0) / 2,
            "pixel_accuracy_with_unlabelled": 2 / 6,
        }
    )
