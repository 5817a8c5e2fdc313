"""The `answers` command, which saves and loads the answers that people gave in a store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from annotate_app.cli import options
from annotate_app.cli.terminal import plain, say, show, show_json
from annotate_dask.errors import InputError
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.summary import count

if TYPE_CHECKING:
    from annotate_dask.review.answers_damaged import SetAside
    from annotate_dask.review.answers_load import Loaded
    from annotate_dask.review.answers_save import Saved
    from annotate_dask.review.history import Step


def answers(
    store: options.StoreLocation,
    save: Annotated[
        str | None,
        Option(metavar="FILE", help="Write all of the store's answers to this file."),
    ] = None,
    load: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Add the answers in this saved file to the store. Where the file and the "
            "store disagree, the more recent answer is kept.",
        ),
    ] = None,
    set_aside: Annotated[
        bool,
        Option(
            "--set-aside",
            help="Move any damaged files of answers to the store's folder `set-aside`, so that "
            "the other commands work again. The answers in those files are no longer "
            "used.",
        ),
    ] = False,
    history: Annotated[
        bool, Option("--history", help="List all that people did, the latest step first.")
    ] = False,
    undo: Annotated[
        str | None, Option(metavar="STEP", help="Undo the step of the history that has this id.")
    ] = None,
    redo: Annotated[
        str | None, Option(metavar="STEP", help="Bring back a step that was undone.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Back up the answers that people gave in a store, load such a backup, or undo some.

    Answers are the yes-or-no decisions on the web page, the spot checks, the changes to words,
    such as merging and renaming, and the boxes and other shapes that people drew or corrected.
    """
    from annotate_dask.review import answers_load, answers_save
    from annotate_dask.review.answers_damaged import set_aside_damaged

    if sum(one is not None for one in (save, load, undo, redo)) + set_aside + history != 1:
        raise InputError(
            "give one of --save FILE, --load FILE and --set-aside, "
            "or of --history, --undo STEP and --redo STEP"
        )
    outcome: Any
    if save is not None:
        outcome = answers_save.save_answers(store, save)
        say(f"Saved {_amounts(outcome)} in {save}.")
        _say_unreadable(outcome.unreadable)
    elif load is not None:
        outcome = answers_load.load_answers(store, load)
        _say_loaded(outcome, store)
    elif set_aside:
        outcome = set_aside_damaged(store)
        _say_set_aside(outcome, store)
    else:
        outcome = _steps(store, undo, redo)
        for step in () if as_json else outcome:
            by = f"{step.by}: " if step.by else ""
            show(f"{step.id}  {step.time}  {by}{step.summary}{' (undone)' * step.undone}")
        if not outcome:
            say("Nobody has answered or changed anything in this store yet.")
    if as_json:
        show_json(plain(outcome))


def _steps(store: str, undo: str | None, redo: str | None) -> list[Step]:
    """Undo or bring back a step and return it, or else return the whole history."""
    from annotate_dask.review import history
    from annotate_dask.snapshot.snapshot import Snapshot

    snapshot = Snapshot.open(store)
    for turn, step in ((history.undo, undo), (history.redo, redo)):
        if step is not None:
            turn(snapshot, [step])
            return history.find_steps(snapshot, [step])
    return history.read_history(snapshot).steps


def _amounts(outcome: Saved | Loaded) -> str:
    *first, last = [
        count(outcome.decisions, "decision"),
        *[count(outcome.shapes, "shape")] * bool(outcome.shapes),
        count(outcome.checks, "spot check question"),
        count(outcome.word_changes, "word change"),
    ]
    return f"{', '.join(first)} and {last}"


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
    elif loaded.decisions or loaded.word_changes or loaded.shapes:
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
