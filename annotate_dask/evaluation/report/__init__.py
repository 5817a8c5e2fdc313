"""Write an evaluation's report as one self-contained HTML page."""

from annotate_dask.evaluation.report.page import write_report

__all__ = ["write_report"]
