import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

from annotate_dask.models.auto import kernel_ridge
from annotate_dask.models.auto.keyword_ridge import fit_keyword_ridge
from annotate_dask.models.calibration.probabilities import fit_calibration
from annotate_dask.models.keyword_metrics import KeywordFigures
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.numerics.sharded import Sharded

N_WORDS = 6
WORD_VECTORS = np.random.default_rng(0).normal(size=(N_WORDS, 24))


def collection(n, seed=1):
    """Each image is the sum of its words' vectors, with noise."""
    rng = np.random.default_rng(seed)
    truth = rng.random((n, N_WORDS)) < 0.2
    truth[np.arange(n), rng.integers(N_WORDS, size=n)] = True
    vectors = truth @ WORD_VECTORS + 0.7 * rng.normal(size=(n, 24))
    return vectors.astype(np.float32), truth.astype(int)


def examples_of(indicators, groups=None):
    rows = np.arange(len(indicators))
    groups = rows if groups is None else groups
    return Examples(Labels.from_indicators(indicators), rows.astype(np.uint64), groups)


def fit(vectors, indicators, *, groups=None, parts=(slice(None),), **options):
    examples = examples_of(indicators, groups)
    ridge, held_out = fit_keyword_ridge(
        Sharded(vectors[rows] for rows in parts),
        Sharded(examples[rows] for rows in parts),
        seed=0,
        **options,
    )
    return ridge, np.concatenate(held_out.gather())


def hide_some(indicators):
    """Make some labels of every third row unknown."""
    hidden = np.random.default_rng(2).random(indicators.shape) < 0.5
    hidden[np.arange(len(hidden)) % 3 > 0] = False
    return np.where(hidden, -1, indicators)


def guesses(ridge, vectors):
    return kernel_ridge.kernel(ridge.landmarks.cosines(vectors)) @ ridge.coefficients


@pytest.mark.parametrize("options", [{}, {"n_landmarks": 40}])
def test_learns_words(options):
    ridge, _ = fit(*collection(200), **options)
    vectors, truth = collection(100, seed=3)
    log_scores = ridge.log_scores(vectors)
    assert (log_scores < 0).all()
    assert KeywordFigures.of(log_scores, truth > 0).summary()["map"] > 0.95


def test_each_word_is_exact_kernel_ridge_on_its_known_labels():
    vectors, truth = collection(80)
    indicators = hide_some(truth)
    ridge, _ = fit(vectors, indicators)
    queries = collection(20, seed=3)[0]
    among, across = (kernel_ridge.kernel(ridge.landmarks.cosines(v)) for v in (vectors, queries))
    for word in range(N_WORDS):
        known = indicators[:, word] >= 0
        exact = KernelRidge(
            alpha=kernel_ridge.PENALTIES[0] + kernel_ridge.JITTER, kernel="precomputed"
        )
        exact.fit(among[np.ix_(known, known)], truth[known, word])
        assert_allclose(
            guesses(ridge, queries)[:, word], exact.predict(across[:, known]), atol=1e-4
        )


def test_rows_that_are_not_landmarks_enter_the_normal_equations():
    vectors, truth = collection(200)
    ridge, _ = fit(vectors, truth, n_landmarks=30)
    assert len(ridge.landmarks) == 30
    rows = ridge.landmarks.examples.keys
    design = kernel_ridge.kernel(ridge.landmarks.cosines(vectors)).astype(np.float64)
    design[rows] += kernel_ridge.JITTER * np.eye(30)
    exact = np.linalg.solve(
        design.T @ design + kernel_ridge.PENALTIES[0] * design[rows], design.T @ truth
    )
    assert_allclose(ridge.coefficients, exact, atol=1e-3)


def test_a_fold_is_held_out_of_the_landmarks_too():
    vectors, truth = collection(200)
    examples = examples_of(truth)
    landmarks = fit(vectors, truth, n_landmarks=60)[0].landmarks
    parts = (Sharded([whole]) for whole in (vectors, examples, landmarks))
    ridge = kernel_ridge.KernelRidge(*parts, is_partial=False)
    rest = examples.folds(ridge.n_folds) != 2
    rows = landmarks.examples.keys
    design = kernel_ridge.kernel(landmarks.cosines(vectors)).astype(np.float64)
    design[rows] += kernel_ridge.JITTER * np.eye(60)
    design, among = design[np.ix_(rest, rest[rows])], design[np.ix_(rows[rest[rows]], rest[rows])]
    exact = np.zeros((60, N_WORDS))
    exact[rest[rows]] = np.linalg.solve(
        design.T @ design + kernel_ridge.PENALTIES[0] * among, design.T @ truth[rest]
    )
    assert_allclose(ridge.coefficients(without=[2]).gather()[0], exact, atol=1e-3)


