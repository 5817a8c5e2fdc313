"""Free text over a large store: from a server that is running, and by a command from cold.

    python benchmarks/text_search_speed.py [50000 1000000]

The store is written directly. It has the model and the real text encoder of the store that
`language_tables.py coco` leaves. Each picture's vector is that of a real photo, from any store with
the default features under ANNOTATE_BENCH, moved by the differences between four others. So the
vectors have real clusters and real directions of variance. The words' scores are random numbers.
A million take 2 GB, and an idle machine.
"""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from toolz import partition_all

import bench
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.features.vector_index import PICTURES_PER_PART, VectorIndex, write_part
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.pipeline.index import build_index
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue
from annotate_storage.keys import picture_keys
from annotate_storage.schema import FILES, GIVEN
from annotate_storage.scores import write_scores
from annotate_storage.tables import frame
from watched import peak_gib, processor_seconds

ANNOTATE = [sys.executable, "-m", "annotate_app"]
N_TEXTS, LIMIT, FILTERS = 24, 100, "date:2003..2014 camera:3"


def texts():
    """Captions of photos, and short texts of which some match nothing in particular."""
    rows = bench.read_rows(bench.DATA / "coco-sample/captions.csv")[::50]
    short = ["snowy peaks", "tiger", "city at night", "happiness", "rusty metal", "a volcano"]
    return [*short, *(row["caption"].replace('"', "") for row in rows)][:N_TEXTS]


def mixed(real, n, rng):
    vectors = real[rng.integers(len(real), size=n)]
    for _ in range(2):
        one, other = rng.integers(len(real), size=(2, n))
        vectors += rng.uniform(0.1, 0.5, (n, 1)).astype(np.float32) * (real[one] - real[other])
    return vectors


def file_row(source, n, picture):
    year, roll = 2000 + n // 1000 % 25, n // 1000
    image, stamp = f"{year}/roll {roll:04}/IMG_{n % 1000:04}.jpg", f"4123456-{17 * 10**17 + n}"
    details = f"{year}-06-01", f"Camera {roll % 7}"
    return source, image, f"/mnt/archive/photographs/{image}", stamp, picture, None, True, *details


def build(real, store, n_images):
    """Write the store, and return each picture's exact cosine with each of the `texts`."""
    rng, model, (source, *_) = np.random.default_rng(0), real.model(), real.sources
    for folder in ("features", "models", "scores", "likeness", "shards", "descriptors"):
        shutil.copytree(real.store.url(folder), store.url(folder), copy_function=os.link)
    others = map(Snapshot.open, sorted(bench.WORK.glob(f"*-{DEFAULT_FEATURES}")))
    language = np.vstack([s.batch(s.catalogue.pictures.picture).language_vectors() for s in others])
    embeddings = real.vector_index.embeddings(real.catalogue.readable.picture.unique())
    queries = real.backbones.text_encoder().vectors(texts())
    pictures, words = [rng.bytes(16).hex() for _ in range(n_images)], model.card.vocabulary
    names, cosines = [], []
    for some in partition_all(PICTURES_PER_PART, pictures):
        vectors, part = unit_rows(mixed(language, len(some), rng)), VectorIndex.part(some[0], store)
        write_part(part, picture_keys(some), mixed(embeddings, len(some), rng), vectors)
        scores = 2 * rng.standard_normal((len(some), len(words)), np.float32) - 5
        write_scores(store, model.version, some, scores)
        names.append(some[0])
        cosines.append(vectors @ queries.T)
    VectorIndex(store, "drawn").record.write({}, {"parts": names})
    drawn = iter(rng.choice(words, n_images).tolist())
    given = ((source, one, next(drawn), "list") for one in pictures[::10] for _ in range(3))
    stored = real.catalogue.pictures.sample(n_images, replace=True, random_state=0)
    tables = {
        "files": frame(FILES, (file_row(source, *own) for own in enumerate(pictures))),
        "pictures": stored.assign(picture=pictures, group=pictures),
        "given": frame(GIVEN, given),
    }
    manifest = real.replace(vectors="drawn", index=None, last_run=None).manifest
    snapshot, work = Snapshot(store, manifest, Catalogue(store, None, **tables)), Work(store, "run")
    work.publish(build_index(work, snapshot))
    return np.concatenate(cosines)


