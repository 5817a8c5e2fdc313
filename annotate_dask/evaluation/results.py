"""The results of an evaluation: each model's predictions and metrics, as JSON or as a table."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.evaluation.region_metrics import pixel_figures
from annotate_dask.models.keyword_metrics import KeywordFigures

if TYPE_CHECKING:
    from annotate_dask.evaluation.box_metrics import BoxFigures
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
    "box_precision": "Box P",
    "box_recall": "Box R",
    "box_f1": "Box F1",
    "box_ap": "Box AP",
}
_BOX_SHARES = ("precision", "recall", "f1", "ap")


@dataclass(frozen=True)
class ModelResult:
    """One model's predictions on the evaluated images, with the ground truth.

    Attributes
    ----------
    truth : (n_images, n_words), whether the source gives each image each word.
    listed : (n_images,), the images that have keywords. The others count only by their masks.
    probabilities, order : (n_images, n_words), as in the model's `Prediction`.
    confusion : the sum of `region_metrics.confusion`, which is all zero without masks or regions.
    background : the masks' value for the background, or 0 if they have none.
    boxes : by name, the figures of each word of which the source has boxes.
    """

    card: ModelCard
    truth: NDArray[np.bool_]
    listed: NDArray[np.bool_]
    probabilities: NDArray[np.float64]
    order: NDArray[np.float64]
    confusion: NDArray[np.int64]
    predictor: Predictor
    background: int
    boxes: dict[str, BoxFigures] = field(default_factory=dict)

    @cached_property
    def keywords(self) -> KeywordFigures:
        """The keyword metrics, over the images that have keywords."""
        rows = self.listed
        return KeywordFigures.of(self.probabilities[rows], self.truth[rows], self.offered[rows])

    @cached_property
    def offered(self) -> NDArray[np.float64]:
        """The `order`, with NaN for each word that a likelier word excludes."""
        return np.where(self.predictor.groups.best_only(self.probabilities) < 0, np.nan, self.order)

    def figures(self) -> dict[str, float]:
        """Return the keyword, region and box metrics by name, as shares from 0 to 1.

        `words` is a count: of the words that both the model and the source have, which are the ones
        that the keyword metrics cover.
        """
        n_words = int(self.truth.any(axis=0).sum())
        by_keyword = {"words": n_words, **self.keywords.summary()} if n_words else {}
        by_box = {
            f"box_{name}": fmean(getattr(own, name) for own in self.boxes.values())
            for name in (_BOX_SHARES if self.boxes else ())
        }
        return by_keyword | pixel_figures(self.confusion, self.background) | by_box

    def box_table(self) -> list[list[str]]:
        """Return each word's box metrics as rows of text, with the headings first."""
        rows = ([word, *map(as_text, figures)] for word, figures in self.boxes.items())
        return [["Word", "True boxes", "Found", "P", "R", "F1", "AP"], *rows]


@dataclass(frozen=True)
class Evaluation:
    """The results of evaluating one or more models on a source with known keywords or shapes.

    `entries`, `batch` and the rows of each result are the source's readable images, in one order.
    """

    source: str
    entries: list[Entry]
    batch: Batch
    classes: list[str]
    results: list[ModelResult]
    also_trained_on: list[str]
    run: Run

    def to_json(self) -> dict[str, Any]:
        """Return the metrics of each model, as `annotate evaluate --json` prints them."""
        boxes = {
            result.card.name: {word: own._asdict() for word, own in result.boxes.items()}
            for result in self.results
            if result.boxes
        }
        return {
            "source": self.source,
            "images": len(self.entries),
            "also_trained_on": self.also_trained_on,
            "models": {result.card.name: result.figures() for result in self.results},
        } | ({"boxes": boxes} if boxes else {})

    def table(self) -> list[list[str]]:
        """Return the metrics as rows of text, with the headings first and shares in percent."""
        figures = {result.card.name: result.figures() for result in self.results}
        keys = [key for key in HEADINGS if any(key in own for own in figures.values())]
        rows = [[name, *(as_text(own.get(key)) for key in keys)] for name, own in figures.items()]
        return [["Model", *(HEADINGS[key] for key in keys)], *rows]


def as_text(figure: float | None) -> str:
    """Format a count as it is, a share in percent, and a missing figure as a dash."""
    if figure is None or np.isnan(figure):
        return "–"
    return str(figure) if isinstance(figure, int) else f"{100 * figure:.1f}"
