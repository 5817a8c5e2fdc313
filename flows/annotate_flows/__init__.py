"""The Prefect flows. Each works on its own, or as a subflow of yours."""

import annotate_dask  # noqa: F401  # It switches telemetry off, which must precede Prefect's import.
from annotate_flows.flows import (
    erase,
    evaluate,
    forget_source,
    move_source,
    restore,
    run,
    tag,
    train,
)

__all__ = ["erase", "evaluate", "forget_source", "move_source", "restore", "run", "tag", "train"]
