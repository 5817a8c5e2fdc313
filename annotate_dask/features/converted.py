"""Networks' converted weights, which a machine keeps so that only its first store waits for them.

A store gets its own copy of all that it needs, so the cache can be deleted at any time.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from annotate_storage.local_cache import LocalCache
from annotate_storage.records import content_name

#: Room for the default networks with each value of `describing`, and for a larger network.
MOST_BYTES = 2 << 30
FOLDER = "converted-weights"


def converted(
    convert: Callable[[], bytes | NDArray[Any]],
    revision: str,
    *part: str,
    dtype: DTypeLike = np.uint8,
) -> NDArray[Any]:
    """Return what `convert` gives as a flat array, from the cache if it has an intact copy.

    `revision` is that of the weights, and `part` tells the result from all else made of them.
    """
    copies, key = LocalCache(FOLDER, MOST_BYTES), content_name(_converter(), revision, part)
    if (content := copies.get(key)) is None:
        made = convert()
        content = made if isinstance(made, bytes) else np.asarray(made, dtype).tobytes()
        del made
        if copies.put(key, content):
            copies.put(content_name(_converter(), revision), b"")
    return np.frombuffer(content, dtype)


def is_converted(revision: str) -> bool:
    """Tell whether these weights seem to have been converted before. This changes no file."""
    return LocalCache(FOLDER, MOST_BYTES).has(content_name(_converter(), revision))


@cache
def _converter() -> str:
    """Hash this package's code, so that another release never takes a copy for its own."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
