"""Regions from keywords and from shapes, on pictures of one thing on one of several backgrounds."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from annotate_dask.annotators.drawn_shapes import marks_of
from annotate_dask.labels.shapes import Box, Shape
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.regions.drawn_words import fit_drawn_word
from annotate_dask.models.regions.guided_filter import GuidedFilter
from annotate_dask.models.regions.locator import Locator, Picture
from annotate_dask.models.regions.masks_and_boxes import Located, label_map, refine_to_pixels
from annotate_dask.models.regions.objects import overlaps
from annotate_dask.models.regions.patch_grid import Patches
from annotate_dask.models.regions.patch_model import Words, with_background
from annotate_dask.models.regions.patch_space import PatchSpace
from annotate_dask.models.regions.prototypes import N_PICTURES, _quota, fit_patch_model
from annotate_dask.models.regions.trimming import trimmed
from annotate_dask.numerics.sharded import Sharded
from harness import CONSTANTS, examples_of

N_THINGS, GRID = 3, (10, 12)
WITHOUT_LANGUAGE = CONSTANTS.model_copy(update={"language": None})
RNG = np.random.default_rng(0)
LOOKS, CONTEXTS = RNG.normal(size=(2, 8, 384))
GREY = np.full((60, 80, 3), 128, np.uint8)


def picture(thing, seed, margin=1):
    """Its patches, and where the thing is. As with DINOv2, all patches know what it shows."""
    rng, inside = np.random.default_rng(seed), np.zeros(GRID, bool)
    top, left = rng.integers(margin, 4 * margin + 1, 2)
    inside[top : top + 5, left : left + 6] = True
    looks = (
        LOOKS[np.where(inside.ravel(), thing, rng.integers(N_THINGS, 8))] + 0.7 * CONTEXTS[thing]
    )
    return Patches((15 * rng.normal(looks, 0.3)).astype(np.int8), GRID), inside.ravel()


def fit(indicators, cuts=(), margin=1):
    pictures = [picture(n % N_THINGS, n, margin)[0] for n in range(len(indicators))]
    labels, parts = Labels.from_indicators(indicators), np.split(np.arange(len(indicators)), cuts)
    readers = [lambda rows, own=own: [pictures[own[row]] for row in rows] for own in parts]
    examples = [Examples(labels[rows], rows.astype(np.uint64), rows) for rows in parts]
    usual = Sharded([[pictures[row] for row in rows] for rows in parts])
    space, nothing = PatchSpace.fit(usual), np.zeros((indicators.shape[1], 0), np.float32)
    words = Words.unseen(nothing, nothing.sum(axis=1), space.width)
    data = Sharded(readers), Sharded(examples), usual, Sharded(examples)
    return fit_patch_model(*data, space, words, nothing[:0], WITHOUT_LANGUAGE)


def chances(model, patches, words, probabilities):
    view = model.view(patches, WITHOUT_LANGUAGE)
    return with_background(model.logits(view, model.words[words], np.array(probabilities)))


ALL = np.eye(N_THINGS, dtype=int)[np.arange(30) % N_THINGS]
YES_ONLY = np.where(ALL[:, :1] & (np.arange(30) < 15)[:, None], 1, -1)


@pytest.mark.parametrize("indicators", [ALL, YES_ONLY], ids=["lists", "five yes answers"])
def test_a_thing_is_told_from_its_background(indicators):
    patches, inside = picture(0, 99)
    found = chances(fit(indicators)[0], patches, [0], [0.9]).argmax(axis=1)
    np.testing.assert_array_equal(found, inside)


def test_of_two_likely_words_the_right_one_takes_the_thing():
    patches, inside = picture(1, 99)
    found = chances(trained(), patches, [0, 1], [0.5, 0.5]).argmax(axis=1)
    np.testing.assert_array_equal(found, 2 * inside)


def test_parts_do_not_matter():
    view = picture(0, 99)[0], [0, 1, 2], [0.9, 0.3, 0.3]
    whole, cut = (chances(model, *view) for model in (trained(), fit(ALL, [1, 7, 16])[0]))
    np.testing.assert_allclose(cut, whole, atol=0.02)


def test_only_a_word_that_pictures_show_holds_up_on_held_out_ones():
    unrelated, everywhere = np.arange(30) // 3 % 2, np.ones(30, int)
    _, gaps = fit(np.column_stack([ALL[:, 0], unrelated, everywhere]))
    assert gaps[0] > 3
    assert gaps[1] < gaps[0] / 3
    assert np.isnan(gaps[2])


def test_a_word_on_every_picture_does_not_make_the_pictures_scenes():
    # Here the things lie in a corner, where they count towards the coverage.
    assert fit(ALL, margin=0)[0].coverage > 0.1
    assert fit(np.ones((30, 1), int), margin=0)[0].coverage == 0


def test_a_halo_is_trimmed_to_the_spot_in_it_but_a_region_without_contrast_stays():
    y, x = np.indices((60, 120))
    spot, halo, plain = (np.hypot(x - at, y - 30) < r for at, r in ((30, 5), (32, 12), (90, 12)))
    preview = RNG.normal(np.where(spot, 60, 150)[..., None], 3, (60, 120, 3)).astype(np.uint8)
    found = trimmed(np.where(halo | plain, 2, -2).astype(np.float32), preview) > 0
    assert found[spot].all()
    assert found[:, :60].sum() < 1.35 * spot.sum()
    np.testing.assert_array_equal(found[:, 60:], plain[:, 60:])


def smear(seed):
    """A picture of dark discs in touching pairs, and a pale spot, with the discs' boxes."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((160, 320))
    firsts = np.array([[40, 40], [150, 110], [220, 40]]) + rng.integers(-10, 10, (3, 2))
    centres = np.vstack([firsts, np.add(firsts, (33, 8)), [[50, 120]]])
    distances = np.hypot(x[..., None] - centres[:, 0], y[..., None] - centres[:, 1])
    kinds = np.select([distances[..., :-1].min(axis=2) < 20, distances[..., -1] < 20], [0, 1], 2)
    shade = np.array([90, 170, 220])[kinds] + 50 * (distances.min(axis=2) < 8)
    preview = rng.normal(shade[..., None], 3, (160, 320, 3)).astype(np.uint8)
    shares = np.eye(3)[kinds].reshape(10, 16, 20, 16, 3).mean(axis=(1, 3)).reshape(-1, 3)
    patches = Patches((15 * rng.normal(shares @ LOOKS[:3], 0.3)).astype(np.int8), (10, 20))
    boxes = [Shape.from_box("disc", (*c - 20, 40, 40), (160, 320)) for c in centres[:-1]]
    return Picture(patches, preview, WITHOUT_LANGUAGE), boxes


