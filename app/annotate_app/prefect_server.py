"""A private Prefect server that lives as long as this process, for users who have none.

Prefect would start one too, but only after importing all of its server's code into this process,
and while nothing else gets ready. Ours also ends when its parent is killed, shares neither its port
nor its database with another, has a password, and refuses requests from other sites.
"""

from __future__ import annotations

import atexit
import base64
import gc
import os
import socket
import subprocess
import sys
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from annotate_app.child_processes import start_child, when_dismissed
from annotate_dask.access import is_from_another_site, is_same_secret, new_token, with_token

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

HOST, USUAL_PORT = "127.0.0.1", 4200
SECONDS_TO_STOP = 10
_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
# This does what Prefect's own login form does. Unlike a cookie, localStorage belongs to one port.
_SIGN_IN_PAGE = """<!doctype html><title>Prefect</title><script>
localStorage.setItem("prefect-password", "{encoded_password}");
location.replace(location.origin + location.pathname);
</script>"""


class OwnServer:
    """A Prefect server in a child process, which stops when this process exits.

    A `lasting` server has a web page and runs schedules. Any other starts sooner.
    """

    def __init__(self, *, lasting: bool) -> None:
        from prefect.settings import PREFECT_SERVER_API_AUTH_STRING

        self._lock, settings = _own_files()
        chosen = PREFECT_SERVER_API_AUTH_STRING.value()
        self.password = settings[_PASSWORD] = chosen or new_token()
        # A password that the user has chosen outlasts this server, so no link may show it.
        self._links_have_token = not chosen
        self._process = start_child(
            "-m", __name__, *["lasting"] * lasting, variables=settings, stdout=subprocess.PIPE
        )
        self._url, self._has_page = "", lasting
        atexit.register(self._stop)

    def in_use(self) -> AbstractContextManager[None]:
        """Wait until the server answers. Within the context, flows report to it."""
        from annotate_flows.server import using_own_server

        url = self.wait_for_url()
        page = url.removesuffix("api")
        link = with_token(page, self.password) if self._links_have_token else page
        return using_own_server(url, self.password, link if self._has_page else "")

    def wait_for_url(self) -> str:
        """Wait until the server answers, and return the URL of its API."""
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
    """Return this process's Prefect server. The first call starts it, and does not wait."""
    return OwnServer(lasting=lasting)


def _own_files() -> tuple[FileLock, dict[str, str]]:
    """Reserve a Prefect database for a new server. Return its lock and the server's settings.

    The first server has Prefect's usual database, and each concurrent one has a numbered database.
    """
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


def _guarded(app: ASGIApp, password: str) -> ASGIApp:
    """Wrap Prefect's web `app` to refuse requests from other sites' pages, and to sign users in.

    A browser is signed in when it opens a link that has the `password` as its token. Prefect itself
    asks for the password, on its API and on its websockets.
    """
    from starlette.datastructures import Headers, QueryParams
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.responses import HTMLResponse, PlainTextResponse

    sign_in = _SIGN_IN_PAGE.format(encoded_password=base64.b64encode(password.encode()).decode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers, answer = Headers(raw=scope.get("headers", [])), app
        offered = QueryParams(scope.get("query_string", b"")).get("token")
        if is_from_another_site(headers.get("origin"), headers.get("host", "")):
            answer = PlainTextResponse("requests from other sites are refused", 403)
        elif scope["type"] == "http" and is_same_secret(offered, password):
            answer = HTMLResponse(sign_in, headers={"Cache-Control": "no-store"})
        await answer(scope, receive, send)

    return TrustedHostMiddleware(guarded, [HOST, "localhost"])


def _make_database_private() -> None:
    """Close Prefect's database to other users: it names photos, and has the dashboard's token."""
    from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL
    from sqlalchemy import make_url

    os.umask(0o077)
    url = make_url(PREFECT_API_DATABASE_CONNECTION_URL.value())
    if url.get_backend_name() == "sqlite":
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError, PermissionError):
                Path(f"{url.database}{suffix}").chmod(0o600)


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
    _make_database_private()
    app = _guarded(create_app(ephemeral=not lasting, final=True), os.environ[_PASSWORD])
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
