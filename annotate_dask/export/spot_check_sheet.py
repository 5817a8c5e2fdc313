"""Write a spot check's questions as a contact sheet of pictures, and a CSV table to fill in."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from annotate_dask import drawing
from annotate_dask.errors import InputError
from annotate_dask.export.output_paths import check_output_file, inert
from annotate_dask.export.overwrite_guard import check_replaceable
from annotate_dask.io.atomic_write import replacing
from annotate_dask.io.files import naming
from annotate_dask.io.output_folders import create, writing
from annotate_dask.snapshot.pictures import tiles
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.listing import source_location
from annotate_dask.sources.tables.formats import read_any_table
from annotate_dask.sources.tables.spot_check_answers import read_answers

COLUMNS = ("number", "keyword", "answer", "image", "question")


def sheet_of(table: str) -> str:
    """Return the path of the contact sheet that goes with a table of questions."""
    return str(Path(table).with_suffix(".jpg"))


def check_place(snapshot: Snapshot, table: str, stored: Mapping[str, bool]) -> None:
    """Raise `InputError` unless a spot check's CSV file may be written at the path `table`.

    Neither it nor its contact sheet may replace a person's file. An earlier CSV file is replaced
    only if all the answers in it are among the `stored` ones.
    """
    check_output_file(table, ".csv")
    if source_location(table) in snapshot.sources.locations:
        raise InputError(f"{table} is a source: write elsewhere")
    if os.path.exists(table) and os.path.getsize(table):
        if not _has_only_answers(table):
            raise InputError(f"{table} would be overwritten: move it away, or write elsewhere")
        if not read_answers(table).items() <= stored.items():
            raise InputError(
                f"{table} has answers that are not stored yet: give it to --answers first"
            )
    check_replaceable(sheet_of(table), ".jpg")


def _has_only_answers(path: str) -> bool:
    """Return whether a file is a spot check's table to which nobody has added notes."""
    try:
        with naming(path):
            table = read_any_table(source_location(path))
    except InputError:
        return False
    width = len(COLUMNS)
    is_a_question = (row[width - 1] and not any(row[width:]) for row in table.rows.values())
    return tuple(filter(None, table.header)) == COLUMNS and all(is_a_question)


def write_questions(
    snapshot: Snapshot, questions: Sequence[tuple[str, str, str, str, str]], table: str
) -> None:
    """Write the CSV file `table`, and the contact sheet beside it.

    Each question has the fields of `review.spot_check.Question`.
    """
    rows, captions = csv.writer(text := io.StringIO()), []
    rows.writerow(COLUMNS)
    for number, (code, image, keyword, _, picture) in enumerate(questions, start=1):
        rows.writerow([number, inert(keyword), "", inert(image), code])
        captions.append((picture, [f"{number}. {keyword}?"]))
    photos = [path for *_, path, _ in questions]
    with replacing(table) as draft, create(draft, photos) as file:
        file.write(text.getvalue().encode("utf-8-sig"))
    title = f"Does the picture show the word? Answer yes or no in {Path(table).name}"
    sheet = drawing.contact_sheet(tiles(snapshot, captions), title)
    with writing(sheet_of(table), photos) as file:
        sheet.save(file, "JPEG", quality=90)
