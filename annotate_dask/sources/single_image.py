"""One image or video file as a source, with the sidecars and text files beside it."""

import posixpath
from typing import ClassVar

from annotate_dask.images.formats import has_media_suffix
from annotate_dask.io import files
from annotate_dask.metadata.photo_groups import (
    TEXT_SUFFIX,
    XML_SUFFIX,
    XMP_SUFFIX,
    Photo,
    group_photos,
    stem,
    version_sidecar,
)
from annotate_dask.sources.base import Listing, ListingOptions, SourceOfFiles
from annotate_dask.sources.datasets.layouts import DatasetLayouts
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.folder import photo_entry

#: darktable numbers a photo's versions. The search for them ends after a gap longer than this.
_MOST_DELETED_VERSIONS = 8


class SingleImageSource(SourceOfFiles):
    """One photo, which is read as it would be in its folder."""

    reads_keywords_from_images: ClassVar[bool] = True

    @staticmethod
    def recognises(path: str, *, is_directory: bool) -> bool:
        return not is_directory and has_media_suffix(path)

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        name = posixpath.basename(self.path)
        folder = self.path.removesuffix(name)
        layouts = DatasetLayouts(lists_folders=False)
        entry = photo_entry(folder, _find_photo(folder, name), options.keywords_from, layouts)
        return Listing(self, Entries([entry]), reads_metadata="metadata" in options.keywords_from)


def _find_photo(folder: str, name: str) -> Photo:
    """Return an image with its sidecars and text files, by trying each name that they may have.

    The folder is not listed, because it may be very large.
    """

    def exists(other: str) -> bool:
        return bool(files.filesystem(folder).isfile(folder + other))

    suffixes = (XMP_SUFFIX, XMP_SUFFIX.upper(), TEXT_SUFFIX, XML_SUFFIX)
    possible = (base + suffix for base in (name, stem(name)) for suffix in suffixes)
    beside = list(filter(exists, possible))
    version = last = 0
    while (version := version + 1) <= last + _MOST_DELETED_VERSIONS + 1:
        if exists(sidecar := version_sidecar(name, version)) and not exists(stem(sidecar)):
            beside.append(sidecar)
            last = version
    return next(group_photos([name, *beside]))
