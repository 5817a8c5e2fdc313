"""Learn where one word is from people's boxes, outlines and clicks, within about a second.

Three things are learned. The word's prototype moves to the patches that people marked. A small
classifier of pixels finds edges that are finer than a patch, and the centres of objects. A rule
divides the region into objects. Each is tried on pictures that it did not learn from, and counts
only as much as it helps there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import expit

from annotate_dask.models.regions.masks_and_boxes import refine_alone
from annotate_dask.models.regions.objects import ObjectRule, Trial, fit_object_rule
from annotate_dask.models.regions.patch_grid import resize
from annotate_dask.models.regions.patch_model import PatchModel, Words, measures
from annotate_dask.models.regions.patch_space import View
from annotate_dask.models.regions.perceptron import Perceptron, fit_logistic
from annotate_dask.models.regions.pixel_features import classify, draw_pixels, pixel_features
from annotate_dask.numerics.arrays import Float32s, Float64s, Pixels, unit_rows

N_FOLDS = 5
#: The ridge penalty of the regression on patches, and the weight of the prototype from keywords.
PENALTY, KEYWORD_WEIGHT = 1000, 0.4
#: From this many outlined pictures, a word's cues have only the weights `FROM_OUTLINES`.
ENOUGH_OUTLINED = 3
#: In a picture that is only partly outlined, an unmarked patch counts as background if it responds
#: less than this share of what the marked ones do.
UNLIKE = 0.4
#: The pixels that are drawn from each picture, and the most pictures on which choices are tried.
N_PIXELS, N_TRIED = 3000, 8
#: The IoU that the classifier of pixels must gain on held-out pictures to draw the edges: for words
#: with uninformative and informative names, and how much more with a single picture.
LEAST_GAINS, GAIN_IF_ALONE = (-0.05, 0.3), 0.25
#: What is added to the mean of a pixel's two logits. A few pictures are too few to choose it by.
PIXEL_BIAS = 0.5
#: What an offset of 1 must gain in the logarithm of the IoU. It costs with its square.
OFFSET_COST = 0.03
#: How far a click moves the logits of the patches that look just like the clicked one.
YES_NUDGE, NO_NUDGE = 5, 12
#: The cosines at which a patch begins to look like a clicked one, and looks just like it.
ALIKE = 0.35, 0.75
#: A pixel's highest logit, and the weight in it of the logarithm of the picture's probability.
SUREST, DOUBT = 2.5, 1.5
#: The least prevalence of a common word.
COMMON = 0.3


class Marks(NamedTuple):
    """What people have marked of one word in one picture, at `pixel_features.working_shape`.

    Attributes
    ----------
    inside, outside : the pixels that are known to show the word, and known not to.
    unmarked : the pixels that nobody has looked at, which may show more of the word.
    boxes : (n_objects, 4), the left, top, right and bottom edges of the separate objects.
    clicks : (n_clicks, 3), the x and y of each click, and 1 for "this is it" or -1 for "it is not".
    has_extent : whether a box, outline or mask says where the word ends, as a click does not.
    """

    inside: NDArray[np.bool_]
    outside: NDArray[np.bool_]
    unmarked: NDArray[np.bool_]
    boxes: Float64s
    clicks: Float64s
    has_extent: bool


@dataclass(frozen=True)
class DrawnWord:
    """What people's shapes have taught about one word.

    Attributes
    ----------
    word : the word's row for the `PatchModel`, with its new prototype.
    planes : (2, width), the regressions from a patch to how much of it the word covers, and to how
        near it is to the centre of an object.
    clicked, signs : the clicked patches' directions, one in each row, and the clicks' answers.
    offset : what is added to the word's logit at every patch.
    pixels : the classifier of pixels, whose two outputs are the logits of the same two things.
    draws_edges : whether the classifier's first output is used, and not only its centres.
    number, digest : the word's number in its model, and the hash of its shapes.
    prevalence : the share of pictures that have the word, among those of which that is known.
    is_widespread : whether many random pictures `show` it too, which yes answers cannot tell.
    has_extent : whether people have shown where the word ends, and not only clicked it.
    """

    word: Words
    planes: Float32s
    clicked: Float32s
    signs: Float32s
    offset: float = 0
    pixels: Perceptron | None = None
    draws_edges: bool = False
    rule: ObjectRule = field(default_factory=ObjectRule)
    number: int = 0
    digest: str = ""
    prevalence: float = 0
    is_widespread: bool = True
    has_extent: bool = False

    @property
    def is_common(self) -> bool:
        """Whether so many pictures have the word that its patches may speak for it on their own."""
        return self.is_widespread and self.prevalence >= COMMON

    def show(self, view: View) -> float:
        """Rate from 0 to 1 whether a picture's best patch responds as those of drawn ones do."""
        peak = np.max(view.vectors @ self.word.prototypes[0]) / max(self.word.peaks[0], 1)
        return float(expit(10 * (peak - 0.55)))

    def probability(self, view: View) -> float:
        """Estimate from its best patch whether a picture has the word, if that is a common one.

        A few boxed pictures that all have a word teach the model of whole pictures nothing.
        """
        return self.prevalence * self.show(view) if self.is_common else 0

    def nudges(self, view: View) -> Float32s:
        """Return what people's clicks add to each patch's logit, for its likeness to theirs."""
        if not len(self.signs):
            return np.zeros(len(view.vectors), np.float32)
        likeness = np.interp(_looks(view) @ self.clicked.T, ALIKE, (0, 1)).astype(np.float32)
        yes, no = (np.max(likeness * (self.signs == s), axis=1) for s in (1, -1))
        return YES_NUDGE * yes * (yes > no) - (NO_NUDGE + self.offset) * no * (no >= yes)

    def maps(
        self, view: View, features: Float32s, by_patches: Float32s, probability: float
    ) -> tuple[Float32s, Float32s]:
        """Return the word's logit at each pixel, and how near each is to an object's centre.

        This needs `pixels`. `features` are the picture's `pixel_features`, `by_patches` is the
        patch model's logit of the word there, and `probability` is that for the whole picture.
        """
        assert self.pixels
        shape, nudges = features.shape[1:], self.nudges(view).reshape(view.graph.patches.grid)
        outputs = classify(self.pixels, _with_responses(features, view, self.planes))
        inside, centres = outputs + resize(nudges, shape)
        mixed = _mixed(inside, by_patches) if self.draws_edges else by_patches
        # Several words' classifiers may claim one thing, having never seen each other's. The
        # picture's probabilities must then decide, and not which classifier is the boldest.
        doubt = DOUBT * math.log(probability)
        limited = np.minimum(mixed, SUREST * np.tanh(mixed / SUREST))
        return limited + doubt, expit(centres + doubt)


