"""The record for a part of a picture keeps its place when it is stored, turned or scaled."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from annotate_dask.images.orientation import ORIENTATIONS, oriented
from annotate_dask.labels.shape_merge import with_outlines
from annotate_dask.labels.shapes import Box, Shape

SIZE = (20, 30)
RAGGED = np.zeros(SIZE, bool)
RAGGED[2:9, 4:7] = RAGGED[7:9, 4:15] = RAGGED[12, 20] = True
SHAPES = {
    "box": Shape.from_box("cow", (3.25, 2.1, 10.5, 6.2), SIZE),
    "outline": Shape.from_outline("cow", [(2, 3, 12, 3, 12, 5, 6, 5, 6, 9, 2, 9)], SIZE),
    "mask": Shape.from_mask(-1, "cow", 1, RAGGED),
    "spot": Shape.from_spot("cow", (5.5, 17.5), SIZE),
}
each_kind = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


@pytest.mark.parametrize(
    ("kind", "n_pixels"), [("box", 11 * 6), ("outline", 36), ("mask", 38), ("spot", 1)]
)
def test_a_shape_has_the_pixels_whose_centres_it_covers(kind, n_pixels):
    assert SHAPES[kind].mask().sum() == n_pixels


def test_a_mask_keeps_every_pixel():
    np.testing.assert_array_equal(SHAPES["mask"].mask(), RAGGED)


def test_a_box_that_reaches_past_the_edge_is_kept_whole_but_has_only_the_pixels_inside():
    shape = Shape.from_box("cow", (-2, 18, 5, 9), SIZE)
    assert shape.box == Box(-2, 18, 5, 9)
    assert shape.inside.shape == (2, 3)


@each_kind
def test_a_stored_shape_comes_back_unchanged(shape):
    stored = Shape.from_geometry("cow", shape.kind, shape.geometry())
    assert stored.box == shape.box
    np.testing.assert_array_equal(stored.mask(), shape.mask())


@each_kind
def test_a_shape_turns_as_its_pixels_do(shape):
    for orientation in ORIENTATIONS:
        expected = oriented(Image.fromarray(shape.mask()), orientation)
        np.testing.assert_array_equal(shape.turned(orientation).mask(), expected)


@pytest.mark.parametrize("kind", ["outline", "mask"])
def test_a_shape_is_scaled_with_its_picture(kind):
    expected = SHAPES[kind].mask().repeat(2, axis=0).repeat(3, axis=1)
    np.testing.assert_array_equal(SHAPES[kind].resized((40, 90)).mask(), expected)


def test_a_label_map_shows_peoples_outlines_and_nothing_beyond_complete_shapes():
    by_model = np.array([[1, 1, 1, 1], [2, 2, 2, 2], [3, 3, 3, 3]], np.uint16)
    box = replace(Shape.from_box("a", (0, 0, 2, 1), (3, 4)), word=0, is_complete=True)
    mask = Shape.from_mask(1, "b", 1, np.arange(12).reshape(3, 4) == 11)
    found = with_outlines(by_model, [box, mask])
    assert found.tolist() == [[1, 1, 0, 0], [2, 2, 2, 2], [3, 3, 3, 2]]
