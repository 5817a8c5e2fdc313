"""The `serve` command, which serves the web page."""

from __future__ import annotations

import os
import socket
from typing import TYPE_CHECKING, Annotated

from typer import Option

from annotate_app.cli import options
from annotate_app.cli.terminal import say
from annotate_app.launching import check_cluster_options
from annotate_dask.access import new_token, with_token
from annotate_dask.errors import InputError

if TYPE_CHECKING:
    from fastapi import FastAPI

_ACCESS = "Access"


def serve(
    store: options.StoreLocation,
    port: Annotated[
        int,
        Option(
            min=0,
            max=65535,
            help="The port number in the web page's address. Give 0 to use any free port.",
        ),
    ] = 8000,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="The network address on which the page is offered. With the default, only "
            "this computer can open it.",
            rich_help_panel=_ACCESS,
        ),
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(
            envvar="ANNOTATE_TOKEN",
            help="The secret in the page's link, which works like a password. By default, a "
            "new one is made at each start.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    no_token: Annotated[
        bool,
        Option(
            "--no-token",
            help="Let every user of this computer open the page without the secret. This is "
            "refused if `--host` or `--allow-host` would let other computers in.",
            rich_help_panel=_ACCESS,
        ),
    ] = False,
    names: Annotated[
        list[str] | None,
        Option(
            "--allow-host",
            metavar="NAME",
            help="Also accept this host name in the page's address, such as the name of a "
            "proxy. Repeat the option for several names.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    read_only: Annotated[
        bool,
        Option(
            "--read-only",
            help="Let people search and look, but not answer questions, change words, or start "
            "runs and exports.",
            rich_help_panel=_ACCESS,
        ),
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Start the web page on which you search your images, review suggestions and teach words.

    `--workers` and `--scheduler` apply to the runs that you start from the page.
    """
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
    with listen(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{listener.getsockname()[1]}/"
        say(f"Open {with_token(url, token) if token else url}  (Ctrl-C stops the server)")
        run_server(app, listener)


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Answer the requests that reach `listener`, until the process is interrupted."""
    import uvicorn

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


def listen(host: str, port: int) -> socket.socket:
    """Open a port for the web page, or raise `InputError`. Port 0 is any that is free."""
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