def timed(action, *arguments, **options):
    start = time.perf_counter()
    result = action(*arguments, **options)
    return 1000 * (time.perf_counter() - start), result


def served(store, cosines):
    snapshot = Snapshot.open(store.location)
    files, words = snapshot.catalogue.files, snapshot.model().card.vocabulary[:N_TEXTS]
    passes = (files.taken.between("2003", "2015") & (files.camera == "Camera 3")).to_numpy()
    quoted, pictures = [f'"{text}"' for text in texts()], pd.Index(files.picture)
    serve = [*ANNOTATE, "serve", "--store", store.location, "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        client = bench.api_client(server, timeout=600)

        def get(path, **parameters):
            return client.get(path, params=parameters).raise_for_status()

        def row(name, queries, passing=None, path="search"):
            before = processor_seconds(server.pid)
            times, answers = zip(
                *(timed(get, path, limit=LIMIT, **q) for q in queries), strict=True
            )
            worked, recalls = 1000 * (processor_seconds(server.pid) - before) / len(times), [None]
            if passing is not None:
                best = np.argsort(np.where(passing, -cosines.T, np.inf))[:, :LIMIT]
                found = (pictures.get_indexer([h["picture"] for h in a.json()]) for a in answers)
                recalls = [np.isin(*pair).mean() for pair in zip(best, found, strict=True)]
                recalls = [float(np.mean(recalls)), float(min(recalls))]
            peak = f"{peak_gib(server.pid):.2f}"
            shown = (f"{ms:,.0f}" for ms in (times[0], np.median(times), worked))
            return [name, *shown, peak, *(recalls * 2)[:2]]

        try:
            for path in ("overview", "words", "facets", "pictures", f"pictures/{pictures[0]}"):
                get(path)
            # The server remembers the vectors of these texts, but the scores of only a few.
            rows = [
                row("A known word", [{"q": f'"{word}"'} for word in words]),
                row("By similarity", [{"like": one} for one in pictures[:N_TEXTS]]),
                row("New free text", [{"q": text} for text in quoted]),
                row("… without the encoder", [{"q": text} for text in quoted], True),
                row("… with two filters", [{"q": f"{text} {FILTERS}"} for text in quoted], passes),
                row("… counting all hits", [{"q": text} for text in quoted[:8]], path="query"),
            ]
        finally:
            server.terminate()
    headings = ["Search", "The first, ms", "Median, ms", "Mean processor ms", "Peak so far, GiB"]
    bench.print_table(f"{len(files):,} images", [*headings, "% of the exact 100", "Lowest"], rows)


def cold(store, *arguments):
    command = [*ANNOTATE, *arguments, "--store", store.location]
    times = [timed(subprocess.run, command, check=True, capture_output=True)[0] for _ in range(3)]
    return [" ".join(arguments), f"{np.median(times):,.0f}"]


if __name__ == "__main__":
    real = Snapshot.open(bench.WORK / f"coco-{DEFAULT_FEATURES}")
    for size in sys.argv[1:] or ["50000", "1000000"]:
        store = Store(str(bench.WORK / f"text-search-{size}"))
        if not (exact := bench.WORK / f"text-search-{size}.npy").exists():
            store.remove("")
            np.save(exact, build(real, store, int(size)))
        served(store, np.load(exact))
        asked = [["status"], ["search", "dog"], ["search", "a red umbrella at night"]]
        bench.print_table("From cold", ["Command", "Median, ms"], [cold(store, *a) for a in asked])
