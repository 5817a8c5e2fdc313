"""The turn that a sidecar gives its image. The image's stamp keeps it, as its id follows it."""

from collections.abc import Mapping, Sequence

from annotate_dask.metadata.read import Metadata
from annotate_dask.metadata.reconcile import ImageFiles

_TURNED = " turned "


def turn_of(url: str, sidecars: Sequence[str], files: Mapping[str, Metadata]) -> int | None:
    return ImageFiles(files[url], [files[own] for own in sidecars]).turn if sidecars else None


def turned_stamp(stamp: str, turn: int | None) -> str:
    return f"{stamp}{_TURNED}{turn}" if turn else stamp


def stamped_turn(stamp: str) -> int | None:
    turn = stamp.partition(_TURNED)[2]
    return int(turn) if turn else None


def is_same_file(recorded: str | None, stamp: str) -> bool:
    return recorded is not None and recorded.partition(_TURNED)[0] == stamp
