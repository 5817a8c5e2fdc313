"""`classic` against `baseline.py`, and two workers against one. It needs an idle machine.

python benchmarks/classic_speed.py [descriptors] [tagprop] [workers]
"""

import os
import sys
import time
from contextlib import contextmanager

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import bench
from annotate_dask import Settings
from annotate_dask.features.classic.picture_encoder import ClassicFeatures
from annotate_dask.images.decode import decode
from annotate_dask.models.keyword_metrics import KeywordFigures
from annotate_dask.numerics.sharded import Sharded
from bench import DATA, print_table

PHOTOS_TIMED = 60
# The baseline's all-pairs step and its fit grow with the queries, and are timed on this many.
QUERIES = 450
# Compiling, and a shared machine's other users, only ever add time, so the best round counts.
ROUNDS = 3
TRAIN, TEST = DATA / "corel5k/train.csv", DATA / "corel5k/test.csv"


@contextmanager
def timing(seconds, name, factor=1):
    start = time.perf_counter()
    yield
    seconds[name] = factor * (time.perf_counter() - start)


def descriptors():
    """From the file's path to all descriptors, on one thread, with codebooks of the same size."""
    import baseline

    sample = [row["image"] for row in bench.read_rows(TRAIN)[::45]]
    codebooks = baseline.fit_codebooks(sample)
    ours = ClassicFeatures.prepare(Sharded([list(map(str, sample))]), Settings())
    contenders = (
        lambda path: baseline.describe(path, codebooks),
        lambda path: ours.descriptors(
            [ours.segment(decode(path.read_bytes(), ours.decode_size).rgb)]
        ),
    )
    cv2.setNumThreads(1)
    rows = []
    for collection in ("corel5k", "siftflow", "msrc21"):
        paths = [row["image"] for row in bench.read_rows(DATA / collection / "train.csv")]
        with threadpool_limits(1):
            ms = bench.take_turns(contenders, paths[:: len(paths) // PHOTOS_TIMED])
        rows.append([collection, *(f"{own:.0f}" for own in ms), f"{ms[0] / ms[1]:.1f}×"])
    print_table("Descriptors, ms an image", ["Photos", "Baseline", "Ours", "Ratio"], rows)


def ours_from_photos(workers):
    """The seconds that starting took, those of the work, and the result on the test images."""
    seconds, store = {}, bench.fresh("corel5k-classic-speed")
    with timing(seconds, "all"), bench.flows(workers) as flows:
        run = flows.train(TRAIN, store, ["tagprop"])
        evaluation = flows.evaluate(TEST, store, ["tagprop"])
    work = sum(run.seconds.values()) + sum(evaluation.run.seconds.values())
    return seconds["all"] - work, work, evaluation


def tagprop():
    import baseline

    train, test = bench.read_rows(TRAIN), bench.read_rows(TEST)
    words = (DATA / "corel5k/words260.txt").read_text().split()
    labels = np.array([np.isin(words, row["keywords"].split(";")) for row in train])
    paths, seconds = [row["image"] for row in train + test], {}
    own = np.arange(0, len(train), len(train) // QUERIES)
    with timing(seconds, "codebooks"):
        codebooks = baseline.fit_codebooks(paths[: len(train) : 7])
    with timing(seconds, "descriptors"):
        described = baseline.describe_all(paths, codebooks)
    # Half of the pairs among the training images follow from the others.
    with timing(seconds, "all pairs", (len(train) / 2 + len(test)) / len(own)):
        training = [matrix[: len(train)] for matrix in described]
        distances = baseline.all_pairs([matrix[own] for matrix in training], training)
    with timing(seconds, "fit", len(train) / len(own)):
        distances[np.arange(len(own)), own] = 1e3
        scores = baseline.tagprop(distances, labels[own], labels)
    del described, training, distances
    start, work, evaluation = ours_from_photos(os.cpu_count())
    total = sum(seconds.values())
    print_table(
        f"TagProp from the Corel5k photos to scores, on {os.cpu_count()} cores",
        ["", "Seconds", "The baseline takes"],
        [
            *([f"Baseline: {name}", f"{own:.0f}", ""] for name, own in seconds.items()),
            ["Baseline", f"{total:.0f}", ""],
            ["Ours", f"{work:.0f}", f"{total / work:.1f}×"],
            ["Ours, with starting", f"{start + work:.0f}", f"{total / (start + work):.1f}×"],
        ],
    )
    theirs = KeywordFigures.of(scores, labels[own]).summary()["bep"]
    ours = evaluation.results[0].figures()["bep"]
    print(f"\nBEP: the baseline's is {theirs:.3f} on its queries, and ours {ours:.3f} on the test")


def workers():
    cores, seconds, scores = sorted(os.sched_getaffinity(0)), {1: [], 2: []}, {}
    for n in (2, 1) * ROUNDS:
        bench.pin(cores[:n])
        _, work, evaluation = ours_from_photos(n)
        seconds[n].append(work)
        scores[n] = by_picture(evaluation)
    bench.pin(cores)
    rounds = [", ".join(f"{own:.0f}" for own in seconds[n]) for n in (1, 2)]
    ratio, difference = min(seconds[1]) / min(seconds[2]), np.abs(scores[1] - scores[2]).max()
    print_table(
        "TagProp from the Corel5k photos to scores, start-up aside",
        ["One worker on one core, s", "Two on two, s", "Best over best", "Largest difference"],
        [[*rounds, f"{ratio:.2f}×", f"{difference:.1e}"]],
    )


def by_picture(evaluation):
    """The rows are in order of shard, which depends on the number of workers."""
    return evaluation.results[0].probabilities[np.argsort(evaluation.batch.pictures)]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (descriptors, tagprop, workers)}
    for name in sys.argv[1:] or tables:
        tables[name]()
