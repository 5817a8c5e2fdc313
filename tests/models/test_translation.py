from itertools import islice

import numpy as np
import pytest
from scipy import sparse

from annotate_dask.models.papers import translation, translation_training
from annotate_dask.models.papers.relevance import Relevance, fit_relevance
from annotate_dask.models.papers.translation import Corpus, Tables
from annotate_dask.models.papers.translation_training import (
    Schedule,
    choose_schedule,
    fit_and_hold_out,
)
from annotate_dask.numerics.sharded import Sharded
from harness import blob_images, examples_of, in_parts

B, W = blob_images()


def corpus(n_parts=1, blobs=B, words=W):
    whole = Corpus(sparse.csr_array(blobs), examples_of(words))
    return in_parts(n_parts, len(words), whole.__getitem__)


def objective(t, u, lam):
    """Equation 3.7, written out densely."""
    forward, backward = t / t.shape[1], u.T / u.shape[1]
    divergence = np.sum((forward - backward) * np.log(forward / backward))
    return np.sum(W * np.log(B @ t.T)) + np.sum(B * np.log(W @ u.T)) - lam * divergence


@pytest.mark.parametrize("lam", [0, 1, 300, 1e4, 1e7])
def test_the_objective_never_falls(lam):
    values = [objective(*tables, lam) for tables in islice(translation.iterate(corpus(), lam), 40)]
    assert np.diff(values).min() > -1e-7
    assert values[-1] > values[0]


@pytest.mark.parametrize("lam", [0, 1e-9])
def test_without_the_penalty_it_is_plain_em(lam):
    t, u = np.ones((W.shape[1], B.shape[1])), np.ones((B.shape[1], W.shape[1]))
    for tables in islice(translation.iterate(corpus(), lam), 5):
        t, u = t * ((W / (B @ t.T + 1 - W)).T @ B), u * ((B / (W @ u.T + (B == 0))).T @ W)
        t, u = t / t.sum(axis=0), u / u.sum(axis=0)
        np.testing.assert_allclose(tables.t, t, atol=1e-7)
        np.testing.assert_allclose(tables.u, u, atol=1e-7)


def test_the_toy_table_of_the_paper():
    repeats = [100, 50, 200, 35]
    blobs = np.eye(2)[[0, 0, 1, 1]].repeat(repeats, axis=0)
    words = np.eye(2)[[0, 1, 0, 1]].repeat(repeats, axis=0)
    t, u = next(translation.iterate(corpus(1, blobs, words), 0))
    assert t.T.round(2).tolist() == [[0.67, 0.33], [0.85, 0.15]]
    assert u.round(2).tolist() == [[0.33, 0.59], [0.67, 0.41]]


def test_a_strong_penalty_makes_the_two_models_agree():
    def gap(lam):
        t, u = next(islice(translation.iterate(corpus(), lam), 30, None))
        return np.abs(t / t.shape[1] - u.T / u.shape[1]).sum()

    assert gap(1e6) < gap(0) / 20


def test_images_without_words_or_blobs_add_nothing():
    tables = Tables(*next(translation.iterate(corpus(), 10)))
    blobs, words = np.vstack([B, B[:1], 0 * B[:1]]), np.vstack([W, 0 * W[:1], W[:1]])
    padded = translation.e_step(corpus(1, blobs, words), tables)
    for ours, expected in zip(padded, translation.e_step(corpus(), tables), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_one_task_and_map_reduce_give_the_same_model(monkeypatch):
    def fit(data):
        model, held_out = fit_and_hold_out(data, choose_schedule(data, "symmetric"))
        return model, np.vstack(held_out.gather())

    one, scores = fit(corpus(3))
    monkeypatch.setattr(translation_training, "MOST_IMAGES_IN_ONE_TASK", 0)
    many, same_scores = fit(corpus(5))
    assert (one.lambda_per_image, one.iterations) == (many.lambda_per_image, many.iterations)
    np.testing.assert_allclose(one.joint, many.joint, atol=1e-10)
    np.testing.assert_allclose(scores, same_scores, atol=1e-8)


def test_held_out_scores_ignore_the_images_own_keywords():
    def first_row(words):
        return fit_and_hold_out(corpus(1, B, words), Schedule("forward", 0, [5]))[1].gather()[0][0]

    np.testing.assert_array_equal(first_row(W), first_row(np.vstack([1 - W[:1], W[1:]])))


def test_the_relevance_model_follows_its_formula():
    blobs, words, alpha, beta = B[:30], W[:30], 0.2, 0.7
    sizes = (blobs.sum(axis=1) + words.sum(axis=1))[:, None]
    p_word = (1 - alpha) * words / sizes + alpha * words.sum(axis=0) / sizes.sum()
    p_blob = (1 - beta) * blobs / sizes + beta * blobs.sum(axis=0) / sizes.sum()
    queries = B[30:40] * (blobs.sum(axis=0) > 0)
    joint = np.prod(p_blob ** queries[:, None], axis=2) @ p_word
    model = Relevance(sparse.csr_array(blobs), sparse.csr_array(words), alpha, beta)
    np.testing.assert_allclose(
        model.scores(sparse.csr_array(queries)), joint / joint.sum(axis=1, keepdims=True), atol=1e-9
    )


def test_the_relevance_model_leaves_an_image_out_of_its_own_scores():
    words = np.column_stack([W, np.arange(len(W)) == 0])
    data = Sharded(corpus(1, B, words).gather())
    model, held_out = fit_relevance(data, seed=0, word_smoothing=0.01, blob_smoothing=0.1)
    assert held_out.gather()[0][0, -1] < model.scores(sparse.csr_array(B[:1]))[0, -1] / 100
