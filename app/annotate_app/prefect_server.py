"""A Prefect server for as long as this process lives, where the user has configured none.

Prefect would start one too, but only after importing all of its code here as well, and while
nothing else gets ready. This one also ends when its owner is killed, shares neither its port nor
its database with another, and answers no other site's page.
"""

from __future__ import annotations

import atexit
import gc
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from annotate_app.children import start_child, when_dismissed

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

HOST, USUAL_PORT = "127.0.0.1", 4200
SECONDS_TO_STOP = 10


class OwnServer:
    """A `lasting` one has a page, and keeps schedules. Any other starts sooner."""

    def __init__(self, *, lasting: bool) -> None:
        self._lock, settings = _own_files()
        self._process = start_child(
            "-m", __name__, *["lasting"] * lasting, variables=settings, stdout=subprocess.PIPE
        )
        self._url, self._has_page = "", lasting
        atexit.register(self._stop)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, temporary_settings

        url = self.wait_for_url()
        page = url.removesuffix("/api") if self._has_page else ""
        with temporary_settings({PREFECT_API_URL: url, PREFECT_UI_URL: page}):
            yield

    def wait_for_url(self) -> str:
        assert self._process.stdout is not None
        self._url = self._url or self._process.stdout.readline().strip()
        if not self._url or self._process.poll() is not None:
            own_server.cache_clear()
            raise OSError(f"the Prefect server stopped with status {self._process.wait()}")
        return self._url

    def _stop(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=SECONDS_TO_STOP)
        self._process.kill()


@cache
def own_server(*, lasting: bool) -> OwnServer:
    """The one of this process. The first call starts it, and does not wait."""
    return OwnServer(lasting=lasting)


def _own_files() -> tuple[FileLock, dict[str, str]]:
    """The first server has Prefect's usual database, and each one beside it a numbered one."""
    from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL, get_current_settings

    home = get_current_settings().home
    for number in count(1):
        with suppress(Timeout):
            (lock := FileLock(home / f"annotate-{number}.lock", thread_local=False)).acquire(0)
            break
    settings = {"PREFECT_UI_STATIC_DIRECTORY": str(home / f"annotate-{number}-page")}
    if number > 1 and PREFECT_API_DATABASE_CONNECTION_URL.value().startswith("sqlite"):
        database = f"sqlite+aiosqlite:///{home / f'annotate-{number}.db'}"
        settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = database
    return lock, settings | {"PREFECT_UI_API_URL": "/api"}


def _for_this_machine(app: ASGIApp) -> ASGIApp:
    """Whoever can change a deployment can run code, and so could any page in the user's browser."""
    from starlette.datastructures import Headers
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.responses import PlainTextResponse

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        is_foreign = headers.get("origin") not in (None, f"http://{headers.get('host')}")
        refusal = PlainTextResponse("requests from other sites are refused", 403)
        await (refusal if is_foreign else app)(scope, receive, send)

    return TrustedHostMiddleware(guarded, [HOST, "localhost"])


def _listen(port: int) -> socket.socket:
    with suppress(OSError):
        return socket.create_server((HOST, port))
    return socket.create_server((HOST, 0))


def _serve(*, lasting: bool) -> None:
    gc.disable()  # Collecting while Prefect loads would make the start a tenth slower.
    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def main_loop(self) -> None:
            print(f"http://{HOST}:{port.getsockname()[1]}/api", flush=True)
            await super().main_loop()

    port = _listen(USUAL_PORT if lasting else 0)
    app = _for_this_machine(create_app(ephemeral=not lasting, final=True))
    gc.freeze()
    gc.enable()
    server = Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))

    def stop() -> None:
        server.should_exit = True

    when_dismissed(stop)
    server.run([port])
    os._exit(0)  # The owner is waiting, and unloading Prefect takes a second.


if __name__ == "__main__":
    _serve(lasting="lasting" in sys.argv)
