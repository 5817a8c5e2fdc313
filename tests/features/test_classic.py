import cv2
import numpy as np
import pytest
from skimage import data, measure, segmentation
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from annotate_dask.features.classic.description import ClassicFeatures
from annotate_dask.features.classic.gist import gist
from annotate_dask.features.classic.local import hue, sift
from annotate_dask.features.classic.tokens import token_features
from annotate_dask.features.segmentation import felzenszwalb, segment
from annotate_dask.neighbours.descriptors import boundaries

PHOTO = cv2.resize(data.astronaut(), (200, 160), interpolation=cv2.INTER_AREA)
RNG = np.random.default_rng(0)
FEATURES = ClassicFeatures(
    320, 150, *(RNG.random((n, d), np.float32) for n, d in [(30, 128), (9, 36)])
)


@pytest.mark.parametrize(("scale", "min_size"), [(150, 300), (50, 20), (600, 100)])
def test_segments_match_scikit_image(scale, min_size):
    ours = felzenszwalb(PHOTO, scale, 0.8, min_size)
    theirs = segmentation.felzenszwalb(PHOTO, scale, 0.8, min_size)
    assert adjusted_rand_score(ours.ravel(), theirs.ravel()) > 0.999


def test_segments_are_numbered_by_falling_area():
    areas = np.bincount(segment(PHOTO, 150).ravel())
    assert len(areas) > 5
    assert (np.diff(areas) <= 0).all()
    assert areas[-1] >= 0.01 * areas.sum()


def test_sift_matches_opencv():
    grey = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY)
    rows, columns = np.mgrid[20:100:9, 20:180:9].reshape(2, -1)
    points = [
        cv2.KeyPoint(float(x), float(y), 8 / 3, 0) for y, x in zip(rows, columns, strict=True)
    ]
    theirs = cv2.SIFT_create().compute(grey, points)[1]
    # OpenCV blurs to 1.6 pixels, taking the picture to have 0.5 already.
    ours = sift(grey.astype(np.float32), rows, columns, blur=(1.6**2 - 0.5**2) ** 0.5)
    assert (normalize(ours) * normalize(theirs)).sum(axis=1).min() > 0.98


def test_hue_follows_the_colour_but_not_the_brightness():
    def of(colour):
        return hue(np.full((20, 20, 3), colour, np.uint8), np.array([10]), np.array([10]))[0]

    assert of((200, 50, 30)).argmax() == of((100, 25, 15)).argmax() != of((30, 50, 200)).argmax()
    assert not of((90, 90, 90)).any()


def test_gist_tells_directions_apart_and_ignores_lighting():
    stripes = np.tile(100 + 40 * np.sin(np.arange(128) / 2), (128, 1))
    upright, dimmed, turned = (gist(g.astype(np.uint8)) for g in (stripes, stripes / 2, stripes.T))
    assert upright @ dimmed > 0.99
    assert upright @ turned < 0.2


def test_token_features_match_regionprops():
    segments = segment(PHOTO, 150)
    ours = token_features(PHOTO, PHOTO, segments)
    for row, region in zip(ours, measure.regionprops(segments + 1, PHOTO), strict=True):
        y, x = (np.array(region.centroid) + 0.5) / segments.shape
        expected = [region.area / segments.size, x, y, *region.intensity_mean]
        np.testing.assert_allclose(row[:6], expected, rtol=1e-6)
        assert row[16] == pytest.approx(region.eccentricity, abs=1e-6)
        assert row[17] == pytest.approx(region.solidity, abs=0.05)


def test_fifteen_and_seven_descriptors_whose_parts_add_up():
    image, segments = FEATURES.layouts["image"], FEATURES.layouts["segment"]
    assert (len(image), len(segments)) == (15, 7)
    columns = FEATURES.describe(PHOTO)

    def totals(level, layout):
        counts = np.bincount(
            columns[f"{level}_bins"], columns[f"{level}_counts"], boundaries(layout)[-1]
        )
        return np.add.reduceat(counts, boundaries(layout)[:-1]).tolist()

    whole, banded = totals("image", image[1:])[:7], totals("image", image[1:])[7:]
    assert whole == banded == totals("segment", segments)
    assert whole[:3] == [200 * 160] * 3
    assert min(whole) > 50


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (17, 17)])
def test_any_shape_can_be_described(shape):
    columns = FEATURES.describe(RNG.integers(256, size=(*shape, 3), dtype=np.uint8))
    assert np.isfinite(columns["token_features"]).all()
    assert np.isfinite(columns["image_vectors"]).all()
