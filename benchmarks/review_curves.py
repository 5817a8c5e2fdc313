"""Replay review with a collection's keywords as the answers: our questions against random ones.

Each word starts from three random training images that have it, and gets four batches of ten
questions about other training images. The quick learner then ranks the test images.

`--tune` compares ways to choose questions on training images alone: a third stands in for the test.
"""

import itertools
import sys

import numpy as np

import bench
from annotate_dask.features.fitted_constants import (
    DINOV2_SMALL,
)
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.features.similarity import SAMPLE_SIZE, SimilaritySpace, fit_axes
from annotate_dask.images.identity import picture_id
from annotate_dask.models.auto import single_word
from annotate_dask.models.constants import (
    Constants,
)
from annotate_dask.models.keyword_metrics import average_precision
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.review.teach import choose_questions

COLLECTIONS = {"MSRC-21": "msrc21", "SIFT-Flow": "siftflow"}
FIRST_EXAMPLES, BATCH, BATCHES, SEEDS = 3, 10, 4, 5
CONSTANTS = Constants(similarity=DINOV2_SMALL.similarity, teaching=DINOV2_SMALL.teaching)


class Split:
    """Described pictures and their keywords."""

    def __init__(self, collection, table):
        self.snapshot = bench.described(f"{collection}-{DEFAULT_FEATURES}")
        keywords = {
            picture_id(row["image"].read_bytes()): set(row["keywords"].split(";"))
            for row in bench.read_rows(bench.DATA / collection / table)
        }
        self.batch = self.snapshot.batch(keywords)
        self.keywords = [keywords[picture] for picture in self.batch.pictures]
        if len(self.batch) < len(keywords):
            sys.exit(f"{collection}/{table} is not described yet: run auto_tables.py first")

    def truth(self, words):
        return np.array([[word in own for word in words] for own in self.keywords])

    def vectors(self, axes_from):
        axes = fit_axes(Sharded([self.snapshot.batch(sorted(axes_from)[:SAMPLE_SIZE])]), 0)
        return SimilaritySpace(self.snapshot.store, unstored=axes).directions(self.batch)


def ours(vectors, log_odds, unsettled, rng, constants):
    return choose_questions(vectors, log_odds, unsettled, BATCH, constants)


def at_random(vectors, log_odds, unsettled, rng, constants):
    return rng.choice(np.flatnonzero(unsettled), BATCH, replace=False)


def likeliest(vectors, log_odds, unsettled, rng, constants):
    return np.argsort(np.where(unsettled, -log_odds, np.inf))[:BATCH]


def replay(choose, pool, truth, test, test_truth, seed, constants=CONSTANTS):
    """The mAP before each batch and after the last."""
    curves, answers = [], np.zeros(truth.shape, np.int8)
    for word, own in enumerate(answers.T):
        rng = np.random.default_rng([seed, word])
        own[rng.choice(np.flatnonzero(truth[:, word]), FIRST_EXAMPLES, replace=False)] = 1
        curves.append([])
        for batches_left in reversed(range(BATCHES + 1)):
            lesson = single_word.learn_word(pool, own, None, constants)
            curves[-1].append(average_precision(lesson.log_odds(test), test_truth[:, word]))
            if batches_left:
                asked = choose(pool, lesson.log_odds(pool), own == 0, rng, constants)
                own[asked] = np.where(truth[asked, word], 1, -1)
    return np.mean(curves, axis=0)


def teachable(pool_truth, test_truth):
    return (pool_truth.sum(axis=0) >= FIRST_EXAMPLES) & test_truth.any(axis=0)


def measure(name, collection):
    train, test = Split(collection, "train.csv"), Split(collection, "test.csv")
    words = np.array(sorted(set().union(*train.keywords)))
    words = words[teachable(train.truth(words), test.truth(words))]
    data = [
        part
        for split in (train, test)
        for part in (split.vectors(train.batch.pictures), split.truth(words))
    ]
    for label, choose in (("ours", ours), ("random", at_random)):
        curves = np.array([replay(choose, *data, seed) for seed in range(SEEDS)])
        yield [f"{name}, {len(words)} words", label, *map(bench.spread, curves.T)]


def tune():
    splits = []
    for collection in COLLECTIONS.values():
        train = Split(collection, "train.csv")
        truth, held = train.truth(sorted(set().union(*train.keywords))), np.arange(len(train.batch))
        held = held % 3 == 0
        vectors = train.vectors(
            [p for p, h in zip(train.batch.pictures, held, strict=True) if not h]
        )
        truth = truth[:, teachable(truth[~held], truth[held])]
        splits.append((vectors[~held], truth[~held], vectors[held], truth[held]))
    usual = CONSTANTS.teaching.repetition_cost
    trials = [(at_random, usual), (likeliest, usual), *((ours, cost) for cost in (0, 1, 3, 10))]
    for choose, cost in trials:
        teaching = CONSTANTS.teaching.model_copy(update={"repetition_cost": cost})
        constants = CONSTANTS.model_copy(update={"teaching": teaching})
        runs = itertools.product(splits, range(2))
        finals = [replay(choose, *split, seed, constants)[-1] for split, seed in runs]
        yield [choose.__name__, str(cost), *np.reshape(finals, (len(splits), -1)).mean(1)]


if __name__ == "__main__":
    if sys.argv[1:] == ["--tune"]:
        bench.print_table(
            "Validation mAP after 40", ["Questions", "Repetition cost", *COLLECTIONS], tune()
        )
    else:
        steps = [str(BATCH * n) for n in range(BATCHES + 1)]
        bench.print_table(
            f"Test mAP by decisions a word, over {SEEDS} seeds",
            ["Collection", "Questions", *steps],
            [row for pair in COLLECTIONS.items() for row in measure(*pair)],
        )
