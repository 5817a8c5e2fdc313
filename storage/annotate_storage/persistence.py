"""Saving frozen dataclasses of arrays, such as models, as store records. Nothing is pickled.

The names of a saved dataclass's fields are part of the store's format.
"""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Collection
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy
from numpy.typing import NDArray

from annotate_storage import StoreError
from annotate_storage.records import Record

T = TypeVar("T")


class Kinded:
    """A base class whose subclasses are saved with a type tag, so that `load` can tell them apart.

    A subclass declares its tag as in ``class Ridge(Kinded, kind="ridge")``. The tag is part of the
    store's format, so it must stay the same when the class is renamed.
    """

    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            Kinded._kinds[kind] = cls


def save(record: Record, value: Any, **facts: Any) -> None:
    """Write a dataclass into a record, as a tree of named fields with arrays as its leaves.

    `facts` become further JSON attributes of the record.
    """
    arrays: dict[str, NDArray[Any]] = {}
    tree = _encode(value, "value", arrays)
    record.write(arrays, {"tree": tree, **facts})


def load(record: Record, expected: type[T], tree: Any = None) -> T:
    """Rebuild the dataclass that `save` wrote. A `tree` of fields overrides the record's own."""
    return typing.cast(T, _decode(tree or record.facts["tree"], expected, record))


def _encode(value: Any, name: str, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if isinstance(value, scipy.sparse.csr_array):
        parts = (value.data, value.indices, value.indptr)
        return {"csr": _encode(parts, name, arrays), "shape": list(map(int, value.shape))}
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: _encode(getattr(value, field.name), f"{name}.{field.name}", arrays)
            for field in dataclasses.fields(value)
        }
        return {"fields": fields} | ({"kind": value.kind} if isinstance(value, Kinded) else {})
    if isinstance(value, tuple):
        return [_encode(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _decode(node: Any, hint: Any, record: Record) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, hint, record) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return record.read(node["array"])
    if "csr" in node:
        return scipy.sparse.csr_array(
            _decode(node["csr"], None, record), shape=tuple(node["shape"])
        )
    cls = Kinded._kinds.get(node["kind"]) if "kind" in node else _dataclass_in(hint, node["fields"])
    if cls is None:
        raise StoreError(f"{record.store.url(record.path)} needs a newer annotate-dask")
    hints = typing.get_type_hints(cls)
    return cls(**{key: _decode(item, hints[key], record) for key, item in node["fields"].items()})


def _dataclass_in(hint: Any, fields: Collection[str]) -> Any:
    """Find the first dataclass with these `fields` in a type hint such as ``X | Y``, or None."""
    if dataclasses.is_dataclass(hint):
        return hint if {field.name for field in dataclasses.fields(hint)} >= set(fields) else None
    return next(filter(None, (_dataclass_in(one, fields) for one in typing.get_args(hint))), None)
