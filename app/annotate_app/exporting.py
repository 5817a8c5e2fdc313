"""The command that writes results for other programs."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

from annotate_app import options as o
from annotate_app.terminal import count, say, show
from annotate_dask.errors import InputError

if TYPE_CHECKING:
    from annotate_dask.export.sidecars import Naming, Outcome

FORMATS = ("xmp", "csv", "jsonl", "parquet", "coco", "label-studio")
_XMP = "Sidecars"


def export(
    store: o.StoreLocation,
    name: Annotated[str, Option("--format", metavar="NAME", help=f"One of {', '.join(FORMATS)}.")],
    out: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="A file, in place of standard output. For `xmp`, a folder to put the sidecars in.",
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
) -> None:
    """Write keywords and regions for other programs. No image is ever changed."""
    name = name.lower().replace("_", "-").replace("labelstudio", "label-studio")
    if name not in FORMATS:
        raise InputError(f"unknown format {name!r}: choose from {', '.join(FORMATS)}")
    if name != "xmp" and (dry_run or remove or sidecar_names != "auto"):
        raise InputError("--dry-run, --remove and --sidecar-names are for --format xmp")
    if name != "label-studio" and image_url is not None:
        raise InputError("--image-url is for --format label-studio")
    if sidecar_names not in ("auto", "short", "long"):
        raise InputError(f"--sidecar-names {sidecar_names}: give auto, short or long")

    from annotate_dask.choice import Choice
    from annotate_dask.export import formats
    from annotate_dask.export.results import Results, chosen_files
    from annotate_dask.export.sidecars import SidecarWriter
    from annotate_dask.pipeline.outputs import check_output_folder
    from annotate_dask.progress import Progress
    from annotate_storage import Store
    from annotate_storage.catalogue import Catalogue

    opened, choice = Store.open(store), Choice.parse(top, precision)

    def results() -> Results:
        return Results(opened, choice, model=model, source=source, progress=Progress())

    if name == "xmp":
        if out:
            check_output_folder(out)
        chosen = chosen_files(Catalogue.read(opened, opened.manifest()), source)
        naming = cast("Naming", sidecar_names)
        writer = SidecarWriter(chosen, naming, out and os.path.abspath(out), dry_run)
        _report(writer.remove() if remove else writer.write(results()), dry_run=dry_run)
        return
    found = results()
    written = formats.export(found, name, out or sys.stdout.buffer, image_url=image_url)
    if written:
        say(f"Wrote {count(len(found), 'image')} to {' and '.join(written)}")


def _report(outcomes: Iterable[Outcome], *, dry_run: bool) -> None:
    actions: Counter[str] = Counter()
    declined = 0
    for path, action, merged, reason in outcomes:
        actions[action] += 1
        declined += merged.declined
        if action == "skipped":
            say(f"Skipped {path}: {reason}")
        elif dry_run and action != "unchanged":
            changes = [*(f"+{k}" for k in merged.added), *(f"-{k}" for k in merged.removed)]
            show(f"{action.removesuffix('d')} {path}  {', '.join(changes)}".rstrip())
    if set(actions) == {"skipped"}:
        raise InputError("no sidecar could be written")
    counts = ", ".join(f"{n:,} {action}" for action, n in sorted(actions.items())) or "none"
    say(f"Sidecars{' that would be' * dry_run}: {counts}.")
    if declined:
        say(f"Left out {count(declined, 'suggestion')} that someone had deleted from a sidecar.")
