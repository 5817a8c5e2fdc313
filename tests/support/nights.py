"""A nightly run in a process of its own, which can meet a fault at any of its steps."""

import multiprocessing
import os
import signal
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import harness
from annotate_dask.cluster.memory import collect_garbage_seldom

MODELS = ["auto", "tagprop", "rstm"]
SETTINGS = harness.SMALL | harness.FIXED_RSTM | {"shard_size": 6, "blobs": 20}

# Each run is forked from a process that has done the slow imports.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "nights",
        "annotate_flows",
        "annotate_dask.annotators.auto",
        "sklearn.cluster",
        "graphviz",
    ]
)


@dataclass(frozen=True)
class Fault:
    """The `victim`, "driver", "worker" or "s3", is killed at a step of each of some stages.

    A step is the sending of a task, or the driver's writing of a file.
    """

    victim: str
    stages: list[str]
    step: int
    delay: float = 0.005


def run(deployment, source, store, networks, fault=None):
    """The run's record and the number of steps in each stage, or None if the driver died."""
    receiver, sender = _context.Pipe(duplex=False)
    arguments = sender, deployment, str(source), str(store), networks, fault
    driver = _context.Process(target=_drive, args=arguments)
    driver.start()
    sender.close()
    with receiver:
        try:
            return receiver.recv()
        except EOFError:
            driver.join()
            assert driver.exitcode == -signal.SIGKILL
            return None
        finally:
            driver.join()


def _drive(sender, deployment, source, store, networks, fault):
    import dask
    from prefect import settings

    import annotate_flows
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.cluster.workers import DaskCluster
    from annotate_dask.pipeline.work import Work
    from annotate_storage import Store

    os.environ.update(deployment.variables)
    dask.config.set(deployment.dask_settings)
    collect_garbage_seldom()
    stages, steps = [], Counter()

    @contextmanager
    def within(name):
        stages.append(name)
        try:
            yield
        finally:
            stages.pop()

    @contextmanager
    def stage(progress, name, original=Progress.stage):
        with within(name), original(progress, name):
            yield

    def counted(function):
        def step(*args, **options):
            result = function(*args, **options)
            if stages:
                steps[stages[-1]] += 1
                if fault and stages[-1] in fault.stages and steps[stages[-1]] == fault.step:
                    _strike(fault, deployment)
            return result

        return step

    prefect = {
        settings.PREFECT_API_URL: deployment.variables["PREFECT_API_URL"],
        settings.PREFECT_API_AUTH_STRING: deployment.variables["PREFECT_API_AUTH_STRING"],
        settings.PREFECT_LOGGING_LEVEL: "WARNING",
    }
    with (
        settings.temporary_settings(prefect),
        patch.object(Progress, "stage", stage),
        patch.object(Work, "publish", within("publish")(Work.publish)),
        patch.object(DaskCluster, "submit", counted(DaskCluster.submit)),
        patch.object(Store, "write_bytes", counted(Store.write_bytes)),
    ):
        done = annotate_flows.run(
            source, store, MODELS, None, SETTINGS | networks, 2, deployment.scheduler
        )
    sender.send((done, dict(steps)))


def _strike(fault, deployment):
    from distributed import Client

    if fault.victim == "worker":
        with Client(deployment.scheduler, set_as_default=False) as client:
            client.wait_for_workers(2)
            time.sleep(fault.delay)
            held = client.has_what()
            busiest = max(held, key=lambda worker: len(held[worker]))
            pid = client.run(os.getpid, workers=[busiest])[busiest]
    else:
        time.sleep(fault.delay)
        pid = os.getpid() if fault.victim == "driver" else deployment.s3_pid
    os.kill(pid, signal.SIGKILL)
