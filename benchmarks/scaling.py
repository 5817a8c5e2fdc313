"""From 5,000 to 50,000 images, and then a night that adds 1%. It needs an idle machine.

The images are distinct crops and flips of Corel5k's, with their keywords. They and the stores take
about 8 GB under ANNOTATE_BENCH.
"""

import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from PIL import Image, ImageOps

import bench
from bench import DATA, WORK

WARMING, SIZES, ADDED = 100, (5_000, 50_000), 500
NIGHTS = "1% more, without keywords", "1% more, with keywords"
MODELS = ["tagprop", "rstm"]
# Pixels cut from the left, top, right and bottom.
CROPS = [(0, 0, 0, 0), (24, 16, 0, 0), (0, 16, 24, 0), (24, 0, 0, 16), (0, 0, 24, 16), (8,) * 4]


def write_variant(row, number):
    path = WORK / f"crops/{number}/{row['image'].relative_to(DATA)}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with Image.open(row["image"]) as photo:
            crop = ImageOps.crop(photo, CROPS[number // 2])
        (ImageOps.mirror(crop) if number % 2 else crop).save(path, quality=90)
    return row | {"image": path}


def write_tables():
    """In a process apart, whose memory does not count as the driver's."""
    rows = [r for name in ("train", "test") for r in bench.read_rows(DATA / f"corel5k/{name}.csv")]
    rows = [write_variant(rows[i % len(rows)], i // len(rows)) for i in range(SIZES[1] + ADDED)]
    for n in (WARMING, *SIZES):
        bench.write_rows(table(n), rows[:n])
    bench.write_rows(table(NIGHTS[0]), rows[:n] + [row | {"keywords": ""} for row in rows[n:]])
    bench.write_rows(table(NIGHTS[1]), rows)


def table(name):
    return WORK / f"crops/{name}.csv"


def copy(store, but=""):
    """A store's files are never changed in place, so links will do."""
    name, left_out = bench.fresh(f"{store}-copy"), shutil.ignore_patterns(but)
    shutil.copytree(WORK / store, WORK / name, ignore=left_out, copy_function=os.link)
    return name


def main():
    results, peaks = {}, []

    def measure(name, flow, *arguments):
        start = time.perf_counter()
        run = flow(*arguments)
        results[name] = time.perf_counter() - start, run
        peaks.append([name, f"{flows.peak_gib():.2f}", f"{bench.peak_bytes() / 2**30:.2f}"])
        print(name, f"{results[name][0]:.0f} s", *peaks[-1][1:], file=sys.stderr)

    with ProcessPoolExecutor(1) as apart:
        apart.submit(write_tables).result()
    with bench.flows() as flows:
        # The first flow pays for Prefect's start, and for compiling.
        flows.run(table(WARMING), bench.fresh("corel5k-classic-warming"), ["auto"])
        for n in SIZES:
            store = bench.fresh(f"corel5k-classic-{n}")
            measure(f"{n:,}", flows.run, table(n), store, MODELS)
            measure(f"auto, {n:,}", flows.train, table(n), copy(store, but="neighbours"), ["auto"])
        measure("Nothing new", flows.run, table(n), copy(store), MODELS)
        for night in NIGHTS:
            measure(night, flows.run, shutil.copy(table(night), table(n)), copy(store), MODELS)
    report(results, peaks, WORK / store)


def report(results, peaks, store):
    runs = [run for _, run in results.values()]
    stages = dict.fromkeys(stage for run in runs for stage in run.seconds)
    bench.print_table(
        "Seconds",
        ["Stage", *results],
        [
            *([stage, *(f"{run.seconds.get(stage, 0):.0f}" for run in runs)] for stage in stages),
            ["The whole flow", *(f"{seconds:.0f}" for seconds, _ in results.values())],
        ],
    )
    small, large = (f"{n:,}" for n in SIZES)
    pairs = [(large, small), (f"auto, {large}", f"auto, {small}")]
    pairs += [(night, large) for night in NIGHTS]
    ratios = [[f"{a} over {b}", f"{results[a][0] / results[b][0]:.3f}"] for a, b in pairs]
    bench.print_table("Ratios", ["Runs", "Ratio"], ratios)
    bench.print_table("Peak GiB so far", ["After", "Largest worker", "Driver"], peaks)
    sizes = {f.name: sum(p.stat().st_size for p in f.rglob("*")) for f in store.iterdir()}
    rows = [[name, f"{size / SIZES[1] / 1000:.1f}"] for name, size in sizes.items()]
    bench.print_table("The larger store", ["Folder", "kB an image"], rows)


if __name__ == "__main__":
    main()
