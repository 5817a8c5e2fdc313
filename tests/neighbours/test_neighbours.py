import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.preprocessing import normalize

from annotate_dask.neighbours import shortlists
from annotate_dask.neighbours.descriptors import Descriptor, Descriptors
from annotate_dask.neighbours.duplicates import link_groups, near_duplicates
from annotate_dask.neighbours.index import NeighbourIndex, fit_cells
from annotate_dask.neighbours.projection import fit_projection
from annotate_dask.neighbours.table import Neighbours, find_neighbours, measure
from annotate_dask.numerics.principal_axes import principal_axes, principal_axes_of_rows
from annotate_dask.numerics.sharded import Sharded

LAYOUT = (Descriptor("a", 20, "l2"), Descriptor("b", 900, "l1"), Descriptor("c", 1200, "chi2"))


def raw_rows(n):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(12, 0.5), n)
    vectors = topics @ rng.normal(size=(12, 20)) + rng.normal(0, 0.1, (n, 20))
    return vectors, rng.poisson(600 * topics @ rng.dirichlet(np.full(2100, 0.03), 12))


def indexed(rows):
    keys = Sharded([np.arange(len(rows), dtype=np.uint64)])
    projection = fit_projection(Sharded([rows]), keys, seed=0)
    embeddings = projection.embed(rows)
    index = NeighbourIndex(fit_cells(Sharded([embeddings]), keys, seed=0), [embeddings])
    return projection, embeddings, index


def everyone(n_queries, n):
    return np.tile(np.arange(n, dtype=np.int32), (n_queries, 1))


def test_few_rows_give_the_axes_of_their_covariance():
    rows = np.random.default_rng(0).normal(size=(12, 40))
    found = principal_axes_of_rows(rows - rows.mean(axis=0), 11)
    np.testing.assert_allclose(found, principal_axes(np.cov(rows.T), 11), atol=1e-5)


def test_base_distances_match_the_libraries_also_for_empty_histograms():
    vectors, counts = raw_rows(30)
    counts[0, :900], counts[1, 900:], counts[2] = 0, 0, 0
    rows = Descriptors.from_counts(LAYOUT, vectors, counts)
    b, c = normalize(counts[:, :900], "l1"), normalize(counts[:, 900:], "l1")
    expected = [cdist(vectors, vectors), cdist(b, b, "cityblock"), -additive_chi2_kernel(c)]
    np.testing.assert_allclose(
        rows.distances_to(rows, everyone(30, 30)), np.dstack(expected), atol=1e-5
    )


def test_distances_are_the_same_from_one_part_or_many_and_average_one():
    rows = Descriptors.from_counts(LAYOUT, *raw_rows(60))
    scales = indexed(rows)[0].scales
    whole = measure(rows, everyone(60, 60), [rows], scales).distances
    cut = measure(rows, everyone(60, 60), [rows[:7], rows[7:40], rows[40:]], scales).distances
    np.testing.assert_array_equal(whole, cut)
    np.testing.assert_allclose(whole.sum(axis=(0, 1), dtype=float) / (60 * 59), 1, atol=1e-3)


def test_the_shortlist_recalls_the_exact_neighbours_without_reading_every_cell(monkeypatch):
    monkeypatch.setattr("annotate_dask.neighbours.index.ROWS_PER_CELL", 32)
    monkeypatch.setattr("annotate_dask.neighbours.index.READ_AT_LEAST", 0)
    monkeypatch.setattr(shortlists, "SHORTEST_SHORTLIST", 0)
    rows = Descriptors.from_counts(LAYOUT, *raw_rows(4100))
    queries, training = rows[:100], rows[100:]
    projection, _, index = indexed(training)
    found = find_neighbours(queries, projection, index, [training], 20).nearest(20).rows
    exact = measure(queries, everyone(100, 4000), [training], projection.scales).nearest(20).rows
    recall = np.mean([np.isin(a, b).mean() for a, b in zip(exact, found, strict=True)])
    assert recall > 0.95


