"""The `classic` descriptors and TagProp, as a competent user would write them with libraries.

It uses scikit-image, OpenCV, scikit-learn and every core, and nothing of annotate-dask.
`classic_speed.py` times it.
"""

from functools import cache

import cv2
import numpy as np
from joblib import Parallel, delayed
from scipy import fft, ndimage, sparse
from scipy.optimize import minimize
from scipy.special import softmax
from skimage import color, io, measure, segmentation, transform
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import additive_chi2_kernel, euclidean_distances, manhattan_distances
from sklearn.pipeline import make_pipeline

SCALES, GRID_STEP, PATCH = (1.0, 2**-0.5, 0.5, 2**-1.5), 5, 16
SIFT_WORDS, HUE_WORDS, AXES, K, EPSILON = 1000, 100, 40, 200, 1e-5


def load(path):
    rgb = io.imread(path)
    rgb = color.gray2rgb(rgb) if rgb.ndim == 2 else rgb
    scale = 320 / max(rgb.shape)
    return cv2.resize(rgb, None, fx=scale, fy=scale) if scale < 1 else rgb


def local_descriptors(rgb):
    """The points' rows and columns, which are Harris points, and their SIFT and hue."""
    levels = []
    for scale in SCALES:
        level = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        grey = cv2.cvtColor(level, cv2.COLOR_RGB2GRAY)
        grid = np.mgrid[2 : grey.shape[0] : GRID_STEP, 2 : grey.shape[1] : GRID_STEP].reshape(2, -1)
        most = round(150 * scale * rgb.shape[0] * rgb.shape[1] / 192 / 128) + 1
        corners = cv2.goodFeaturesToTrack(grey, most, 1e-3, 2, useHarrisDetector=True)
        harris = np.empty((2, 0)) if corners is None else corners.reshape(-1, 2).T[::-1]
        ys, xs = np.hstack([grid, harris]).astype(int)
        points = [
            cv2.KeyPoint(float(x), float(y), PATCH / 6, 0) for y, x in zip(ys, xs, strict=True)
        ]
        sift = np.sqrt(cv2.SIFT_create().compute(grey, points)[1])
        places = ys * rgb.shape[0] // grey.shape[0], xs * rgb.shape[1] // grey.shape[1]
        levels.append((*places, np.arange(len(ys)) >= grid.shape[1], sift, hue(level, ys, xs)))
    return [np.concatenate(column) for column in zip(*levels, strict=True)]


def hue(rgb, ys, xs):
    red, green, blue = np.moveaxis(rgb.astype(np.float32), 2, 0)
    saturation, angle = cv2.cartToPolar((red + green - 2 * blue) / 6**0.5, (red - green) / 2**0.5)
    planes = (np.floor(angle * 18 / np.pi)[..., None] % 36 == np.arange(36)) * saturation[..., None]
    histograms = cv2.blur(planes, (PATCH, PATCH))[ys, xs].clip(0)
    return np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + 2))


@cache
def gabor_filters():
    frequencies = fft.fftfreq(128)
    radius = np.hypot(frequencies[:, None], frequencies)
    angle = np.arctan2(frequencies[:, None], frequencies)
    turns = [(angle + np.pi * n / 8 + np.pi) % (2 * np.pi) - np.pi for n in range(8)]
    radial = [-3.5 * (radius * 1.85**n / 0.3 - 1) ** 2 for n in range(4)]
    return np.exp(np.maximum([r - 2 * np.pi * t**2 for r in radial for t in turns], -20))


def gist(rgb):
    image = np.pad(np.log1p(255 * transform.resize(color.rgb2gray(rgb), (96, 96))), 16, "symmetric")
    detail = image - ndimage.gaussian_filter(image, 6)
    detail /= 0.2 + np.sqrt(ndimage.gaussian_filter(detail**2, 6))
    energy = np.abs(fft.ifft2(fft.fft2(detail) * gabor_filters()))[:, 16:-16, 16:-16]
    cells = measure.block_reduce(energy, (1, 24, 24), np.mean).ravel()
    return (cells / (np.linalg.norm(cells) + 1e-9)).astype(np.float32)


def histograms(words, n_words, regions, n_regions):
    counts = np.bincount((regions * n_words + words).ravel(), minlength=n_regions * n_words)
    return counts.reshape(n_regions, n_words)


def normalised(counts):
    return (counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)).astype(np.float32)


def colour_words(image, bins):
    levels = image.astype(int) * bins // 256
    return (levels[..., 0] * bins + levels[..., 1]) * bins + levels[..., 2], bins**3, ...


