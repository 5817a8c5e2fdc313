"""Train a translation model: choose λ and the number of EM steps, fit, and score out of fold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from annotate_dask.models.keyword_metrics import TopCounts, count_top_words
from annotate_dask.models.labels import Examples
from annotate_dask.models.papers.translation import (
    Corpus,
    Direction,
    Translation,
    iterate,
    joint_table,
)
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import Sharded

T = TypeVar("T")

#: The values of λ that are tried, divided by the number of images, because λ weighs against a sum
#: over images. Kang and Jin use 50,000 for 4,500 images.
LAMBDAS_PER_IMAGE = tuple(value / 4500 for value in (0, 20_000, 50_000, 150_000, 500_000))
ITERATIONS = (5, 10, 20, 40, 80)
HELD_OUT_FOLDS = 3
#: The largest corpus whose EM runs in a single task. Up to this size, a whole E-step takes less
#: time than handing it out to the workers would.
MOST_IMAGES_IN_ONE_TASK = 250_000


class Schedule(NamedTuple):
    """The settings of one run of EM, which yields a model after each number of steps in `stops`."""

    direction: Direction
    lambda_per_image: float
    stops: Sequence[int]


def choose_schedule(
    corpus: Sharded[Corpus],
    direction: Direction,
    *,
    lam: float | None = None,
    iterations: int | None = None,
) -> Schedule:
    """Choose λ and the number of EM steps on a 70 / 30 split, by the metric N+.

    λ weighs the penalty on the two directions' disagreement, and N+ counts the words that are
    predicted correctly at least once. A value that is given as `lam` or `iterations` is kept. Only
    the symmetric model uses λ.
    """
    lambdas: Sequence[float] = LAMBDAS_PER_IMAGE
    if direction != "symmetric":
        lambdas = [0.0]
    elif lam is not None:
        lambdas = [lam / corpus.sum("translation-count", _count)]
    stops = ITERATIONS if iterations is None else (iterations,)
    if len(lambdas) * len(stops) == 1:
        return Schedule(direction, lambdas[0], stops)
    tried = [Schedule(direction, own, stops) for own in lambdas]
    outcomes = _side_by_side(corpus, f"{_name(direction)}-choose", _try, tried)
    return max((pair for own in outcomes for pair in own), key=lambda pair: pair[0])[1]


def fit_translation(
    corpus: Sharded[Corpus], schedule: Schedule, without_fold: int | None = None
) -> Translation:
    """Train a translation model for the first number of EM steps in `schedule.stops`.

    `without_fold` is one of the `HELD_OUT_FOLDS` to leave out, or None to use all images.
    """
    if without_fold is not None:
        corpus = corpus.map("translation-split", _without_fold, without_fold)
    return next(_checkpoints(corpus, schedule))


def fit_and_hold_out(
    corpus: Sharded[Corpus], schedule: Schedule
) -> tuple[Translation, Sharded[Float64s]]:
    """Train a translation model, and return it with the training images' out-of-fold scores."""
    model, *by_fold = _side_by_side(
        corpus,
        f"{_name(schedule.direction)}-em",
        lambda corpus, fold: fit_translation(corpus, schedule, fold),
        [None, *range(HELD_OUT_FOLDS)],
    )
    return model, corpus.map("translation-held-out", _score_by_fold, by_fold)


def _side_by_side(
    corpus: Sharded[Corpus], name: str, run: Callable[..., T], variants: Sequence[Any]
) -> list[T]:
    """Return ``run(corpus, variant)`` for each variant.

    On a small corpus, the runs are parallel tasks. On a large one, they run one after another, each
    as map-reduce over the shards.
    """
    if corpus.sum("translation-count", _count) > MOST_IMAGES_IN_ONE_TASK:
        return [run(corpus, variant) for variant in variants]
    return corpus.with_all(name, partial(_in_one_part, run), variants)


def _in_one_part(run: Callable[..., T], parts: Sequence[Corpus], variant: Any) -> T:
    blobs = sparse.vstack([part.blobs for part in parts], format="csr")
    whole = Corpus(blobs, Examples.concatenate([part.examples for part in parts]))
    return run(Sharded([whole]), variant)


def _checkpoints(corpus: Sharded[Corpus], schedule: Schedule) -> Iterator[Translation]:
    direction, lambda_per_image, stops = schedule
    name = _name(direction)
    steps = iterate(corpus, lambda_per_image * corpus.sum(f"{name}-count", _count), name)
    for done, tables in enumerate(islice(steps, max(stops)), start=1):
        if done in stops:
            yield Translation(joint_table(tables, direction), lambda_per_image, done)


def _try(corpus: Sharded[Corpus], schedule: Schedule) -> list[tuple[Any, Schedule]]:
    """Train on 70% of the corpus, and rate on the rest after each number of EM steps in `stops`."""
    training = corpus.map("translation-split", _side, False)
    validation = corpus.map("translation-split", _side, True)
    return [
        (
            validation.sum("translation-validate", _validate, model).merit,
            schedule._replace(stops=(model.iterations,)),
        )
        for model in _checkpoints(training, schedule)
    ]


def _name(direction: Direction) -> str:
    return "rstm" if direction == "symmetric" else "translation"


def _count(corpus: Corpus) -> int:
    return len(corpus.examples)


def _side(corpus: Corpus, validation: bool) -> Corpus:
    return corpus[corpus.examples.validation == validation]


def _without_fold(corpus: Corpus, fold: int) -> Corpus:
    return corpus[corpus.examples.folds(HELD_OUT_FOLDS) != fold]


def _validate(corpus: Corpus, model: Translation) -> TopCounts:
    return count_top_words(model.scores(corpus.blobs), *corpus.examples.labels.dense())


def _score_by_fold(corpus: Corpus, models: list[Translation]) -> Float64s:
    scores = np.empty(corpus.examples.labels.present.shape)
    for fold, model in enumerate(models):
        rows = corpus.examples.folds(len(models)) == fold
        scores[rows] = model.scores(corpus.blobs[rows])
    return scores
