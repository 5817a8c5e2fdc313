"""What became of each file in an export to a photo library."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from annotate_dask.io.files import printable
from annotate_dask.metadata.provenance import Holder


class Outcome(NamedTuple):
    """An image is `outdated` if it was left with suggestions that its sidecar has lost."""

    path: str
    holder: Holder
    action: Literal["created", "updated", "deleted", "unchanged", "skipped", "outdated"]
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    reason: str = ""


def skipped(path: str, holder: Holder, reason: object) -> Outcome:
    return Outcome(printable(path), holder, "skipped", reason=str(reason))
