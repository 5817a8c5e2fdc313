"""The `status` command, which gives an overview of a store."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import show, show_json, show_table
from annotate_dask.pipeline.summary import FAILED, GUESSED, count
from annotate_storage.progress import Step

WORDS_SHOWN = 30


def status(
    store: options.StoreLocation,
    words: Annotated[
        bool,
        Option(
            "--words",
            help="List every word. Otherwise, a long list is cut to the words that are learned "
            "least well.",
        ),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show the store's images, how well each word is learned, the last run, and skipped files."""
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_dask.snapshot.status import status as read_status

    facts = read_status(Snapshot.open(store))
    if as_json:
        show_json(facts)
        return
    show_table(_overview(facts), "<<")
    # Weakest first: those are the words that need more examples.
    listed = sorted(facts["words"], key=lambda word: word["average_precision"] or 0)
    if listed:
        show()
        shown = listed if words or len(listed) <= 2 * WORDS_SHOWN else listed[:WORDS_SHOWN]
        rows = (
            [w["keyword"], w["examples"], *map(summaries.quality, _figures(w)), _basis(w)]
            for w in shown
        )
        show_table([["Word", "Examples", "Quality", "Guessing", ""], *rows], "<>>><")
        if len(shown) < len(listed):
            show(f"… and {len(listed) - len(shown):,} better ones, which --words lists.")
        show(
            "Quality says how well a word is found in new photos, from 0 to 100 (its average "
            "precision). It needs examples from two different occasions."
        )
        if any(word["listing_rate"] is not None for word in listed):
            show("It is an estimate, which allows for the keywords that people leave out.")
    if unplaced := list(facts["unplaced"].values()):
        show()
        for sentence in unplaced if words else unplaced[:WORDS_SHOWN]:
            show(sentence)
    if facts["skipped"]:
        show()
        show_table([["Skipped", "Reason"], *(file.values() for file in facts["skipped"])], "<<")


def _overview(facts: dict[str, Any]) -> list[list[str]]:
    rows = [["Store", f"{facts['store']} ({facts['features'] or 'no'} features)"]]
    if facts["other_networks"]:
        rows.append(["Networks", ", ".join(facts["other_networks"])])
    if running := facts["running"]:
        step = Step(**running["progress"]) if running["progress"] else "Starting"
        rows.append(["Now", f"{step} (`annotate {running['command']}` on {running['host']})"])
    if facts["images"] or not running:
        # Until there is a model, and with it an index, search looks at all photos.
        searchable = facts["indexed" if facts["models"] else "images"]
        counts = "{images:,}; {labelled:,} with keywords".format(**facts)
        rows.append(["Photos", f"{counts}; {searchable:,} searchable"])
    rows += (
        ["Source", f"{source} ({count(n, 'photo')})"] for source, n in facts["sources"].items()
    )
    if (shapes := facts["shapes"])["count"]:
        where = (
            f"in {count(shapes['pictures'], 'picture')}; {shapes['drawn']:,} drawn or moved here"
        )
        rows.append(["Shapes", f"{shapes['count']:,} by people, {where}"])
    for name, model in facts["models"].items():
        default = ", the default" * (name == facts["default_model"])
        rows.append(
            ["Model", f"{model['version']} (quality {summaries.quality(model['map'])}{default})"]
        )
    if facts["models"]:
        wanted, basis = facts["precision"].values()
        rows.append(
            ["Suggestions", f"{wanted:.0%} should be right ({summaries.PRECISION_BASES[basis]})"]
        )
    if run := facts["last_run"]:
        done = f"{run['described']:,} analysed, {len(run['skipped']):,} skipped"
        when = f"{run['command']} at {run['started'][:19]} UTC"
        rows.append(["Last run", f"{when}: {run['error'] or done}"])
    if run := facts["last_failure"]:
        rows.append(["Failed", f"{run['command']} at {run['started'][:19]} UTC: {run['error']}"])
    return rows


def _figures(word: dict[str, Any]) -> tuple[float | None, float | None]:
    return word["average_precision"], word["chance"]


def _basis(word: dict[str, Any]) -> str:
    if not word["examples"]:
        return "language alone"
    if word["failed"] or word["taught"]:
        return FAILED if word["failed"] else "taught by single answers"
    if word["guessed"]:
        return GUESSED
    return "examples alone" if word["trust"] is not None and word["trust"] < 0.5 else ""
