"""Export the keywords that people have refused, and have yet to remove from their own files."""

import codecs
import csv

from annotate_dask.export.output_paths import inert
from annotate_dask.export.request import ExportRequest
from annotate_dask.snapshot.corrections import list_corrections

# No column is called "keyword", or `annotate run` would learn the refused words from this table.
COLUMNS = ("image", "remove", "written_as", "path")


def export_corrections(request: ExportRequest) -> None:
    """Write a row for each keyword to remove from a file."""
    chosen = set(request.photos)
    rows = [one for one in list_corrections(request.snapshot) if one.path in chosen]
    with request.open_file() as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(COLUMNS)
        writer.writerows(
            map(inert, (one.image, one.keyword, one.written, one.path)) for one in rows
        )
    if request.out:
        request.say(f"Keywords to remove: {len(rows):,}. Wrote them to {request.out}")
