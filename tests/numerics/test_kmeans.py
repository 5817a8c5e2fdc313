import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from annotate_dask.numerics.kmeans import Points, fit_kmeans, lloyd, nearest_centres
from harness import in_parts

X = make_blobs(1500, n_features=5, centers=25, random_state=0)[0].astype(np.float32)


def points(n_parts, values=X):
    keys = np.arange(len(values), dtype=np.uint64)
    return in_parts(n_parts, len(values), lambda rows: Points(values[rows], keys[rows]))


def inertia(centres):
    return np.square(X - centres[nearest_centres(X, centres)]).sum()


@pytest.mark.parametrize("steps", [1, 2, 6])
def test_lloyd_steps_match_scikit_learn(steps):
    theirs = KMeans(20, init=X[:20], n_init=1, max_iter=steps, tol=0).fit(X).cluster_centers_
    ours = lloyd(points(4), X[:20], max_iterations=steps, tolerance=0)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("points_per_centre", [256, 10])
def test_the_seed_fixes_the_result_and_the_parts_do_not(points_per_centre):
    def fit(n_parts, seed):
        return fit_kmeans(points(n_parts), 40, seed=seed, points_per_centre=points_per_centre)

    np.testing.assert_allclose(fit(1, seed=3), fit(7, seed=3), atol=1e-5)
    assert not np.allclose(fit(1, seed=3), fit(1, seed=4))


def test_the_seeding_is_as_good_as_k_means_plus_plus():
    ours = np.mean([inertia(fit_kmeans(points(3), 50, seed=seed)) for seed in range(5)])
    theirs = np.mean([KMeans(50, n_init=1, random_state=s).fit(X).inertia_ for s in range(5)])
    assert ours < 1.05 * theirs


def test_an_empty_cluster_is_seeded_again():
    start = np.vstack([X[:9], np.full((1, 5), 1e4, np.float32)])
    centres = lloyd(points(3), start, max_iterations=5)
    assert len(np.unique(nearest_centres(X, centres))) == 10


def test_too_few_distinct_points_give_fewer_centres():
    values = np.tile(X[:3], (20, 1))
    centres = fit_kmeans(points(2, values), 10, seed=0)
    np.testing.assert_allclose(centres, np.unique(values, axis=0), atol=1e-5)
