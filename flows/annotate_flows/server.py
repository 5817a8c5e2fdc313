"""The Prefect server that a flow will report to."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_client
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_UI_URL,
    get_current_settings,
    temporary_settings,
)

from annotate_dask.cluster.connection import free_port
from annotate_dask.errors import InputError

USUAL_PORT = 4200


def require_server() -> None:
    """Say in one line if a configured server does not answer. With none, Prefect starts its own."""
    url = get_current_settings().api.url
    if url and (error := _fault()):
        raise InputError(
            f"no Prefect server answers at {url} ({error}): start it, or unset PREFECT_API_URL"
        )


@contextmanager
def lasting_server() -> Iterator[None]:
    """The configured server, or one of our own on loopback: a temporary one keeps no schedules."""
    if get_current_settings().api.url:
        require_server()
        yield
        return
    port = free_port(USUAL_PORT)
    url = f"http://127.0.0.1:{port}/api"
    start = ["-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    with (
        subprocess.Popen([sys.executable, *start], stdout=subprocess.DEVNULL) as server,
        temporary_settings({PREFECT_API_URL: url, PREFECT_UI_URL: url.removesuffix("/api")}),
    ):
        try:
            while _fault():
                if server.poll() is not None:
                    raise OSError(f"the Prefect server stopped with status {server.returncode}")
                time.sleep(0.5)
            yield
        finally:
            server.terminate()


def _fault() -> Exception | None:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck()
