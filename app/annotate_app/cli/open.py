"""The `open` command, which shows a folder's photos in the browser and keeps up with the folder."""

from __future__ import annotations

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from annotate_app.cli import options
from annotate_app.cli.serve import listen, run_server
from annotate_app.cli.terminal import say
from annotate_dask.access import new_token, with_token
from annotate_dask.errors import InputError

if TYPE_CHECKING:
    from annotate_storage import Store

HOST = "127.0.0.1"
#: Each store has a port of its own among these, so that its page keeps its address.
PORTS = range(21_000, 29_000)
SECONDS_FOR_A_LINK = 10


def open_folder(
    folder: Annotated[str, Argument(metavar="FOLDER", help="The folder that holds your photos.")],
    store: Annotated[
        str | None,
        Option(
            "--store",
            envvar="ANNOTATE_STORE",
            help="Where to keep what is learned about the photos. By default, each folder gets a "
            "store in your own folder of application data.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the page's link, and start no browser.")
    ] = False,
    port: Annotated[
        int | None,
        Option(
            min=0,
            max=65535,
            help="The port number in the web page's address. By default, a free one is chosen.",
        ),
    ] = None,
    features: options.Features = None,
    words: options.Words = None,
    workers: options.Workers = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
) -> None:
    """Show a folder's photos in your browser, learn their keywords, and suggest more.

    Photos can be searched as soon as they are analysed, and new ones are taken in until you press
    Ctrl-C. Nothing is written into the folder unless you export it there.
    """
    from filelock import FileLock, Timeout

    from annotate_app.folder_stores import own_folder, short_hash, store_for
    from annotate_dask.io.files import to_path
    from annotate_dask.pipeline.shell import command_line
    from annotate_dask.settings import Settings
    from annotate_storage import Store

    location = _folder_url(folder)
    settings = options.read_settings(config, assignments)
    Settings.parse({name: value for name, value in settings.items() if value is not None})
    if words:
        options.read_words(words)
        settings["words_file"] = os.path.abspath(words)  # A long list fits on no command line.
    opened = Store.at(store or store_for(location))
    name = short_hash(f"{os.path.realpath(opened.location)} {location}")
    link_file = own_folder("open") / f"{name}.link"
    try:
        held = FileLock(link_file.with_suffix(".lock")).acquire(0)
    except Timeout:
        link = _link_in(link_file)
        say(f"{folder} is open already, at {link}")
        if settings or features or workers:
            say("It keeps its options. To change them, first stop it with Ctrl-C.")
        if not no_browser:
            _show(link)
        return
    with held, _listener(port, PORTS[int(name, 16) % len(PORTS)]) as listener:
        token = new_token()
        link = with_token(f"http://{HOST}:{listener.getsockname()[1]}/", token)
        try:
            link_file.write_text(link, "utf-8")
            _create(opened)
            say(f"Your photos are at {link}")
            say(f"What is learned about them is kept in {opened.location}")
            say("Leave this window open while you use the page. Ctrl-C stops it.")
            if not no_browser:
                threading.Thread(target=_show, args=[link], daemon=True).start()
            asked = {"workers": workers, "features": features, "settings": settings}
            _serve(location, opened, asked, listener, token)
        except KeyboardInterrupt:
            pass  # In a shell's background job, the server ends on the signal without raising this.
        finally:
            link_file.unlink(missing_ok=True)
    # The command must work from any folder. The store remembers the settings.
    own_store = ["--store", opened.location] if store else []
    again = command_line("annotate", "open", to_path(location), *own_store)
    say(f"Stopped. To go on from here, run: {again}")


def _folder_url(typed: str) -> str:
    from annotate_dask.sources.listing import source_location

    if not os.path.isdir(path := os.path.expanduser(typed)):
        is_other = "://" in typed or os.path.exists(path)
        raise InputError(
            f"{typed} is not a folder on this computer. For a table, a catalogue or a server, use "
            "`annotate run` and then `annotate serve`"
            if is_other
            else f"{typed}: there is no such folder"
        )
    return source_location(typed)


def _create(store: Store) -> None:
    """Make an empty store if there is none, so that the page can open before the first run."""
    from annotate_storage.schema import MANIFEST, Manifest

    if not store.exists(MANIFEST):
        store.publish(Manifest())
    elif store.manifest().is_model:
        raise InputError(f"{store.location} is an exported model, which cannot take in photos")


def _serve(
    folder: str, store: Store, asked: dict[str, Any], listener: socket.socket, token: str
) -> None:
    from annotate_app.web.open_folder import OpenFolder

    # The first run gets ready while the web server is imported.
    with (opened := OpenFolder(folder, store, asked, say)).kept_up():
        from annotate_app.web.guards import Access
        from annotate_app.web.server import create_app

        app = create_app(store, Access(token, (HOST,), is_personal=True), None, None)
        app.state.server.keep_up_with(opened)
        run_server(app, listener)


def _listener(port: int | None, usual: int) -> socket.socket:
    if port is None:
        with suppress(InputError):
            return listen(HOST, usual)
    return listen(HOST, port or 0)


def _link_in(file: Path) -> str:
    """Return the link of the command that has the folder open, which may be just starting."""
    deadline = time.monotonic() + SECONDS_FOR_A_LINK
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            if link := file.read_text("utf-8"):
                return link
        time.sleep(0.1)
    raise InputError("another `annotate open` of this folder is just stopping: try again")


def _show(link: str) -> None:
    import webbrowser

    # Without a screen, Python would start a text browser in this very terminal.
    has_screen = sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    if not (has_screen and webbrowser.open(link)):
        say("No browser could be started. Copy the link above into one.")