def fit_drawn_word(
    model: PatchModel,
    word: Words,
    views: Sequence[View],
    previews: Sequence[Pixels],
    marks: Sequence[Marks],
) -> DrawnWord:
    """Learn a word from the `marks` in some pictures. `word` is what its keywords have taught."""
    folds, marks = np.arange(len(views)) % N_FOLDS, _with_background(views, marks)
    centres = list(map(_centres, marks))
    planes, held_out = _fit_planes(views, marks, centres, folds)
    shown = [n for n, own in enumerate(marks) if own.inside.any()]
    outlined = [n for n in shown if marks[n].has_extent]
    # A click says much less than an outline does.
    weight = len(outlined) + (len(shown) - len(outlined)) / 4
    word = _with_checked_name(word, [(views[n], marks[n]) for n in outlined])
    word = replace(word, outlined=np.full(1, min(len(outlined) / ENOUGH_OUTLINED, 1), np.float32))
    words = [_moved(word, own[0], weight) for own in (planes, *held_out)]
    if not shown:
        return DrawnWord(word, planes, *_clicked(views, marks))
    words = _measured(words, word, [(views[n], words[1 + folds[n]]) for n in shown])
    tried = (outlined or shown)[:N_TRIED]
    logits = [model.logits(views[n], words[1 + folds[n]], np.ones(1)) for n in tried]
    covers = [[on_grid(own, views[n]) for own in marks[n][:2]] for n in tried]
    trust = float(word.trusts[0])
    cost = OFFSET_COST * (1 + 5 * trust) if outlined else None
    inside, outside = np.hstack(covers)
    offset = _best_offset(np.concatenate(logits)[:, 0], inside, outside, cost)
    drawn = DrawnWord(words[0], planes, *_clicked(views, marks), offset, has_extent=bool(outlined))
    if not outlined:
        return drawn

    inputs = [
        _with_responses(features, view, held_out[fold])
        for features, view, fold in zip(map(pixel_features, previews), views, folds, strict=True)
    ]
    # A click says nothing of where its thing ends, and so cannot teach edges or centres.
    taught = [*outlined, *(n for n in range(len(views)) if n not in shown)]
    samples = [_sample_pixels(inputs[n], marks[n], centres[n]) for n in taught]
    pixels, is_alone = _fit_pixels(samples), len(outlined) == 1
    halves = [pixels if is_alone else _fit_pixels(samples[1 - half :: 2]) for half in (0, 1)]
    by_pixels = [classify(halves[place % 2], inputs[n]) for place, n in enumerate(tried)]
    by_patches = [
        refine_alone(own + offset, views[n].graph.patches.grid, previews[n])
        for own, n in zip(logits, tried, strict=True)
    ]
    marks = [marks[n] for n in tried]
    # A few pictures say little of a thing that looks different in each, as things do whose names
    # the network knows. With a single picture none is even held out.
    least_gain = np.interp(trust, (0, 1), LEAST_GAINS) + GAIN_IF_ALONE * is_alone
    mixed = [_mixed(own[0], other) for own, other in zip(by_pixels, by_patches, strict=True)]
    draws_edges = bool(_mean_iou(mixed, marks) - _mean_iou(by_patches, marks) > least_gain)
    trials = zip(mixed if draws_edges else by_patches, by_pixels, marks, strict=True)
    rule = fit_object_rule([Trial(a > 0, expit(b[1]), m.boxes, ~m.unmarked) for a, b, m in trials])
    is_used = draws_edges or rule.least_centre is not None
    return replace(drawn, pixels=pixels if is_used else None, draws_edges=draws_edges, rule=rule)


