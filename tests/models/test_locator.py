"""Regions from keywords, on pictures of one thing on one of several backgrounds."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from annotate_dask.labels.shapes import Box
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.regions.guided_filter import GuidedFilter
from annotate_dask.models.regions.locator_training import N_PICTURES, _quota, fit_locator
from annotate_dask.models.regions.masks_and_boxes import Located, label_map, refine_to_pixels
from annotate_dask.models.regions.patch_grid import Patches, PatchGraph
from annotate_dask.numerics.sharded import Sharded
from harness import CONSTANTS, examples_of

N_THINGS, GRID = 3, (10, 12)
WITHOUT_LANGUAGE = CONSTANTS.model_copy(update={"language": None})
RNG = np.random.default_rng(0)
LOOKS, CONTEXTS = RNG.normal(size=(2, 8, 48))
GREY = np.full((60, 80, 3), 128, np.uint8)


def picture(thing, seed):
    """Its patches, and where the thing is. As with DINOv2, all patches know what it shows."""
    rng, inside = np.random.default_rng(seed), np.zeros(GRID, bool)
    top, left = rng.integers(1, 5, 2)
    inside[top : top + 5, left : left + 6] = True
    looks = (
        LOOKS[np.where(inside.ravel(), thing, rng.integers(N_THINGS, 8))] + 0.7 * CONTEXTS[thing]
    )
    return Patches((15 * rng.normal(looks, 0.3)).astype(np.int8), GRID), inside.ravel()


def fit(indicators, cuts=()):
    pictures = [picture(n % N_THINGS, n)[0] for n in range(len(indicators))]
    labels, parts = Labels.from_indicators(indicators), np.split(np.arange(len(indicators)), cuts)
    readers = [lambda rows, own=own: [pictures[own[row]] for row in rows] for own in parts]
    examples = [Examples(labels[rows], rows.astype(np.uint64), rows) for rows in parts]
    n_words, nothing = indicators.shape[1], np.zeros((0, 0), np.float32)
    names = np.zeros((n_words, 0), np.float32), np.zeros(n_words, np.float32), nothing
    return fit_locator(
        Sharded(readers), Sharded(examples), Sharded([pictures]), *names, WITHOUT_LANGUAGE
    )


def chances(locator, patches, words, probabilities):
    words = locator.words[np.array(words)]
    return locator.chances(
        PatchGraph(patches, locator.centre, WITHOUT_LANGUAGE), words, np.array(probabilities)
    )


ALL = np.eye(N_THINGS, dtype=int)[np.arange(30) % N_THINGS]
YES_ONLY = np.where(ALL[:, :1] & (np.arange(30) < 15)[:, None], 1, -1)


@pytest.mark.parametrize("indicators", [ALL, YES_ONLY], ids=["lists", "five yes answers"])
def test_a_thing_is_told_from_its_background(indicators):
    patches, inside = picture(0, 99)
    np.testing.assert_array_equal(chances(fit(indicators), patches, [0], [0.9]).argmax(1), inside)


def test_of_two_likely_words_the_right_one_takes_the_thing():
    patches, inside = picture(1, 99)
    found = chances(fit(ALL), patches, [0, 1], [0.5, 0.5]).argmax(axis=1)
    np.testing.assert_array_equal(found, 2 * inside)


def test_parts_do_not_matter():
    np.testing.assert_allclose(fit(ALL, [1, 7, 16]).words.looks, fit(ALL).words.looks, atol=1e-3)


def test_the_sample_is_bounded():
    examples = examples_of(np.eye(2, dtype=int)[[1] * 5 + [0] * 20_000])
    assert N_PICTURES / 2 < _quota(Sharded([examples]), examples.labels.counts()[0]) < N_PICTURES


def test_boundaries_move_to_the_edges_of_the_picture():
    left = np.broadcast_to(np.arange(8) < 4, (6, 8)).ravel()
    halves, preview = np.float32(np.column_stack([left, ~left])), GREY.copy()
    preview[:, 43:] = (30, 200, 90)
    for rgb, boundary in ((GREY, 40), (preview, 43)):
        labels = label_map(refine_to_pixels(halves, (6, 8), rgb), [0, 1], (60, 80))
        np.testing.assert_allclose((labels == 0).sum(axis=1), boundary, atol=1)


def test_guided_filter_keeps_a_linear_function_of_colour():
    rgb = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    values = (rgb @ [0.001, -0.002, 0.003]).astype(np.float32)
    np.testing.assert_allclose(GuidedFilter(rgb, 3, 1e-6)(values), values, atol=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (1, 320), (320, 2)])
def test_odd_previews(size):
    maps = refine_to_pixels(
        np.tile(np.float32([0.2, 0.8]), (48, 1)), (6, 8), np.zeros((*size, 3), np.uint8)
    )
    np.testing.assert_allclose(maps[1], np.full(size, 0.8), atol=1e-3)


def test_each_separate_object_gets_a_box_and_a_speck_none():
    maps = np.zeros((2, 50, 100), np.float32)
    maps[1, 5:25, 10:40], maps[1, 30:45, 60:80], maps[1, 48, 2] = 0.9, 0.6, 1
    maps[0] = 1 - maps[1]
    found = Located.of(maps, [3], np.full(4, 0.5), (50, 100))
    parts = [(Box.around(mask), round(found.confidence(3, mask), 2)) for mask in found.objects(3)]
    assert parts == [((10, 5, 30, 20), 0.45), ((60, 30, 20, 15), 0.3)]
    assert found.among(range(4)) == [3]
    assert Box.around(found.mask(3)) == (2, 5, 78, 44)
    assert replace(found, maps={}).chances(3).sum() == 901


def test_memory_of_a_large_map_does_not_grow_with_its_words():
    maps = np.random.default_rng(0).random((30, 60, 80), np.float32)
    tracemalloc.start()
    labels = label_map(maps, range(30), (1500, 2000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(np.unique(labels)) == 30
    assert peak < 10 * labels.size
