"""Adapting messages for the page, which does not tell its visitors where the store is."""

import re

from annotate_dask.pipeline.shell import command_line


def for_the_page(message: str, location: str) -> str:
    """Return a whole message, with any advice for the command line, but without `location`."""
    message = message.replace(command_line("--store", location), "--store STORE")
    message = message.replace(f"{location}/", "the store's ")
    return re.sub(rf"{re.escape(location)}(?![\w-]|\.\w)", "the store", message)
