import numpy as np

from annotate_dask.models.auto.word_order import word_order


def ranking(probabilities, frequencies, average_precisions):
    merits = word_order(
        np.array([probabilities]), np.array(frequencies), np.array(average_precisions)
    )
    return np.argsort(-merits[0]).tolist()


def test_likely_words_come_first_by_probability():
    assert ranking([0.45, 0.6, 0.9], [1, 2, 1000], [np.nan, 0.5, 0.9]) == [2, 1, 0]


def test_a_doubtful_rare_word_beats_a_doubtful_common_one():
    assert ranking([0.4, 0.2], [1000, 4], [0.5, 0.5]) == [1, 0]


def test_a_word_that_is_usually_sure_is_not_given_on_a_guess():
    assert ranking([0.2, 0.15], [50, 50], [0.9, 0.2]) == [1, 0]


def test_far_fetched_and_unseen_words_come_last():
    assert ranking([0.001, 0.005, 0.03, 0.1], [1, 1000, 20, 0], [np.nan, 1, 1, np.nan]) == [
        2,
        3,
        1,
        0,
    ]
