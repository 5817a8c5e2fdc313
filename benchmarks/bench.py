"""What the benchmarks share: the data, their stores, one cluster, and Markdown output.

ANNOTATE_DATA names the collections. ANNOTATE_BENCH names a folder for the stores, which are
reused from run to run.
"""

import csv
import os
import resource
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from annotate_app.launching import launch
from annotate_dask.cluster.batch import Batch, places
from annotate_dask.cluster.connection import local_scheduler, reach
from annotate_dask.evaluation.results import as_text
from annotate_dask.pipeline.labelling import training_labels
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue

DATA = Path(os.environ.get("ANNOTATE_DATA", "../shared/data")).resolve()
WORK = Path(os.environ.get("ANNOTATE_BENCH", "~/.cache/annotate-dask/benchmarks")).expanduser()


@contextmanager
def flows():
    """`train` and `evaluate` as the commands run them, on one cluster with a worker a core."""
    with local_scheduler(None) as (address, n_workers), reach(address) as client:
        client.wait_for_workers(n_workers)
        yield SimpleNamespace(
            train=partial(_train, address),
            evaluate=partial(_evaluate, address),
            peak_gib=lambda: max(client.run(_peak_bytes).values()) / 2**30,
        )


def _train(address, source, store, models, **settings):
    """The store's name is that of a collection and a feature set, such as corel5k-classic."""
    collection, features = store.split("-")[:2]
    if collection == "corel5k":
        settings = {"vocabulary": (DATA / "corel5k/words260.txt").read_text().split()} | settings
    parameters = {"source": str(source), "store": str(WORK / store), "models": models}
    return launch("train", None, address, **parameters, features=features, settings=settings)


def _evaluate(address, source, store, models):
    parameters = {"source": str(source), "store": str(WORK / store), "models": models}
    return launch("evaluate", None, address, **parameters)


def _peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def training_set(store):
    """The labelled pictures of a store as one batch, with their labels and the vocabulary."""
    store = Store.open(WORK / store)
    manifest = store.manifest()
    only = manifest.settings.get("vocabulary", ())
    pictures, labels, vocabulary = training_labels(Catalogue.read(store, manifest), only)
    return Batch(store, places(pictures)), labels, vocabulary


def read_rows(path):
    """A collection's table, with its paths made absolute."""
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [
        {k: path.parent / v if k in ("image", "mask") else v for k, v in row.items()}
        for row in rows
    ]


def write_rows(path, rows, columns=("image", "keywords")):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def spread(shares):
    """Mean and standard deviation in percent."""
    return f"{as_text(np.mean(shares))} ± {as_text(np.std(shares, ddof=1))}"


def print_table(title, headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = [
        [as_text(c) if isinstance(c, float) or c is None else str(c) for c in line]
        for line in lines
    ]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in cells), sep="\n", flush=True)