@cache
def trained():
    return fit(ALL)[0]


def taught(shapes_of, n_pictures=2):
    """A locator whose only word has been drawn, and was not among the trained ones."""
    model, (pictures, boxes) = trained(), zip(*map(smear, range(n_pictures)), strict=True)
    word = Words.unseen(model.words.names[:1], model.words.trusts[:1], model.space.width)
    views = [model.view(own.patches, own.constants) for own in pictures]
    marks = [marks_of(shapes_of(own), (160, 320)) for own in boxes]
    drawn = fit_drawn_word(model, word, views, [own.preview for own in pictures], marks)
    return Locator(model, drawn=(replace(drawn, number=N_THINGS, prevalence=1),))


@pytest.mark.parametrize(
    "shapes_of",
    [lambda boxes: [replace(own, is_complete=True) for own in boxes], lambda boxes: boxes[:4]],
    ids=["all objects", "some objects"],
)
def test_a_few_boxes_teach_one_box_for_each_touching_object(shapes_of):
    new, true = smear(9)
    # The model of whole pictures knows nothing of the word, so its patches have to speak for it.
    found = taught(shapes_of).locate(new, np.array([0, 0, 0, 0.01]), (160, 320))
    parts = list(found.objects(N_THINGS))
    boxes = np.array([(*p.corner, *np.add(p.corner, p.inside.shape[::-1])) for p in parts])
    assert len(boxes) == len(true)
    assert overlaps(boxes, np.array([own.box.corners for own in true])).max(axis=0).min() > 0.6


def test_clicks_say_what_is_the_word_and_what_is_not():
    pale, (new, true) = Shape.from_spot("disc", (50, 120), (160, 320)), smear(9)
    x, y = np.add(true[0].box[:2], 20)

    def heat(*others):
        def shapes_of(boxes):
            return [Shape.from_spot("disc", np.add(boxes[0].box[:2], 20), (160, 320)), *others]

        return taught(shapes_of, 1).heat_map(new, np.zeros(4), N_THINGS)

    both, only_dark = heat(pale), heat(replace(pale, present=False))
    # The pale disc's very centre has the colour of the background, so look beside it.
    assert min(both[y, x], both[120, 62], only_dark[y, x]) > 0.7
    assert max(only_dark[120, 50], only_dark[120, 62]) < 0.25


def test_the_rest_of_a_partly_outlined_picture_is_not_taken_for_background():
    box = Shape.from_box("disc", (20, 20, 80, 80), (320, 640))
    partly, wholly = (marks_of([replace(box, is_complete=c)], (160, 320)) for c in (False, True))
    np.testing.assert_array_equal(partly.boxes, [[10, 10, 50, 50]])
    assert not partly.outside.any()
    assert wholly.outside.sum() == 160 * 320 - 40 * 40


@pytest.mark.parametrize(("radii", "count"), [((20, 19), 2), ((26, 11), 1)], ids=["two", "head"])
def test_a_region_is_cut_at_a_neck_between_equals(radii, count):
    y, x = np.indices((60, 120))
    labels = (np.hypot(x - 35, y - 30) < radii[0]) | (np.hypot(x - 70, y - 30) < radii[1])
    parts = list(Located(labels.astype(np.uint16), np.ones(1)).objects(0))
    assert len(parts) == count
    assert sum(part.inside.sum() for part in parts) == labels.sum()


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
    parts = [((*p.corner, *p.inside.shape[::-1]), round(p.confidence, 2)) for p in found.objects(3)]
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
