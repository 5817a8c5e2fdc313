"""What a command says when it is done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from annotate_app.cli.terminal import say
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.summary import summary_lines

if TYPE_CHECKING:
    from annotate_dask.export.tag_outputs import Tagged
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_storage.schema import Run

PRECISION_BASES = {
    "checked": "corrected by a spot check",
    "measured": "measured out of fold",
    "estimated": "estimated from partial keywords: `annotate check` measures it",
    "unknown": "unknown: `annotate check` measures it",
}


def quality(share: float | None) -> str:
    return "unknown" if share is None else f"{100 * share:.0f}"


def note_unmeasured_precision(snapshot: Snapshot) -> None:
    """Unless the promise has been put to the test."""
    from annotate_dask.snapshot.status import precision_basis

    if (basis := precision_basis(snapshot)) in ("estimated", "unknown"):
        say(f"The suggestions' precision is {PRECISION_BASES[basis]}.")


def keyword_lines(image: Tagged) -> Iterator[str]:
    pairs = zip(image.keywords, image.scores, strict=True)
    yield f"{image.image}  {', '.join(f'{word} {score:.2f}' for word, score in pairs) or '–'}"
    for box in image.boxes or ():
        yield "  {keyword} {score:.2f}: {2} × {3} at {0}, {1}".format(*box["box"], **box)


def summarise(run: Run, location: str) -> None:
    from annotate_storage import Store

    say()
    for line in summary_lines(run, Store.at(location)):
        say(line)


def suggest_next(location: str) -> None:
    from annotate_storage import Store
    from annotate_storage.versions import read_card

    store = Store.at(location)
    manifest = store.manifest()
    commands = []
    if manifest.default_model:
        if manifest.index:
            card = read_card(store, manifest.models[manifest.default_model])
            best = max(card.words, key=lambda word: word.average_precision or 0)
            commands.append(["search", best.keyword, "--store", location])
        commands.append(["words", "--store", location])
        commands.append(["tag", "MORE_PHOTOS", "--store", location, "--out", "tags.jsonl"])
    suggest(*commands, ["serve", "--store", location], ["status", "--store", location])


def suggest(*commands: Sequence[str]) -> None:
    say()
    say("Next:")
    for command in commands:
        say(f"  annotate {command_line(*command)}")
