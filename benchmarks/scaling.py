"""From 5,000 to 50,000 images, and then a night that adds 1%. It needs an idle machine.

The images are distinct crops and flips of Corel5k's, with their keywords. They and the stores take
about 5 GB under ANNOTATE_BENCH. `web_load.py` uses the larger store.
"""

import time

from joblib import Parallel, delayed
from PIL import Image, ImageOps

import bench
from bench import DATA, WORK

SIZES, ADDED = (5_000, 50_000), 500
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


def collection(n):
    rows = [
        row for name in ("train", "test") for row in bench.read_rows(DATA / f"corel5k/{name}.csv")
    ]
    jobs = (delayed(write_variant)(rows[i % len(rows)], i // len(rows)) for i in range(n))
    return Parallel(-1, prefer="threads")(jobs)


def timed(flow, *arguments):
    start = time.perf_counter()
    run = flow(*arguments)
    return time.perf_counter() - start, run


def main():
    rows, results, peaks = collection(SIZES[1] + ADDED), {}, []
    with bench.flows() as flows:
        # The first flow pays for Prefect's start, and for compiling.
        warming = bench.write_rows(WORK / "crops/warming.csv", rows[:200])
        flows.run(warming, bench.fresh("corel5k-classic-warming"), [*MODELS, "auto"])
        for n in SIZES:
            store, table = bench.fresh(f"corel5k-classic-{n}"), WORK / f"crops/{n}.csv"
            first = timed(flows.run, bench.write_rows(table, rows[:n]), store, MODELS)
            results[f"{n:,}"] = first
            peaks.append([f"{n:,}", flows.peak_gib(), bench.peak_bytes() / 2**30])
            if n == SIZES[1]:
                results["Nothing new"] = timed(flows.run, table, store, MODELS)
                results["1% more"] = timed(flows.run, bench.write_rows(table, rows), store, MODELS)
                peaks.append(["1% more", flows.peak_gib(), bench.peak_bytes() / 2**30])
            results[f"auto, {n:,}"] = timed(flows.train, table, store, ["auto"])
            peaks.append([f"auto, {n:,}", flows.peak_gib(), bench.peak_bytes() / 2**30])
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
    pairs = [(large, small), (f"auto, {large}", f"auto, {small}"), ("1% more", large)]
    ratios = [[f"{a} over {b}", f"{results[a][0] / results[b][0]:.3f}"] for a, b in pairs]
    bench.print_table("Ratios", ["Runs", "Ratio"], ratios)
    peaks = [[name, *(f"{gib:.2f}" for gib in own)] for name, *own in peaks]
    bench.print_table("Peak GiB so far", ["After", "Largest worker", "Driver"], peaks)
    sizes = {f.name: sum(p.stat().st_size for p in f.rglob("*")) for f in store.iterdir()}
    rows = [[name, f"{size / (SIZES[1] + ADDED) / 1000:.1f}"] for name, size in sizes.items()]
    bench.print_table("The store, with all versions", ["Folder", "kB an image"], rows)


if __name__ == "__main__":
    main()
