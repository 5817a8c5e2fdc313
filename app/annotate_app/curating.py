"""The commands by which a person tidies the words, checks the suggestions, and saves that work.

They take effect at once, also during a run, and start neither Prefect nor Dask.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from annotate_app import options as o
from annotate_app import summaries
from annotate_app.terminal import say, show, show_json, show_table
from annotate_dask.errors import InputError
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.summary import FAILED, count

if TYPE_CHECKING:
    from annotate_dask.models.calibration.spot_check_posterior import Estimate
    from annotate_dask.review.answers_damaged import SetAside
    from annotate_dask.review.answers_load import Loaded
    from annotate_dask.review.answers_save import Saved
    from annotate_dask.review.spot_check import Report
    from annotate_dask.review.word_proposals import Proposal
    from annotate_dask.review.words import WordReport

Pair = tuple[str, str] | None


def words(
    store: o.StoreLocation,
    merge: Annotated[Pair, Option(metavar="A B", help="Make A a part of B.")] = None,
    rename: Annotated[Pair, Option(metavar="A B", help="Call A by the new name B.")] = None,
    search_only: Annotated[
        list[str] | None,
        Option(metavar="WORD", help="Find it, but never suggest it. May be repeated."),
    ] = None,
    threshold: Annotated[
        tuple[str, float] | None,
        Option(metavar="WORD P", help="Suggest it from the probability P on."),
    ] = None,
    undo: Annotated[
        str | None, Option(metavar="WORD", help="Take back the word's latest change.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """List the words, with proposals for tidying them; or change one. No photo changes."""
    from annotate_dask.review import edit_words
    from annotate_dask.review.word_proposals import propose
    from annotate_dask.review.words import list_words
    from annotate_dask.snapshot.collection import Collection
    from annotate_dask.snapshot.snapshot import Snapshot

    snapshot = Snapshot.open(store)
    changes: list[tuple[Any, Any]] = [
        (edit_words.merge, merge),
        (edit_words.rename, rename),
        (edit_words.make_search_only, search_only or None),
        (edit_words.set_threshold, threshold),
        (edit_words.undo, None if undo is None else [undo]),
    ]
    if len(changes := [(change, given) for change, given in changes if given is not None]) > 1:
        raise InputError("make one kind of change at a time")
    for change, given in changes:
        changed = edit_words.name_of(snapshot, given[0]) if undo is None else None
        say(change(snapshot, *given))
        if changed:
            back = command_line("words", "--store", store, "--undo", changed)
            say(f"To take it back: annotate {back}")
        if merge or rename or undo:
            say("The next `annotate run` learns the words as they are now.")
        if not as_json:
            return
    collection = Collection(snapshot)
    listed, proposals = list_words(collection, with_search_only=True), propose(snapshot)
    if as_json:
        show_json({"words": _plain(listed), "proposals": _plain(proposals)})
    else:
        _show_words(listed)
        _show_proposals(proposals, store)


def check(
    store: o.StoreLocation,
    draw: Annotated[
        str | None,
        Option(
            metavar="FILE.csv", help="Write random questions here, and their pictures beside it."
        ),
    ] = None,
    answers: Annotated[
        str | None, Option(metavar="FILE", help="Store the answers of a table that is filled in.")
    ] = None,
    size: Annotated[int, Option(help="How many questions to draw.")] = 100,
    word: Annotated[
        str | None, Option(help="Draw them for this word alone, to correct its own threshold.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Spot-check the suggestions: measure precision and recall, and correct the thresholds."""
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
        show_json(_plain(reports))
    elif not (reports or draw):
        show("No spot check has an answer yet.")
        summaries.suggest(["check", "--store", store, "--draw", "check.csv"])
    for report in () if as_json else reports:
        _show_report(report)