def _mixed(by_pixels: Float32s, by_patches: Float32s) -> Float32s:
    return np.asarray((by_pixels + by_patches) / 2 + PIXEL_BIAS, np.float32)


def _mean_iou(logits: Sequence[Float32s], marks: Sequence[Marks]) -> float:
    """Return how well some pictures' maps of logits agree with the pixels that people marked."""
    ious = []
    for own, marked in zip(logits, marks, strict=True):
        shared, joint = marked.inside & (own > 0), marked.inside | (marked.outside & (own > 0))
        ious.append(int(shared.sum()) / max(int(joint.sum()), 1))
    return fmean(ious)


def _with_checked_name(word: Words, pictures: Sequence[tuple[View, Marks]]) -> Words:
    """Lower the trust in a word's name unless it matches the drawn patches better than the rest."""
    gaps = []
    for view, marks in pictures:
        matches = view.graph.matches(word.names)[:, 0]
        gaps.append(np.average(matches, weights=on_grid(marks.inside, view)) - matches.mean())
    most = np.interp(np.mean(gaps), (0.3, 1), (0, 1)) if gaps else 1
    return replace(word, trusts=np.minimum(word.trusts, np.float32(most)))


def _moved(word: Words, plane: Float32s, n_pictures: float) -> Words:
    """Return the word with a prototype between its keywords' and the regression's direction."""
    # A prototype from keywords that found something else than people drew is of no use.
    agreement = np.clip(2 * word.prototypes @ plane, 0, 1) if plane.any() else 1
    weight = KEYWORD_WEIGHT * agreement * math.sqrt(N_FOLDS / max(n_pictures, 0.1))
    examples = np.maximum(word.examples, np.float32(n_pictures))
    return replace(word, prototypes=unit_rows(plane + weight * word.prototypes), examples=examples)


