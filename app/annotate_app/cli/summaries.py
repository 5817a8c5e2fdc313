"""The summaries and the advice that commands print when they are done."""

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

#: How to tell the user what the suggestions' precision is based on.
PRECISION_BASES = {
    "checked": "corrected by a spot check",
    "measured": "measured on your own keywords",
    "estimated": "estimated, as keywords may be missing: `annotate check` measures it",
    "unknown": "unknown: `annotate check` measures it",
}


def quality(share: float | None) -> str:
    """Format an average precision from 0 to 1 as a figure from 0 to 100, or as "unknown"."""
    return "unknown" if share is None else f"{100 * share:.0f}"


def note_unmeasured_precision(snapshot: Snapshot) -> None:
    """Tell the user if the suggestions' precision is only estimated, or is unknown."""
    from annotate_dask.snapshot.status import precision_basis

    if (basis := precision_basis(snapshot)) in ("estimated", "unknown"):
        say(f"How many suggestions are right is {PRECISION_BASES[basis]}.")


def keyword_lines(image: Tagged) -> Iterator[str]:
    """Yield a line with a tagged image's keywords and scores, and then one for each box."""
    pairs = zip(image.keywords, image.scores, strict=True)
    yield f"{image.image}  {', '.join(f'{word} {score:.2f}' for word, score in pairs) or '–'}"
    for box in image.boxes or ():
        yield "  {keyword} {score:.2f}: {2} × {3} at {0}, {1}".format(*box["box"], **box)


def summarise(run: Run, location: str) -> str | None:
    """Print the closing summary of a run in the store at `location`, and return its `gains`."""
    from annotate_storage import Store

    say()
    for line in summary_lines(run, store := Store.at(location)):
        say(line)
    if not (run.trained or run.described):  # Counting suggestions takes a second to import.
        return None
    from annotate_dask.pipeline.gains import gains

    if gained := gains(run, store):
        say(gained)
    return gained


def suggest_next(location: str) -> None:
    """Print the commands that are worth trying next on the store at `location`."""
    from annotate_storage import Store
    from annotate_storage.model_versions import read_card

    store = Store.at(location)
    manifest = store.manifest()
    commands = {"Search and teach in your browser": ["serve"]}
    if manifest.default_model:
        if manifest.index:
            card = read_card(store, manifest.models[manifest.default_model])
            best = max(card.words, key=lambda word: word.average_precision or 0)
            commands["Search from here"] = ["search", best.keyword]
            sidecars = ["export", "--format", "xmp", "--dry-run"]
            commands["Preview the sidecars for your photo program"] = sidecars
        else:
            commands["Tag other photos"] = ["tag", "MORE_PHOTOS", "--out", "tags.jsonl"]
        commands["See which words need more examples"] = ["status"]
    say()
    say("Next:")
    width = max(map(len, commands))
    for why, own in commands.items():
        say(f"  {why:<{width}}  annotate {command_line(*own, '--store', location)}")


def suggest(*commands: Sequence[str]) -> None:
    """Print some `annotate` commands, each given as its arguments, under the heading "Next"."""
    say()
    say("Next:")
    for command in commands:
        say(f"  annotate {command_line(*command)}")
