"""What many tests need: the stages without Prefect, and small synthetic data."""

import csv
import os
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from annotate_dask.annotators.base import Inputs
from annotate_dask.errors import InputError
from annotate_dask.export.tag_outputs import TagOptions
from annotate_dask.features.batch import Batch, places
from annotate_dask.features.fitted_constants import (
    DINOV2_SMALL,
    SIGLIP2_BASE,
)
from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.models.constants import (
    Constants,
)
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.pipeline import commands, stages
from annotate_dask.pipeline.executor import Engines, Executor, call_directly
from annotate_dask.pipeline.request import CommandArguments, Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.tag import check_options
from annotate_dask.pipeline.work import Work, begin
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.decisions import DECISIONS

#: Unless this is set, slow tests take `some` of their cases, and the `thorough` ones are skipped.
THOROUGH = bool(os.environ.get("ANNOTATE_THOROUGH"))
thorough = pytest.mark.skipif(not THOROUGH, reason="needs ANNOTATE_THOROUGH=1")
SMALL = {"sift_words": 48, "hue_words": 16, "working_size": 128}
# Choosing these takes hundreds of steps.
FIXED_RSTM = {"rstm_lambda": 100, "em_iterations": 5}
#: The constants of the default networks, for tests of single models.
CONSTANTS = Constants(**dict(DINOV2_SMALL) | {"language": SIGLIP2_BASE.language})


def placing_every_word():
    """Networks of random weights give regions that do not hold up, and so would get no boxes."""
    return patch("annotate_dask.annotators.auto_regions.LEAST_GAPS", (-99, -99))


def some(cases, step):
    return list(cases)[:: 1 if THOROUGH else step]


def as_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def shared_data(name):
    folder = Path(os.environ.get("ANNOTATE_DATA", Path(__file__).parents[3] / "shared/data")) / name
    if not folder.is_dir():
        pytest.skip(f"{name} is not in ANNOTATE_DATA")
    return folder


def real_weights(family):
    """Locate a network's default weights. Without them, a test fails in CI and skips elsewhere."""
    try:
        return family.locate()
    except InputError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


class Done(NamedTuple):
    """The values that a flow's stages pass on."""

    work: Work
    request: Request
    snapshot: Snapshot
    scan: Scan

    run = property(lambda self: self.work.run)
    store = property(lambda self: self.work.store)
    manifest = property(lambda self: self.snapshot.manifest)
    catalogue = property(lambda self: self.snapshot.catalogue)
    files = property(lambda self: self.scan.files)


def on_cluster(cluster):
    """An executor that uses `cluster` from the start, without Prefect."""
    engines = nullcontext(Engines(cluster, call_directly))
    return Executor(cluster.progress, lambda _: engines, always=True)


def needs_engines(source, store):
    """Do a run, and return whether it asked for the engines. It runs here either way."""
    started = []

    def start(work):
        started.append(work)
        return nullcontext(Engines(work.cluster, call_directly))

    commands.run(Executor(None, start), str(source), str(store))
    return bool(started)


def carry_out(asked, then, cluster=None, check=None):
    with begin(asked, on_cluster(cluster) if cluster else None, check) as (work, request):
        return stages.take_in(work, request, then)


def taken_in(command, source, store, **options):
    """Scanned and described, but not published."""
    return carry_out(CommandArguments(command, str(source), str(store), **options), Done)


def run(source, store, models=("tagprop",), cluster=None, features="classic", **settings):
    """The stages of the flow `run`, in its order."""
    extras = {name: settings.pop(name, False) for name in ("rebuild_codebooks", "verify")}
    asked = CommandArguments(
        "run", str(source), str(store), list(models), features, SMALL | settings, **extras
    )

    def learn(work, request, snapshot, scan):
        return Done(work, request, stages.learn(work, request, snapshot, scan), scan)

    return carry_out(asked, learn, cluster)


def tag(source, store, model=None, index=True, **options):
    asked = CommandArguments(
        "tag", str(source), str(store), [model] if model else None, index=index
    )
    options = TagOptions(**options)
    check = partial(check_options, options)
    return carry_out(asked, partial(stages.tag, options=options), check=check).images


def amend(store, change, *args):
    """As the flows that restore a version, or move or forget a source."""
    before = Snapshot.open(store)
    with Work(before.store, "amend").locked() as work:
        return stages.publish(work, before, change(before, *args))


def inputs_of(done):
    """The source's readable images, in its order."""
    pictures = done.files.dropna(subset="picture")[["picture"]].merge(done.catalogue.pictures)
    return Inputs(Batch(done.store, done.manifest.features, places(pictures)))


def probabilities(done, name):
    return done.snapshot.model(name).predict(inputs_of(done)).probabilities


def collection(store):
    return Collection(Snapshot.open(getattr(store, "location", store)))


def decisions(store):
    return DECISIONS.latest(Store.open(store)).dropna(subset="present")


def learned(done):
    """Each image's words."""
    labels = done.snapshot.labels()
    rows = done.files.merge(labels.rows[labels.rows.present], on="picture")
    return rows.word.map(labels.vocabulary.name_of).groupby(rows.image).agg(set).to_dict()


def training_set(done):
    return TrainingSet.of(done.catalogue, done.snapshot.labels())


def indexed_scores(store):
    """What search goes by where people have said nothing: images by words."""
    found = collection(store)
    words = zip(found.words().names, found.words().ids, strict=True)
    scores = {name: expit(found.word_scores(word).log_odds) for name, word in words}
    return pd.DataFrame(scores, found.files["picture"].to_pylist()).sort_index()


def assert_same_scores(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def examples_of(indicators):
    rows = np.arange(len(indicators))
    return Examples(Labels.from_indicators(indicators), rows.astype(np.uint64), rows)


def in_parts(n_parts, n_rows, take):
    """``take(rows)`` for uneven runs of rows."""
    edges = (n_rows * np.linspace(0, 1, n_parts + 1) ** 1.5).astype(int)
    return Sharded(take(slice(start, stop)) for start, stop in pairwise(edges))


def blob_images(n_images=240, n_words=12, seed=0):
    """Blob counts and keywords, where each word brings one of its own two blobs, among noise."""
    rng = np.random.default_rng(seed)
    words = rng.random((n_images, n_words)) < np.linspace(0.4, 0.05, n_words)
    words[np.arange(n_images), rng.integers(n_words, size=n_images)] = True
    first = rng.random(words.shape) < 0.5
    noise = rng.poisson(0.15, (n_images, 6))
    return np.hstack([words & first, words & ~first, noise]).astype(float), words.astype(int)
