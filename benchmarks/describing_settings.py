"""What each value of the setting `describing` saves in time, and costs in accuracy.

python benchmarks/describing_settings.py [--against CHECKOUT] [--only NAME...] [--data FOLDER]

Each contender is a first `annotate run` on the collection's training photos, and is then measured
on its test photos. The time is that of the run's stage `describe`, with decoding and writing, so it
needs an idle machine. CHECKOUT is a folder with another commit, which becomes the baseline.
"""

import argparse
import json
from typing import get_args

import bench
from annotate_dask.features.settings import Describing
from annotate_storage import Store
from annotate_storage.runs import latest_runs


def measure(name, data, checkout):
    store = bench.WORK / f"{data}-{name}"
    if not store.exists():
        settings = ["--set=blank_keywords=none", *[f"--set=describing={name}"] * (not checkout)]
        train = bench.DATA / data / "train.csv"
        bench.annotate("run", train, "--store", store, *settings, checkout=checkout)
    run = next(latest_runs(Store.at(store)))
    return store, run.described / run.seconds["describe"]


def accuracy(store, data, checkout):
    test = bench.DATA / data / "test.csv"
    printed = bench.annotate("evaluate", test, "--store", store, "--json", checkout=checkout)
    (result,) = json.loads(printed)["models"].values()
    return result["map"], result.get("miou")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against")
    parser.add_argument("--only", nargs="+", default=get_args(Describing))
    parser.add_argument("--data", default="coco-sample")
    parser.add_argument("--speed-only", action="store_true")
    asked = parser.parse_args()
    contenders = {"baseline": asked.against} if asked.against else {}
    contenders |= dict.fromkeys(asked.only)
    runs = {name: measure(name, asked.data, checkout) for name, checkout in contenders.items()}
    _, slowest = next(iter(runs.values()))
    rows = [
        [name, f"{speed:.1f}", f"{speed / slowest:.2f}×", *scores]
        for name, (store, speed) in runs.items()
        for scores in ["––" if asked.speed_only else accuracy(store, asked.data, contenders[name])]
    ]
    headings = [asked.data, "Photos a second", "Speed-up", "mAP", "mIoU"]
    bench.print_table(bench.processor(), headings, rows)
