import numpy as np

from annotate_dask.neighbours.index import NeighbourIndex
from annotate_dask.neighbours.series import distinctive, join_series, lookalikes, taken_together


def by_time(minutes, groups=None):
    times = np.datetime64("2024-05-01T08:00:00") + np.array(minutes).astype("m8[m]")
    rows = np.arange(len(times))
    return join_series(rows if groups is None else groups, [taken_together(rows, times)])


def test_photos_are_one_series_until_a_long_pause():
    series = by_time([1500, 0, 5, 150, 1440, 600])
    assert np.unique(series, return_inverse=True)[1].tolist() in (
        [0, 1, 1, 1, 0, 2],
        [1, 0, 0, 0, 1, 2],
    )


def test_a_camera_that_never_pauses_is_cut_at_its_longest_gaps():
    minutes = np.arange(200) + 30 * (np.arange(200) // 20)
    series = by_time(minutes).reshape(10, 20)
    assert (series == series[:, :1]).all()
    assert len(set(series[:, 0])) == 10


def test_a_stated_group_is_never_cut():
    series = by_time(np.arange(100) * 1000, groups=np.arange(100) // 50)
    assert np.bincount(series).tolist() == [50, 50]


def test_exposures_of_one_part_are_a_series_although_exposure_matters_more():
    rng, parts = np.random.default_rng(0), np.arange(120) // 4
    embeddings = np.float32(rng.normal(size=(30, 129))[parts] + 0.4 * rng.normal(size=(120, 129)))
    embeddings[:, 0] = 15 * (np.arange(120) % 4 - 1.5)
    vectors, rows = distinctive(embeddings, embeddings), np.arange(120)
    links = lookalikes(rows, vectors, NeighbourIndex(vectors[:1, :-1], [vectors]))
    series = join_series(rows, [links])
    assert (np.equal.outer(series, series) == np.equal.outer(parts, parts)).all()
