"""An `annotate` command that records its stages and its Dask tasks, and the reader of that record.

    python benchmarks/watched.py RECORD.json run FOLDER --store STORE

It works on Linux, with the command's own cluster, whose scheduler runs in the same process.
"""

import atexit
import json
import os
import re
import runpy
import sys
import time
from pathlib import Path

import psutil

BETWEEN_STAGES = "between stages"


def peak_gib(pid="self"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 2**20


def processor_seconds(pid):
    """Of a worker and its decoders."""
    try:
        worker = psutil.Process(pid)
        return sum(sum(one.cpu_times()[:4]) for one in (worker, *worker.children()))
    except psutil.Error:
        return 0


def read_stages(record, start, stop):
    """For each stage of a command that ran from `start` to `stop`, a row of figures.

    `idle` has the seconds in which fewer than all workers ran a task, and `peak` the GiB of the
    command's own process. `driver` has its processor seconds, and `workers` those of the workers.
    """
    import numpy as np
    import pandas as pd

    noted = json.loads(Path(record).read_text())
    moments = np.arange(start, stop, step := 0.001)
    busy = {worker: np.zeros(len(moments), bool) for worker in noted["workers"]}
    for _, worker, *span in noted["tasks"]:
        busy[worker][slice(*np.searchsorted(moments, span))] = True
    n_busy = sum(busy.values(), np.zeros(len(moments)))
    spans = pd.DataFrame(noted["stages"], columns=["stage", "end", "driver", "peak", "workers"])
    within = np.split(n_busy, np.searchsorted(moments, spans.end[:-1]))
    spans = spans.assign(
        seconds=[step * len(own) for own in within],
        idle=[step * np.sum(own < max(len(busy), 1)) for own in within],
        workers=np.diff(spans.workers.cummax(), prepend=0),
        driver=np.diff(spans.driver, prepend=0),
    )
    sums = dict.fromkeys(["seconds", "idle", "workers", "driver"], "sum")
    return spans.groupby("stage", sort=False).agg(sums | {"peak": "max"})


def dask_setup(scheduler):
    """Note each task's worker and time. Dask calls this, as the scheduler preloads this module."""
    from distributed import SchedulerPlugin

    noted = sys.modules["watched_record"]

    class Watcher(SchedulerPlugin):
        def add_worker(self, scheduler, worker):
            noted["workers"][worker] = scheduler.workers[worker].pid

        def transition(self, key, start, finish, *args, worker=None, startstops=(), **others):
            for span in startstops or ():
                if span["action"] == "compute":
                    noted["tasks"].append((key, worker, span["start"], span["stop"]))

    scheduler.add_plugin(Watcher())


def watch(record):
    from annotate_dask.cluster.events import StageChanged
    from annotate_dask.cluster.progress import Progress

    noted = sys.modules["watched_record"] = {"stages": [], "workers": {}, "tasks": []}
    send, under_way = Progress.send, ["start and list"]

    def switch(stage):
        of_workers = sum(map(processor_seconds, list(noted["workers"].values())))
        noted["stages"].append(
            (under_way[0], time.time(), time.process_time(), peak_gib(), of_workers)
        )
        Path("/proc/self/clear_refs").write_text("5")  # The next stage gets a peak of its own.
        under_way[0] = stage or BETWEEN_STAGES

    def watching(progress, event):
        if isinstance(event, StageChanged):
            switch(event.stage)
        send(progress, event)

    def finish():
        switch(None)
        Path(record).write_text(json.dumps(noted))

    Progress.send = watching
    os.environ["DASK_DISTRIBUTED__SCHEDULER__PRELOAD"] = repr([Path(__file__).stem])
    atexit.register(finish)


if __name__ == "__main__":
    watch(sys.argv.pop(1))
    runpy.run_module("annotate_app", run_name="__main__")
