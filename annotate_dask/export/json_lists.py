"""Write a JSON list that need not fit in memory."""

import json
from collections.abc import Iterable
from typing import Any, BinaryIO


def write_list(items: Iterable[Any], file: BinaryIO) -> None:
    """Write the items as a JSON list, one at a time and each on its own line."""
    file.write(b"[")
    for number, item in enumerate(items):
        file.write((b",\n" if number else b"\n") + json.dumps(item, separators=(",", ":")).encode())
    file.write(b"\n]")
