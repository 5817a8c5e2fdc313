"""TagProp's neighbour tables for the images of `scaling.py`, which are described only once."""

import shutil

import bench
from annotate_dask.annotators.training import Training
from annotate_dask.cluster.connection import connect
from annotate_dask.pipeline import compare, record_source, stages
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.pipeline.work import begin
from annotate_dask.snapshot.snapshot import Snapshot
from bench import WORK
from scaling import SIZES, table, write_tables


def described(cluster, size):
    def record(work, request, snapshot, scan):
        snapshot = record_source.record_source(work, request, snapshot, scan)
        work.publish(compare.compare_pictures(work, snapshot))

    store = f"neighbours-{size}"
    if not (WORK / store / "catalogue").exists():
        asked = CommandArguments(
            "train", str(table(size)), str(WORK / store), ["tagprop"], "classic"
        )
        with begin(asked) as (work, request):
            work.executor.cluster = cluster
            stages.take_in(work, request, record)
    return store


def seconds(cluster, store):
    shutil.rmtree(WORK / store / "neighbours", ignore_errors=True)
    (batch, examples, _), settings = bench.training_set(store), Snapshot.open(WORK / store).settings
    training = Training(cluster, settings, batch, examples.labels, examples.groups)
    training.references("image")
    cluster.empty_caches()
    cluster.progress.seconds.clear()
    training.neighbours("image", settings.image_neighbours)
    return cluster.progress.seconds["image neighbours"]


if __name__ == "__main__":
    write_tables()
    with connect() as cluster:
        small, large = (described(cluster, size) for size in SIZES)
        # The first compiles, and the two others lie on either side of the large one.
        _, before, most, after = (seconds(cluster, own) for own in (small, small, large, small))
        peak = max(cluster.client.run(bench.peak_bytes).values()) / 2**30
    least = (before + after) / 2
    rows = [[f"{least:.1f}", f"{most:.0f}", f"{most / least:.1f}×", f"{peak:.2f}"]]
    bench.print_table("Seconds", [*map("{:,}".format, SIZES), "Ratio", "Worker, GiB"], rows)
