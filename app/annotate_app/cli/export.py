"""The `export` command, which writes results for other programs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import Option

from annotate_app.cli import options
from annotate_app.cli.summaries import note_unmeasured_precision, suggest
from annotate_app.cli.terminal import say, show
from annotate_dask.errors import InputError
from annotate_dask.export.formats import FOLDER_FORMATS, FORMAT_NAMES, XMP
from annotate_dask.pipeline.summary import count

if TYPE_CHECKING:
    from annotate_dask.metadata.outcomes import Outcome

_FOLDERS = ", ".join(f"`{name}`" for name in (XMP, *FOLDER_FORMATS))
_PANEL = "Photo libraries"


def export(
    store: options.StoreLocation,
    name: Annotated[
        str,
        Option(
            "--format",
            metavar="NAME",
            help="The format to write. `xmp` writes sidecars, the small files beside photos "
            "from which photo programs read keywords. The choices are "
            f"{', '.join(FORMAT_NAMES)}.",
        ),
    ],
    out: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="The file to write, instead of printing the export. For the formats "
            f"{_FOLDERS}, give a folder. Without this option, `xmp` writes beside the "
            "photos.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        Option(
            help="Export only the images from this folder or table. `annotate sources` lists "
            "those that the store has."
        ),
    ] = None,
    query: Annotated[
        str | None,
        Option(
            help="Export only the images that match this search well. It is written as for "
            "`annotate search`."
        ),
    ] = None,
    model: options.Model = None,
    top: options.Top = None,
    precision: options.Precision = None,
    image_url: Annotated[
        str | None,
        Option(
            metavar="PREFIX",
            help="For `--format label-studio`: the start of the address at which Label Studio "
            "finds the images. It is put before each image's name.",
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="For `--format xmp`: list what would change, without changing any file.",
            rich_help_panel=_PANEL,
        ),
    ] = False,
    remove: Annotated[
        bool,
        Option(
            "--remove",
            help="For `--format xmp`: remove what earlier exports added. The words that you "
            "confirmed stay, and so does the record of the suggestions that you refused.",
            rich_help_panel=_PANEL,
        ),
    ] = False,
    sidecar_names: Annotated[
        str,
        Option(
            metavar="auto|short|long",
            help="For `--format xmp`: how new sidecars are named. `short` gives photo.xmp, and "
            "`long` gives photo.jpg.xmp. `auto` gives short names to RAW files, and long "
            "names to the others.",
            rich_help_panel=_PANEL,
        ),
    ] = "auto",
    embed: Annotated[
        bool,
        Option(
            "--embed",
            help="For `--format xmp`: also write the keywords into the photo files themselves. "
            "This needs the program ExifTool. A backup is kept beside each changed photo.",
            rich_help_panel=_PANEL,
        ),
    ] = False,
    forget_refusals: Annotated[
        bool,
        Option(
            "--forget-refusals",
            help="For `--format xmp`: forget which suggestions you deleted in your photo "
            "program, so that they can be suggested again.",
            rich_help_panel=_PANEL,
        ),
    ] = False,
) -> None:
    """Write keywords and other results in a format that other programs can read.

    Depending on the format, an export holds keywords, the regions where words are seen, numbers
    that describe each picture, or the trained model. Your image files are changed only if you give
    `--embed`.
    """
    from annotate_dask.export.options import ExportOptions
    from annotate_dask.models.calibration.suggestion_limits import Choice

    choice = Choice.parse(top, precision)
    for_sidecars = dry_run, remove, sidecar_names, embed, forget_refusals
    asked = ExportOptions(name, choice, out, source, query, model, image_url, *for_sidecars)

    from annotate_dask.cluster.display import StandardError
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.snapshot.snapshot import Snapshot

    with Snapshot.reading(store, "export") as opened:
        if asked.has_suggestions and opened.default_model and not (choice.top or model):
            note_unmeasured_precision(opened)
        outcomes = asked.carry_out(opened, Progress(StandardError()), say)
        if asked.format == XMP:
            _report(outcomes, dry_run=dry_run)
        else:
            list(outcomes)
    if asked.format == "model" and out:
        suggest(["tag", "PHOTOS", "--store", out])


def _report(outcomes: Iterable[Outcome], *, dry_run: bool) -> None:
    """Say what an XMP export changed, or would change."""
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
