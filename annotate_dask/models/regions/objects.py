"""Divide a word's region into separate objects, also where they touch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s, Float64s

#: The smallest part that counts as an object, unless people's shapes say otherwise: as a share of
#: its word's largest part, and as a share of the picture.
SMALLEST_PART, SMALLEST_OBJECT = 0.1, 0.0004
#: A part is cut at a neck narrower than NECK times its widest place, if each side is at least LOBE
#: times that wide. That separates two oranges, and leaves a person's head on their shoulders.
NECK, LOBE = 0.65, 0.8
#: The least overlap (IoU) at which a box counts as right.
LEAST_OVERLAP = 0.5


class Objects(NamedTuple):
    """The objects of one word in one picture.

    Attributes
    ----------
    numbers : (height, width), n at the pixels of the nth object from 1, and 0 elsewhere.
    boxes : (n_objects, 4), their left, top, right and bottom edges in those pixels.
    """

    numbers: NDArray[np.int32]
    boxes: Float64s


@dataclass(frozen=True)
class ObjectRule:
    """How to divide one word's region. The defaults serve a word that nobody has drawn.

    Attributes
    ----------
    smallest : the smallest object's share of the picture, or None to go by the largest part.
    least_centre : each peak of the word's map of centres that reaches this value is an object. With
        None, the objects are the region's connected parts, cut at their necks.
    size : the usual width and height of an object, in the pixels of the map of centres.
    uniformity : from 0, for boxes that fit the objects' pixels, to 1, for boxes of the usual size.
    """

    smallest: float | None = None
    least_centre: float | None = None
    size: tuple[float, float] = (0, 0)
    uniformity: float = 0

    def objects(self, region: NDArray[np.bool_], centres: Float32s | None = None) -> Objects:
        """Divide a region. `centres` says how near each pixel is to an object's centre."""
        if centres is None or self.least_centre is None:
            return self._parts(region)
        peaks, heights = self._peaks(centres)
        peaks = peaks[heights >= self.least_centre]
        return self._resized(self._around(peaks, region, centres), peaks)

    def _parts(self, region: NDArray[np.bool_]) -> Objects:
        numbers = _cut_at_necks(region)
        areas = np.bincount(numbers.ravel())[1:]
        least = max(SMALLEST_PART * areas.max(initial=0), SMALLEST_OBJECT * region.size)
        least = least if self.smallest is None else max(self.smallest * region.size, 1)
        kept = np.argsort(-areas, kind="stable")[: np.sum(areas >= least)]
        renumbered = np.zeros(len(areas) + 1, np.int32)
        renumbered[kept + 1] = np.arange(len(kept)) + 1
        return _with_boxes(renumbered[numbers])

    def _peaks(self, centres: Float32s) -> tuple[NDArray[np.intp], Float32s]:
        """Return the x and y of each peak in a map of centres, and its height, highest first."""
        from skimage.feature import peak_local_max

        across, down = (max(side / 12, 0.5) for side in self.size)
        smooth = cv2.GaussianBlur(centres, (0, 0), sigmaX=across, sigmaY=down)
        apart = max(1, round(0.3 * min(self.size)))
        peaks = peak_local_max(smooth, apart, 0.05, exclude_border=False, num_peaks=1000)
        return peaks[:, ::-1], smooth[tuple(peaks.T)]

    def _around(
        self, peaks: NDArray[np.intp], region: NDArray[np.bool_], centres: Float32s
    ) -> Objects:
        from skimage.segmentation import watershed

        markers = np.zeros(region.shape, np.int32)
        markers[peaks[:, 1], peaks[:, 0]] = np.arange(len(peaks)) + 1
        return _with_boxes(watershed(-centres, markers, mask=region | (markers > 0)))

    def _resized(self, found: Objects, peaks: NDArray[np.intp]) -> Objects:
        usual = np.hstack([peaks + 0.5 + sign * np.divide(self.size, 2) for sign in (-1, 1)])
        usual = usual.clip(0, found.numbers.shape[::-1] * 2)
        return found._replace(boxes=found.boxes + self.uniformity * (usual - found.boxes))


class Trial(NamedTuple):
    """A picture on which rules are tried: the model's held-out maps, and people's boxes.

    An object whose centre `is_known` does not mark is neither right nor wrong.
    """

    region: NDArray[np.bool_]
    centres: Float32s | None
    boxes: Float64s
    is_known: NDArray[np.bool_]


