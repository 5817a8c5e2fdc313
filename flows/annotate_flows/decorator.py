"""The decorator that makes a function one of our Prefect flows."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.states import Cancelled

from annotate_flows.server import temporary_server_if_needed
from annotate_storage.lock import StoreBusy

P = ParamSpec("P")
T = TypeVar("T")


def flow(name: str) -> Callable[[Callable[P, T]], Flow[P, T]]:
    """Like `prefect.flow`, with two differences.

    Called without a Prefect server, the flow starts one that has a password. Started by a
    deployment while another writer has the store, it is cancelled and does not fail.
    """
    return lambda function: _Flow(_cancelled_if_busy(function), name=name, persist_result=False)


class _Flow(Flow[P, T]):
    def __call__(self, *args: Any, **options: Any) -> Any:
        with temporary_server_if_needed():
            return super().__call__(*args, **options)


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
