"""Packed datasets as sources: one file, a folder of such files, or a pattern of their names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from posixpath import basename, splitext
from typing import ClassVar

import numpy as np
import pandas as pd
from toolz import partition_all

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import files
from annotate_dask.io.members import PACK_SUFFIXES, file_holding, member_at
from annotate_dask.sources.base import Listing, ListingOptions, Source, SourceOfFiles
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.folder_walk import files_under
from annotate_dask.sources.packed.finding import fixed_folder, is_pattern, packs_at
from annotate_dask.sources.packed.labels import sample_entries
from annotate_dask.sources.packed.pack import Pack, Sample
from annotate_dask.sources.packed.parquet import ParquetPack
from annotate_dask.sources.packed.reader import reader_for
from annotate_dask.sources.packed.tar import TarPack
from annotate_dask.sources.tables.source import TableSource

#: How many packs are listed in parallel, which on a server is mostly waiting.
PACKS_AT_ONCE = 8
#: The labels of at least this many samples are read as one table, which settles what separates
#: their keywords. A larger dataset makes several such tables, so that its listing fits in memory.
SAMPLES_PER_TABLE = 50_000
#: A dataset's folder may have this many images of its own, such as the figures of its README.
MOST_LOOSE_IMAGES = 10
_NUMBERED = re.compile(r"(^|\D)0\d\d+(-of-\d+|\.|-\w{8})[^/]*$")


class PackedSource(SourceOfFiles):
    """The part of `Source` that is the same for all datasets whose images are within packs."""

    reads_keywords_from_images: ClassVar[bool] = False
    images_per_read: ClassVar[int] = 256
    pack: ClassVar[type[Pack]]

    @classmethod
    def recognises(cls, path: str, *, is_directory: bool) -> bool:
        return not is_directory and path.lower().endswith(cls.pack.suffixes)

    @classmethod
    def has_kind(cls, extension: str) -> bool:
        """Return whether this source's packs may have the extension, such as ".gz"."""
        return any(suffix.endswith(extension) for suffix in cls.pack.suffixes)

    @property
    def root(self) -> str:
        return fixed_folder(self.path) if is_pattern(self.path) else self.path

    def contains(self, url: str) -> bool:
        return files.is_inside(url, self.root)

    def may_have_moved_to(self, other: Source) -> bool:
        return isinstance(other, PackedSource)

    @classmethod
    def can_fetch(cls, url: str) -> bool:
        member = member_at(url)
        return member is not None and member.pack.lower().endswith(cls.pack.suffixes)

    @staticmethod
    def image_stamp(url: str) -> str:
        member = member_at(url)
        assert member is not None
        return reader_for(member).stamp(member)

    @staticmethod
    def read_image(url: str) -> bytes:
        member = member_at(url)
        assert member is not None
        return reader_for(member).read(member)

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        paths = [p for p in packs_at(self.path, self.pack.suffixes) if not exclusions.leave_out(p)]
        passed_over: dict[str, str] = {}
        parts, waiting, indexes, ignored = [], list[Sample](), {}, Counter[str]()
        for pack, samples in self._samples(paths, options, passed_over):
            wanted = [one for one in samples if not exclusions.leave_out(one.member.path)]
            waiting += wanted
            ignored += pack.ignored
            # The store must not learn the names and labels of excluded images.
            if pack.index and len(wanted) == len(samples):
                indexes[pack.url, pack.stamp] = pack.index
            if len(waiting) >= SAMPLES_PER_TABLE:
                parts.append(Entries(sample_entries(waiting, self.root, options)))
                waiting.clear()
        parts.append(Entries(sample_entries(waiting, self.root, options)))
        entries = Entries(self._with_distinct_names(Entries.concatenate(parts)))
        # An archive of photos, without labels of its own, is read like a folder of them.
        reads_metadata = "metadata" in options.keywords_from and not any(map(_has_labels, entries))
        if reads_metadata:
            entries = Entries(entry._replace(keyword_files=(entry.url,)) for entry in entries)
        return Listing(
            self,
            entries,
            passed_over=passed_over,
            reads_metadata=reads_metadata,
            ignored=ignored,
            indexes=indexes,
        )

    def _samples(
        self, paths: list[str], options: ListingOptions, passed_over: dict[str, str]
    ) -> Iterator[tuple[Pack, list[Sample]]]:
        """Yield each pack with its samples, and enter those that are unusable in `passed_over`."""
        known = options.known_indexes()

        def listed(path: str) -> tuple[Pack, list[Sample]]:
            pack = self.pack(files.to_url(path))
            pack.index = known.get((pack.url, pack.stamp))
            return pack, pack.samples(options)

        with ThreadPoolExecutor(PACKS_AT_ONCE) as threads:
            for some in partition_all(PACKS_AT_ONCE, paths):
                for path, listing in [(path, threads.submit(listed, path)) for path in some]:
                    try:
                        yield listing.result()
                    except UnreadableImage as error:
                        if path == self.path:
                            raise
                        passed_over[files.to_url(path)] = str(error)

    def _with_distinct_names(self, entries: Entries) -> Iterator[Entry]:
        """Put the pack's name before each image's name that repeats, or is only a row's number."""
        names = pd.Index(np.fromiter((hash(entry.image) for entry in entries), np.int64))
        marked = zip(entries, names.duplicated(keep=False), strict=True)
        for url, own in groupby(marked, lambda pair: file_holding(pair[0].url)):
            path, seen = files.to_path(url), Counter[str]()
            pack = path.removeprefix(f"{self.root}/") if path != self.root else basename(path)
            for entry, is_repeated in own:
                if not (is_repeated or entry.image.isdigit()):
                    yield entry
                    continue
                seen[entry.image] += 1
                stem, suffix = splitext(entry.image)
                number = f"-{seen[entry.image]}" * (seen[entry.image] > 1)
                yield entry._replace(image=f"{files.printable(pack)}/{stem}{number}{suffix}")