def answers(
    store: o.StoreLocation,
    save: Annotated[
        str | None,
        Option(metavar="FILE", help="Write all decisions, spot checks and changes of words here."),
    ] = None,
    load: Annotated[
        str | None,
        Option(metavar="FILE", help="Add saved answers to the store. The later answer stands."),
    ] = None,
    set_aside: Annotated[
        bool,
        Option("--set-aside", help="Go on without the store's damaged files of answers."),
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Save all that people did in a store as one readable file, or load such a file."""
    from annotate_dask.review import answers_load, answers_save
    from annotate_dask.review.answers_damaged import set_aside_damaged

    if (save is not None) + (load is not None) + set_aside != 1:
        raise InputError("give one of --save FILE, --load FILE and --set-aside")
    outcome: Any
    if save is not None:
        outcome = answers_save.save_answers(store, save)
        say(f"Saved {_amounts(outcome)} in {save}.")
        _say_unreadable(outcome.unreadable)
    elif load is not None:
        outcome = answers_load.load_answers(store, load)
        _say_loaded(outcome, store)
    else:
        outcome = set_aside_damaged(store)
        _say_set_aside(outcome, store)
    if as_json:
        show_json(_plain(outcome))


def _amounts(outcome: Saved | Loaded) -> str:
    return (
        f"{count(outcome.decisions, 'decision')}, {count(outcome.checks, 'spot check question')} "
        f"and {count(outcome.word_changes, 'word change')}"
    )


def _say_unreadable(unreadable: Sequence[str]) -> None:
    if unreadable:
        say("The file may be incomplete, because this could not be read when it was saved:")
    for line in unreadable:
        say(f"  {line}")


def _say_loaded(loaded: Loaded, store: str) -> None:
    say(f"Loaded {_amounts(loaded)} into {store}.")
    if loaded.already_there:
        say(f"The store had {loaded.already_there:,} of the file's entries already, or later ones.")
    if loaded.missing_pictures:
        say(
            f"The store lacks {count(loaded.missing_pictures, 'photo')} that the file names. "
            "Those answers are kept, and count once `annotate run` has taken the photos in."
        )
    elif loaded.decisions or loaded.word_changes:
        say("They hold at once, and the next `annotate run` learns from them.")
    _say_unreadable(loaded.unreadable)


def _say_set_aside(files: Sequence[SetAside], store: str) -> None:
    for file in files:
        say(f"Moved {file.file} to {file.kept_as} in the store, because {file.cause}.")
        say(file.loss)
    if files:
        command = command_line("answers", "--store", store, "--load", "FILE")
        say(f"If you have saved answers, bring them back with: annotate {command}")
    else:
        say("No file of answers is damaged, so nothing was moved.")


def _show_words(listed: Sequence[WordReport]) -> None:
    rows = (
        [
            w.keyword,
            f"{w.examples:,}",
            "" if w.search_only else summaries.quality(w.quality),
            _remarks(w),
        ]
        for w in listed
    )
    if listed:
        show_table([["Word", "Examples", "Quality", ""], *rows], "<>><")
    else:
        show("The store has no words yet.")


def _remarks(word: WordReport) -> str:
    remarks = {
        "search only": word.search_only,
        "not trained": not word.trained and not word.search_only,
        FAILED: word.failed,
        f"threshold {word.threshold}": word.threshold,
        f"includes {', '.join(word.merged)}": word.merged,
    }
    return "; ".join(remark for remark, holds in remarks.items() if holds)


def _show_proposals(proposals: Sequence[Proposal], store: str) -> None:
    show()
    show(
        "Proposals. Run those that you agree with:" if proposals else "There is nothing to propose."
    )
    for one in proposals:
        option = ["--merge", one.keyword, one.into] if one.into else ["--search-only", one.keyword]
        show(f"  annotate {command_line('words', '--store', store, *option)}  # {one.reason}")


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


def _plain(value: Any) -> Any:
    """Named tuples as JSON objects."""
    if hasattr(value, "_asdict"):
        return {name: _plain(field) for name, field in value._asdict().items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
