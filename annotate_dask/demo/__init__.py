"""A small collection of drawn landscapes, for trying the product without any download."""

from annotate_dask.demo.collection import draw_collection

__all__ = ["draw_collection"]
