"""Results as pictures: label maps for programs; overlays, sheets and explanations for people."""

from annotate_dask.drawing.colours import palette, word_colour
from annotate_dask.drawing.label_maps import label_map_png

__all__ = ["label_map_png", "palette", "word_colour"]
