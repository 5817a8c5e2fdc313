"""Fill in the report's HTML template with an evaluation's metrics, charts and examples."""

from __future__ import annotations

from typing import Any

import jinja2
import numpy as np
from PIL import Image

from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs
from annotate_dask.evaluation.report import charts
from annotate_dask.evaluation.results import Evaluation, ModelResult, as_text
from annotate_dask.io.output_folders import writing
from annotate_dask.models.keyword_metrics import WORDS_PER_IMAGE, average_precision

#: How many of the best images, and of the worst, are shown for each model.
EXAMPLES = 4
#: The most classes in a confusion matrix. More are unreadable, so the largest are kept.
MOST_CLASSES = 60
MEANINGS = {
    "Words": "Those that both the model and these images have",
    "P": "Precision: of the images that got a word, the share that have it",
    "R": "Recall: of the images that have a word, the share that got it",
    "F1": "The harmonic mean of P and R",
    "N+": "The number of words that were given rightly at least once",
    "BEP": "Break-even point: if n images have a word, the share of its best n hits that are right",
    "mAP": "The mean of AP, a word's precision averaged over each right hit in its ranking",
    "Pixel acc.": "The share of the labelled pixels that are right",
    "Class acc.": "That share for each class, averaged",
    "mIoU": "For each class, the overlap of its true and found regions over their union, averaged",
    "Background IoU": "The same for what no word names",
    "Box P": "Of a word's boxes, the share that overlap a true box by half of their union or more",
    "Box R": "Of its true boxes, the share that were found in that way",
    "Box F1": "The harmonic mean of those two, for each word",
    "Box AP": "Its boxes' precision, the surest first, averaged over each true box",
}


def write_report(evaluation: Evaluation, path: str) -> None:
    """Write an evaluation as one HTML file, which needs no other files to be shown."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["percent"] = as_text
    with_keywords = [result for result in evaluation.results if result.truth.any()]
    page = templates.get_template("report.html.jinja").render(
        evaluation=evaluation,
        table=evaluation.table(),
        meanings=MEANINGS,
        curves=charts.mean_curves(with_keywords) if with_keywords else None,
        models=[_model(evaluation, result) for result in evaluation.results],
    )
    with writing(path, photos=[entry.url for entry in evaluation.entries]) as file:
        file.write(page.encode())


def _model(evaluation: Evaluation, result: ModelResult) -> dict[str, Any]:
    annotator = result.predictor.model.trained.annotator
    return {
        "card": result.card,
        "words": _words(result),
        "boxes": result.box_table() if result.boxes else None,
        "confusion": _confusion(result, evaluation.classes),
        "weights": annotator.descriptor_weights(),
        "examples": _examples(evaluation, result),
    }


def _words(result: ModelResult) -> list[dict[str, Any]]:
    figures, counts = result.keywords, result.keywords.counts
    occurring = np.flatnonzero(counts.true)
    return [
        {
            "keyword": result.card.words[word].keyword,
            "trained": result.card.words[word].examples,
            "tested": counts.true[word],
            "shares": [
                counts.precisions[word],
                counts.recalls[word],
                figures.break_even_points[word],
                figures.average_precisions[word],
            ],
            "curve": charts.sparkline(charts.interpolated_precisions(result, word)),
        }
        for word in occurring[np.argsort(figures.average_precisions[occurring], kind="stable")]
    ]


def _confusion(result: ModelResult, classes: list[str]) -> dict[str, Any] | None:
    """Return the shares of each true class's pixels by predicted class, or None without masks.

    The last column has all predictions that are not among the classes shown.
    """
    totals = result.confusion.sum(axis=1)
    totals[0] = 0
    shown = np.sort(np.argsort(-totals)[: min(MOST_CLASSES, np.count_nonzero(totals))])
    if not len(shown):
        return None
    shares = result.confusion[np.ix_(shown, shown)] / totals[shown, None]
    shares = np.column_stack([shares, np.maximum(1 - shares.sum(axis=1), 0)])
    return {"classes": [classes[number - 1] for number in shown], "shares": shares.tolist()}


def _examples(evaluation: Evaluation, result: ModelResult) -> dict[str, list[dict[str, Any]]]:
    """Pick the images whose true keywords the model ranks best, and those that it ranks worst."""
    rows = np.flatnonzero(result.truth.any(axis=1))
    if not len(rows):
        return {}
    merits = [average_precision(result.order[row], result.truth[row]) for row in rows]
    ranked = rows[np.lexsort((result.truth[rows].sum(axis=1), merits))]
    n = min(EXAMPLES, (len(ranked) + 1) // 2)
    chosen = np.concatenate([ranked[::-1][:n], ranked[:n]])
    examples = [
        {
            "photo": charts.photo(picture),
            "entry": evaluation.entries[row],
            "answers": _answers(result, row),
        }
        for row, picture in zip(chosen, _pictures(evaluation, result, chosen), strict=True)
    ]
    return {"Best examples": examples[:n], "Worst examples": examples[n:]}


def _answers(result: ModelResult, row: int) -> list[tuple[str, float, bool]]:
    words = np.argsort(-result.offered[row], kind="stable")[:WORDS_PER_IMAGE]
    words = words[~np.isnan(result.offered[row, words])]
    return [
        (result.card.words[w].keyword, result.probabilities[row, w], result.truth[row, w])
        for w in words
    ]


def _pictures(evaluation: Evaluation, result: ModelResult, rows: np.ndarray) -> list[Image.Image]:
    batch = evaluation.batch[rows.tolist()]
    previews = list(batch.previews())
    if not result.predictor.model.has_regions:
        return [Image.fromarray(rgb) for rgb in previews]
    sizes = [(rgb.shape[1], rgb.shape[0]) for rgb in previews]
    probabilities = result.probabilities[rows]
    found = result.predictor.locate(Inputs(batch), probabilities, labels=None, sizes=sizes)
    maps = (regions.label_map for regions in found)
    vocabulary = result.card.vocabulary
    return [
        drawing.overlay(rgb, labels, vocabulary) for rgb, labels in zip(previews, maps, strict=True)
    ]
