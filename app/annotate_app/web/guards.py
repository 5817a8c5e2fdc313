"""Access control for the web server: host names, the token, read-only mode and size limits."""

from __future__ import annotations

import ipaddress
import os
import socket
import sys
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urlencode, urlsplit

import jinja2
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annotate_dask.access import (
    connecting_user,
    is_from_another_site,
    is_same_secret,
    sign_in_cookie,
)

UPLOAD_PATH = "/api/tag"
ANSWERS_PATH = "/api/answers/file"
LARGEST_UPLOAD = 100_000_000
LARGEST_BODY = 1_000_000
#: The security headers that every response gets.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)


@dataclass(frozen=True)
class Access:
    """Who may use the server, and whether they may change the store.

    Without a `token`, the server answers only under loopback names. With one, it also answers under
    any IP address, this machine's name, and the host `names`. One that `is_personal` refuses this
    machine's other users, even with the token: Linux shows them the link that starts a browser.
    """

    token: str | None = None
    names: tuple[str, ...] = ()
    read_only: bool = False
    is_personal: bool = False


def is_loopback(host: str) -> bool:
    """Tell whether a host name or an IP address can be reached only from this machine."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


class Guard:
    """ASGI middleware that refuses the requests that `access` forbids, and adds `HEADERS`."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._names = {name.lower() for name in (*access.names, socket.gethostname())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host):
            return _refusal(403, "this server does not go by that name; --allow-host adds one")
        if is_from_another_site(request.headers.get("origin"), host):
            return _refusal(403, "requests from other sites are refused")
        if self._access.is_personal and _is_of_another_user(request):
            return _refusal(403, "this page is only for the user who has opened it")
        # The page's own files are no secret, and the form that asks for the token needs them.
        token = None if request.scope["path"].startswith("/static/") else self._access.token
        if token and (answer := self._check_token(request, token)):
            return answer
        return None if request.method in ("GET", "HEAD") else self._check_body(request)

    def _is_ours(self, host: str) -> bool:
        """Tell whether a request's Host header names this server, to prevent DNS rebinding.

        Another site can point its own name at this machine, but it cannot own an IP address.
        """
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        is_known = bool(_address(name)) or name in self._names
        return is_loopback(name) or (is_known and bool(self._access.token))

    def _check_token(self, request: Request, token: str) -> Response | None:
        offered = request.query_params.get("token")
        cookie = sign_in_cookie(token, request.headers["host"], _user_of(request))
        others = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        if is_same_secret(offered, token):
            # The token leaves the address, and with it the history and any link that is shared.
            path = "/" + quote(request.scope["path"].lstrip("/"))
            response = RedirectResponse(f"{path}?{urlencode(others)}".removesuffix("?"), 303)
            secure = request.url.scheme == "https"
            response.set_cookie(*cookie, httponly=True, samesite="lax", secure=secure)
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        has_cookie = is_same_secret(request.cookies.get(cookie.name), cookie.value)
        if has_cookie or is_same_secret(bearer, token):
            return None
        if "text/html" in request.headers.get("accept", ""):
            form = _TEMPLATES.get_template("sign_in.html.jinja")
            return HTMLResponse(form.render(others=others, was_wrong=offered is not None), 401)
        return _refusal(401, "open the link that annotate printed when it last started")

    def _check_body(self, request: Request) -> Response | None:
        is_upload = request.scope["path"] == UPLOAD_PATH
        if self._access.read_only and not is_upload:
            return _refusal(403, "this server is read-only")
        if "transfer-encoding" in request.headers:
            return _refusal(411, "give the request a Content-Length")
        is_file = is_upload or request.scope["path"] == ANSWERS_PATH
        most = LARGEST_UPLOAD if is_file else LARGEST_BODY
        if int(request.headers.get("content-length", 0)) > most:
            return _refusal(413, f"that is larger than {most // 10**6} MB")
        return None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _user_of(request: Request) -> int | None:
    """Return the local user who has sent the request, if that can be known."""
    client, server = request.scope.get("client"), request.scope.get("server")
    # Uvicorn takes the client's address from this header, which any local user can write.
    if "x-forwarded-for" in request.headers or not (client and server):
        return None
    return connecting_user(client, server)


def _is_of_another_user(request: Request) -> bool:
    """Tell whether a request may come from a local user other than ours and the superuser."""
    if sys.platform != "linux":
        return False
    if (user := _user_of(request)) is None:
        # A sender can hide, by a header or by closing its end. Some sandboxes never tell.
        return _knows_users()
    return user not in (os.geteuid(), 0)


@cache
def _knows_users() -> bool:
    """Tell whether this system says who is at the other end of a local connection."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        return connecting_user(client.getsockname(), server.getsockname()) is not None


def _refusal(status: int, reason: str) -> Response:
    return JSONResponse({"detail": reason}, status)
