import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import servers
from annotate_storage import Store, lock
from annotate_storage.lock import Claim, StoreBusy, writing

HOLDER = """
import sys
from annotate_storage import Store
from annotate_storage.lock import writing
with writing(Store(sys.argv[1]), "run"):
    print(flush=True)
    input()
"""


@pytest.fixture
def empty(tmp_path):
    return Store(str(tmp_path))


def test_a_second_writer_is_refused_until_the_first_has_died(empty):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with servers.running(sys.executable, "-c", HOLDER, empty.location, **pipes) as holder:
        holder.stdout.readline()
        busy = rf"`annotate run` \(process {holder.pid} on"
        with pytest.raises(StoreBusy, match=busy), writing(empty, "train"):
            pass
        holder.kill()
        holder.wait()
    with writing(empty, "train"):
        assert len(empty.children(lock.FOLDER)) == 1
    assert empty.children(lock.FOLDER) == []


def test_another_machines_lock_lasts_for_its_lease(empty):
    claim = Claim.of_this_process("run").model_dump() | {"machine": "elsewhere"}
    empty.write_json(f"{lock.FOLDER}/theirs.json", claim)
    with pytest.raises(StoreBusy, match=r"lapses in 1\d\d s"), writing(empty, "train"):
        pass
    empty.write_json(f"{lock.FOLDER}/theirs.json", claim | {"expires": time.time() - 1})
    with writing(empty, "train") as ours:
        assert [f"{lock.FOLDER}/{name}" for name in empty.children(lock.FOLDER)] == [ours.path]


def test_a_writer_renews_its_lease_and_notices_a_takeover(empty, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.9)
    with writing(empty, "run") as ours:
        first = empty.read_json(ours.path)["expires"]
        servers.eventually(lambda: empty.read_json(ours.path)["expires"] > first)
        empty.remove(ours.path)
        with pytest.raises(StoreBusy, match="nothing was published"):
            ours.confirm()


def test_writers_that_start_together_never_overlap(empty):
    inside, most = [], []

    def write(_):
        with suppress(StoreBusy), writing(empty, "run"):
            inside.append(1)
            time.sleep(0.02)
            most.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, range(60)))
    assert set(most) == {1}
