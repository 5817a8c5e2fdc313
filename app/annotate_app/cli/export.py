"""The `export` command, which writes results for other programs."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

from annotate_app.cli import options as o
from annotate_app.cli.summaries import qualify_precision, suggest
from annotate_app.cli.terminal import say, show
from annotate_dask.errors import InputError
from annotate_dask.pipeline.summary import count

if TYPE_CHECKING:
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.export.results import Results
    from annotate_dask.metadata.outcomes import Outcome
    from annotate_dask.metadata.sidecars import Naming
    from annotate_dask.models.calibration.word_choice import Choice
    from annotate_dask.snapshot.snapshot import Snapshot

#: These cannot go to standard output.
NEEDING_OUT = {
    **dict.fromkeys(("yolo", "voc", "model"), "FOLDER"),
    **dict.fromkeys(("embeddings", "scores"), "FILE.parquet"),
}
FORMATS = ("xmp", "csv", "jsonl", "parquet", "coco", "coco-objects", "label-studio", *NEEDING_OUT)
_XMP = "Photo libraries"


def export(
    store: o.StoreLocation,
    name: Annotated[str, Option("--format", metavar="NAME", help=f"One of {', '.join(FORMATS)}.")],
    out: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="A file, in place of standard output. A folder for `xmp`, `yolo`, `voc`, `model`.",
        ),
    ] = None,
    source: Annotated[str | None, Option(help="Only the images of this source.")] = None,
    model: o.Model = None,
    top: Annotated[
        str | None, Option(metavar="N|all", help="Suggest each image's N likeliest words.")
    ] = None,
    precision: Annotated[
        float | None,
        Option(help="Suggest words of which this share is right. 0.8 unless `--top` is given."),
    ] = None,
    image_url: Annotated[
        str | None, Option(metavar="PREFIX", help="Where Label Studio finds the images.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the changes, and make none.", rich_help_panel=_XMP)
    ] = False,
    remove: Annotated[
        bool, Option("--remove", help="Take out all that exports added.", rich_help_panel=_XMP)
    ] = False,
    sidecar_names: Annotated[
        str,
        Option(
            metavar="auto|short|long",
            help="`short` is photo.xmp and `long` photo.jpg.xmp; `auto` is short for RAW files.",
            rich_help_panel=_XMP,
        ),
    ] = "auto",
    embed: Annotated[
        bool,
        Option(
            "--embed",
            help="Also write into the photos themselves, with ExifTool. Each gets a backup.",
            rich_help_panel=_XMP,
        ),
    ] = False,
    forget_refusals: Annotated[
        bool,
        Option(
            "--forget-refusals",
            help="Drop the record of the suggestions that were deleted in other programs.",
            rich_help_panel=_XMP,
        ),
    ] = False,
) -> None:
    """Write keywords, regions, vectors or the model. No image is changed without `--embed`."""
    name = name.lower().replace("_", "-")
    if name not in FORMATS:
        raise InputError(f"unknown format {name!r}: choose from {', '.join(FORMATS)}")
    if name != "xmp" and (dry_run or remove or sidecar_names != "auto"):
        raise InputError("--dry-run, --remove and --sidecar-names are for --format xmp")
    if name != "xmp" and (embed or forget_refusals):
        raise InputError("--embed and --forget-refusals are for --format xmp")
    if embed and out:
        raise InputError("--embed changes the photos where they are: leave out --out")
    if name in NEEDING_OUT and not out:
        raise InputError(f"--format {name} needs --out {NEEDING_OUT[name]}")
    if name in ("model", "embeddings", "scores") and (top or precision):
        raise InputError(f"--top and --precision choose keywords, which --format {name} has not")
    if name != "label-studio" and image_url is not None:
        raise InputError("--image-url is for --format label-studio")
    if sidecar_names not in ("auto", "short", "long"):
        raise InputError(f"--sidecar-names {sidecar_names}: give auto, short or long")

    from annotate_dask.cluster.display import StandardError
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.export.output_paths import check_output_folder
    from annotate_dask.export.xmp.library import LibraryExport
    from annotate_dask.metadata.exiftool import find_exiftool
    from annotate_dask.models.calibration.word_choice import Choice
    from annotate_dask.snapshot.snapshot import Snapshot

    choice, progress = Choice.parse(top, precision), Progress(StandardError())
    with Snapshot.reading(store, "export") as opened:
        if name != "xmp":
            write_export(opened, name, out, choice, progress, model, source, image_url)
            return
        if out:
            check_output_folder(out)
        if embed:
            find_exiftool()
        naming, folder = cast("Naming", sidecar_names), os.path.abspath(out) if out else None
        library = LibraryExport(opened, source, naming, folder, embed, forget_refusals, dry_run)
        if remove:
            outcomes = library.remove()
        else:
            outcomes = library.write(_results(opened, name, choice, progress, model, source))
        _report(outcomes, dry_run=dry_run)
        if library.left_out:
            say(f"Left out {count(library.left_out, 'suggestion')} that someone had deleted.")


def write_export(
    snapshot: Snapshot,
    name: str,
    out: str | None,
    choice: Choice,
    progress: Progress,
    model: str | None = None,
    source: str | None = None,
    image_url: str | None = None,
) -> None:
    """Write any format but `xmp` to `out`, or else to standard output, and say what was written."""
    from annotate_dask.export import formats

    results = partial(_results, snapshot, name, choice, progress, model, source)
    if out and name in NEEDING_OUT:
        _export_to(out, name, snapshot, model, source, results)
        return
    found, steps = results(), []
    if name == "label-studio":
        steps = formats.export_tasks(found, out or sys.stdout.buffer, image_url)
    else:
        formats.export(found, name, out or sys.stdout.buffer)
    if out:
        say(f"Wrote {count(len(found), 'image')} to {out}")
    for step in steps:
        say(step)


def _results(
    snapshot: Snapshot,
    name: str,
    choice: Choice,
    progress: Progress,
    model: str | None,
    source: str | None,
) -> Results:
    from annotate_dask.export.results import Results

    if snapshot.default_model and not (choice.top or model):
        qualify_precision(snapshot)
    return Results(
        snapshot, choice, model=model, source=source, progress=progress, bare_parents=name != "xmp"
    )


def _export_to(
    out: str,
    name: str,
    snapshot: Snapshot,
    model: str | None,
    source: str | None,
    results: Callable[[], Results],
) -> None:
    from annotate_dask.export import datasets, formats
    from annotate_dask.export import model as model_alone

    if name == "model":
        model_alone.write_model(snapshot, snapshot.model(model), out)
        say(f"The model is in {out}")
        suggest(["tag", "PHOTOS", "--store", out])
    elif name in datasets.LAYOUTS:
        n_written, skipped = datasets.write_dataset(results(), name, out)
        for file in skipped:
            say(f"Skipped {file.image}: {file.reason}")
        say(f"Wrote {count(n_written, 'image')} with their boxes to {out}")
    else:
        formats.export_arrays(snapshot, name, out, model, source)
        say(f"The {name} are in {out}")


def _report(outcomes: Iterable[Outcome], *, dry_run: bool) -> None:
    actions: dict[str, Counter[str]] = {"image": Counter(), "sidecar": Counter()}
    for path, holder, action, added, removed, reason in outcomes:
        actions[holder][action] += 1
        if action == "skipped":
            say(f"Skipped {path}: {reason}")
        elif dry_run and action not in ("unchanged", "outdated"):
            changes = [*(f"+{k}" for k in added), *(f"-{k}" for k in removed)]
            show(f"{action.removesuffix('d')} {path}  {', '.join(changes)}".rstrip())
    images, sidecars = actions["image"], actions["sidecar"]
    outdated = images.pop("outdated", 0)
    if {*images, *sidecars} == {"skipped"}:
        raise InputError("no sidecar could be written")

    def counts(done: Counter[str]) -> str:
        listed = ", ".join(f"{n:,} {action}" for action, n in sorted(done.items()))
        return f"{' that would be' * dry_run}: {listed or 'none'}."

    if images:
        say(f"Photos{counts(images)}")
    if images["updated"] and not dry_run:
        say("Each has a backup beside it, whose name ends in _original.")
    say(f"Sidecars{counts(sidecars)}")
    if outdated:
        say(f"Earlier suggestions are still within {count(outdated, 'photo')}: add --embed.")
