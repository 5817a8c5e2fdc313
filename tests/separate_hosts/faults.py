"""A nightly run across separate hosts meets a fault. Run these with scripts/separate-hosts.

The store and half of the photos are on S3. The other half is on a share, which each host that
should have it has at the same path. A run must end with the results of a clean one, or else with a
clear error within `SECONDS_TO_GIVE_UP`, and with nothing lost.
"""

import json
import secrets
import shutil
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

import fsspec
import pytest

import harness
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import status
from annotate_storage import Store, lock
from servers import eventually

ROOT = Path(__file__).parents[2]
OLD, ALL = 16, 80
SOURCE = "s3://annotate/photos.csv"
SECONDS_TO_GIVE_UP = 190
#: A run on a busy machine may take this long.
SECONDS_TO_RUN = 900


def answers(host, port):
    with suppress(OSError), socket.create_connection((host.address, port), timeout=1):
        return True
    return False


class Site:
    """The hosts, with their servers started, and a store from `yesterday`."""

    def __init__(self, network, scenes, tiny, monkeypatch):
        self.network, self.scenes = network, scenes
        self.options = harness.as_options(tiny | {"shard_size": 16})
        self._start_s3(monkeypatch)
        self._start_prefect()
        network.environment["DASK_CONFIG"] = str(ROOT / "annotate_dask/cluster/dask.yaml")
        self.scheduler, self.driver = network.add("scheduler"), self.add_with_share("driver")
        self.address = f"tls://{self.scheduler.address}:8786"
        self.workers = [self.add_with_share(f"worker{n}") for n in (1, 2, 3)]
        self.start_scheduler()
        self.start_workers(*self.workers)

        eventually(lambda: answers(self.s3, 8333) and answers(self.prefect, 4200))
        self.bucket = fsspec.filesystem("s3", use_listings_cache=False)
        self.bucket.makedirs("annotate", exist_ok=True)
        self.bucket.put(str(scenes / "images"), "annotate/images", recursive=True)
        self._write_source(OLD)
        self.yesterday = self.finish(self.start_run("yesterday"))
        self._write_source(ALL)

    def _start_s3(self, monkeypatch):
        network = self.network
        self.s3 = s3 = network.add("s3")
        s3.start(
            *f"weed server -s3 -dir={s3.home} -ip=127.0.0.1 -ip.bind=127.0.0.1".split(),
            *f"-s3.ip.bind={s3.address} -s3.port.iceberg=0 -master.telemetry=false".split(),
            *f"-s3.cert.file={network.certificate} -s3.key.file={network.key}".split(),
            *["-volume.max=0", "-master.volumeSizeLimitMB=64", "-master.raftHashicorp"],
            # With its usual port, the master takes itself for another, and redirects without end.
            "-master.port.grpc=9334",
        )
        network.environment["AWS_ENDPOINT_URL"] = f"https://{s3.address}:8333"
        for name, value in network.environment.items():
            if name.startswith("AWS_"):
                monkeypatch.setenv(name, value)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(network.keys / "certificate.pem"))

    def _start_prefect(self):
        self.prefect, password = self.network.add("prefect"), secrets.token_hex()
        self.prefect.environment |= {
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
        }
        self.prefect.start(
            *f"prefect server start --no-services --host {self.prefect.address}".split()
        )
        self.network.environment |= {
            "PREFECT_API_URL": f"http://{self.prefect.address}:4200/api",
            "PREFECT_API_AUTH_STRING": password,
        }

    def _write_source(self, n_rows):
        rows = harness.read_rows(self.scenes / "photos.csv")[:n_rows]
        places = "s3://annotate", self.network.home / "share"
        lines = (f"{places[n % 2]}/{r['image']},{r['keywords']}" for n, r in enumerate(rows))
        self.bucket.pipe(SOURCE, "\n".join(["image,keywords", *lines]).encode())

    def add_with_share(self, name):
        host = self.network.add(name)
        shutil.copytree(self.scenes / "images", host.folder / "share/images")
        return host

    def start_scheduler(self):
        self.scheduler.environment["ANNOTATE_DASHBOARD_TOKEN"] = secrets.token_hex()
        options = {"protocol": "tls", "host": self.scheduler.address, "port": 8786}
        spec = {"cls": "annotate_dask.cluster.guarded.GuardedScheduler", "opts": options}
        self.scheduler.start("dask", "spec", "--spec", json.dumps(spec))

    def start_workers(self, *hosts):
        for host in hosts:
            host.power_off()
            host.plug(is_in=True)
            options = f"--host {host.address} --nthreads 1 --no-nanny --no-dashboard"
            host.start("dask", "worker", self.address, *options.split())
        eventually(lambda: all("Registered to" in host.said for host in hosts))

    def start_run(self, name):
        store = Store(f"s3://annotate/{name}")
        where = "--store", store.location, "--scheduler", self.address
        log = f"{name}-{time.strftime('%H%M%S')}.log"
        self.driver.start("annotate", "run", SOURCE, *where, *self.options, log=log)
        return store

    def start_tonight(self, name):
        """Start a run on a copy of yesterday's store, and return once it has written a shard."""
        for path in self.bucket.find("annotate/yesterday"):
            self.bucket.pipe(path.replace("yesterday", name, 1), self.bucket.cat(path))
        n_before = len(Store("s3://annotate/yesterday").children("shards"))
        store, driver = self.start_run(name), self.driver.process
        eventually(
            lambda: len(store.children("shards")) > n_before or driver.poll() is not None,
            SECONDS_TO_RUN,
        )
        assert driver.poll() is None, self.driver.said
        return store

    def finish(self, store):
        """Wait for a run that must succeed, and return its scores."""
        assert self.driver.process.wait(SECONDS_TO_RUN) == 0, self.driver.said
        assert "Traceback" not in self.driver.said
        assert "kipped" not in self.driver.said
        assert store.children(lock.FOLDER) == []
        return harness.indexed_scores(store.location)

    def give_up(self, since):
        """Wait for a run that must fail, and return its last line."""
        assert self.driver.process.wait(SECONDS_TO_RUN) == 1, self.driver.said
        last = self.driver.said.splitlines()[-1]
        print(f"\nAfter {(seconds := time.monotonic() - since):.0f} s: {last}")
        assert seconds < SECONDS_TO_GIVE_UP
        assert "Traceback" not in self.driver.said
        return last


