"""A folder of photos as a source of images and keywords.

The setting `keywords_from` says where the keywords are: in the metadata of the images and their XMP
sidecars, in text files, or in the names of the subfolders.
"""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import ClassVar

from annotate_dask.io import files
from annotate_dask.keywords import distinct
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, XML_SUFFIX, Photo
from annotate_dask.sources.base import Listing, ListingOptions, SourceOfFiles, Spread
from annotate_dask.sources.datasets.layouts import DatasetLayouts
from annotate_dask.sources.datasets.splits import SplitFolders
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.folder_walk import (
    Folder,
    FolderReader,
    kind_of_file,
    read_folders,
    walk_folders,
)
from annotate_dask.sources.packed.source import dataset_in


class FolderSource(SourceOfFiles):
    """A source whose images are all the photos in a folder and its subfolders.

    Keywords come from the metadata of the images and their XMP sidecars, from text files, or from
    the names of the subfolders, as the setting `keywords_from` chooses. A dataset's own label
    files count as its images' metadata.
    """

    is_directory: ClassVar[bool] = True
    reads_keywords_from_images: ClassVar[bool] = True

    @staticmethod
    def recognises(path: str, *, is_directory: bool) -> bool:
        return is_directory

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        folder, keywords_from = self.path, options.keywords_from
        reader, spread = _Reader(folder, keywords_from), options.spread
        read: FolderReader = partial(reader.through, spread) if spread else reader
        walk = walk_folders(folder, read, exclusions, options.most_photos)
        entries, passed_over, unused = walk.entries(), walk.passed_over, Counter[str]()
        if walk.is_cut_short:
            return Listing(self, entries, is_cut_short=True)
        for one in walk.folders.values():
            unused.update(one.kinds)
        split_lists = {path for one in walk.folders.values() for path in one.split_lists}
        unused[TEXT_SUFFIX] -= sum(files.is_inside(path, folder) for path in split_lists)
        subfolders = {
            files.printable(prefix[:-1])
            for prefix, one in walk.folders.items()
            if any(one.runs.values())
        }
        if not passed_over and (packed := dataset_in(self.location, len(entries), +unused)):
            listing = packed.list_images(options, exclusions)
            unused.update(listing.ignored)
            unused.update(kind_of_file(entry.image) for entry in entries)
            others = {kind: n for kind, n in unused.items() if n > 0 and not packed.has_kind(kind)}
            return replace(listing, ignored=others)
        if splits := SplitFolders(subfolders):
            entries = Entries(_with_split(entry, splits, keywords_from) for entry in entries)
        reads_metadata = "metadata" in keywords_from
        return Listing(
            self, entries, passed_over=passed_over, reads_metadata=reads_metadata, ignored=+unused
        )


@dataclass(frozen=True)
class _Reader:
    """The `FolderReader` that makes an entry of each photo under `root`."""

    root: str
    keywords_from: Collection[str]

    def __call__(self, prefixes: Sequence[str]) -> Iterator[tuple[str, Folder]]:
        for prefix, folder in read_folders(self.root, prefixes, self._as_entries):
            yield prefix, folder._replace(split_lists=frozenset(self._layouts.split_lists))

    def through(self, spread: Spread, prefixes: Sequence[str]) -> Iterator[tuple[str, Folder]]:
        """Have workers read the folders.

        One that a worker finds closed or empty is read again here, as that worker may lack a mount.
        """
        for prefix, folder in spread(replace(self), prefixes):
            is_seen = folder.subfolders or folder.kinds
            yield from [(prefix, folder)] if is_seen else self([prefix])

    @cached_property
    def _layouts(self) -> DatasetLayouts:
        return DatasetLayouts()

    def _as_entries(
        self, photos: list[Photo], states: dict[str, files.FileState], unused: Counter[str]
    ) -> Entries:
        if self._layouts.is_mask(posixpath.join(self.root, photos[0].images[0])):
            return Entries()
        entries = [photo_entry(self.root, one, self.keywords_from, self._layouts) for one in photos]
        used = chain.from_iterable(map(_files_of, photos, entries))
        unused.subtract(Counter(map(kind_of_file, used)))
        return Entries((_with_states(one, states) for one in entries) if states else entries)


def photo_entry(
    folder: str, photo: Photo, keywords_from: Collection[str], layouts: DatasetLayouts
) -> Entry:
    """Return the `Entry` that lists a photo, whose paths are relative to `folder`."""
    prefix = posixpath.join(folder, "")
    urls = {name: files.to_url(prefix + name) for name in chain(*photo[:3])}
    image, path = files.printable(photo.images[0]), prefix + photo.images[0]
    holders, labels = list[str](), list[str]()
    if "txt" in keywords_from:
        labels += [urls[name] for name in photo.texts if name.lower().endswith(TEXT_SUFFIX)]
    if "txt" in keywords_from or ("metadata" in keywords_from and layouts.describes_yolo(folder)):
        labels += layouts.label_files(path, TEXT_SUFFIX)
    if "metadata" in keywords_from:
        holders += [urls[name] for name in photo.images + photo.sidecars]
        labels += [urls[name] for name in photo.texts if name.lower().endswith(XML_SUFFIX)]
        labels += layouts.label_files(path, XML_SUFFIX)
    return Entry(
        image,
        urls[photo.images[0]],
        keywords=distinct(image.split("/")[:-1]) if "folders" in keywords_from else (),
        keyword_files=(*holders, *labels),
        sidecars=tuple([urls[name] for name in photo.sidecars_of(photo.images[0])]),
        takeout=photo.takeout and files.to_url(prefix + photo.takeout),
        split=layouts.split_of(path, has_labels=bool(labels)),
        has_still=photo.has_still,
    )


def _with_states(entry: Entry, states: dict[str, files.FileState]) -> Entry:
    """Move the states of an entry's files from `states` into it."""
    urls = entry.url, *entry.keyword_files, *entry.sidecars, entry.takeout
    return entry._replace(listed=tuple((url, states.pop(url)) for url in urls if url in states))


def _files_of(photo: Photo, entry: Entry) -> Iterator[str]:
    """Yield the names of the files that belong to a listed photo, and so are not passed over."""
    yield from (*photo.images, *photo.sidecars, *filter(None, [photo.takeout]))
    yield from (
        url for url in entry.keyword_files if url.lower().endswith((TEXT_SUFFIX, XML_SUFFIX))
    )


def _with_split(entry: Entry, splits: SplitFolders, keywords_from: Collection[str]) -> Entry:
    """Give an entry the split that its folders name, whose name is then no keyword."""
    split, names = splits.parts_of(entry.image)
    keywords = distinct(names) if "folders" in keywords_from else ()
    return entry._replace(keywords=keywords, split=entry.split or split)
