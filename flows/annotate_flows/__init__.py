"""The Prefect flows. Each works on its own, or as a subflow of yours."""

from annotate_flows.flows import evaluate, run, tag, train

__all__ = ["evaluate", "run", "tag", "train"]
