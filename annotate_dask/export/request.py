"""What the writer of an export format is given: the store, the options, and where to write."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import BinaryIO

from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.export.formats import Format
from annotate_dask.export.overwrite_guard import check_replaceable
from annotate_dask.export.results import Results, chosen_files
from annotate_dask.images.formats import has_video_suffix
from annotate_dask.io.output_folders import writing
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.schema import Skipped


@dataclass(frozen=True)
class ExportRequest:
    """One export, with the options of the command `export`.

    Attributes
    ----------
    out : the file or folder to write, or the empty string for standard output.
    say : takes each line that tells the user what was written or left out.
    image_url : what goes before each image's name in Label Studio's tasks.
    only : the urls of the only files to export, such as the hits of a search.
    notes : is filled with the sentences that say what the export lacks, which `say` gets too.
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
    notes: list[str] = field(default_factory=list)

    def write(self) -> None:
        """Carry out the export."""
        self.format.write(self)
        if self._n_videos_left_out:
            self.note(
                f"The format holds still images. Videos left out: {self._n_videos_left_out:,}."
            )
        if self.format.has_keywords and self.only is None:
            self._note_unreadable()

    def note(self, sentence: str) -> None:
        """Tell the user of something that the export lacks."""
        self.notes.append(sentence)
        self.say(sentence)

    def note_left_out(self, skipped: Sequence[Skipped], n_copies: int = 0) -> None:
        """Tell the user of the images that could not be read now, and of needless copies."""
        for file in skipped:
            self.say(f"Skipped {file.image}: {file.reason}")
        if skipped:
            self.note(
                f"The export lacks {len(skipped):,} of {count_images(len(self.photos))}, which "
                f"could not be read, such as {skipped[0].image}: {skipped[0].reason}"
            )
        if n_copies:
            self.note(f"Each picture is there once, which leaves out {count_images(n_copies)}.")

    def note_unplaced(self) -> None:
        """Tell the user of each exported word that has no suggested shapes, and what would help."""
        for sentence in self.results.unplaced.values():
            self.note(sentence)

    def _note_unreadable(self) -> None:
        files = self.snapshot.catalogue.files
        if self.source is not None:
            files = files[files.source == self.snapshot.sources.find(self.source)]
        if n := files.url[files.picture.isna()].nunique():
            self.note(
                f"The export lacks {count_images(n)} that the last run could not read. "
                "`annotate status` says why."
            )

    @cached_property
    def results(self) -> Results:
        """The keywords and shapes of each image."""
        return Results(
            self.snapshot,
            self.choice,
            model=self.model,
            source=self.source,
            only=self.photos if self._n_videos_left_out else self.only,
            progress=self.progress,
        )

    @cached_property
    def photos(self) -> list[str]:
        """The urls of the exported images, whose permissions limit who may read the output."""
        urls = [
            url for url in self._chosen if not (self.format.has_shapes and has_video_suffix(url))
        ]
        if self._chosen and not urls:
            raise InputError(
                f"--format {self.format.name} holds still images, and these are all videos"
            )
        return urls

    @cached_property
    def _chosen(self) -> list[str]:
        return chosen_files(self.snapshot, self.source, self.only).url.tolist()

    @property
    def _n_videos_left_out(self) -> int:
        return len(self._chosen) - len(self.photos) if self.format.has_shapes else 0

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
