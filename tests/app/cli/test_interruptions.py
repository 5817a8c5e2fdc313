"""A command that is stopped by a signal says so in one line, records its run and frees the lock."""

import os
import signal
import subprocess
import sys

import pytest

import harness
import servers
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import status
from annotate_storage import Store, lock

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
# A stage of this command never ends, so that the signal cannot come too late.
ENDLESS = """
import signal, sys, time
from annotate_app.cli import main
from annotate_dask.pipeline import index

def score(*_):
    print("Scoring.", flush=True)
    time.sleep(600)

index.score = score
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def stop(source, store, environment, number, *options):
    """Return the exit status and the last line. As in a terminal, Ctrl-C reaches children too."""
    arguments = sys.executable, "-c", ENDLESS, "run", source, "--store", store, *options
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with servers.running(*arguments, env=environment, process_group=0, **pipes) as command:
        assert command.stdout.readline() == "Scoring.\n", command.stderr.read()
        (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)
        said = command.communicate(timeout=120)[1]
    assert "Traceback" not in said
    assert Store.open(store).children(lock.FOLDER) == []
    assert status(Snapshot.open(store))["last_failure"]["error"] == "it was interrupted"
    return command.returncode, said.splitlines()[-1]


@pytest.fixture
def night(scenes, tiny, tmp_path):
    """A source, and a store that has taken in its photos."""
    row = harness.read_rows(scenes / "few.csv")[0]
    source = harness.write_rows(tmp_path / "photos.csv", [{"image": scenes / row["image"]}])
    harness.run(source, tmp_path / "store", ["auto"], features=None, **tiny)
    return source, tmp_path / "store"


def test_sigterm_stops_a_command_in_order(night, environment):
    assert stop(*night, environment, signal.SIGTERM) == (143, "annotate: stopped by SIGTERM")


@pytest.mark.parametrize(
    ("number", "name"),
    [(signal.SIGINT, "Ctrl-C"), pytest.param(signal.SIGTERM, "SIGTERM", marks=harness.thorough)],
)
def test_a_command_with_its_own_cluster_stops_in_order(night, scenes, environment, number, name):
    harness.write_rows(night[0], [{"image": scenes / "flat.png"}])
    ending = stop(*night, environment, number, "--workers=1")
    assert ending == (128 + number, f"annotate: stopped by {name}")
