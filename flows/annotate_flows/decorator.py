"""The decorator that makes a function one of our Prefect flows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.states import Cancelled

from annotate_flows.server import temporary_server_if_needed
from annotate_storage.lock import StoreBusy
from annotate_storage.passwords import in_json, split_password, take_password

P = ParamSpec("P")
T = TypeVar("T")

#: Prefect refuses a run whose parameters exceed 512 KiB, as a list of many thousand words does.
MOST_RECORDED_ITEMS = 200


def flow(name: str) -> Callable[[Callable[P, T]], Flow[P, T]]:
    """Return a decorator like `prefect.flow`, with three differences.

    Called without a Prefect server, the flow starts one that has a password. Started by a
    deployment while another writer has the store, it is cancelled and does not fail. And Prefect
    never records a password that is in one of its URLs.
    """
    return lambda function: _Flow(_cancelled_if_busy(function), name=name, persist_result=False)


def flow_run(of: Flow[Any, Any], parameters: dict[str, Any]) -> AbstractContextManager[None]:
    """Return a context whose body Prefect records as a run of the flow `of`, with its outcome.

    This lets a command that began without Prefect go on as a flow run.
    """

    # Prefect keeps the run of a generator flow open, and current, while the generator is paused.
    @wraps(of.fn)
    def paused(*args: Any, **options: Any) -> Iterator[None]:
        yield

    return contextmanager(_Flow(paused, name=of.name, persist_result=False))(**parameters)


class _Flow(Flow[P, T]):
    def __call__(self, *args: Any, **options: Any) -> Any:
        with temporary_server_if_needed():
            return super().__call__(*args, **options)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Remove passwords from the parameters that Prefect records, and shorten long lists."""
        serialized = _shortened(super().serialize_parameters(parameters))
        return dict(in_json(serialized, lambda text: split_password(text)[0]))

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Take passwords out of the function's parameters, so that no error can quote one."""
        return super().validate_parameters(in_json(parameters, take_password))


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list) and (n_more := len(value) - MOST_RECORDED_ITEMS) > 0:
        return [*value[:MOST_RECORDED_ITEMS], f"… and {n_more:,} more"]
    return value


def _cancelled_if_busy(function: Callable[P, T]) -> Callable[P, Any]:
    # The store's lock keeps runs apart, and is freed when its holder dies. A concurrency limit in
    # Prefect is not: after a kill, its slot stays taken for good.
    @wraps(function)
    def guarded(*args: P.args, **options: P.kwargs) -> Any:
        try:
            return function(*args, **options)
        except StoreBusy as error:
            context = FlowRunContext.get()
            if context and context.flow_run and context.flow_run.deployment_id:
                return Cancelled(message=str(error))
            raise

    return guarded
