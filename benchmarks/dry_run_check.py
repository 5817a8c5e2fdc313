"""`annotate run --dry-run` against the run itself, on all 468 photos of coco-sample.

It needs an idle machine. The weights must have been downloaded.
"""

import json
import time

import bench

if __name__ == "__main__":
    store = bench.WORK / bench.fresh("coco-sample-all")
    command = "run", bench.all_of("coco-sample"), "--store", store, "--json"
    estimate = json.loads(bench.annotate(*command, "--dry-run"))
    start = time.perf_counter()
    run = json.loads(bench.annotate(*command))
    seconds = time.perf_counter() - start
    pairs = {
        "Photos to describe": (estimate["to_describe"], run["described"]),
        "Seconds": (estimate["seconds"], seconds),
        "MB in the store": (estimate["disk_bytes"] / 1e6, bench.bytes_in(store) / 1e6),
    }
    rows = [[name, f"{a:.0f}", f"{b:.0f}", f"{a / b - 1:+.0%}"] for name, (a, b) in pairs.items()]
    bench.print_table(bench.processor(), ["", "Estimated", "True", "Error"], rows)
    print(f"\nSeconds by stage: {run['seconds']}")
