"""The Prefect server that a flow will report to, and links to its pages."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from prefect import get_client
from prefect.context import FlowRunContext, TaskRunContext
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_SERVER_API_AUTH_STRING,
    PREFECT_UI_URL,
    get_current_settings,
    temporary_settings,
)

from annotate_dask.access import new_token
from annotate_dask.errors import InputError

#: The environment variable with the link that signs in to our own server. It is in the environment
#: because a schedule's runs are child processes, and print links too.
_SIGN_IN_LINK = "ANNOTATE_PREFECT_LINK"


def require_server() -> None:
    """Raise `InputError` if a configured Prefect server does not answer, or does not let us in."""
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise InputError(
                    f"no Prefect server answers at {url} ({error}): start it, or unset "
                    "PREFECT_API_URL"
                )


@contextmanager
def using_own_server(api_url: str, password: str, link: str = "") -> Iterator[None]:
    """Within this context, flows report to a Prefect server that we have started.

    `link` opens the server's web page, if it has one.
    """
    # Without a UI address, Prefect prints no links of its own, which would lack the token.
    settings: dict[Any, str] = {
        PREFECT_API_URL: api_url,
        PREFECT_API_AUTH_STRING: password,
        PREFECT_UI_URL: "",
    }
    os.environ[_SIGN_IN_LINK] = link
    try:
        with temporary_settings(settings):
            yield
    finally:
        os.environ.pop(_SIGN_IN_LINK, None)


def page_link(path: str) -> str | None:
    """Return the link to a page of the Prefect server in use, or None if it has no pages."""
    if link := os.environ.get(_SIGN_IN_LINK):
        return urlsplit(link)._replace(path=path).geturl()
    page = get_current_settings().ui_url
    return f"{page}{path}" if page else None


@contextmanager
def temporary_server_if_needed() -> Iterator[None]:
    """Where Prefect would start a temporary server without a password, use one with a password."""
    settings = get_current_settings()
    is_subflow = FlowRunContext.get() or TaskRunContext.get()
    if settings.api.url or is_subflow or not settings.server.ephemeral.enabled:
        yield
        return
    with using_own_server(*_temporary_server()):
        yield


@cache
def _temporary_server() -> tuple[str, str]:
    """Start a server that lasts as long as this process. Return its address and its password."""
    from prefect.server.api.server import SubprocessASGIServer

    # Given no port, Prefect would share this server with the program's own flows, which do not
    # have the password.
    with socket.create_server(("127.0.0.1", 0)) as spare:
        server, password = SubprocessASGIServer(spare.getsockname()[1]), new_token()
    with temporary_settings({PREFECT_SERVER_API_AUTH_STRING: password}):
        server.start()
    return server.api_url, password
