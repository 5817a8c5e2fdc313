"""The `check` command, which measures the suggestions on a random sample."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import plain, say, show, show_json, show_table
from annotate_dask.errors import InputError
from annotate_dask.pipeline.summary import count

if TYPE_CHECKING:
    from annotate_dask.models.calibration.spot_check_posterior import Estimate
    from annotate_dask.review.spot_check import Report


def check(
    store: options.StoreLocation,
    draw: Annotated[
        str | None,
        Option(
            metavar="FILE.csv",
            help="Write a table of random questions to this file, and a sheet with their "
            "pictures beside it.",
        ),
    ] = None,
    answers: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Read this table of questions, in which you have filled the column `answer` "
            "with yes or no, and store the answers.",
        ),
    ] = None,
    size: Annotated[int, Option(help="The number of questions that `--draw` writes.")] = 100,
    word: Annotated[
        str | None,
        Option(
            help="Make `--draw` ask only about this word. The answers then correct how sure "
            "the model must be to suggest this one word."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure how good the suggestions are, from your answers to random yes-or-no questions.

    Make the questions with `--draw`, answer them, and hand them in with `--answers`. The command
    then shows what share of the suggestions is right (precision), and what share of the true
    keywords is found (recall). With enough answers, it also corrects how sure the model must be to
    suggest a word.
    """
    from annotate_dask.export import spot_check_sheet
    from annotate_dask.io.files import naming
    from annotate_dask.review import spot_check
    from annotate_dask.snapshot.collection import Collection
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_dask.sources.tables.spot_check_answers import read_answers

    collection = Collection(Snapshot.open(store))
    if word is not None and not draw:
        raise InputError("--word says what to --draw: give that too")
    if answers:
        if not (given := read_answers(answers)):
            raise InputError(f"{answers} has no answer yet: write yes or no in its column `answer`")
        with naming(answers):
            spot_check.answer(collection, given)
        say(f"Stored {count(len(given), 'answer')}.")
    if draw:
        spot_check_sheet.check_place(
            collection.snapshot, draw, spot_check.stored_answers(collection)
        )
        if not (questions := spot_check.draw(collection, size, word)):
            raise InputError("there is nothing left to ask: people have settled every word")
        spot_check_sheet.write_questions(collection.snapshot, questions, draw)
        say(f"{count(len(questions), 'question')} are in {draw}.")
        sheet = spot_check_sheet.sheet_of(draw)
        say(f"Look at {sheet}, and write yes or no in the column `answer`.")
        summaries.suggest(["check", "--store", store, "--answers", draw])
    reports = spot_check.reports(collection) if as_json or answers or not draw else []
    if as_json:
        show_json(plain(reports))
    elif not (reports or draw):
        show("No spot check has an answer yet.")
        summaries.suggest(["check", "--store", store, "--draw", "check.csv"])
    for report in () if as_json else reports:
        _show_report(report)


def _show_report(report: Report) -> None:
    from annotate_storage.decisions import FEWEST_ANSWERS

    show(f"{report.keyword or 'All words'}, by {count(report.answers, 'answer')}:")
    stages = (
        {"As drawn": report.before, "Corrected": report.now}
        if report.change != 1
        else {"": report.now}
    )
    rows = ([f"  {stage}", *map(_interval, figures)] for stage, figures in stages.items())
    show_table([["", "Precision", "Recall"], *rows], "<<<")
    if report.answers < FEWEST_ANSWERS:
        outcome = f"Thresholds are corrected from {FEWEST_ANSWERS} answers on."
    elif report.change is None:
        outcome = (
            f"No threshold reaches a precision of {report.wanted:.0%}, so nothing is suggested."
        )
    else:
        moved = (
            "stay" if report.change == 1 else "are raised" if report.change > 1 else "are lowered"
        )
        outcome = f"The thresholds {moved}, for a precision of at least {report.wanted:.0%}."
    show(f"{outcome} Each range holds the truth nine times in ten.")


def _interval(estimate: Estimate | None) -> str:
    return "{:.0%} ({:.0%} to {:.0%})".format(*estimate) if estimate else "unknown"