@pytest.fixture(scope="module")
def site(network, scenes, tiny):
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield Site(network, scenes, tiny, monkeypatch)


@pytest.fixture(scope="module")
def clean(site):
    """The scores of a run that meets no fault."""
    scores = site.finish(site.start_tonight("clean"))
    assert (len(site.yesterday), len(scores)) == (OLD, ALL)
    return scores


def test_faulty_workers_that_join_are_named_and_left_out(site, clean):
    blind = site.network.add("blind")
    locked_out, outdated = map(site.add_with_share, ["locked-out", "outdated"])
    locked_out.environment["AWS_SECRET_ACCESS_KEY"] = "wrong"
    shutil.copytree(ROOT / "annotate_dask", outdated.folder / "code/annotate_dask")
    (outdated.folder / "code/annotate_dask/addition.py").write_text("# Other code.")
    paths = outdated.home / "code", ROOT / "storage"
    outdated.environment["PYTHONPATH"] = ":".join(map(str, paths))

    store = site.start_tonight("faulty")
    # Otherwise so small a run would have read all its photos before these workers are up.
    site.driver.signal(signal.SIGSTOP)
    site.start_workers(blind, locked_out, outdated)
    site.driver.signal(signal.SIGCONT)
    try:
        harness.assert_same_scores(site.finish(store), clean)
    finally:
        for host in (blind, locked_out, outdated):
            host.power_off()
    notes = status(Snapshot(store))["last_run"]["notes"]
    print("", *notes, sep="\n")
    for host, fault in [(blind, "share/"), (locked_out, "the store"), (outdated, "install that")]:
        assert any(f"//{host.address}:" in note and fault in note for note in notes), host.name


def test_a_run_whose_workers_are_all_cut_off_says_so_and_gives_up(site, clean):
    store = site.start_tonight("cut-off")
    for worker in site.workers:
        worker.plug(is_in=False)
    since = time.monotonic()
    try:
        step = eventually(lambda: (s := lock.live_writer(store).progress) and s.waiting and s)
        print(f"\nAfter {time.monotonic() - since:.0f} s: {step}")
        assert "Waiting for a worker" in step.waiting
        assert step.seconds_left is None
        assert "waiting 120 seconds for a worker" in site.give_up(since)
    finally:
        site.start_workers(*site.workers)
    assert store.children(lock.FOLDER) == []
    assert "for a worker" in status(Snapshot(store))["last_failure"]["error"]
    harness.assert_same_scores(harness.indexed_scores(store.location), site.yesterday)
    harness.assert_same_scores(site.finish(site.start_run("cut-off")), clean)


def test_a_run_whose_store_has_stalled_says_so_and_gives_up(site, clean):
    store = site.start_tonight("stalled")
    site.s3.signal(signal.SIGSTOP)
    since, server = time.monotonic(), f"the S3 server at https://{site.s3.address}:8333"
    try:
        eventually(lambda: f"Waiting for {server}" in site.driver.said, 60)
        print(f"\nAfter {time.monotonic() - since:.0f} s: {site.driver.said.splitlines()[-1]}")
        assert f"waiting 120 seconds for {server}" in site.give_up(since)
    finally:
        site.s3.signal(signal.SIGCONT)
    harness.assert_same_scores(harness.indexed_scores(store.location), site.yesterday)

    # The next run takes over the lock, and outlasts a shorter stall.
    site.start_run("stalled")
    eventually(lambda: "Dask dashboard" in site.driver.said)
    site.s3.signal(signal.SIGSTOP)
    time.sleep(40)
    site.s3.signal(signal.SIGCONT)
    harness.assert_same_scores(site.finish(store), clean)
    assert f"Waiting for {server}" in site.driver.said


def test_a_run_outlasts_a_restart_of_the_scheduler(site, clean):
    store = site.start_tonight("restarted")
    site.scheduler.power_off()
    eventually(lambda: "Waiting for the Dask scheduler" in site.driver.said, 60)
    time.sleep(15)
    site.start_scheduler()
    # A worker ends when it loses its scheduler, and whatever supervises it starts it again.
    site.start_workers(*site.workers)
    harness.assert_same_scores(site.finish(store), clean)
