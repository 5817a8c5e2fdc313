"""What an evaluation found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.evaluation.region_metrics import pixel_figures
from annotate_dask.models.keyword_metrics import KeywordFigures

if TYPE_CHECKING:
    from annotate_dask.features.batch import Batch
    from annotate_dask.snapshot.predictor import Predictor
    from annotate_dask.sources.entries import Entry
    from annotate_storage.schema import ModelCard, Run

HEADINGS = {
    "words": "Words",
    "precision": "P",
    "recall": "R",
    "f1": "F1",
    "n_plus": "N+",
    "bep": "BEP",
    "map": "mAP",
    "pixel_accuracy": "Pixel acc.",
    "class_accuracy": "Class acc.",
    "miou": "mIoU",
    "background_iou": "Background IoU",
}


@dataclass(frozen=True)
class ModelResult:
    """One model's answers.

    Attributes
    ----------
    truth, probabilities, order : (n_images, n_words)
    listed : (n_images,)
        The images with keywords. The others are unknown throughout, and count only by their masks.
    confusion
        As from `region_metrics.confusion`; all zero without masks or regions.
    background : the masks' value for it, or 0.
    """

    card: ModelCard
    truth: NDArray[np.bool_]
    listed: NDArray[np.bool_]
    probabilities: NDArray[np.float64]
    order: NDArray[np.float64]
    confusion: NDArray[np.int64]
    predictor: Predictor
    background: int

    @cached_property
    def keywords(self) -> KeywordFigures:
        rows = self.listed
        return KeywordFigures.of(self.probabilities[rows], self.truth[rows], self.order[rows])

    def figures(self) -> dict[str, float]:
        """Shares from 0 to 1, over the `words` that both the model and the source have."""
        n_words = int(self.truth.any(axis=0).sum())
        by_keyword = {"words": n_words, **self.keywords.summary()} if n_words else {}
        return by_keyword | pixel_figures(self.confusion, self.background)


@dataclass(frozen=True)
class Evaluation:
    """`entries`, `batch` and the results' rows are the source's readable images, in one order."""

    source: str
    entries: list[Entry]
    batch: Batch
    classes: list[str]
    results: list[ModelResult]
    also_trained_on: list[str]
    run: Run

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "images": len(self.entries),
            "also_trained_on": self.also_trained_on,
            "models": {result.card.name: result.figures() for result in self.results},
        }

    def table(self) -> list[list[str]]:
        """The figures as text, shares in percent, with the headings first."""
        figures = {result.card.name: result.figures() for result in self.results}
        keys = [key for key in HEADINGS if any(key in own for own in figures.values())]
        rows = [[name, *(as_text(own.get(key)) for key in keys)] for name, own in figures.items()]
        return [["Model", *(HEADINGS[key] for key in keys)], *rows]


def as_text(figure: float | None) -> str:
    if figure is None or np.isnan(figure):
        return "–"
    return str(figure) if isinstance(figure, int) else f"{100 * figure:.1f}"
