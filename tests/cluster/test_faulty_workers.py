"""Runs on workers that cannot see the photos, or that are lost.

The photos are named by way of /proc/self/cwd, so a process sees them only from the right folder.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client, LocalCluster

import harness
import servers
from annotate_dask.cluster import checks, connection
from annotate_dask.cluster.events import StageChanged
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.io.files import is_there
from annotate_dask.pipeline import commands
from annotate_dask.pipeline.executor import Engines, Executor, call_directly
from annotate_dask.pipeline.work import Work
from annotate_dask.pipeline.worker_needs import require_access
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import status
from annotate_dask.sources.folder_walk import read_folders
from annotate_storage import Store, lock
from annotate_storage.silence import GaveUp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
N_PHOTOS = 8


class Site:
    """A scheduler, and folders that have `all` of the photos, only `some`, or `none`."""

    def __init__(self, folder, scenes, tiny, stack):
        self.folder, self.settings, self._stack = folder, tiny | {"shard_size": 2}, stack
        rows = harness.read_rows(scenes / "few.csv")[:N_PHOTOS]
        for view in ("all", "some", "none"):
            (folder / view / "images").mkdir(parents=True)
        for row in rows:
            shutil.copy(scenes / row["image"], folder / "all" / row["image"])
        # The first file is enough to pass the check on joining. These two are the photos' faults.
        for view in ("all", "some"):
            (folder / view / "images/broken.jpg").write_bytes(b"no picture")
        rows[:0] = [{"image": f"images/{name}.jpg", "keywords": ""} for name in ("broken", "gone")]
        rows = [row | {"image": f"/proc/self/cwd/{row['image']}"} for row in rows]
        self.source = harness.write_rows(folder / "photos.csv", rows)
        scheduler = LocalCluster(n_workers=0, processes=True, dashboard_address="127.0.0.1:0")
        self.client = stack.enter_context(Client(stack.enter_context(scheduler)))
        self.address = scheduler.scheduler_address

    def add_worker(self, view):
        before = set(self.client.nthreads())
        options = "--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"
        arguments = sys.executable, "-m", "dask", "worker", self.address, *options
        started = servers.running(*arguments, cwd=self.folder / view, stderr=subprocess.DEVNULL)
        self._stack.enter_context(started)
        return servers.eventually(lambda: set(self.client.nthreads()) - before).pop()

    def show(self, view, *workers):
        self.client.run(os.chdir, self.folder / view, workers=list(workers))

    def show_the_other(self, view):
        self.other = self.other or self.add_worker(view)
        self.show(view, self.other)

    def run(self, store, stage=None, fault=None):
        """Run on the cluster, and call `fault` as the `stage` begins."""
        faults = [fault]

        def strike(event):
            if stage and event == StageChanged(stage) and faults:
                faults.pop()()

        @contextmanager
        def start(work):
            with connection.connect(None, self.address, work.executor.progress) as cluster:
                require_access(cluster.roster, work)
                yield Engines(cluster, call_directly)

        executor = Executor(Progress(strike), start, always=True)
        return commands.run(executor, str(self.source), str(store), settings=self.settings)


@pytest.fixture(scope="module")
def site(scenes, tiny, tmp_path_factory):
    with ExitStack() as stack, pytest.MonkeyPatch.context() as monkeypatch:
        site = Site(tmp_path_factory.mktemp("site"), scenes, tiny, stack)
        monkeypatch.chdir(site.folder / "all")
        clean = str(site.folder / "clean")
        site.clean = commands.run(Executor(), str(site.source), clean, settings=site.settings)
        site.sound, site.other = site.add_worker("all"), None
        yield site


def assert_clean(site, run, store):
    assert run.images == N_PHOTOS
    assert len(run.skipped) == 2
    assert run.skipped == site.clean.skipped
    harness.assert_same_scores(*map(harness.indexed_scores, (store, site.folder / "clean")))


def test_a_late_worker_that_cannot_see_the_source_is_named_and_left_out(site, tmp_path):
    def join():
        site.other = site.add_worker("none")

    run = site.run(tmp_path / "store", "describe", join)
    assert_clean(site, run, tmp_path / "store")
    assert any(f"worker {site.other} cannot see the source" in note for note in run.notes)
    assert site.other in site.client.nthreads()


@pytest.mark.parametrize(
    ("stage", "view", "fault"),
    [
        ("scan", "none", "cannot see the source"),
        ("describe", "some", "cannot read /proc/self/cwd/images/"),
    ],
)
def test_no_photo_is_blamed_when_a_worker_loses_sight_of_it(site, tmp_path, stage, view, fault):
    site.show_the_other("all")
    run = site.run(tmp_path / "store", stage, lambda: site.show_the_other(view))
    assert_clean(site, run, tmp_path / "store")
    assert any(f"worker {site.other} {fault}" in note for note in run.notes)


def test_a_stage_that_keeps_its_parts_on_the_workers_starts_again_without_a_blind_one(site):
    site.show_the_other("all")
    photo = harness.read_rows(site.source)[0]["image"]
    with connection.connect(None, site.address) as cluster:
        cluster.roster.require(checks.Needs(images=(photo,)))
        work = Work(Store(""), "run")
        assert work.stage("read", lambda: cluster.spread([photo] * 4).collect("read", is_there))
        site.show_the_other("none")
        found = work.stage("read", lambda: cluster.spread([photo] * 4).collect("read", is_there))
    assert found == [True] * 4
    assert list(cluster.roster.left_out) == [site.other]


def test_a_folder_that_only_a_worker_cannot_list_is_not_passed_over(site):
    def errors(prefixes):
        return [folder.error for _, folder in read_folders("/proc/self/cwd", prefixes, None)]

    (site.folder / "all/more").mkdir()
    site.show_the_other("none")
    with connection.connect(None, site.address) as cluster:
        assert list(cluster.stream("list", errors, [["more/"]] * 12)) == [[None]] * 12
    assert "cannot read /proc/self/cwd/more/" in cluster.roster.left_out[site.other]


def test_a_run_is_refused_at_once_if_no_worker_can_see_the_source(site, tmp_path):
    site.show("none", *(workers := list(site.client.nthreads())))
    try:
        with pytest.raises(InputError, match=f"worker {min(workers)} .*cannot see the source"):
            site.run(tmp_path / "store")
    finally:
        site.show("all", *workers)


def test_workers_with_other_code_are_named(site):
    with (
        connection.connect(None, site.address) as cluster,
        pytest.raises(InputError, match=r"worker tcp://.* runs annotate-dask 99"),
    ):
        cluster.roster.require(checks.Needs("99"))


def test_a_run_without_its_last_worker_says_so_gives_up_and_frees_the_lock(
    site, tmp_path, monkeypatch
):
    store = Store.at(tmp_path / "store")
    monkeypatch.setenv("ANNOTATE_WAIT_SECONDS", "8")
    monkeypatch.setattr("annotate_dask.pipeline.waiting.SECONDS_UNSAID", 0)

    def step_if_waiting():
        step = status(Snapshot(store))["running"]["progress"]
        return step and step["waiting"] and step

    def lose_all():
        site.client.retire_workers(list(site.client.nthreads()))
        seen.append(thread.submit(servers.eventually, step_if_waiting, 30))

    seen, error = [], "waiting 8 seconds for a worker of the Dask scheduler"
    with ThreadPoolExecutor(1) as thread, pytest.raises(GaveUp, match=error):
        site.run(store.location, "describe", lose_all)
    step = seen[0].result()
    assert step["waiting"].startswith("Waiting for a worker of the Dask scheduler at tcp://")
    assert step["seconds_left"] is None
    assert store.children(lock.FOLDER) == []
    assert error in status(Snapshot(store))["last_failure"]["error"]
