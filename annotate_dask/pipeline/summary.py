"""The closing summary of a run, and helpers for wording messages."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from annotate_storage import Store
    from annotate_storage.schema import ModelCard, Run

MOST_SKIPPED = 20
MOST_NAMED = 8
#: What messages say of a word that its model has failed to learn, if it is and is not common.
FAILED = "no better than chance, so not suggested"
GUESSED = "common, and no better than guessing"


def printable(text: str) -> str:
    """Return `text` with its control characters escaped, so that none can affect a terminal."""
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text
    )


def count(n: int, noun: str) -> str:
    """Return a number with its noun, such as "1 image" or "1,200 images"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"


def some(names: Sequence[str]) -> str:
    """Join the first few `names` with commas, and say how many more there are."""
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def summary_lines(run: Run, store: Store) -> Iterator[str]:
    """Yield the lines that sum up a run: its skipped files, counts, notes and new models."""
    # `status` lists only the skipped files of recorded sources, so other commands show them all.
    shown = run.skipped[:MOST_SKIPPED] if run.command in ("run", "train") else run.skipped
    for skipped in shown:
        yield f"Skipped {skipped.image}: {skipped.reason}"
    if len(run.skipped) > len(shown):
        yield f"… and {len(run.skipped) - len(shown):,} more, which `annotate status` lists."
    counts = {
        "with keywords": run.labelled,
        "photos and frames newly analysed" if run.videos else "newly analysed": run.described,
        "tagged": run.tagged,
        "removed": run.removed,
        "skipped": len(run.skipped),
    }
    videos = f" and {count(run.videos, 'video')}" if run.videos else ""
    files = count(run.images - run.videos, "photo") + videos
    yield ", ".join([files, *(f"{n:,} {k}" for k, n in counts.items() if n)]) + "."
    if run.shapes:
        yield f"Read {run.shapes:,} of people's boxes, outlines and masks from the source."
    if run.passed_over:
        kinds = some([f"{kind} ({n:,})" for kind, n in run.passed_over.items()])
        yield f"Files and folders passed over: {kinds}."
    yield from run.notes
    yield from learning_lines(run, store)


def learning_lines(run: Run, store: Store) -> Iterator[str]:
    """Yield the lines that say what a run has learned. `status` has the figures behind them."""
    from annotate_storage.model_versions import read_card

    for version in run.trained:
        yield from _model_lines(read_card(store, version))


def _model_lines(card: ModelCard) -> Iterator[str]:
    if failed := [word.keyword for word in card.words if word.failed]:
        yield f"These words could not be learned, and are not suggested: {some(failed)}."
    if guessed := [word.keyword for word in card.words if word.guessed and not word.failed]:
        yield f"These words are {GUESSED}: {some(guessed)}."
    n_shown = sum(word.examples > 0 for word in card.words)
    if n_named := len(card.words) - n_shown:
        yield f"{count(n_named, 'word')} without an example will be found by meaning alone."
    if n_shown:
        with_model = f", with {card.name}" * (card.name != "auto")
        source = count(card.images, "photo") if card.images else "your answers"
        if card.images and any(word.answers for word in card.words):
            source += " and your answers"
        yield f"Learned {count(n_shown, 'word')} from {source}{with_model}."
