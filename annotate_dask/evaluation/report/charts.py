"""Draw the report's charts and photos in forms that can be embedded in its HTML.

Keywords stay out of the charts: the page shows those as text.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from annotate_dask.evaluation.results import ModelResult
from annotate_dask.models.keyword_metrics import precision_recall_curve

#: The recalls at which every precision-recall curve is sampled.
RECALLS = np.linspace(0, 1, 51)


def interpolated_precisions(result: ModelResult, word: int) -> NDArray[np.float64]:
    """Return a word's best precision at or beyond each of `RECALLS`."""
    rows = result.listed
    precisions, recalls = precision_recall_curve(
        result.probabilities[rows, word], result.truth[rows, word]
    )
    best_from = np.maximum.accumulate(precisions[::-1])[::-1]
    return best_from[np.searchsorted(recalls, RECALLS - 1e-9)]


def sparkline(precisions: NDArray[np.float64]) -> str:
    """Draw a precision-recall curve as the points of an SVG polyline in a box of 100 × 30."""
    return " ".join(
        f"{100 * r:.0f},{29 - 28 * p:.0f}" for r, p in zip(RECALLS, precisions, strict=True)
    )


def mean_curves(results: Sequence[ModelResult]) -> str:
    """Plot each model's precision-recall curve, averaged over the words, as a PNG data URL."""
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for i, result in enumerate(results):
        words = np.flatnonzero(result.truth.any(axis=0)).tolist()
        curve = np.mean([interpolated_precisions(result, word) for word in words], axis=0)
        axes.plot(RECALLS, curve, label=result.card.name, linestyle="--" if i >= 10 else "-")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=160)
    return _data_url("png", png)


def photo(picture: Image.Image) -> str:
    """Shrink a picture in place to the report's size, and return it as a JPEG data URL."""
    picture.thumbnail((420, 520))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=82)
    return _data_url("jpeg", jpeg)


def _data_url(kind: str, data: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