def describe(path, codebooks):
    """The 15 image descriptors; and the 7 of the segments, with their token features."""
    rgb = load(path)
    spaces = rgb, cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB), cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)
    ys, xs, is_harris, *local = local_descriptors(rgb)
    bags = [
        (words[chosen], codebook[-1].n_clusters, (ys[chosen], xs[chosen]))
        for values, codebook in zip(local, codebooks, strict=True)
        for words in [codebook.predict(values)]
        for chosen in (~is_harris, is_harris)
    ]
    fine, coarse = ([colour_words(space, bins) for space in spaces] for bins in (16, 12))
    bands = np.broadcast_to(np.arange(len(rgb))[:, None] * 3 // len(rgb), rgb.shape[:2])
    image = [
        gist(rgb),
        *(normalised(np.bincount(words.ravel(), minlength=n)) for words, n, _ in fine + bags),
        *(normalised(histograms(w, n, bands[at], 3).ravel()) for w, n, at in coarse + bags),
    ]
    segments = segmentation.felzenszwalb(rgb, 150, 0.8, min_size=rgb.size // 300)
    n_segments = segments.max() + 1
    counts = [normalised(histograms(w, n, segments[at], n_segments)) for w, n, at in coarse + bags]
    shape = "area", "centroid", "perimeter", "eccentricity", "solidity"
    tokens = measure.regionprops_table(
        segments + 1, np.dstack(spaces[:2]), (*shape, "intensity_mean", "intensity_std")
    )
    return image, (sparse.csr_array(np.hstack(counts)), tokens)


def sample_points(path):
    sift, hues = local_descriptors(load(path))[3:]
    chosen = np.random.default_rng(0).permutation(len(sift))[:166]
    return sift[chosen], hues[chosen]


def fit_codebooks(paths):
    samples = zip(*Parallel(-1)(delayed(sample_points)(path) for path in paths[:600]), strict=True)
    return [
        make_pipeline(PCA(min(AXES, values.shape[1])), MiniBatchKMeans(n, random_state=0)).fit(
            values
        )
        for n, values in zip((SIFT_WORDS, HUE_WORDS), map(np.concatenate, samples), strict=True)
    ]


def describe_all(paths, codebooks):
    """One matrix for each image descriptor."""
    described = Parallel(-1)(delayed(describe)(path, codebooks) for path in paths)
    return [np.array(column) for column in zip(*(image for image, _ in described), strict=True)]


def chi2_distances(a, b):
    return -additive_chi2_kernel(np.array(a), np.array(b))


def all_pairs(queries, training):
    """(n_queries, n_training, 15), each distance over its mean."""
    metrics = [euclidean_distances, *2 * (3 * [manhattan_distances] + 4 * [chi2_distances])]
    triples = zip(metrics, queries, training, strict=True)
    # The widest first, so that the cores finish together.
    jobs = [delayed(metric)(a, b) for metric, a, b in triples][::-1]
    distances = np.dstack(Parallel(-1, prefer="threads")(jobs)[::-1]).astype(np.float32)
    return distances / distances.mean(axis=(0, 1))


def nearest(distances, weights):
    rows = np.argpartition(distances @ weights, K, axis=1)[:, :K]
    return rows, np.take_along_axis(distances, rows[..., None], axis=1)


def tagprop(distances, labels, all_labels):
    """Scores of the queries, each of which has been given a far distance to itself."""
    votes = np.where(all_labels, 1 - EPSILON, EPSILON).astype(np.float32)
    costs = np.where(labels, 1 / labels.sum(), 1 / (~labels).sum())

    def loss(weights, near, their_votes):
        pi = softmax(-near @ weights, axis=1).astype(np.float32)
        x = (pi[:, None] @ their_votes)[:, 0]
        p = np.where(labels, x, 1 - x)
        pull = (costs * np.where(labels, 1, -1) / p).astype(np.float32)
        by_logit = pi * ((their_votes @ pull[..., None])[..., 0] - (pull * x).sum(1, keepdims=True))
        return -(costs * np.log(p)).sum(), np.tensordot(by_logit, near, 2).astype(float)

    weights = np.ones(distances.shape[2])
    for _ in range(2):
        rows, near = nearest(distances, weights)
        bounds = [(0, None)] * len(weights)
        weights = minimize(loss, weights, (near, votes[rows]), jac=True, bounds=bounds).x
    shares = (softmax(-near @ weights, axis=1)[:, None] @ votes[rows])[:, 0]
    for word in np.flatnonzero(labels.any(axis=0)):
        sigmoid = LogisticRegression(C=100, class_weight="balanced")
        x = shares[:, [word]]
        shares[:, word] = sigmoid.fit(x, labels[:, word]).predict_proba(x)[:, 1]
    return shares
