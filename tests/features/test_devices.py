"""Choosing a device, and sharing a GPU among workers. The processor stands in for the GPU."""

import shutil
import threading
import time

import numpy as np
import pytest
from distributed import LocalCluster, get_worker

import harness
from annotate_dask.cluster import gpus
from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.connection import connect
from annotate_dask.cluster.events import Notice
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.features import devices
from annotate_dask.numerics.arrays import unit_rows

STAND_IN = {"cpu": "Stand-in"}


@pytest.fixture(scope="module")
def cluster():
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=3, dashboard_address="127.0.0.1:0", **options) as local,
        connect(3, local.scheduler_address) as cluster,
    ):
        yield cluster


@pytest.fixture
def run(scenes, tiny, tmp_path):
    """Run on twenty photos, and return the result with the notices on devices."""

    def run(store="store", cluster=None, **settings):
        events, cluster = [], cluster or Cluster(Progress())
        with cluster.progress.also_to(events.append):
            given = scenes / "few.csv", tmp_path / store, (), cluster, None
            done = harness.run(*given, **tiny | settings)
        return done, [e.text for e in events if isinstance(e, Notice) and "Analysing" in e.text]

    return run


def where_and_with(items, gpu, factor):
    time.sleep(0.1)
    if factor is None:
        raise InputError("no factor")
    return [(factor * item, len(items), threading.current_thread().name) for item in items]


def ask_thrice(numbers, owned, factor):
    futures = [gpus.submit(owned, where_and_with, [n], factor) for n in numbers]
    return get_worker().address, [future.result()[0] for future in futures]


def test_one_worker_owns_the_gpu_and_joins_the_others_requests(cluster):
    def in_use():
        used = cluster.client.run(lambda dask_worker: dask_worker.state.available_resources)
        return [worker for worker, own in used.items() if own.get(gpus.RESOURCE) == 0]

    def wait_for(expected):
        deadline = time.monotonic() + 30
        while in_use() != expected and time.monotonic() < deadline:
            time.sleep(0.02)
        assert in_use() == expected

    hosts = gpus.hosts_with_gpus(cluster, lambda: True)
    with gpus.owning(cluster, hosts, STAND_IN.copy) as owned:
        (gpu,) = owned
        wait_for([gpu.owner])
        parts = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
        askers, answers = zip(*cluster.stream("ask", ask_thrice, parts, owned, 10), strict=True)
        with pytest.raises(InputError, match="no factor"):
            cluster.each("ask", ask_thrice, parts[:1], owned, None)
    assert gpu.owner not in askers
    assert sorted([own[0] for own in part] for part in answers) == (10 * np.array(parts)).tolist()
    assert max(n_together for part in answers for _, n_together, _ in part) > 1
    assert len({thread for part in answers for _, _, thread in part}) == 1
    wait_for([])


def test_a_gpu_gives_the_processors_descriptors(run, cluster, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr(devices, "usable_gpus", lambda _: STAND_IN)
    monkeypatch.setattr(devices, "seems_to_have_gpu", lambda: False)
    on_gpu, said = run("gpu", cluster, device="cuda", shard_size=8)
    assert said == ["Analysing the pictures on the GPU (Stand-in)."]
    assert on_gpu.run.device == "the GPU (Stand-in)"
    assert "device" not in on_gpu.manifest.settings

    plain, said = run()
    assert said == ["Analysing the pictures on the processor."]
    assert on_gpu.manifest.features == plain.manifest.features
    for column in ("image_vectors", "language_vector"):
        found, expected = (
            unit_rows(np.concatenate(harness.inputs_of(done).batch.column(column)))
            for done in (on_gpu, plain)
        )
        assert np.vecdot(found, expected).min() > 0.97
        assert not np.array_equal(found, expected)


def test_a_run_says_why_it_leaves_the_gpu_alone(run, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "seems_to_have_gpu", lambda: True)
    monkeypatch.setattr(devices, "has_pytorch", lambda: False)
    assert "not on the GPU: so few pictures" in run()[1][0]

    shutil.rmtree(tmp_path / "store")
    monkeypatch.setattr(devices, "PICTURES_PER_START", 1)
    with pytest.raises(InputError, match="device=mps cannot be used: PyTorch is not installed"):
        run(device="mps")
    assert "not on the GPU: PyTorch is not installed" in run()[1][0]
