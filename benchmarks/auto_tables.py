"""The regions of `auto`; and its keywords on `dinov2`, beside baselines and the papers' models.

python benchmarks/auto_tables.py [msrc21] [siftflow] [corel5k]
"""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import bench
from annotate_dask.annotators.auto import image_vectors
from annotate_dask.annotators.registry import MODELS
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.models.keyword_metrics import KeywordFigures
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.predictor import Predictor
from annotate_dask.snapshot.snapshot import Snapshot
from bench import DATA, print_table

KEYWORD_FIGURES = {
    "P": "precision",
    "R": "recall",
    "F1": "f1",
    "N+": "n_plus",
    "BEP": "bep",
    "mAP": "map",
}
PIXEL_FIGURES = {"Pixel acc.": "pixel_accuracy", "Class acc.": "class_accuracy", "mIoU": "miou"}


def train_and_test(flows, collection, models, features="dinov2"):
    store = f"{collection}-{features}"
    flows.train(DATA / collection / "train.csv", store, models)
    return flows.evaluate(DATA / collection / "test.csv", store, models)


def at_precision(evaluation, precision):
    """What `tag --precision` gives: its precision and recall over all answers, and their number."""
    result = evaluation.results[0]
    collection = Collection(Snapshot(evaluation.batch.store))
    model = collection.snapshot.version(result.card.version)
    given = (
        result.probabilities
        >= Predictor.of(collection, model, Choice(precision=precision)).thresholds
    )
    right = (given & result.truth).sum()
    return [
        right / max(given.sum(), 1),
        right / result.truth.sum(),
        f"{given.sum() / len(given):.2f}",
    ]


def print_results(title, evaluation, figures, extra_rows=()):
    rows = [[r.card.name, *map(r.figures().get, figures.values())] for r in evaluation.results]
    print_table(title, ["Model", *figures], [*rows, *extra_rows])
    print_table(
        f"{title}: auto with --precision",
        ["Asked", "Precision", "Recall", "Words an image"],
        [[str(asked), *at_precision(evaluation, asked)] for asked in (0.9, 0.8)],
    )


def regions(flows, collection):
    for features in (DEFAULT_FEATURES, "dinov2"):
        evaluation = train_and_test(flows, collection, ["auto"], features)
        print_results(f"{collection}, {features}", evaluation, PIXEL_FIGURES | {"mAP": "map"})


def msrc21(flows):
    regions(flows, "msrc21")


def siftflow(flows):
    regions(flows, "siftflow")


def logistic_regression(x, y, queries, strength):
    regression = LogisticRegression(C=strength, tol=1e-6, max_iter=1000)
    return OneVsRestClassifier(regression, n_jobs=-1).fit(x, y).predict_proba(queries)


def nearest_neighbours(x, y, queries, k):
    """Each of the k nearest votes by the inverse of its rank."""
    rows = NearestNeighbors(n_neighbors=k).fit(x).kneighbors(queries, return_distance=False)
    return np.einsum("ikw,k->iw", y[rows], 1 / np.arange(1, k + 1))


def baseline(name, method, settings, x, y, queries, truth):
    """Its one setting is chosen by F1 on 500 training images."""

    def figures(scores, answers):
        return KeywordFigures.of(scores, answers).summary()

    held = np.random.default_rng(0).permutation(len(x)) < 500
    best = max(
        settings, key=lambda s: figures(method(x[~held], y[~held], x[held], s), y[held])["f1"]
    )
    return [
        name.format(best),
        *map(figures(method(x, y, queries, best), truth).get, KEYWORD_FIGURES.values()),
    ]


def corel5k(flows):
    evaluation = train_and_test(flows, "corel5k", list(MODELS))
    batch, examples, _ = bench.training_set("corel5k-dinov2")
    x, queries = image_vectors(batch), image_vectors(evaluation.batch)
    data = (
        normalize(x - x.mean(axis=0)),
        examples.labels.dense()[0],
        normalize(queries - x.mean(axis=0)),
    )
    truth = evaluation.results[0].truth
    baselines = [
        baseline("logistic regression, C = {}", logistic_regression, (10, 100, 1000), *data, truth),
        baseline("nearest neighbours, k = {}", nearest_neighbours, (5, 10, 20, 50), *data, truth),
    ]
    print_results("corel5k", evaluation, KEYWORD_FIGURES, baselines)
    stored = sum(batch.store.fs.du(batch.store.url(f)) for f in ("shards", "descriptors")) / (
        len(batch) + len(evaluation.batch)
    )
    print(f"\n{stored / 1000:.0f} kB an image. Workers peaked at {flows.peak_gib():.2f} GiB.")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (msrc21, siftflow, corel5k)}
    with bench.flows() as flows:
        for name in sys.argv[1:] or tables:
            tables[name](flows)
