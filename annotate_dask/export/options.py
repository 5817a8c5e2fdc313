"""The options of `annotate export` and `Library.export`: checking them, and carrying them out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from annotate_dask.errors import InputError
from annotate_dask.export.formats import FORMAT_NAMES, FORMATS, XMP

if TYPE_CHECKING:
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.metadata.outcomes import Outcome
    from annotate_dask.metadata.sidecars import Naming
    from annotate_dask.models.calibration.suggestion_limits import Choice
    from annotate_dask.snapshot.snapshot import Snapshot


@dataclass
class ExportOptions:
    """An export in any format. Options that do not fit together raise `InputError` at once."""

    format: str
    choice: Choice
    out: str | None = None
    source: str | None = None
    query: str | None = None
    model: str | None = None
    image_url: str | None = None
    dry_run: bool = False
    remove: bool = False
    sidecar_names: str = "auto"
    embed: bool = False
    forget_refusals: bool = False

    def __post_init__(self) -> None:
        self.format = name = self.format.lower().replace("_", "-")
        if name not in FORMAT_NAMES:
            raise InputError(f"unknown format {name!r}: choose from {', '.join(FORMAT_NAMES)}")
        if name != XMP and (self.dry_run or self.remove or self.sidecar_names != "auto"):
            raise InputError("--dry-run, --remove and --sidecar-names are for --format xmp")
        if name != XMP and (self.embed or self.forget_refusals):
            raise InputError("--embed and --forget-refusals are for --format xmp")
        if self.embed and self.out:
            raise InputError("--embed changes the photos where they are: leave out --out")
        if name != XMP:
            limits = bool(self.choice.top or self.choice.precision)
            FORMATS[name].check(self.out, limits_keywords=limits, has_query=self.query is not None)
        if name != "label-studio" and self.image_url is not None:
            raise InputError("--image-url is for --format label-studio")
        if self.sidecar_names not in ("auto", "short", "long"):
            raise InputError(f"--sidecar-names {self.sidecar_names}: give auto, short or long")

    @property
    def has_suggestions(self) -> bool:
        """Whether the export holds the model's suggested keywords."""
        return not self.remove if self.format == XMP else FORMATS[self.format].has_keywords

    def carry_out(
        self, snapshot: Snapshot, progress: Progress, say: Callable[[str], None]
    ) -> Iterator[Outcome]:
        """Export while the result is iterated. It has what became of each of a library's files.

        `say` takes each line that tells the user what was written or left out.
        """
        # These are slow to import, and a mistake in the options should be reported at once.
        from annotate_dask.export.request import ExportRequest, count_images
        from annotate_dask.search.ranking import Ranking
        from annotate_dask.snapshot.collection import Collection

        only = None
        if self.query is not None:
            found = Ranking(Collection(snapshot), self.query)
            for line in (*found.query.hints, f"{count_images(found.count)} for {found.query}"):
                say(line)
            only = found.relevant_urls()
        if self.format == XMP:
            yield from self._to_library(snapshot, progress, say, only)
            return
        where = snapshot, FORMATS[self.format], self.out or "", progress, say
        ExportRequest(*where, self.choice, self.model, self.source, self.image_url, only).write()

    def _to_library(
        self,
        snapshot: Snapshot,
        progress: Progress,
        say: Callable[[str], None],
        only: list[str] | None,
    ) -> Iterator[Outcome]:
        from annotate_dask.export.output_paths import check_output_folder
        from annotate_dask.export.results import Results
        from annotate_dask.export.xmp.library import LibraryExport
        from annotate_dask.metadata.exiftool import find_exiftool

        if self.out:
            check_output_folder(self.out)
        if self.embed:
            find_exiftool()
        library = LibraryExport(
            snapshot,
            self.source,
            cast("Naming", self.sidecar_names),
            os.path.abspath(self.out) if self.out else None,
            self.embed,
            self.forget_refusals,
            self.dry_run,
            only=only,
        )
        if self.remove:
            yield from library.remove()
            return
        results = Results(
            snapshot,
            self.choice,
            model=self.model,
            source=self.source,
            only=only,
            progress=progress,
            bare_parents=False,
        )
        yield from library.write(results)
        if n := library.left_out:
            say(f"Left out {n:,} suggestion{'s' * (n != 1)} that someone had deleted.")
