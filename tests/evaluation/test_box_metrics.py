from dataclasses import replace

import pytest

from annotate_dask.evaluation.box_metrics import box_figures, match_boxes
from annotate_dask.labels.shapes import Shape


def box(x, score=1.0, word=0, width=10, **fields):
    shape = Shape.from_box("", (x, 0, width, 10), (10, 200))
    return replace(shape, word=word, score=score, **fields)


def test_each_true_box_is_found_once_and_from_half_of_the_union():
    # Right, a repeat, an IoU of 0.43, and in the next picture an IoU of 0.54.
    first = match_boxes([box(0), box(20), box(40)], [box(1, 0.9), box(0, 0.8), box(24, 0.7)])
    second = match_boxes([box(0)], [box(3, 0.6), box(0, word=1)])
    figures = box_figures(first + second)
    assert list(figures) == [0]
    assert figures[0] == pytest.approx((4, 4, 0.5, 0.5, 0.5, (1 + 2 / 4) / 4))


def test_crowds_and_words_without_known_boxes_do_not_count():
    true = [box(0), box(50, width=100, is_crowd=True), box(20, word=1)]
    matches = match_boxes(true, [box(0), box(60), box(90, word=1)], unknown={1})
    assert box_figures(matches) == {0: (1, 1, 1, 1, 1, 1)}


def test_a_word_without_any_found_box_scores_zero():
    assert box_figures(match_boxes([box(0)], [])) == {0: (1, 0, 0, 0, 0, 0)}
