"""The Prefect flows. Each works on its own, or as a subflow of yours."""

from annotate_flows.flows import evaluate, restore, run, tag, train

__all__ = ["evaluate", "restore", "run", "tag", "train"]