def _measured(words: list[Words], word: Words, held_out: list[tuple[View, Words]]) -> list[Words]:
    """Give `words` the measures of held-out pictures, averaged with those that `word` has."""
    facts = [
        measures(view.vectors @ own.prototypes.T, view.graph.patches.on_border, 0)[0]
        for view, own in held_out
    ]
    weight = min(word.examples[0], 10) * max(word.prototypes[0] @ words[0].prototypes[0], 0) ** 2
    total = np.sum(facts, axis=0) + weight * np.array([word.peaks, word.areas, word.reaches])
    peaks, areas, reaches = (total / (len(facts) + weight)).astype(np.float32)
    return [replace(own, peaks=peaks, areas=areas, reaches=reaches) for own in words]


def _clicked(views: Sequence[View], marks: Sequence[Marks]) -> tuple[Float32s, Float32s]:
    """Return `DrawnWord.clicked` and `signs`."""
    vectors = [
        _looks(view)[_clicked_patches(view, own)] for view, own in zip(views, marks, strict=True)
    ]
    signs = np.concatenate([own.clicks[:, 2] for own in marks], dtype=np.float32)
    return np.concatenate(vectors), signs


def _looks(view: View) -> Float32s:
    """Return the directions by which patches are compared with clicked ones."""
    directions = view.graph.directions
    return unit_rows(view.graph.smooth_over_similar(directions - directions.mean(axis=0)))


def _clicked_patches(view: View, marks: Marks) -> NDArray[np.intp]:
    grid = view.graph.patches.grid
    places = (marks.clicks[:, 1::-1] / marks.inside.shape * grid).astype(int)
    return np.asarray(np.ravel_multi_index(tuple(places.T), grid, mode="clip"))


def on_grid(values: NDArray[Any], view: View) -> Float32s:
    """Average a map of pixels over each of a picture's patches."""
    size = view.graph.patches.grid[::-1]
    return cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_AREA).ravel()


def _with_background(views: Sequence[View], marks: Sequence[Marks]) -> list[Marks]:
    """Count as background those unmarked pixels that are unlike all that people have marked."""
    centred = [view.vectors - view.vectors.mean(axis=0) for view in views]
    covers = [on_grid(own.inside, view) for own, view in zip(marks, views, strict=True)]
    if not (area := sum(cover.sum() for cover in covers)):
        return list(marks)
    typical = sum(cover @ vectors for cover, vectors in zip(covers, centred, strict=True)) / area
    completed = []
    for view, vectors, own in zip(views, centred, marks, strict=True):
        responses = (vectors @ typical / (typical @ typical + 1e-9)).reshape(
            view.graph.patches.grid
        )
        is_like = cv2.dilate(resize(responses, own.inside.shape), np.ones((9, 9))) > UNLIKE
        outside, unmarked = own.outside | (own.unmarked & ~is_like), own.unmarked & is_like
        completed.append(own._replace(outside=outside, unmarked=unmarked))
    return completed


def _centres(marks: Marks) -> Float32s:
    """Return a map that is 1 at the centre of each box, and falls to nearly 0 at its edges."""
    height, width = marks.inside.shape
    centres = np.zeros((height, width), np.float32)
    for box in marks.boxes.reshape(-1, 2, 2):
        x, y = (
            np.exp(-(((np.arange(length) + 0.5 - edges.mean()) / (0.25 * np.ptp(edges) + 1)) ** 2))
            for length, edges in ((width, box[:, 0]), (height, box[:, 1]))
        )
        np.maximum(centres, np.outer(y, x), out=centres)
    return centres


