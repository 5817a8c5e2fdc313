import cv2
import numpy as np
import pytest
from scipy import fft
from skimage import data, measure, segmentation
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from annotate_dask.features.classic.codebooks import MOST_AXES, Codebook, fit_codebook
from annotate_dask.features.classic.gist import even_contrast, gist
from annotate_dask.features.classic.hue import hue
from annotate_dask.features.classic.local import local_descriptors
from annotate_dask.features.classic.picture_encoder import ClassicFeatures
from annotate_dask.features.classic.sift import root_sift
from annotate_dask.features.classic.tokens import token_features
from annotate_dask.features.segmentation import felzenszwalb, segment
from annotate_dask.neighbours.descriptors import boundaries
from annotate_dask.numerics.kmeans import Points, nearest_centres
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.settings import Settings

PHOTO = cv2.resize(data.astronaut(), (200, 160), interpolation=cv2.INTER_AREA)
RNG = np.random.default_rng(0)


def random_codebook(n_words, n_values):
    words = RNG.random((n_words, n_values), np.float32)
    return Codebook(np.eye(n_values, dtype=np.float32), words, words[:1], np.arange(n_words)[None])


FEATURES = ClassicFeatures(320, 150, random_codebook(30, 128), random_codebook(9, 36))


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
    ours = root_sift(grey.astype(np.float32), rows, columns, blur=(1.6**2 - 0.5**2) ** 0.5)
    assert (normalize(ours**2) * normalize(theirs)).sum(axis=1).min() > 0.98


def test_hue_follows_the_colour_but_not_the_brightness():
    def of(colour):
        return hue(np.full((20, 20, 3), colour, np.uint8), np.array([10]), np.array([10]))[0]

    assert of((200, 50, 30)).argmax() == of((100, 25, 15)).argmax() != of((30, 50, 200)).argmax()
    assert not of((90, 90, 90)).any()


def test_hue_is_the_histogram_of_each_patch():
    red, green, blue = np.moveaxis(PHOTO.astype(float), 2, 0)
    colour = (red + green - 2 * blue) / 6**0.5 + 1j * (red - green) / 2**0.5
    bins = np.floor(np.angle(colour) * 18 / np.pi + 1e-9).astype(int) % 36
    rows, columns = np.array([[90, 0, 159, 40, 90], [3, 0, 199, 100, 150]])
    for ours, y, x in zip(hue(PHOTO, rows, columns), rows, columns, strict=True):
        patch = slice(max(y - 8, 0), y + 8), slice(max(x - 8, 0), x + 8)
        counts = np.bincount(bins[patch].ravel(), abs(colour[patch]).ravel(), 36)
        np.testing.assert_allclose(ours**2, counts / (counts.sum() + 2 * 16**2), atol=1e-3)


def test_a_codebook_finds_clusters_on_fewer_axes():
    clusters = np.arange(600) % 6
    values = RNG.random((6, 128), np.float32)[clusters] + RNG.random((600, 128), np.float32) / 50
    keys = np.arange(600, dtype=np.uint64)
    codebook = fit_codebook(Sharded(Points(values[i::2], keys[i::2]) for i in (0, 1)), 6, seed=0)
    assert codebook.words.shape == (6, MOST_AXES)
    assert adjusted_rand_score(codebook.assign(values), clusters) == 1


def test_a_codebook_nearly_always_finds_the_nearest_word_among_its_candidates():
    seen, unseen = (local_descriptors(photo).sift for photo in (data.astronaut(), data.chelsea()))
    codebook = fit_codebook(Sharded([Points(seen, np.arange(len(seen), dtype="u8"))]), 512, seed=0)
    assert codebook.candidates.shape[1] == len(codebook) / 4
    nearest = nearest_centres(unseen @ codebook.axes, codebook.words)
    assert np.mean(codebook.assign(unseen) == nearest) > 0.9


def test_gist_matches_gabor_filters_at_full_size():
    grey = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY)
    f = fft.fftfreq(128)
    radius, angle = np.hypot(f[:, None], f), np.arctan2(f[:, None], f)
    turns = [(angle + np.pi * n / 8 + np.pi) % (2 * np.pi) - np.pi for n in range(8)]
    radial = [-3.5 * (radius * 1.85**n / 0.3 - 1) ** 2 for n in range(4)]
    filters = np.exp([r - 2 * np.pi * turn**2 for r in radial for turn in turns])
    energy = abs(fft.ifft2(fft.fft2(even_contrast(grey)) * filters))[:, 16:-16, 16:-16]
    cells = measure.block_reduce(energy, (1, 24, 24), np.mean).ravel()
    assert gist(grey) @ cells / np.linalg.norm(cells) > 0.999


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
    columns = FEATURES.descriptors([FEATURES.segment(PHOTO)])[0]

    def totals(level, layout):
        counts = np.bincount(
            columns[f"{level}_bins"], columns[f"{level}_counts"], boundaries(layout)[-1]
        )
        return np.add.reduceat(counts, boundaries(layout)[:-1]).tolist()

    whole, banded = totals("image", image[1:])[:7], totals("image", image[1:])[7:]
    assert whole == banded == totals("segment", segments)
    assert whole[:3] == [200 * 160] * 3
    assert min(whole) > 50


def test_the_largest_codebooks_fit_the_stored_bins():
    sift, hues = (
        Settings.model_json_schema()["properties"][f"{name}_words"]["maximum"]
        for name in ("sift", "hue")
    )
    largest = ClassicFeatures(320, 150, random_codebook(sift, 128), random_codebook(hues, 36))
    assert boundaries(largest.layouts["image"][1:])[-1] <= np.iinfo(np.uint16).max


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (17, 17)])
def test_any_shape_can_be_described(shape):
    rgb = RNG.integers(256, size=(*shape, 3), dtype=np.uint8)
    columns = FEATURES.descriptors([FEATURES.segment(rgb)])[0]
    assert np.isfinite(columns["token_features"]).all()
    assert np.isfinite(columns["image_vectors"]).all()
