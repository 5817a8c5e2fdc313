"""Export how many objects of each word every image shows."""

import codecs
import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from annotate_dask.export.output_paths import inert
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import SUGGESTED, Result
from annotate_dask.labels.shapes import Shape

COLUMNS = ("image", "keyword", "count", "by_people", "score", "origin", "path")


def export_counts(request: ExportRequest) -> None:
    """Write a row for each keyword of each image, with the number of its boxes in a dataset."""
    request.results.model.require_regions()
    with request.writing_results() as (results, file):
        found = results.with_shapes(by_object=True)
        rows = {result.url: list(_rows(result, shapes)) for result, shapes in found}
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(COLUMNS)
        for url in results.files.url:
            writer.writerows(
                [inert(c) if isinstance(c, str) else c for c in row] for row in rows[url]
            )
    request.note_unplaced()


def _rows(result: Result, shapes: Sequence[Shape]) -> Iterator[tuple[Any, ...]]:
    """Yield an image's rows. A keyword without a box has no count, since 0 would be wrong."""
    counts = Counter(shape.keyword for shape in shapes)
    by_people = Counter(shape.keyword for shape in shapes if shape.is_human)
    for word, score, origin in result.keywords:
        yield result.image, word, counts.get(word), by_people[word], score, origin, result.url
    # A word that people have drawn elsewhere may be found by its objects alone.
    for word in sorted(counts.keys() - {keyword.keyword for keyword in result.keywords}):
        score = max(shape.score for shape in shapes if shape.keyword == word)
        yield result.image, word, counts[word], by_people[word], score, SUGGESTED, result.url
    if not result.keywords and not counts:
        yield result.image, *[None] * 5, result.url
