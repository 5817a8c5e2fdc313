"""Flows whose parameters Prefect records without passwords."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow

from annotate_storage.passwords import in_json, split_password, take_password

P = ParamSpec("P")
T = TypeVar("T")


class _FlowWithoutPasswords(Flow[P, T]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect sends the result to its server."""
        serialized = super().serialize_parameters(parameters)
        return dict(in_json(serialized, lambda text: split_password(text)[0]))

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The flow's function gets the result, so none of its errors can quote a password."""
        return super().validate_parameters(in_json(parameters, take_password))


def flow(**options: Any) -> Callable[[Callable[P, T]], Flow[P, T]]:
    """Prefect's decorator, for a flow that may be given a URL with a password."""
    return lambda function: _FlowWithoutPasswords(function, **options)
