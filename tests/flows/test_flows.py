"""Whole flows: on the command's own cluster and server, and on separate processes."""

import errno
import json
import re
import sys
from contextlib import ExitStack, suppress
from subprocess import PIPE

import httpx
import numpy as np
import pytest

import harness
import other_user
from annotate_flows.engines import is_retryable
from servers import ask_prefect, command, eventually, running

SETTINGS = harness.as_options(harness.SMALL | harness.FIXED_RSTM)
SERVERS = "prefect", "scheduler", "workers"


def test_the_demo_starts_its_own_cluster_and_server(environment, tmp_path):
    done = command(environment, "annotate", "demo", tmp_path, *SETTINGS)
    assert "Dask dashboard: http://127.0.0.1:" in done.stderr
    token = re.search(rb"token=(\w+)", done.stderr.encode())[1]
    written = (path for path in tmp_path.rglob("*") if path.is_file())
    assert [path for path in written if token in path.read_bytes()] == []
    assert "annotate tag" in done.stderr
    assert done.stdout.splitlines()[1].startswith("$ annotate search boat sun")
    assert "Prefect: " not in done.stderr
    rows = harness.read_rows(tmp_path / "photos.csv") + harness.read_rows(tmp_path / "answers.csv")
    truth = {row["image"]: row["keywords"].split(";") for row in rows}
    hits = [line.split()[1] for line in done.stdout.splitlines() if line.endswith(".jpg")]
    assert len(hits) == 8
    assert sum({"boat", "sun"} <= set(truth[image]) for image in hits) >= 6


CALLER = """
import sys
import annotate_flows
from annotate_storage import StoreError
try:
    annotate_flows.restore(sys.argv[1], "any")
except StoreError:
    print("The flow has run.", flush=True)
sys.stdin.read()
"""


def test_a_flow_called_from_python_starts_a_server_with_a_password(environment, tmp_path):
    options = {"env": environment, "stdin": PIPE, "stdout": PIPE}
    with running(sys.executable, "-c", CALLER, tmp_path / "no store", **options) as caller:
        assert caller.stdout.readline() == "The flow has run.\n"
        (port,) = other_user.listening_ports(caller.pid)
        status = other_user.status_of(port, "/api/admin/settings")
        caller.communicate()
    assert status == 401


def test_the_servers_of_a_deployment_keep_another_user_out(deployment):
    pids = [int((deployment.state / f"{name}.pid").read_text()) for name in SERVERS]
    ports = [port for pid in pids for port in other_user.listening_ports(pid)]
    assert other_user.ways_in(ports) == []
    for port in other_user.listening_ports(deployment.s3_pid):
        assert other_user.status_of(port, "/buckets/annotate/.ready") != 200
    for name in ("env", "keys/key.pem", "s3", "prefect", "scheduler.log"):
        assert not other_user.can_read(deployment.state / name, deployment.state), name


OWNER = """
from annotate_app.launching import start_prefect
server = start_prefect(lasting=True)
print(server.wait_for_url(), server.password, flush=True)
input()
"""


def test_own_servers_never_meet_refuse_other_sites_and_end_with_their_owners(environment, tmp_path):
    def status(url, **headers):
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", headers=headers).status_code

    options = {"env": environment | {"PREFECT_HOME": str(tmp_path)}, "stdin": PIPE, "stdout": PIPE}
    with ExitStack() as stack:
        owners = [
            stack.enter_context(running(sys.executable, "-c", OWNER, **options)) for _ in range(2)
        ]
        passwords = dict(owner.stdout.readline().split() for owner in owners)
        first, second = passwords
        ask_prefect(first, passwords[first], "flows/", name="one")
        assert [ask_prefect(url, passwords[url], "flows/count") for url in passwords] == [1, 0]
        assert status(first, origin=first.removesuffix("/api")) == 200
        assert status(first, origin="http://elsewhere.localhost") == 403
        assert status(first, host="elsewhere.localhost") == 400
        owners[0].kill()
        eventually(lambda: not status(first), seconds=30)
        assert status(second) == 200


