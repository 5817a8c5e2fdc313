"""The `serve` command, which serves the web page."""

from __future__ import annotations

import os
import socket
from typing import Annotated

from typer import Option

from annotate_app.cli import options
from annotate_app.cli.terminal import say
from annotate_app.launching import check_cluster_options
from annotate_dask.access import new_token, with_token
from annotate_dask.errors import InputError

_ACCESS = "Access"


def serve(
    store: options.StoreLocation,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="Where to listen.", rich_help_panel=_ACCESS),
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(
            envvar="ANNOTATE_TOKEN",
            help="The secret that lets people in. By default, a new one is made at each start.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    no_token: Annotated[
        bool,
        Option(
            "--no-token",
            help="Let in every user of this machine. Only on loopback.",
            rich_help_panel=_ACCESS,
        ),
    ] = False,
    names: Annotated[
        list[str] | None,
        Option(
            "--allow-host",
            metavar="NAME",
            help="Another name by which browsers reach the server.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    read_only: Annotated[
        bool, Option("--read-only", help="Allow no decisions and no runs.", rich_help_panel=_ACCESS)
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Search, look and teach in a browser. The compute options are for the page's runs."""
    import uvicorn

    from annotate_app.web.guards import Access, is_loopback
    from annotate_app.web.server import create_app
    from annotate_storage import Store

    check_cluster_options(workers, scheduler)
    if no_token and (names or not is_loopback(host)):
        raise InputError(f"other machines could reach {(names or [host])[0]}: leave out --no-token")
    token = _choose_token(token, no_token)
    opened = Store.open(store)
    access = Access(token, (*(names or ()), host), read_only or opened.manifest().is_model)
    app = create_app(opened, access, workers, scheduler)
    with _listen(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{listener.getsockname()[1]}/"
        say(f"Open {with_token(url, token) if token else url}  (Ctrl-C stops the server)")
        config = uvicorn.Config(app, log_level="warning", ws="none", server_header=False)
        uvicorn.Server(config).run([listener])


def _choose_token(given: str | None, no_token: bool) -> str | None:
    """Return the server's token. `given` comes from --token, or else from ANNOTATE_TOKEN."""
    variable = os.environ.get("ANNOTATE_TOKEN")
    if no_token:
        if given not in (None, variable):
            raise InputError("give --token or --no-token, not both")
        return None
    # Typer reads an empty variable as no option, but it is usually a secret that failed to arrive.
    token = variable if given is None else given
    if token is not None and not token.strip():
        raise InputError("the token is empty: give one, or leave out --token and ANNOTATE_TOKEN")
    return token or new_token()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port} ({error.strerror}): try another --port or --host"
        ) from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