def test_discounts_pick_as_if_taken_off_first_and_thin_out_hubs():
    vectors = np.random.default_rng(0).normal(size=(400, 60))
    rows = Descriptors.from_counts((Descriptor("a", 60, "l2"),), vectors, np.zeros((400, 0)))
    projection, _, index = indexed(rows)
    table = find_neighbours(rows, projection, index, [rows], 10, (np.arange(400),) * 2)
    discounts = table.radii() / 2
    picked, expected = table.nearest(10, None, discounts), table.less(discounts).nearest(10)
    np.testing.assert_array_equal(picked.rows, expected.rows)
    np.testing.assert_array_equal(picked.distances, expected.distances)
    most_ballots = [np.bincount(t.rows.ravel()).max() for t in (table.nearest(10), picked)]
    assert most_ballots[1] < 0.7 * most_ballots[0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_nearest_come_in_order_with_ties_by_place_and_empty_places_last(dtype):
    rng = np.random.default_rng(0)
    rows = rng.integers(-1, 9, (40, 30), dtype=np.int32)
    distances = rng.integers(0, 4, (40, 30, 3)).astype(dtype) / 4
    weights = np.array([1.0, 0.0, 2.0])
    order = np.argsort(np.where(rows < 0, np.inf, distances @ weights), kind="stable")[:, :28]
    picked, cells = Neighbours(rows, distances).nearest(28, weights), (np.c_[:40], order)
    np.testing.assert_array_equal(picked.rows, rows[cells])
    np.testing.assert_array_equal(picked.distances, distances[cells])


def test_leave_one_out_drops_the_whole_group():
    rows = Descriptors.from_counts(LAYOUT, *raw_rows(12))
    projection, _, index = indexed(rows)
    groups = np.arange(12) // 3
    table = find_neighbours(rows, projection, index, [rows], 200, (groups, groups)).nearest(200)
    for row, found in enumerate(table.rows):
        assert set(found[found >= 0]) == set(np.flatnonzero(groups != groups[row]))


@pytest.mark.parametrize("n", [10, 400])
def test_a_burst_is_one_group_and_other_pictures_are_not(n):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(n, 60))
    vectors[1:4] = vectors[0] + rng.normal(0, 0.1, (3, 60))
    rows = Descriptors.from_counts((Descriptor("a", 60, "l2"),), vectors, np.zeros((n, 0)))
    _, embeddings, index = indexed(rows)
    groups = link_groups(near_duplicates(embeddings, index, 0.08), rng.random(n))
    assert len(set(groups[:4])) == 1
    assert sorted(groups[3:]) == list(range(n - 3))


@pytest.mark.parametrize("length", [3, 700])
def test_within_gives_the_nearest_rows_under_each_limit(length, monkeypatch):
    monkeypatch.setattr("annotate_dask.neighbours.index.ROWS_AT_ONCE", 50)
    rng = np.random.default_rng(0)
    embeddings, queries = (rng.normal(size=(n, 5)).astype(np.float32) for n in (600, 40))
    cells = np.vstack([embeddings[:4, :-1], np.full((1, 4), 99, np.float32)])  # One stays empty.
    limits = np.append(rng.uniform(0, 4, 38), [np.inf, -np.inf]).astype(np.float32)
    found = NeighbourIndex(cells, [embeddings]).within(queries, limits, length)
    all_squares = cdist(queries, embeddings, "sqeuclidean")
    for rows, squares, limit in zip(found, all_squares, limits, strict=True):
        nearest = np.argsort(squares)[:length]
        assert sorted(rows[rows >= 0]) == sorted(nearest[squares[nearest] < limit])


def test_a_search_is_exact_within_the_nearest_cells(monkeypatch):
    # A query reads a quarter of the rows, and so ten of the forty cells.
    monkeypatch.setattr("annotate_dask.neighbours.index.READ_AT_LEAST", 500)
    embeddings = np.random.default_rng(0).normal(size=(2000, 9)).astype(np.float32)
    centres, queries = embeddings[:40, :-1], embeddings[:50]
    cells_by_distance = cdist(embeddings[:, :-1], centres).argsort(axis=1)
    is_read = [np.isin(cells_by_distance[:, 0], own[:10]) for own in cells_by_distance[:50]]
    expected = np.where(is_read, cdist(queries, embeddings, "sqeuclidean"), np.inf)

    index = NeighbourIndex(centres, np.split(embeddings, [0, 700, 701]))
    squares, rows = index.search(queries, 20)
    np.testing.assert_allclose(squares, np.sort(expected)[:, :20], atol=1e-4)
    np.testing.assert_array_equal(rows, expected.argsort()[:, :20])
