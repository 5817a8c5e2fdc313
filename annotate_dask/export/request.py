"""What the writer of an export format is given: the store, the options, and where to write."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import BinaryIO

from annotate_dask.cluster.progress import Progress
from annotate_dask.export.formats import Format
from annotate_dask.export.overwrite_guard import check_replaceable
from annotate_dask.export.results import Results, chosen_files
from annotate_dask.io.output_folders import writing
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.snapshot.snapshot import Snapshot


@dataclass(frozen=True)
class ExportRequest:
    """One export, with the options of the command `export`.

    Attributes
    ----------
    out : the file or folder to write, or the empty string for standard output.
    say : takes each line that tells the user what was written or left out.
    image_url : what goes before each image's name in Label Studio's tasks.
    only : the urls of the only files to export, such as the hits of a search.
    """

    snapshot: Snapshot
    format: Format
    out: str
    progress: Progress
    say: Callable[[str], None]
    choice: Choice = field(default_factory=Choice)
    model: str | None = None
    source: str | None = None
    image_url: str | None = None
    only: Sequence[str] | None = None

    def write(self) -> None:
        """Carry out the export."""
        self.format.write(self)

    @cached_property
    def results(self) -> Results:
        """The keywords and shapes of each image."""
        return Results(
            self.snapshot,
            self.choice,
            model=self.model,
            source=self.source,
            only=self.only,
            progress=self.progress,
        )

    @cached_property
    def photos(self) -> list[str]:
        """The urls of the exported images, whose permissions limit who may read the output."""
        return chosen_files(self.snapshot, self.source, self.only).url.tolist()

    @contextmanager
    def open_file(self) -> Iterator[BinaryIO]:
        """Open the output of a format that is one file. The file appears whole or not at all.

        Raises `InputError` if it would replace a source, or any file that we did not write.
        """
        if not self.out:
            yield sys.stdout.buffer
            return
        assert self.format.suffix
        check_replaceable(self.out, self.format.suffix, sources=self.snapshot.sources.locations)
        with writing(self.out, self.photos) as file:
            yield file

    @contextmanager
    def writing_results(self) -> Iterator[tuple[Results, BinaryIO]]:
        """Yield the results and the open output file, and then say how many images were written."""
        results = self.results
        with self.open_file() as file:
            yield results, file
        if self.out:
            self.say(f"Wrote {count_images(len(results))} to {self.out}")


def count_images(n: int) -> str:
    """Return "1 image" or "1,200 images"."""
    return f"{n:,} image{'s' * (n != 1)}"