@pytest.mark.parametrize("n_landmarks", [60, 1000])
def test_one_part_or_many_in_any_order(n_landmarks):
    vectors, truth = collection(150)
    indicators = hide_some(truth)
    order = np.random.default_rng(4).permutation(150)
    parts = [order[:0], *np.array_split(order, 14)]
    one, held_out = fit(vectors, indicators, n_landmarks=n_landmarks)
    many, shuffled = fit(vectors, indicators, n_landmarks=n_landmarks, parts=parts)
    assert_allclose(many.log_scores(vectors), one.log_scores(vectors), atol=5e-3)
    assert_allclose(shuffled, held_out[order], atol=5e-3)


@pytest.mark.parametrize("n_landmarks", [60, 1000])
def test_held_out_scores_ignore_the_labels_of_the_whole_group(n_landmarks):
    vectors = collection(120)[0]
    # With equally common words, one to an image, swapping labels draws the same landmarks.
    indicators = np.eye(N_WORDS, dtype=int)[np.arange(120) % N_WORDS]
    groups = np.arange(120) % 20
    own = groups == 7
    swapped = indicators.copy()
    swapped[own] = np.roll(indicators[own], 1, axis=0)
    options = {"groups": groups, "n_landmarks": n_landmarks, "parts": np.split(np.arange(120), 3)}
    before, after = (fit(vectors, labels, **options)[1] for labels in (indicators, swapped))
    assert_allclose(after[own], before[own], atol=5e-3)
    assert np.abs(after - before)[~own].max() > 0.5


def test_held_out_scores_ignore_partial_labels_of_their_own_row():
    vectors, truth = collection(60)
    held_out = []
    for verdict in (0, 1):
        truth[5] = [verdict, -1, -1, -1, -1, -1]
        held_out.append(fit(vectors, truth)[1])
    assert_allclose(held_out[0][5], held_out[1][5], atol=1e-4)
    assert np.abs(held_out[0] - held_out[1]).max() > 0.5


def test_unlabelled_images_change_nothing():
    vectors, truth = collection(90)
    truth[60:] = 0
    with_them, without = fit(vectors, truth)[0], fit(vectors[:60], truth[:60])[0]
    assert_allclose(with_them.log_scores(vectors), without.log_scores(vectors), atol=1e-4)


def test_an_image_scores_the_same_alone_and_at_any_scale():
    vectors, truth = collection(60)
    together = fit(vectors, truth)[0].log_scores(vectors)
    alone = fit(100 * vectors + 7, truth)[0].log_scores(100 * vectors[[9]] + 7)
    assert_allclose(alone, together[[9]], atol=5e-3)


@pytest.mark.parametrize("n_landmarks", [20, 1000])
def test_a_word_with_one_example(n_landmarks):
    vectors, truth = collection(200)
    comet = 2 * np.random.default_rng(5).normal(size=24).astype(np.float32)
    vectors[0] += comet
    ridge, _ = fit(vectors, np.column_stack([truth, np.arange(200) == 0]), n_landmarks=n_landmarks)
    assert 0 in ridge.landmarks.examples.keys
    queries = collection(50, seed=3)[0]
    queries[17] += comet
    assert ridge.log_scores(queries)[:, -1].argmax() == 17


@pytest.mark.parametrize("groups", [[0, 1], [0, 0]])
@pytest.mark.parametrize("indicators", [[[1, 0], [0, 1]], [[1, -1], [0, 1]]])
def test_two_images(indicators, groups):
    vectors, indicators = np.eye(2, dtype=np.float32), np.array(indicators)
    ridge, held_out = fit(vectors, indicators, groups=np.array(groups))
    calibration = fit_calibration(Sharded([held_out]), Sharded([examples_of(indicators)]))
    log_odds = calibration.log_odds(ridge.log_scores(vectors))
    assert np.isfinite(held_out).all()
    assert log_odds[0, 0] > 0 > log_odds[1, 0]


def test_only_confirmations_and_rejections():
    vectors, truth = collection(100)
    truth[:, -1] = -1
    log_scores = fit(vectors, truth)[0].log_scores(vectors)
    assert KeywordFigures.of(log_scores[:, :-1], truth[:, :-1] > 0).summary()["map"] > 0.95
    assert (log_scores[:, -1] < np.log(0.01)).all()


def test_identical_images_share_their_words():
    ridge, _ = fit(np.ones((40, 3), np.float32), np.tile([[1, 0, 0], [1, 1, 0]], (20, 1)))
    always, half, never = ridge.log_scores(np.ones((1, 3)))[0]
    assert always > half > never


def test_refuses_to_learn_from_nothing():
    vectors, truth = collection(5)
    with pytest.raises(ValueError, match="known label"):
        fit(vectors, 0 * truth)
