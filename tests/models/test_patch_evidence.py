import numpy as np
import pytest

from annotate_dask.models.auto.mixture import Evidence, HeldOut, fit_mixture
from annotate_dask.models.auto.patch_evidence import N_FOLDS, bag_of, fit_instance_scorer
from annotate_dask.models.auto.sample import MOST_PICTURES, draw_sample
from annotate_dask.models.keyword_metrics import average_precision
from harness import examples_of

N_BAGS, WIDTH = 200, 24


def bags_with_a_small_thing(seed):
    """Every fourth bag has the thing in two of about 100 instances. Whole scenes differ too."""
    rng, has_it = np.random.default_rng(seed), np.arange(N_BAGS) % 4 == 0
    # As in a network's tokens, a few directions hold most of the variance.
    spread = 0.85 ** np.arange(WIDTH)
    bags = [
        spread * (rng.normal(size=(80 + n % 40, WIDTH)) + rng.normal(size=WIDTH))
        for n in range(N_BAGS)
    ]
    for n in np.flatnonzero(has_it):
        bags[n][:2, 9] += 5
    return list(map(bag_of, bags)), has_it


@pytest.fixture(scope="module")
def learned():
    """A scorer of two words: the small thing, and one that was given at random."""
    bags, has_it = bags_with_a_small_thing(0)
    present = np.column_stack([has_it, np.random.default_rng(1).random(N_BAGS) < 0.25])
    folds = np.arange(N_BAGS) % N_FOLDS
    return fit_instance_scorer(bags, present, np.ones(present.shape), folds), bags, present, folds


def test_a_small_thing_is_found_that_the_mean_instance_hides(learned):
    bags, has_it = bags_with_a_small_thing(2)
    assert average_precision(np.array([bag[:, 9].mean() for bag in bags]), has_it) < 0.5
    assert average_precision(learned[0].scores(bags)[:, 0], has_it) > 0.95


def test_a_random_word_is_remembered_but_not_found_out_of_fold(learned):
    scorer, bags, present, folds = learned
    remembered, held_out = (
        average_precision(scorer.scores(bags, own)[:, 1], present[:, 1]) for own in (None, folds)
    )
    assert held_out < 0.37 < remembered


def test_a_bag_scores_alone_as_among_others_even_with_one_instance(learned):
    scorer, bags = learned[0], [learned[1][0][:1], *learned[1][:40]]
    alone = np.vstack([scorer.scores([bag]) for bag in bags])
    np.testing.assert_allclose(scorer.scores(bags), alone, atol=1e-4)


def mixed(signals, listing_rate=1.0):
    """The weights of a word whose evidence has the given `signals`, and of a word not held out."""
    rng = np.random.default_rng(0)
    present = rng.random((3000, 1)) < 0.2
    kinds = {kind: gap * present + rng.normal(size=present.shape) for kind, gap in signals.items()}
    listed = present & (rng.random(present.shape) < listing_rate)
    evidence = Evidence(**kinds).stacked().swapaxes(0, 1)
    held_out = HeldOut(np.array([0]), evidence, listed.T, np.ones((1, 3000)), listing_rate < 1)
    weights = fit_mixture(held_out, np.zeros(2), np.full(2, listed.mean()), with_patches=True)[0]
    return [Evidence(*own) for own in weights]


@pytest.mark.parametrize("listing_rate", [1.0, 0.5])
def test_the_kind_of_evidence_that_predicts_gets_the_weight(listing_rate):
    own, other = mixed({"picture": 0, "patches": 2}, listing_rate)
    assert own.patches == pytest.approx(2, abs=0.45)
    assert own.picture < 0.15
    assert other.patches > 1.3


def test_evidence_that_is_wrong_out_of_fold_is_not_turned_around():
    assert mixed({"picture": -1})[0].picture == 0


def test_the_sample_has_all_examples_of_a_rare_word_and_still_stands_for_the_whole():
    rows = np.arange(20_000)
    examples = examples_of(np.column_stack([rows % 1000 == 0, rows % 2, rows >= 0]).astype(int))
    sample = draw_sample(examples, np.zeros(3), seed=0)
    assert sample.mask.sum() == MOST_PICTURES
    assert sample.mask[rows % 1000 == 0].all()
    assert np.average(rows[sample.mask] % 2, weights=sample.weights) == pytest.approx(0.5, abs=0.06)