def fit_object_rule(trials: Sequence[Trial]) -> ObjectRule:
    """Choose the rule whose boxes agree best with people's, by their F1."""
    boxes = np.concatenate([trial.boxes for trial in trials])
    if not len(boxes):
        return ObjectRule()
    sizes = boxes[:, 2:] - boxes[:, :2]
    smallest = 0.25 * np.quantile(sizes.prod(axis=1), 0.1) / trials[0].region.size
    drawn = ObjectRule(float(min(smallest, 0.01)), size=tuple(np.median(sizes, axis=0).tolist()))
    rules = [drawn, ObjectRule()]
    found = [[rule.objects(trial.region).boxes for trial in trials] for rule in rules]
    if maps := [trial.centres for trial in trials if trial.centres is not None]:
        peaks = list(map(drawn._peaks, maps))
        least = _best_height(trials, peaks)
        kept = [places[heights >= least] for places, heights in peaks]
        around = list(map(drawn._around, kept, (trial.region for trial in trials), maps))
        for uniformity in (0.5, 0.0, 0.8, 1.0):
            rules.append(replace(drawn, least_centre=least, uniformity=uniformity))
            found.append([own.boxes for own in map(rules[-1]._resized, around, kept)])
    # Centres are harder to learn than regions, so they must get at least a box or two more right.
    margins = [(0.02 + 1 / len(boxes)) * (rule.least_centre is not None) for rule in rules]
    return rules[np.argmax(np.subtract([_f1(trials, own) for own in found], margins))]


def overlaps(first: Float64s, second: Float64s) -> Float64s:
    """Return the intersection over union of each pair of boxes, which are given by their edges."""
    a, b = first[:, None], second[None]
    shared = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared, areas = shared.clip(0).prod(-1), [(c[..., 2:] - c[..., :2]).prod(-1) for c in (a, b)]
    return shared / np.maximum(sum(areas) - shared, 1e-9)


def _f1(trials: Sequence[Trial], found: Sequence[Float64s]) -> float:
    n_right: Any = 0
    n_boxes: Any = 0
    for trial, boxes in zip(trials, found, strict=True):
        fits = overlaps(boxes, trial.boxes) >= LEAST_OVERLAP
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int).T
        n_right += min(fits.any(axis=0).sum(), fits.any(axis=1).sum())
        n_boxes += len(trial.boxes) + np.sum(fits.any(axis=1) | trial.is_known[y, x])
    return 2 * n_right / n_boxes


def _best_height(
    trials: Sequence[Trial], peaks: Sequence[tuple[NDArray[np.intp], Float32s]]
) -> float:
    """Return the height above which peaks best mark the centres of people's boxes, by F1."""
    heights, hits = [], []
    for trial, (places, own) in zip(trials, peaks, strict=True):
        starts, stops = trial.boxes[:, :2], trial.boxes[:, 2:]
        offsets = np.abs(places[:, None] + 0.5 - (starts + stops) / 2) / (stops - starts)
        is_near = offsets.max(axis=2) < 0.3
        is_hit = (is_near & (is_near.cumsum(axis=0) == 1)).any(axis=1)
        counts = is_hit | trial.is_known[places[:, 1], places[:, 0]]
        heights += own[counts].tolist()
        hits += is_hit[counts].tolist()
    n_true, levels = sum(len(trial.boxes) for trial in trials), np.linspace(0.05, 0.8, 31)
    # A soft threshold keeps the choice steady when there are only a few boxes.
    kept = (0.5 + np.log(np.divide.outer(heights, levels))).clip(0, 1)
    return float(levels[np.argmax(np.dot(hits, kept) / (n_true + kept.sum(axis=0)))])


def _cut_at_necks(region: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number the connected parts of a region from 1, and cut each that has several lobes."""
    count, numbers, facts, _ = cv2.connectedComponentsWithStats(region.view(np.uint8))
    for number, (x, y, width, height, area) in enumerate(facts[1:], 1):
        if area < 100:
            continue
        window = numbers[y : y + height, x : x + width]
        part = window == number
        depths = cv2.distanceTransform(np.pad(part, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        _, cores = cv2.connectedComponents((depths > NECK * depths.max()).view(np.uint8))
        lobes = np.unique(cores[depths >= LOBE * depths.max()])
        if len(lobes) > 1:
            from skimage.segmentation import watershed

            markers = np.where(np.isin(cores, lobes), cores, 0)
            window[part] = count + watershed(-depths, markers, mask=part)[part]
            count += cores.max() + 1
    return np.asarray(numbers, np.int32)


def _with_boxes(numbers: NDArray[np.int32]) -> Objects:
    from scipy.ndimage import find_objects

    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in find_objects(numbers)]
    return Objects(numbers, np.reshape(boxes, (-1, 4)).astype(float))