def _fit_planes(
    views: Sequence[View], marks: Sequence[Marks], centres: Sequence[Float32s], folds: NDArray[Any]
) -> tuple[Float32s, list[Float32s]]:
    """Fit `DrawnWord.planes` to all pictures, and for each fold to those of the other folds."""
    width, n_folds = views[0].vectors.shape[1], folds.max() + 1
    grams, sums = (np.zeros((n_folds, n, width), np.float32) for n in (width, 2))
    for view, own, heat, fold in zip(views, marks, centres, folds, strict=True):
        known = on_grid(own.inside | own.outside, view)[:, None]
        targets = np.array([on_grid(own.inside, view), on_grid(heat * own.inside, view)])
        if len(own.clicks):
            # A click stands for all the patches of its picture that look like the clicked one.
            looks = _looks(view)
            likeness = np.interp(looks @ looks[_clicked_patches(view, own)].T, ALIKE, (0, 1))
            targets[0] += (1 - known[:, 0]) * (likeness @ own.clicks[:, 2]).clip(-0.5, 1)
        # Every patch reflects its whole picture, so only differences within a picture count.
        centred = view.vectors - view.vectors.mean(axis=0)
        weighted = np.sqrt(known) * centred
        grams[fold] += weighted.T @ weighted
        sums[fold] += (targets - targets.mean(axis=1, keepdims=True) * known.T) @ centred

    def solve(gram: Float32s, total: Float32s) -> Float32s:
        factor = linalg.cho_factor(gram + PENALTY * np.eye(width, dtype="f"), check_finite=False)
        return unit_rows(linalg.cho_solve(factor, total.T, check_finite=False).T)

    gram, total = grams.sum(axis=0), sums.sum(axis=0)
    planes = solve(gram, total)
    return planes, [
        solve(gram - grams[n], total - sums[n]) if np.delete(sums, n, axis=0).any() else planes
        for n in range(n_folds)
    ]


def _with_responses(features: Float32s, view: View, planes: Float32s) -> Float32s:
    """Append to pixels' `features` their patches' responses to the planes, the word's own last."""
    responses = view.vectors @ planes[::-1].T
    responses -= responses.mean(axis=0)
    columns = np.hstack([view.graph.smooth_over_neighbours(responses[:, -1:]), responses]).T
    grid, size, cubic = view.graph.patches.grid, features.shape[:0:-1], cv2.INTER_CUBIC
    maps = [cv2.resize(own.reshape(grid), size, interpolation=cubic) for own in columns]
    return np.concatenate([features, maps])


def _sample_pixels(inputs: Float32s, marks: Marks, centres: Float32s) -> tuple[Float32s, Float32s]:
    """Draw a picture's known pixels, and return their inputs and their two targets.

    Most of the background is easy, so half of its pixels come from where the patches respond most.
    """
    responses = inputs[-1]
    hard = marks.outside & (responses >= 0.3 * responses.max())
    rows = draw_pixels((marks.inside, hard, marks.outside), N_PIXELS // 3)
    targets = np.column_stack([marks.inside.flat[rows], centres.flat[rows]])
    return inputs.reshape(len(inputs), -1).T[rows], targets


def _fit_pixels(samples: Sequence[tuple[Float32s, Float32s]]) -> Perceptron:
    return fit_logistic(*map(np.concatenate, zip(*samples, strict=True)))


def _best_offset(
    logits: Float32s, inside: Float32s, outside: Float32s, cost: float | None
) -> float:
    """Return the `offset` with which held-out patches agree best with people's marks.

    Without a `cost`, the marks are only clicks, and the offset makes those likely, as far as it can
    while the background stays unlikely.
    """
    if cost is None:
        yes, no = (float(np.average(logits, weights=own + 1e-9)) for own in (inside, outside))
        return max(min(max(2 - yes, 0), -2 - no), -3)
    offsets = np.arange(-3, 8.5, 0.5)
    chances = expit(2 * (logits + offsets[:, None]))
    ious = chances @ inside / (inside.sum() + chances @ outside)
    return float(offsets[np.argmax(np.log(ious + 1e-9) - cost * offsets**2)])
