import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from annotate_dask.models.calibration.sigmoids import Sigmoids
from annotate_dask.models.labels import Labels
from annotate_dask.models.papers.metric_learning import fit_voting
from annotate_dask.models.papers.voting import (
    EPSILON,
    Neighbourhood,
    Voting,
    negative_log_likelihood,
)
from annotate_dask.neighbours.table import Neighbours
from harness import examples_of, in_parts

N_ROWS, N_WORDS, COSTS = 30, 6, (1.0, 0.2)
# Neighbours and descriptors of each kind.
SHAPES = {
    "tagprop": [(12, 15)],
    "segprop": [(8, 7)],
    "global-segprop": [(10, 3 * 7)],
    "joint": [(12, 15), (10, 7)],
}


def random_labels(rng, n_rows, unknown):
    indicators = (rng.random((n_rows, N_WORDS)) < 0.3).astype(int)
    indicators[np.arange(n_rows), rng.integers(N_WORDS, size=n_rows)] = 1
    indicators[rng.random(indicators.shape) < unknown] = -1
    return Labels.from_indicators(indicators)


def random_problem(shapes, unknown):
    rng = np.random.default_rng(0)
    tables = [
        Neighbours(
            rng.integers(-1 if unknown else 0, 50, (N_ROWS, k), dtype=np.int32),
            rng.random((N_ROWS, k, width)).astype(np.float16),
        )
        for k, width in shapes
    ]
    neighbourhood = Neighbourhood.of(tables, [random_labels(rng, 50, unknown) for _ in shapes])
    voting = Voting(tuple(rng.random(width) for _, width in shapes), rng.normal(size=len(shapes)))
    return neighbourhood, random_labels(rng, N_ROWS, unknown), voting


@pytest.mark.parametrize("unknown", [0, 0.2])
@pytest.mark.parametrize("sigmoids", [None, Sigmoids(np.arange(1.0, 7), -np.ones(6))])
@pytest.mark.parametrize("model", SHAPES)
def test_the_gradient_matches_finite_differences(model, sigmoids, unknown):
    neighbourhood, labels, voting = random_problem(SHAPES[model], unknown)
    voting = Voting(voting.weights, voting.offsets, sigmoids)

    def evaluate(flat):
        return negative_log_likelihood(neighbourhood, labels, voting.with_flat(flat), COSTS)

    expected = approx_fprime(voting.flat(), lambda flat: evaluate(flat)[0], 1e-7)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(evaluate(voting.flat())[1], expected, atol=1e-4)


def test_the_gradient_is_equation_4():
    neighbourhood, labels, voting = random_problem(SHAPES["tagprop"], unknown=0)
    d, truth = neighbourhood.distances[0].astype(float), labels.dense()[0]
    pi = softmax(-d @ voting.weights[0], axis=1)
    agrees = neighbourhood.votes.dense()[0][neighbourhood.voters] == truth[:, None]
    joint = pi[:, :, None] * np.where(agrees, 1 - EPSILON, EPSILON)
    c = np.where(truth, *COSTS)
    total = c.sum(axis=1, keepdims=True)
    rho = np.einsum("il,ijl->ij", c / total, joint / joint.sum(axis=1, keepdims=True))
    loss, gradient = negative_log_likelihood(neighbourhood, labels, voting, COSTS)
    assert -loss == pytest.approx(np.sum(c * np.log(joint.sum(axis=1))))
    np.testing.assert_allclose(-gradient[:-1], np.einsum("ij,ijd->d", total * (pi - rho), d))


def test_an_unknown_label_lends_no_vote_and_counts_in_no_loss():
    table = Neighbours(np.array([[0, 1, 2]], np.int32), np.zeros((1, 3, 1), np.float16))
    votes = Labels.from_indicators([[1, 0], [-1, 1], [0, -1]])
    neighbourhood, voting = Neighbourhood.of([table], [votes]), Voting((np.ones(1),), np.zeros(1))
    np.testing.assert_allclose(voting.shares(neighbourhood), [[0.5, 0.5]])
    loss = negative_log_likelihood(neighbourhood, Labels.from_indicators([[1, -1]]), voting, COSTS)
    assert loss[0] == pytest.approx(np.log(2))


@pytest.mark.parametrize("sigmoids", [False, True])
def test_the_telling_descriptor_gets_the_weight_in_one_part_or_many(sigmoids):
    rng = np.random.default_rng(0)
    words = rng.integers(4, size=120)
    examples = examples_of(np.eye(4)[words])
    rows = (np.arange(120)[:, None] + np.arange(1, 41)) % 120
    differs, noise = words[rows] != words[:, None], rng.random((3, *rows.shape))
    distances = np.stack([noise[0] + 0.25 * differs, noise[1], noise[2] - 0.25 * differs], axis=2)
    table = Neighbours(rows.astype(np.int32), distances.astype(np.float16))

    def fit(n_parts):
        def pick(voting):
            nearest = table.nearest(40, voting and voting.weights[0])
            return in_parts(
                n_parts, 120, lambda r: Neighbourhood.of([nearest[r]], [examples.labels])
            )

        parts = in_parts(n_parts, 120, examples.__getitem__)
        return fit_voting(pick, parts, name="test", sigmoids=sigmoids, seed=0)[0].weights[0]

    telling, idle, misleading = weights = fit(1)
    assert telling > 5 * idle >= 0
    assert misleading == 0
    np.testing.assert_allclose(fit(4), weights, rtol=1e-4, atol=1e-6)
