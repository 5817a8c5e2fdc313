"""The list of feature records that describe a store's pictures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic_core import core_schema

_SEPARATOR = "+"


@dataclass(frozen=True)
class FeatureList:
    """The names of some records in a store's folder `features`, in the order of their use.

    A name is a kind of features, a hyphen and a hash, such as ``classic-3fbb15``. A list that the
    user has only asked for has bare kinds. On disk and on the command line, the names are joined
    by plus signs: `parse` reads that form and `str` writes it.
    """

    names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> FeatureList:
        """Read names that are joined by plus signs. An empty text gives an empty list."""
        return cls(tuple(name for name in text.split(_SEPARATOR) if name))

    def __str__(self) -> str:
        return _SEPARATOR.join(self.names)

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def by_kind(self) -> dict[str, str]:
        """The records' names, keyed by their kind of features."""
        return {kind_of(name): name for name in self.names}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls._validate, serialization=core_schema.to_string_ser_schema(when_used="always")
        )

    @classmethod
    def _validate(cls, value: object) -> FeatureList:
        if isinstance(value, FeatureList):
            return value
        if isinstance(value, str):
            return cls.parse(value)
        raise ValueError("a list of features must be text")


def kind_of(name: str) -> str:
    """Return the kind of features that the record of this name holds."""
    return name.partition("-")[0]