@pytest.mark.parametrize(
    ("error", "expected"),
    [(OSError("away"), True), (OSError(errno.ENOSPC, "full"), False), (KeyError("slip"), False)],
)
def test_only_what_may_pass_is_tried_again(error, expected):
    assert is_retryable(error) == expected


def test_a_cluster_gives_the_scores_of_one_process(deployment, scenes, tmp_path):
    def annotate(*arguments, status=0):
        where = "--store", tmp_path / "store", "--scheduler", deployment.scheduler
        return command(deployment.environment, "annotate", *arguments, *where, status=status)

    models = ["tagprop-global-segprop", "rstm", "tagprop-token"]
    options = [f"--model={name}" for name in models]
    annotate("run", scenes / "few.csv", "--features=classic", *options, *SETTINGS)
    annotate("tag", scenes / "answers.csv", "--top=all", "--out", tmp_path / "tags.jsonl")
    harness.run(scenes / "few.csv", tmp_path / "alone", models, **harness.FIXED_RSTM)
    expected = harness.tag(scenes / "answers.csv", tmp_path / "alone", top="all")
    lines = (tmp_path / "tags.jsonl").read_text().splitlines()
    for line, image in zip(lines, expected, strict=True):
        scores = {k["keyword"]: k["score"] for k in json.loads(line)["keywords"]}
        np.testing.assert_allclose(
            [scores[word] for word in image.keywords], image.scores, atol=1e-3
        )

    done = annotate("evaluate", scenes / "answers.csv", *options, "--json")
    assert json.loads(done.stdout)["models"]["rstm"]["pixel_accuracy"] > 0.3
    oldest_first = deployment.listed("artifacts", sort="CREATED_DESC")[::-1]
    artifacts = {artifact["key"]: artifact["data"] for artifact in oldest_first}
    assert "| 20 | 20 | 20 | 0 | 0 |" in artifacts["annotate-run"]
    assert "| rstm |" in artifacts["annotate-evaluate"]
    assert deployment.dashboard in artifacts["annotate-dashboard"]
    tasks = deployment.listed("task_runs", sort="EXPECTED_START_TIME_DESC")
    stages = {task["name"].rpartition("-")[0] for task in tasks}
    assert {"scan", "describe", "train rstm", "index", "publish"} <= stages

    harness.write_rows(tmp_path / "gone.csv", [{"image": "gone.jpg"}])
    failed = annotate("run", tmp_path / "gone.csv", status=2)
    assert "no image can be read (gone.jpg: no such file)" in failed.stderr.splitlines()[-1]
    runs = deployment.listed("flow_runs", sort="EXPECTED_START_TIME_DESC")
    states = {run["parameters"].get("source"): run["state_type"] for run in runs}
    assert states[str(scenes / "answers.csv")] == "COMPLETED"
    assert states[str(tmp_path / "gone.csv")] == "FAILED"


SUBFLOW = """
import gc, sys, weakref
from distributed import Client, get_task_stream
from prefect import flow
import annotate_flows
from annotate_dask.pipeline import index
from annotate_flows.engines import as_task

source, store, scheduler = sys.argv[1:]
build_index, attempts = index.build_index, []

def fail_once(work, snapshot):
    attempts.append(work)
    if len(attempts) == 1:
        raise OSError("the disk is away")
    return build_index(work, snapshot)

index.build_index = fail_once

@flow
def mine():
    given = set()
    held = weakref.ref(given), weakref.ref(as_task("copy", set, given))
    del given
    gc.collect()
    assert not any(one() is not None for one in held), "Prefect keeps a stage's data"
    return annotate_flows.train(source, store, ["rstm", "tagprop"], scheduler=scheduler)

with Client(scheduler) as client, get_task_stream(client) as stream:
    run = mine()
print(len(attempts), len(run.trained), *{task["key"].rpartition("-")[0] for task in stream.data})
"""


def test_a_subflow_retries_a_stage_and_names_its_tasks(deployment, scenes, store):
    arguments = scenes / "few.csv", store, deployment.scheduler
    done = command(deployment.environment, sys.executable, "-c", SUBFLOW, *arguments)
    attempts, trained, *names = done.stdout.split()
    assert (attempts, trained) == ("2", "2")
    assert {"describe", "kmeans-assign", "rstm-em", "tagprop-gradient"} <= set(names)
