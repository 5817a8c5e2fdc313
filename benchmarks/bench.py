"""What the benchmarks share: the data, their stores, one cluster, and Markdown output.

ANNOTATE_DATA names the collections. ANNOTATE_BENCH names a folder for the stores, which are
reused from run to run. They need Linux.
"""

import csv
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import psutil

from annotate_app.launching import launch, start_prefect
from annotate_dask.cluster.connection import local_scheduler, reach
from annotate_dask.evaluation.results import as_text
from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.models.labels import Examples
from annotate_dask.neighbours.duplicates import shuffle_groups
from annotate_dask.numerics.sharded import uniform
from annotate_dask.snapshot.snapshot import Snapshot

DATA = Path(os.environ.get("ANNOTATE_DATA", "../shared/data")).resolve()
WORK = Path(os.environ.get("ANNOTATE_BENCH", "~/.cache/annotate-dask/benchmarks")).expanduser()


def api_client(server, timeout):
    """A client for the API of an `annotate serve` process, with any token that it prints."""
    url, token = re.search(
        r"(http://[\d.:]+)(?:/\?token=(\S+))?", server.stderr.readline()
    ).groups()
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{url}/api", headers=headers, timeout=timeout, trust_env=False)


@contextmanager
def flows(workers=None):
    """`run`, `train`, `tag` and `evaluate` as the commands run them, all on one cluster."""
    start_prefect()
    with local_scheduler(workers) as (address, n_workers), reach(address) as client:
        client.wait_for_workers(n_workers)
        yield SimpleNamespace(
            run=partial(_learn, "run", address),
            train=partial(_learn, "train", address),
            evaluate=partial(_evaluate, address),
            tag=lambda source, store: launch(
                "tag", None, address, source=str(source), store=str(WORK / store)
            ),
            peak_gib=lambda: max(client.run(peak_bytes).values()) / 2**30,
        )


def _learn(flow, address, source, store, models, **settings):
    """The store's name is that of a collection and a feature set, such as corel5k-classic."""
    collection, features = store.split("-")[:2]
    if collection == "corel5k":
        settings = {"vocabulary": (DATA / "corel5k/words260.txt").read_text().split()} | settings
    parameters = {"source": str(source), "store": str(WORK / store), "models": models}
    return launch(flow, None, address, **parameters, features=features, settings=settings)


def _evaluate(address, source, store, models, **settings):
    parameters = {"source": str(source), "store": str(WORK / store), "models": models}
    return launch("evaluate", None, address, **parameters, settings=settings)


def annotate(*arguments, checkout=None):
    """What a command prints, in a process of its own. `checkout` is a folder with other code."""
    folders = [
        Path(checkout).resolve() / own for own in ("", "app", "flows", "storage") if checkout
    ]
    variables = os.environ | ({"PYTHONPATH": os.pathsep.join(map(str, folders))} if folders else {})
    command = sys.executable, "-P", "-m", "annotate_app", *map(str, arguments)
    return subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout


def all_of(collection):
    """A table of a collection's training and test photos together."""
    rows = (
        row for split in ("train", "test") for row in read_rows(DATA / collection / f"{split}.csv")
    )
    return write_rows(WORK / f"{collection}-all.csv", rows)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def processor():
    """Its name, its number of cores, and whether it has the int8 instructions VNNI."""
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", about)
    vnni = "with" if "vnni" in about else "without"
    return f"{name[1] if name else 'A processor'}, {os.cpu_count()} cores, {vnni} VNNI"


def fresh(store):
    shutil.rmtree(WORK / store, ignore_errors=True)
    return store


def peak_bytes():
    """Of this process, and of the one that decodes for it if it is a worker."""
    decoders = (c for c in psutil.Process().children() if "isolation" in " ".join(c.cmdline()))
    statuses = (Path(f"/proc/{p.pid}/status").read_text() for p in (psutil.Process(), *decoders))
    return sum(1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses)


def pin(cores):
    """Keep this process and all that it has started on some cores."""
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        for thread in process.threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)


def take_turns(functions, inputs):
    """Each one's mean ms. Turns give all the same share of whatever else the machine is doing."""
    seconds = np.zeros((len(inputs) + 1, len(functions)))
    for row, given in zip(seconds, [inputs[0], *inputs], strict=True):
        for i, function in enumerate(functions):
            start = time.process_time()
            function(given)
            row[i] = time.process_time() - start
    return 1000 * seconds[1:].mean(axis=0)  # The first round warms up.


def described(store):
    """A store with all that has been described for it, the test images too."""
    snapshot = Snapshot.open(WORK / store)
    return snapshot.replace(snapshot.catalogue.with_finished_shards(snapshot.manifest.features))


def training_set(store):
    """The labelled pictures of a store as one batch, with their examples and the words' names."""
    snapshot = Snapshot.open(WORK / store)
    only = snapshot.settings.vocabulary
    examples = TrainingSet.of(snapshot.catalogue, snapshot.labels(), only)
    pictures, labels, words = examples.pictures, examples.labels, examples.words
    batch = snapshot.batch(pictures.picture)
    groups = shuffle_groups(pictures.group.to_numpy(str), uniform(batch.keys("image"), 0))
    return batch, Examples(labels, batch.keys("image"), groups), words.names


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
