"""Free text over 50,000 images: from a server that is running, and by a command from cold.

The text tower is the real one, from the store that `language_tables.py coco` leaves. The pictures'
vectors and scores are seeded random numbers. The baselines are a known
word from the same server, and `annotate status`.
"""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
from toolz import partition_all

import bench
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.features.vector_index import PICTURES_PER_PART, VectorIndex
from annotate_dask.neighbours.codes import Codes
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.pipeline.index import build_index
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue
from annotate_storage.keys import picture_keys
from annotate_storage.schema import FILES, GIVEN, PICTURES
from annotate_storage.scores import write_scores
from annotate_storage.tables import frame

N_IMAGES = 50_000
STORE = bench.WORK / "text-search-speed"
ANNOTATE = [sys.executable, "-m", "annotate_app"]


def build(real):
    rng, store = np.random.default_rng(0), Store(str(STORE))
    for folder in ("features", "models", "scores"):
        shutil.copytree(real.store.url(folder), STORE / folder, copy_function=os.link)
    pictures, model = [rng.bytes(16).hex() for _ in range(N_IMAGES)], real.model()
    words, names = model.card.vocabulary, []
    for some in partition_all(PICTURES_PER_PART, pictures):
        levels, scale = Codes.of(unit_rows(rng.normal(size=(len(some), 768))))
        arrays = {"keys": picture_keys(some), "language": levels, "language_scale": scale}
        VectorIndex.part(some[0], store).write(arrays, {}, quick=True)
        write_scores(store, model.version, some, rng.normal(-5, 2, (len(some), len(words))))
        names.append(some[0])
    VectorIndex(store, "drawn").record.write({}, {"parts": names})
    given = (("", one, rng.choice(words), "list") for one in pictures[::10] for _ in range(3))
    tables = {
        "files": frame(FILES, (("", one, one, "", one, None, True) for one in pictures)),
        "pictures": frame(PICTURES, ((one, "", 0, 1, 1, 1) for one in pictures)),
        "given": frame(GIVEN, given),
    }
    manifest = real.replace(vectors="drawn", index=None, last_run=None).manifest
    snapshot, work = Snapshot(store, manifest, Catalogue(store, None, **tables)), Work(store, "run")
    work.publish(build_index(work, snapshot))


def median(actions):
    seconds = []
    for action in actions:
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return f"{1000 * np.median(seconds):,.0f}"


def served(client, queries):
    return median(
        lambda q=q: client.get("/search", params={"q": q}).raise_for_status() for q in queries
    )


def cold(*arguments):
    command = [*ANNOTATE, *arguments, "--store", STORE]
    return median([lambda: subprocess.run(command, check=True, capture_output=True)] * 3)


if __name__ == "__main__":
    real = Snapshot.open(bench.WORK / f"coco-{DEFAULT_FEATURES}")
    if not STORE.exists():
        build(real)
    words = Snapshot.open(STORE).model().card.vocabulary[:20]
    serve = [*ANNOTATE, "serve", "--store", STORE, "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        with bench.api_client(server, timeout=60) as client:
            rows = [
                ["Served: a known word", served(client, [f'"{word}"' for word in words])],
                [
                    "Served: new free text",
                    served(client, [f"{n} red umbrellas at night" for n in range(20)]),
                ],
            ]
        server.terminate()
    rows += [
        ["From cold: status", cold("status")],
        ["From cold: a known word", cold("search", words[0])],
    ]
    rows += [["From cold: free text", cold("search", "a red umbrella at night")]]
    bench.print_table(f"{N_IMAGES:,} images", ["Request", "Median, ms"], rows)
