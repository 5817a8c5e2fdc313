import asyncio
import os
import stat
import subprocess
import sys
import time

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, Worker, get_worker

import servers
from annotate_dask.cluster import workers
from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.connection import connect, private_scratch_folder, reach
from annotate_dask.cluster.events import StageAdvanced
from annotate_dask.cluster.progress import Progress
from annotate_dask.cluster.roster import Roster
from annotate_dask.cluster.ticks import counted
from annotate_dask.errors import InputError


@pytest.fixture(scope="module")
def cluster():
    with connect(workers=2) as cluster:
        yield cluster


def test_a_tree_of_sums_over_two_processes_with_large_shared_arguments(cluster):
    parts = cluster.spread([np.full(3, i) for i in range(70)])
    doubled = parts.map("double", np.multiply, 2)
    total, count = parts.sum(
        "sum", lambda a, b, big: (a + b + big[-1], 1), doubled, np.ones(300_000)
    )
    assert (total.tolist(), count) == ([3 * sum(range(70)) + 70] * 3, 70)
    assert len(set(parts.collect("where", lambda _: os.getpid())) - {os.getpid()}) == 2


def test_variants_each_see_all_parts_in_order_and_run_side_by_side(cluster):
    parts = cluster.spread(list("abcde"))
    found = parts.with_all("join", lambda parts, glue: (glue.join(parts), os.getpid()), "+-")
    assert [text for text, _ in found] == ["a+b+c+d+e", "a-b-c-d-e"]
    assert found[0][1] != found[1][1]


def test_the_totals_of_several_variants_are_computed_side_by_side(cluster):
    parts = cluster.spread(range(40)).totals("scale", np.multiply, [(2,), (3,), (5,)])
    assert parts.gather() == [2 * 780, 3 * 780, 5 * 780]
    where = parts.only(1).totals("where", lambda own, n: (own + n, os.getpid()), [(0,), (1,)])
    (first, one), (second, other) = where.gather()
    assert (first, second) == (2340, 2341)
    assert one != other


def test_an_adaptive_cluster_grows_from_nothing_for_short_tasks_and_shrinks_again(monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_AHEAD", 1.5)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as local,
        Client(local) as client,
    ):
        # Three tasks for each worker would be too little work to ask for a second one.
        local.adapt(maximum=3, interval="100ms", target_duration="500ms", wait_count=5)
        cluster = workers.DaskCluster(Roster(client, Progress()), "", may_grow=True)
        tasks = [range(100)[rows] for rows in cluster.cut(100, 1)]
        names = set(cluster.stream("nap", lambda _: time.sleep(0.05) or get_worker().name, tasks))
        assert len(names) >= 3
        deadline = time.monotonic() + 30
        while client.nthreads() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not client.nthreads()


def test_work_is_cut_for_workers_that_may_yet_join_but_not_into_crumbs():
    cluster = Cluster()
    assert len(cluster.cut(1000, 256)) == 4
    cluster.may_grow = True
    assert [len(cluster.cut(n, 256)) for n in (50, 250, 1000, 5000)] == [1, 3, 15, 32]


def test_a_worker_starts_the_next_step_before_the_other_has_finished(cluster, tmp_path):
    def first(number):
        deadline = time.monotonic() + 30
        while number and not (tmp_path / "0").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return number, (tmp_path / "0").exists()

    def second(part):
        (tmp_path / str(part[0])).touch()
        return part[1]

    assert cluster.spread([0, 1]).map("first", first).collect("second", second) == [False, True]


def test_the_error_of_a_step_comes_with_the_next(cluster):
    parts = cluster.spread([1, 0])
    parts.map("invert", lambda number: 1 // number)
    with pytest.raises(ZeroDivisionError):
        parts.sum("add", abs)
    assert parts.sum("add", abs) == 1


def test_a_sum_uses_a_worker_that_has_joined_since_the_parts_were_spread(cluster):
    parts, local = cluster.spread(range(12)), cluster.client.scheduler.address
    assert len(set(parts.sum("where", lambda _: [os.getpid()]))) == 2

    async def with_this_process():
        async with Worker(local, nthreads=1, host="127.0.0.1", security=cluster.client.security):
            return await asyncio.to_thread(parts.sum, "where", lambda _: [os.getpid()])

    assert asyncio.run(with_this_process()).count(os.getpid()) >= 1


def test_arguments_that_look_like_dask_tasks_stay_data(cluster):
    assert cluster.spread([(len, "abc")]).collect("echo", lambda part: part[1]) == ["abc"]


def test_a_stream_gives_every_result_and_passes_errors_on(cluster):
    assert sorted(cluster.stream("total", sum, [[i, i] for i in range(30)])) == list(
        range(0, 60, 2)
    )

    def refuse(part):
        raise InputError("bad.png: too small")

    with pytest.raises(InputError, match=r"bad\.png"):
        list(cluster.stream("refuse", refuse, [[1]]))


def test_a_running_task_reports_the_items_that_it_has_finished(cluster, tmp_path):
    def slow(part):
        deadline = time.monotonic() + 30
        for _ in counted(part):
            if (tmp_path / "heard").exists() or time.monotonic() > deadline:
                return (tmp_path / "heard").exists()
            time.sleep(0.05)
        return False

    def hear(event):
        if isinstance(event, StageAdvanced) and event.done:
            (tmp_path / "heard").touch()

    with cluster.progress.also_to(hear), cluster.progress.stage("slow"):
        assert list(cluster.stream("slow", slow, [range(1000)])) == [True]


@pytest.mark.parametrize("n_items", [0, 1, 5, 256, 257, 1000])
def test_cuts_cover_all_items_within_the_limit(n_items):
    parts = [range(n_items)[rows] for rows in Cluster().cut(n_items, 256)]
    assert [item for part in parts for item in part] == list(range(n_items))
    assert all(0 < len(part) <= 256 for part in parts)


@pytest.mark.parametrize("trap", ["open folder", "link"])
def test_a_scratch_folder_that_others_could_change_is_not_used(tmp_path, trap):
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        with private_scratch_folder() as usual:
            pass
        if trap == "link":
            os.rename(usual, tmp_path / "elsewhere")
            os.symlink(tmp_path / "elsewhere", usual)
        else:
            os.chmod(usual, 0o777)
        with private_scratch_folder() as substitute:
            assert substitute != usual
            assert os.lstat(substitute).st_mode == stat.S_IFDIR | 0o700


def test_a_scheduler_with_tls_needs_a_certificate():
    (port,) = servers.free_ports(1)
    no_certificate = dask.config.set({"distributed.comm.tls.client.cert": None})
    with no_certificate, pytest.raises(InputError, match="needs a certificate"):
        reach(f"tls://127.0.0.1:{port}")


BUSY_AT_THE_END = """
import multiprocessing, time
from distributed import get_worker
from annotate_dask.cluster.connection import connect

def keep_reporting():
    lock = multiprocessing.get_context("spawn").Lock()  # Some libraries make one.
    while lock:
        get_worker().log_event("news", "busy")
        time.sleep(0.001)

with connect(1) as cluster:
    news = []
    cluster.client.subscribe_topic("news", news.append)
    running = cluster.client.submit(keep_reporting)
    while not news and not running.done():
        time.sleep(0.1)
    assert news
"""


def test_a_cluster_ends_silently_while_a_task_is_busy():
    command = [sys.executable, "-c", BUSY_AT_THE_END]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, "")
