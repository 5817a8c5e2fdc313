import numpy as np
import pytest
from scipy.spatial.distance import cdist

from annotate_dask.models.papers.label_to_region import assign_by_codes, sparse_codes
from annotate_dask.models.papers.segment_labels import label_copy, with_one_word
from annotate_dask.models.papers.token_model import (
    assign_by_tokens,
    count_labels,
    held_out_probabilities,
    word_probabilities,
)
from annotate_dask.numerics.sharded import Sharded
from harness import examples_of

# Each image has two of five words, and two segments of each. A segment looks like its word.
RNG = np.random.default_rng(0)
PAIRS = np.array([RNG.choice(5, 2, replace=False) for _ in range(80)])
WORDS = PAIRS.repeat(2, axis=1).ravel()
N_SEGMENTS = np.full(80, 4)
COPIES = label_copy(examples_of(np.eye(5)[PAIRS].sum(axis=1)), N_SEGMENTS)
LOOKS = (np.eye(5)[WORDS] + RNG.normal(0, 0.05, (320, 5))).astype(np.float32)


def given_words(assigned):
    present = assigned.gather()[0].labels.present.toarray()
    assert (present.sum(axis=1) == 1).all()
    assert (present <= COPIES.labels.present.toarray()).all()
    return present.argmax(axis=1)


def codes():
    distances = cdist(LOOKS, LOOKS) + 1e3 * (COPIES.groups[:, None] == COPIES.groups)
    shortlist = distances.argsort(axis=1)[:, :40].astype(np.int32)
    return sparse_codes(LOOKS, COPIES, shortlist, LOOKS, COPIES.labels.present)


def test_label_copy_gives_each_segment_its_images_words_and_group():
    copies = label_copy(examples_of([[1, 0, 1], [0, 1, 0]]), np.array([2, 1]))
    assert copies.labels.present.toarray().tolist() == [[1, 0, 1], [1, 0, 1], [0, 1, 0]]
    assert copies.groups.tolist() == [0, 0, 1]
    assert len(set(copies.keys)) == 3


def test_a_segment_with_one_word_lacks_the_images_others_and_unknown_stays_unknown():
    present, known = with_one_word(examples_of([[1, 1, -1]]), np.array([1])).labels.dense()
    assert (present.tolist(), known.tolist()) == ([[False, True, False]], [[True, True, False]])


def test_the_token_model_finds_each_segments_word():
    assigned = assign_by_tokens(Sharded([WORDS]), Sharded([COPIES]), 5, seed=0)
    np.testing.assert_array_equal(given_words(assigned), WORDS)


def test_a_tokens_held_out_probability_leaves_its_own_image_out():
    tokens, segments = np.array([0, 0, 1]), examples_of([[1, 0], [0, 1], [0, 1]])
    counts = count_labels(Sharded([tokens]), Sharded([segments]), 2)
    total = sum(counts[1:], start=counts[0])
    assert word_probabilities(total) == pytest.approx(np.array([[0.5, 0.5], [0, 1]]), abs=1e-4)
    held_out = held_out_probabilities(counts, tokens, segments)
    assert held_out == pytest.approx(np.array([[0, 1], [1, 0], [0, 0]]), abs=1e-4)


def test_codes_are_sparse_mixes_of_other_images_that_share_a_word():
    mixes = codes()
    rows, columns = mixes.nonzero()
    np.testing.assert_allclose(mixes.sum(axis=1), 1)
    assert mixes.data.min() > 0
    assert np.diff(mixes.indptr).max() <= LOOKS.shape[1] + 1
    assert (COPIES.groups[rows] != COPIES.groups[columns]).all()
    assert COPIES.labels.present[rows].multiply(COPIES.labels.present[columns]).sum(axis=1).all()


def test_label_to_region_finds_each_segments_word():
    assigned = assign_by_codes(Sharded([codes()]), Sharded([COPIES]), Sharded([N_SEGMENTS]))
    assert (given_words(assigned) == WORDS).mean() > 0.98
