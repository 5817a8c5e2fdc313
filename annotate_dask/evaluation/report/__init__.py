"""The evaluation as one self-contained page."""

from annotate_dask.evaluation.report.page import write_report

__all__ = ["write_report"]