class TarSource(PackedSource):
    """The images in tar archives, such as the shards of a WebDataset."""

    pack = TarPack


class ParquetSource(PackedSource):
    """The images that Parquet files hold as bytes. A file that only names images is a table."""

    pack = ParquetPack

    @classmethod
    def recognises(cls, path: str, *, is_directory: bool) -> bool:
        if not super().recognises(path, is_directory=is_directory):
            return False
        if is_pattern(path) and not files.is_named(path):
            return True
        return ParquetPack(files.to_url(path)).holds_images()

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        if options.image_folder and files.is_there(self.location):  # Its rows name files after all.
            return TableSource(self.location).list_images(options, exclusions)
        return super().list_images(options, exclusions)


def dataset_in(folder: str, n_images: int, others: Collection[str]) -> PackedSource | None:
    """Return the packed dataset at the url `folder`, or None if that is a folder of photos.

    The folder has `n_images` images of its own, and other files with the extensions `others`. A few
    photos beside an archive are no dataset, unless the archive is numbered as shards are.
    """
    has_packs = any(kind.has_kind(one) for kind in (ParquetSource, TarSource) for one in others)
    if n_images > MOST_LOOSE_IMAGES or not has_packs:
        return None
    paths = [p for p in files_under(files.to_path(folder)) if p.lower().endswith(PACK_SUFFIXES)]
    if n_images and not any(_NUMBERED.search(basename(path)) for path in paths):
        return None
    # Parquet files often lie beside tar shards, with only their metadata.
    for kind in (ParquetSource, TarSource):
        for path in [path for path in paths if path.lower().endswith(kind.pack.suffixes)][:10]:
            with suppress(UnreadableImage):
                if kind.recognises(path, is_directory=False):
                    return kind(folder)
    return None


def _has_labels(entry: Entry) -> bool:
    return bool(entry.keywords or entry.confirmed or entry.zeros or entry.all_ticked)
