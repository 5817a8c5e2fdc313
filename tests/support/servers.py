"""Real processes on loopback, for the tests that need them."""

import base64
import os
import random
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dask
import httpx
import pytest


def own_environment(prefect_home):
    """This one, without the developer's own Prefect server, store and S3 account."""
    theirs = "PREFECT_", "ANNOTATE_", "AWS_"
    return {k: v for k, v in os.environ.items() if not k.startswith(theirs)} | {
        "PREFECT_HOME": str(prefect_home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "DO_NOT_TRACK": "1",
    }


def program(name):
    """CI installs them all, so there a missing one is a failure."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def command(environment, *arguments, status=0):
    done = subprocess.run(
        list(map(str, arguments)), env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def free_ports(n):
    """In a row, and below those that the system hands out, so that they stay free."""
    for first in random.sample(range(20_000, 32_000, n), 20):
        with suppress(OSError), ExitStack() as stack:
            for port in range(first, first + n):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return [str(port) for port in range(first, first + n)]
    raise OSError("no ports are free")


def eventually(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.3)
    return result


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen(list(map(str, arguments)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def ask_prefect(api_url, password, path, **body):
    """The answer of Prefect's API to a POST request."""
    headers = {"Authorization": f"Basic {base64.b64encode(password.encode()).decode()}"}
    for _ in range(10):
        response = httpx.post(f"{api_url}/{path}", json=body, headers=headers, timeout=60)
        if response.status_code != 503:  # Its database was busy. Prefect's client retries too.
            break
        time.sleep(0.5)
    return response.raise_for_status().json()


@dataclass(frozen=True)
class Deployment:
    """What `deploy/processes.sh` has started. `variables` lead to its servers."""

    state: Path
    scheduler: str
    dashboard: str
    variables: dict

    @property
    def environment(self):
        return own_environment(self.state / "client") | self.variables

    @property
    def dask_settings(self):
        """What Dask makes of `variables`, for a process that has imported it without them."""
        return dask.config.merge(dask.config.config, dask.config.collect_env(self.variables))

    @property
    def s3_pid(self):
        return int((self.state / "s3.pid").read_text())

    def listed(self, what, **query):
        """From Prefect's API."""
        return self.ask(f"{what}/filter", **query)

    def ask(self, path, **body):
        url, password = (self.variables[f"PREFECT_API_{name}"] for name in ("URL", "AUTH_STRING"))
        return ask_prefect(url, password, path, **body)


@contextmanager
def deployed(state):
    program("weed")
    names = "SCHEDULER_PORT", "DASHBOARD_PORT", "PREFECT_PORT", "S3_PORT"
    ports = dict(zip(names, free_ports(len(names) + 7), strict=False))
    environment = own_environment(state) | ports
    script = Path(__file__).parents[2] / "deploy/processes.sh"
    with running(script, state, 2, env=environment, stdout=subprocess.PIPE) as processes:
        assert processes.stdout.readline().startswith("Ready")
        exports = (state / "env").read_text().splitlines()
        deployment = Deployment(
            state,
            f"tls://127.0.0.1:{ports['SCHEDULER_PORT']}",
            f"http://127.0.0.1:{ports['DASHBOARD_PORT']}",
            dict(shlex.split(line)[1].split("=", 1) for line in exports),
        )
        yield deployment
        processes.terminate()
        # It would wait half a minute for its clients, and the bucket is of no more use.
        with suppress(ProcessLookupError):
            os.kill(deployment.s3_pid, signal.SIGKILL)
        processes.wait()


@contextmanager
def serving(store, *options, environment=None, needs_token=False):
    """`annotate serve`: its process, with its address in `url` and what it printed in `link`."""
    options += () if needs_token else ("--no-token",)
    arguments = sys.executable, "-m", "annotate_app", "serve", "--store", store, "--port", 0
    with running(*arguments, *options, env=environment, stderr=subprocess.PIPE) as server:
        server.link = re.search(r"http://\S+", server.stderr.readline())[0]
        server.url = re.match(r"http://[\d.:]+", server.link)[0]
        yield server
