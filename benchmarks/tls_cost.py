"""What TLS between the local Dask processes costs a run of the demo's collection.

The papers' models take many short steps, so they are the worst case. The figures are processor
time, of the driver, the workers and Prefect's server together.
"""

import statistics
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import psutil
from distributed import Security, SpecCluster

import bench
from annotate_app.launching import launch
from annotate_dask.cluster import connection
from annotate_dask.demo import draw_collection

REPEATS, WORKERS = 3, 2
MODELS = ["auto", "tagprop", "rstm"]


def plain_cluster(scheduler, worker, **options):
    """The same cluster on plain TCP."""
    for node in (scheduler, worker):
        node["options"] |= {"protocol": "tcp", "security": None}
    return SpecCluster(scheduler=scheduler, worker=worker, **options | {"security": None})


def processor_seconds():
    total, driver = 0, psutil.Process()
    for process in (driver, *driver.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # Its own, and that of children that have ended.
    return total


def run_with_tls(source):
    before = processor_seconds()
    with tempfile.TemporaryDirectory() as store:
        launch("run", WORKERS, None, source=source, store=store, models=MODELS, features="classic")
    return processor_seconds() - before


def run_without_tls(source):
    with (
        patch.object(connection, "SpecCluster", plain_cluster),
        patch.object(Security, "temporary", Security),
    ):
        return run_with_tls(source)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        draw_collection(Path(folder))
        photos = str(Path(folder, "photos.csv"))
        run_with_tls(photos)  # The first run also compiles, and starts Prefect.
        pairs = [(run_without_tls(photos), run_with_tls(photos)) for _ in range(REPEATS)]
    rows = [
        [name, f"{statistics.median(seconds):.1f}", f"{min(seconds):.1f} to {max(seconds):.1f}"]
        for name, seconds in zip(("Plain TCP", "TLS"), zip(*pairs, strict=True), strict=True)
    ]
    bench.print_table("Processor seconds", ["Cluster", "Median", "Range"], rows)
