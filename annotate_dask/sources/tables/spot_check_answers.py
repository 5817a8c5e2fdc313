"""The table of a spot check, as a person has filled it in."""

from __future__ import annotations

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.keywords import normalise
from annotate_dask.sources.listing import source_location
from annotate_dask.sources.tables.formats import read_any_table
from annotate_dask.sources.tables.table import column_key

_ANSWERS = {
    **dict.fromkeys(["yes", "y", "1", "1.0", "true", "✓"], True),
    **dict.fromkeys(["no", "n", "0", "0.0", "false"], False),
}
_PASSES = ("", "?")


def read_answers(path: str) -> dict[str, bool]:
    """Return a person's yes or no for each question, passing over rows without an answer."""
    with files.naming(path):
        table = read_any_table(source_location(path), has_setting=False)
        names = list(map(column_key, table.header))
        if names.count("question") != 1 or names.count("answer") != 1:
            raise InputError("it needs the columns `question` and `answer` of a spot check")
        answers: dict[str, bool] = {}
        for number, row in table.rows.items():
            code, text = (normalise(str(row[names.index(n)])) for n in ("question", "answer"))
            if text in _PASSES:
                continue
            if text not in _ANSWERS:
                raise InputError(
                    f"row {number} has the answer {text!r}: write yes or no, or nothing"
                )
            if answers.setdefault(code, _ANSWERS[text]) != _ANSWERS[text]:
                raise InputError(
                    f"row {number} answers a question for the second time, differently"
                )
    return answers
