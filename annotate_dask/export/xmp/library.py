"""Writing a store's keywords into its photos' sidecars and image files, and removing them again."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from toolz import partition_all

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.export.output_paths import relative_names
from annotate_dask.export.results import Result, Results, chosen_files
from annotate_dask.export.xmp.offers import Offers
from annotate_dask.export.xmp.photo_finder import PhotoFinder
from annotate_dask.io import files
from annotate_dask.io.members import member_at
from annotate_dask.keywords import last_name
from annotate_dask.metadata.keywords_to_write import removal_offer
from annotate_dask.metadata.merge import Offer
from annotate_dask.metadata.outcomes import Outcome, skipped
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.metadata.sidecar_orientation import is_same_file
from annotate_dask.metadata.sidecars import ChangeCheck, Naming, SidecarWriter
from annotate_dask.metadata.write_into_photo import embed, restrict_backups
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.pictures import file_shows

#: How many photos one ExifTool process edits. It takes longer to start than to edit a photo, but a
#: whole batch has to be copied to a temporary folder.
PHOTOS_PER_BATCH = 32


class _Task(NamedTuple):
    url: str
    offer_for: Callable[[PhotoFiles], Offer]


@dataclass
class LibraryExport:
    """One export of keywords to the files of a store's photos, or one removal of them.

    Attributes
    ----------
    source : the one source whose photos are meant, or None for all.
    naming : whether a new sidecar is named like ``a.xmp`` (short) or ``a.jpg.xmp`` (long).
    out : a folder in which to write the sidecars, instead of beside the photos.
    embeds : whether the keywords are also written into the image files.
    forgets_refusals : whether to forget which suggestions people have deleted from the files.
    dry_run : whether to report the changes without making them.
    left_out : after `write`, how many suggestions were left out because someone had deleted them.
    check_change : is called before each change to a sidecar, and can refuse it.
    only : the urls of the only photos that `remove` is meant for.
    """

    snapshot: Snapshot
    source: str | None = None
    naming: Naming = "auto"
    out: str | None = None
    embeds: bool = False
    forgets_refusals: bool = False
    dry_run: bool = False
    left_out: int = 0
    check_change: ChangeCheck | None = None
    only: Sequence[str] | None = None

    def __post_init__(self) -> None:
        self._chosen = chosen_files(self.snapshot, self.source).set_index("url", drop=False)
        if len(self._chosen) and all(map(member_at, self._chosen.url)):
            raise InputError(
                "these images are packed in shards, and a shard takes no keywords: export a table, "
                "as with --format parquet"
            )
        self._finder = PhotoFinder(self.snapshot, self._chosen.url)
        self._names = relative_names(self._chosen.image.unique()) if self.out else {}
        self._sidecars = SidecarWriter(self.naming, self.dry_run, self.check_change)

    def write(self, results: Results) -> Iterator[Outcome]:
        """Write the keywords of `results`, and yield what became of each file.

        Files are written only as the iterator is consumed.
        """
        offers = Offers(results, self._finder)

        def offer_for(result: Result, found: PhotoFiles) -> Offer:
            _require_same_picture(result)
            return offers.make(result, found, heed_refusals=not self.forgets_refusals)

        yield from self._carry_out([_Task(one.url, partial(offer_for, one)) for one in results])
        self.left_out = sum(offers.left_out.values())

    def remove(self) -> Iterator[Outcome]:
        """Remove what exports wrote, except a person's answers, and yield each file's outcome."""
        offer_for = partial(removal_offer, heed_refusals=not self.forgets_refusals)
        urls = chosen_files(self.snapshot, self.source, self.only).url
        return self._carry_out([_Task(url, offer_for) for url in urls])

    def _carry_out(self, tasks: list[_Task]) -> Iterator[Outcome]:
        by_folder = sorted(tasks, key=lambda task: posixpath.dirname(task.url))
        for batch in partition_all(PHOTOS_PER_BATCH if self.embeds else 1, by_folder):
            offers = {}
            for url, offer_for in batch:
                try:
                    found = self._find(url)
                    offers[url] = found, offer_for(found)
                except UnreadableImage as error:
                    yield skipped(files.to_path(url), "sidecar", error)
            # Images are written first, so that our export never leaves a sidecar older than its
            # image.
            if self.embeds:
                yield from embed(offers.values(), dry_run=self.dry_run)
            for url, (found, offer) in offers.items():
                found = self._find(url).as_old_as(found) if self.embeds else found
                yield from self._sidecars.write(found, offer, self._folder_for(url))
                if not self.embeds:
                    yield from _outdated(found, offer)
                if not (self.dry_run or self.out):
                    yield from restrict_backups(found)

    def _find(self, url: str) -> PhotoFiles:
        return self._finder.find(url, self._chosen.source[url])

    def _folder_for(self, url: str) -> str | None:
        if self.out is None:
            return None
        return posixpath.join(self.out, posixpath.dirname(self._names[self._chosen.image[url]]))


def _require_same_picture(result: Result) -> None:
    if is_same_file(result.stamp, files.file_stamp(result.url)):
        return
    if not file_shows(result.url, result.place.picture):
        raise UnreadableImage("has changed since the last run")


def _outdated(found: PhotoFiles, offer: Offer) -> Iterator[Outcome]:
    """Yield an "outdated" outcome for each image file with keywords left from an earlier export.

    A keyword is left over if an export wrote it, and `offer`, the keywords to write now, lacks it.
    """
    for image in found.photo.images:
        own = found.of(image)
        copied = set(own.image.keywords) - set(own.in_image)
        ours = {*own.image.suggested, *map(last_name, copied)}
        if ours - set(map(last_name, [*offer.suggested, *offer.listed])):
            yield Outcome(files.printable(image), "image", "outdated")
