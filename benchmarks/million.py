"""`annotate run` and `annotate serve` on made-up archives. It needs an idle machine.

    python benchmarks/million.py [100000 1000000 words] [--first-results | --first-run | --again]

Each number is a count of files, a tenth of them with keywords from 1,000 words. `words` is 50,000
files that all have keywords, from 20,000 words. A million take 20 GB under ANNOTATE_BENCH.

`--first-results` only waits until the first images can be searched. `--first-run` only makes the
first run, and prints the cost of its stages. `--again` makes all the runs in a new store that
shares the descriptors of the last one, and so describes nothing at first.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import numpy as np
import psutil

import bench
import watched
from annotate_dask.annotators.base import Inputs
from annotate_dask.cluster.base import Cluster
from annotate_dask.features.similarity import SimilaritySpace
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from bench import WORK
from made_up import FILES_PER_FOLDER, Archive, stand_ins
from trials import with_descriptors_of
from watched import peak_gib

ANNOTATE = [sys.executable, "-m", "annotate_app"]
RECORD = WORK / "million-stages.json"
N_QUERIES, LIMIT = 10, 100
FILTERS = "date:{0}..{1} camera:{2}"


def bytes_since(folder, moment):
    paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    return sum(stat.st_size for stat in map(os.stat, paths) if stat.st_mtime >= moment)


def start_run(archive, store):
    options = [f"--set={name}={value}" for name, value in stand_ins().items()]
    command = [sys.executable, watched.__file__, RECORD, "run", archive.root, "--store", store]
    return psutil.Popen([*command, *options], stdout=2)


def first_results(archive, n_files):
    """A first run, until some of its images can be searched."""
    archive.fill(n_files)
    with tempfile.TemporaryDirectory(dir=WORK) as store, start_run(archive, store) as process:
        start = time.time()
        while not Store(store).manifest().last_run:
            assert process.poll() is None
            time.sleep(1)
        seconds, snapshot = time.time() - start, Snapshot.open(store)
        found, labelled = len(snapshot.catalogue.readable), len(snapshot.labels().labelled)
        print(f"\n{found:,} images, {labelled:,} with keywords, are published at {seconds:.0f} s.")
        process.terminate()


def run(archive, store):
    """Its seconds, the bytes that it wrote, the peaks of the driver and a worker, its model.

    The second result has the figures of its stages.
    """
    process, start, worker = start_run(archive, store), time.time(), 0
    while process.poll() is None:
        with suppress(psutil.Error, OSError, TypeError):
            for child in process.children():
                if "multiprocessing" in " ".join(child.cmdline()):
                    worker = max(worker, sum(peak_gib(p.pid) for p in (child, *child.children())))
        with suppress(psutil.TimeoutExpired):
            process.wait(2)
    assert process.returncode == 0
    seconds, stages = time.time() - start, watched.read_stages(RECORD, start, time.time())
    version = Snapshot.open(store).model().version
    return (seconds, bytes_since(store, start), stages.peak.max(), worker, version), stages


def print_stages(title, stages, n_files):
    """The costs include those of the early results."""
    stages.loc["all"] = stages.sum().to_dict() | {"peak": stages.peak.max()}
    rows = [
        [
            name,
            *(f"{s:.1f}" for s in own.drop("peak")),
            f"{1000 * own.workers / n_files:.3f}",
            f"{own.peak:.2f}",
        ]
        for name, own in stages.iterrows()
    ]
    headings = ["Stage", "Seconds", "With a worker idle", "Workers' processor seconds", "Driver's"]
    bench.print_table(title, [*headings, "Workers' ms for a file", "Driver, GiB"], rows)
    share = stages.idle["all"] / stages.seconds["all"]
    print(f"\nFewer than all workers were busy for {share:.1%} of the run.", flush=True)


def runs(archive, store, n_files, *, with_nights):
    nights = [n_files // FILES_PER_FOLDER + night for night in range(2)]
    for folder in map(archive.folder, nights):
        shutil.rmtree(folder, ignore_errors=True)
    archive.fill(n_files)
    first, stages = run(archive, store)
    print_stages(f"{store.name}: the first run's stages", stages, n_files)
    results = {"First run": first}
    if with_nights:
        results["Nothing new"] = run(archive, store)[0]
        archive.add_folder(nights[0])
        results["1,000 more, a tenth with keywords"] = run(archive, store)[0]
        archive.add_folder(nights[1], with_keywords=False)
        results["1,000 more, without keywords"] = run(archive, store)[0]
        snapshot = Snapshot.open(store)
        picture, word = snapshot.catalogue.readable.picture.iloc[1], archive.words[0]
        decide(Collection(snapshot), [Answer(picture, word, True)])
        results["After one decision"] = run(archive, store)[0]
    seconds, written, *_ = results["First run"]
    rows = [
        [name, f"{s:.0f}", s / seconds, f"{b / 1e6:,.0f}", b / written, f"{d:.2f}", f"{w:.2f}", v]
        for name, (s, b, d, w, v) in results.items()
    ]
    headings = ["Run", "Seconds", "% of first", "MB", "% of first", "Driver, GiB", "Worker, GiB"]
    bench.print_table(store.name, [*headings, "Model"], rows)


def exact_scores(snapshot, words, texts, pictures):
    """By picture, with a column for each query, from the descriptors and with nothing left out."""
    trained, space = (
        snapshot.model().trained,
        SimilaritySpace(snapshot.store, snapshot.manifest.likeness),
    )
    own = np.array([snapshot.words(snapshot.model()).find(word) for word in words])
    by_text = snapshot.backbones.text_encoder().vectors(texts)
    by_picture = np.concatenate([space.directions(snapshot.batch([one])) for one in pictures])
    names, parts = [], []
    for batch in snapshot.batches(snapshot.catalogue.readable.picture, Cluster(), 1024):
        log_odds = trained.log_odds(Inputs(batch))[:, own]
        products = batch.language_vectors() @ by_text.T, space.directions(batch) @ by_picture.T
        parts.append(np.hstack([log_odds, *products]))
        names += batch.pictures
    return np.array(names), np.concatenate(parts)


def searches(snapshot, get, words, texts, pictures):
    """Each query is new to the server. Words leave out the photos that have any as keywords."""
    names, scores = exact_scores(snapshot, words, texts, pictures)
    files = snapshot.catalogue.readable.set_index("picture").loc[names]
    is_labelled, years = (
        files.index.isin(snapshot.labels().labelled),
        files.taken.str[:4].astype(int),
    )
    queries = {
        "A word": [{"q": word} for word in words],
        "Free text": [{"q": text} for text in texts],
        "Likeness": [{"q": "", "like": picture} for picture in pictures],
    }
    rows, columns = [], iter(scores.T)
    for kind, own in queries.items():
        seconds, recalls = [], []
        for number, (query, exact) in enumerate(zip(own, columns, strict=False)):
            span, camera = (2000 + number, 2012 + number), number % 7
            passes = years.between(*span) & (files.camera == f"Camera {camera}")
            query["q"] += f" {FILTERS.format(*span, camera)}" * (number % 2)
            is_open = (passes.to_numpy() | (number % 2 == 0)) & ~(is_labelled & (kind == "A word"))
            seconds.append(get("search", limit=LIMIT, **query)[0])
            hits = [hit["picture"] for hit in get("search", limit=10 * LIMIT, **query)[1]]
            found = [picture for picture in hits if is_open[files.index.get_loc(picture)]][:LIMIT]
            best = names[is_open][np.argsort(-exact[is_open])[:LIMIT]]
            recalls += np.isin(best, found).tolist()
        # The first of a kind loads its index, and the first with filters their columns.
        times = (
            f"{1000 * t:,.0f}"
            for t in (seconds[0], *map(np.median, (seconds[2::2], seconds[3::2])))
        )
        rows.append([kind, *times, np.mean(recalls) if recalls else None])
    headings = ["Search", "The first, ms", "Median, ms", "With two filters", "% of the exact 100"]
    bench.print_table("Search", headings, rows)


def serve(archive, store):
    snapshot, rng = Snapshot.open(store), np.random.default_rng(0)
    words = rng.choice(archive.words, N_QUERIES + 2, replace=False).tolist()
    pictures = rng.choice(snapshot.catalogue.readable.picture, N_QUERIES).tolist()
    texts = [f"{n} red boats in the sun" for n in range(N_QUERIES)]
    command = [*ANNOTATE, "serve", "--store", store, "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        client = bench.api_client(server, timeout=600)

        def get(path, **parameters):
            start = time.perf_counter()
            answer = client.get(path, params=parameters).raise_for_status().json()
            return time.perf_counter() - start, answer

        try:
            requests = {
                "Opening the page": [("overview", {})] * 2,
                "The word list": [("words", {})] * 2,
                "The first question": [("questions", {"word": word}) for word in words[-2:]],
                "Why?": [(f"pictures/{pictures[n]}/why", {"word": words[n]}) for n in range(2)],
                "`audit`": [("doubts", {"limit": limit}) for limit in (24, 50)],
            }
            rows = [
                [name, *(f"{get(path, **parameters)[0]:.2f}" for path, parameters in own)]
                for name, own in requests.items()
            ]
            bench.print_table("Seconds, in this order", ["Request", "First", "Next"], rows)
            searches(snapshot, get, words[:N_QUERIES], texts, pictures)
            print(f"\nThe server's peak: {peak_gib(server.pid):.2f} GiB", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    sizes, flags = (
        [one for one in sys.argv[1:] if (one[0] == "-") == own] for own in (False, True)
    )
    for size in sizes or ["100000", "1000000", "words"]:
        archive, store = Archive(WORK / f"made-up-{size}", 1000), WORK / f"made-up-{size}-store"
        if "--again" in flags:
            runs(archive, WORK / with_descriptors_of(store), int(size), with_nights=True)
            continue
        if size == "words":
            archive = Archive(archive.root, 20_000, 1)
            runs(archive, WORK / bench.fresh(store.name), 50_000, with_nights=False)
        else:
            if "--first-run" not in flags:
                first_results(archive, int(size))
            if "--first-results" not in flags:
                runs(archive, WORK / bench.fresh(store.name), int(size), with_nights=not flags)
        if not flags:
            serve(archive, store)
