"""Drawing results as images: label maps for programs, and overlays and sheets for people."""

from annotate_dask.drawing.colours import palette, word_colour
from annotate_dask.drawing.label_maps import label_map_png
from annotate_dask.drawing.overlays import OVERLAY_SIDE, overlay
from annotate_dask.drawing.sheets import Tile, contact_sheet, explanation

__all__ = [
    "OVERLAY_SIDE",
    "Tile",
    "contact_sheet",
    "explanation",
    "label_map_png",
    "overlay",
    "palette",
    "word_colour",
]
