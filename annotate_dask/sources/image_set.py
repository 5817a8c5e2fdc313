"""One image set of a Pascal VOC dataset as a source, such as ``ImageSets/Main/val.txt``."""

import posixpath
import re
from dataclasses import replace
from typing import ClassVar

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.metadata.photo_groups import stem
from annotate_dask.sources.base import Listing, ListingOptions, SourceOfFiles
from annotate_dask.sources.datasets.layouts import listed_images
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.folder import FolderSource

_IMAGE_SET = re.compile(r"(.*)/ImageSets/([^/]+/)?[^/]+\.(?i:txt)", re.DOTALL)


class ImageSetSource(SourceOfFiles):
    """The images that a list names, each read as it would be in the dataset's folder."""

    reads_keywords_from_images: ClassVar[bool] = True

    @staticmethod
    def recognises(path: str, *, is_directory: bool) -> bool:
        return not is_directory and bool(_IMAGE_SET.fullmatch(path))

    @property
    def root(self) -> str:
        return self.path.rpartition("/ImageSets/")[0] or "/"

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        names = dict.fromkeys(listed_images(self.path))
        dataset = FolderSource(files.to_url(self.root)).list_images(options, exclusions)
        found = {stem(entry.image.partition("/")[2]): entry for entry in dataset.entries}
        missing = [name for name in names if name not in found]
        if missing and not (exclusions or dataset.passed_over):
            folder = files.printable(posixpath.join(self.root, "JPEGImages"))
            raise InputError(f"it names {missing[0]!r}, but {folder} has no such image")
        entries = Entries(found[name] for name in names if name in found)
        return replace(dataset, source=self, entries=entries, ignored={})
