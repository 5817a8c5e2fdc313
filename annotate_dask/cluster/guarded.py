"""A Dask scheduler and workers whose HTTP ports are closed to other users.

TLS protects only the ports on which Dask takes work. The scheduler also serves the dashboard, with
logs and call stacks, and each worker serves its metrics. Dask asks for no password on either.
"""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import quote

from distributed import Scheduler, Worker
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import Application, RequestHandler

from annotate_dask.access import (
    Cookie,
    connecting_user,
    is_from_another_site,
    is_same_secret,
    sign_in_cookie,
)


class GuardedScheduler(Scheduler):
    """A scheduler whose dashboard, websockets included, answers only those who have `token`.

    Started by `dask spec`, as in deploy/, it takes the token from ANNOTATE_DASHBOARD_TOKEN.
    """

    def __init__(self, *, token: str | None = None, **options: Any) -> None:
        self._token = token or os.environ["ANNOTATE_DASHBOARD_TOKEN"]
        super().__init__(**options)

    def start_http_server(self, *args: Any, **options: Any) -> None:
        super().start_http_server(*args, **options)
        # The event loop has not run since the port was opened, so no request gets in before this.
        self.http_server.request_callback = _Guard(self.http_application, self._token)


def dask_setup(worker: Worker) -> None:
    """Close a worker's HTTP port. Dask calls this when it preloads this module in a worker."""
    worker.http_server.stop()


class _Guard(Router):
    """A router that passes on only the requests that have the token or the sign-in cookie."""

    def __init__(self, dashboard: Application, token: str) -> None:
        self._dashboard, self._token = dashboard, token
        self._own = Application(log_function=lambda _: None)

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> HTTPMessageDelegate:
        if is_from_another_site(request.headers.get("Origin"), request.host):
            return self._refuse(request, 403, "Requests from other sites are refused.")
        cookie = sign_in_cookie(self._token, request.host, _user_of(request))
        offered = request.query_arguments.get("token", [b""])[-1].decode(errors="replace")
        if is_same_secret(offered, self._token):
            return self._own.get_handler_delegate(request, _SignIn, {"cookie": cookie})
        sent = request.cookies.get(cookie.name)
        has_cookie = sent is not None and is_same_secret(sent.value, cookie.value)
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if has_cookie or is_same_secret(bearer, self._token):
            return self._dashboard.find_handler(request, **options)
        advice = "This dashboard needs its token. Open the link that the run has printed."
        return self._refuse(request, 401, advice)

    def _refuse(self, request: HTTPServerRequest, status: int, text: str) -> HTTPMessageDelegate:
        return self._own.get_handler_delegate(request, _Refusal, {"status": status, "text": text})


class _SignIn(RequestHandler):
    """A handler that sets the sign-in cookie, and removes the token from the browser's address."""

    def initialize(self, cookie: Cookie) -> None:
        self._cookie = cookie

    def get(self) -> None:
        self.set_cookie(*self._cookie, httponly=True, samesite="Lax")
        self.redirect("/" + quote(self.request.path.lstrip("/"), safe="/%"), status=303)


class _Refusal(RequestHandler):
    def initialize(self, status: int, text: str) -> None:
        self._status, self._text = status, text

    def prepare(self) -> None:
        self.set_status(self._status)
        self.finish(self._text)


def _user_of(request: HTTPServerRequest) -> int | None:
    connection: Any = request.connection
    return connecting_user(connection.context.address, connection.stream.socket.getsockname())
