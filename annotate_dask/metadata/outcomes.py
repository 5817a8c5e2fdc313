"""What became of each file in an export to a photo library."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from annotate_dask.io.files import printable
from annotate_dask.metadata.provenance import Holder


class Outcome(NamedTuple):
    """What an export did to one sidecar or image file, or would do in a dry run.

    `added` and `removed` are keywords, and `reason` says why a file was skipped. An image is
    "outdated" if only its sidecar was updated, while it still holds keywords from an earlier export
    that no longer apply.
    """

    path: str
    holder: Holder
    action: Literal["created", "updated", "deleted", "unchanged", "skipped", "outdated"]
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    reason: str = ""


def skipped(path: str, holder: Holder, reason: object) -> Outcome:
    """Return the outcome for a file that was left alone, given the error or text that says why."""
    return Outcome(printable(path), holder, "skipped", reason=str(reason))
