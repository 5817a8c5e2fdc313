"""The `Source` protocol, which each kind of source follows, and the `Listing` that it gives.

To add a kind of source, write a class with this protocol and enter it in `registry.KINDS`.
"""

from __future__ import annotations

import math
import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annotate_dask.images.image_files import read_image_file
from annotate_dask.io import files
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.exclusions import Exclusions

#: What files without an index of their own were found to hold, by their url and stamp.
Indexes: TypeAlias = Mapping[tuple[str, str], bytes]
#: Has workers call a function on some of the given items each, and yields all that those yield.
Spread: TypeAlias = Callable[
    [Callable[[Sequence[Any]], Iterable[Any]], Sequence[Any]], Iterable[Any]
]


@dataclass(frozen=True)
class ListingOptions:
    """The settings that say how to read a source. `Settings` describes each of them.

    The last three fields are no settings. `known_indexes` gives the `Listing.indexes` that the
    store has kept. A source that can be listed piece by piece does so through any `spread`, and
    may cut its listing short after `most_photos`.
    """

    keywords_from: Collection[str] = ("metadata",)
    keyword_separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    image_folder: str | None = None
    moved_folders: Collection[tuple[str, str]] = ()
    known_indexes: Callable[[], Indexes] = dict
    spread: Spread | None = None
    most_photos: float = math.inf


class Source(Protocol):
    """A collection of images that a user names by one path or URL.

    Making a source reads nothing, so it can stand for one that is out of reach too. The methods
    that fetch an image are static, because a worker or a web page has only the image's url.
    """

    #: Whether the location is a directory, with the images' files in it.
    is_directory: ClassVar[bool]
    #: Whether the source's settings about keywords apply to the metadata in its images.
    reads_keywords_from_images: ClassVar[bool]
    #: How many images that are neighbours in the listing are best read together.
    images_per_read: ClassVar[int]
    #: The source's url, which is the same from any working directory.
    location: str

    def __init__(self, location: str) -> None: ...

    @staticmethod
    def recognises(path: str, *, is_directory: bool) -> bool:
        """Return whether the file or directory at `path` is a source of this kind."""

    @property
    def root(self) -> str:
        """The path of the folder at which relative paths and the patterns of `exclude` start."""

    def contains(self, url: str) -> bool:
        """Return whether the image at `url` belongs to the source just by lying within it."""

    def may_have_moved_to(self, other: Source) -> bool:
        """Return whether `other` could be this source after a move, given the same pictures."""

    def moved_to(self, location: str) -> Source:
        """Return the same kind of source at another location."""

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        """List the images, without opening any of them.

        The caller drops the entries that `exclusions` cover, so a source needs those only to save
        itself work. Raises `InputError`, without the source's name, if it cannot be listed.
        """

    @staticmethod
    def can_fetch(url: str) -> bool:
        """Return whether `url` has the form that `image_stamp` and `read_image` understand."""

    @staticmethod
    def image_stamp(url: str) -> str:
        """Return a text that is cheap to get, and that changes whenever the image's bytes do."""

    @staticmethod
    def read_image(url: str) -> bytes:
        """Return the bytes of an image file. Raises `UnreadableImage` if they cannot be had."""


@dataclass
class SourceOfFiles:
    """The part of `Source` that is the same for all kinds whose images are ordinary files."""

    is_directory: ClassVar[bool] = False
    images_per_read: ClassVar[int] = 1
    location: str

    @property
    def path(self) -> str:
        """The location as the file system knows it."""
        return files.to_path(self.location)

    @property
    def root(self) -> str:
        return self.path if self.is_directory else posixpath.dirname(self.path)

    def contains(self, url: str) -> bool:
        return files.is_inside(url, self.location)

    def may_have_moved_to(self, other: Source) -> bool:
        # A folder cannot stand in for a table, whose keywords do not travel with its images.
        return self.is_directory == other.is_directory

    def moved_to(self, location: str) -> Self:
        return replace(self, location=location)

    @staticmethod
    def can_fetch(url: str) -> bool:
        return True

    @staticmethod
    def image_stamp(url: str) -> str:
        return files.file_stamp(url)

    @staticmethod
    def read_image(url: str) -> bytes:
        return read_image_file(url)


@dataclass(frozen=True)
class Listing:
    """The images that a source had when it was listed.

    Attributes
    ----------
    source : what was listed.
    entries : one for each image.
    classes : the url of the file that names the values in the entries' masks, if they have masks.
    passed_over : the url of each subfolder that could not be listed, and the reason.
    reads_metadata : whether the keywords are those of the photos' own metadata, which often leave
        out words that apply.
    exclusions : the files and folders that the user wants left out.
    keyword_list : the synonyms and containers that the source states, as entries of a keyword list.
    out_of_reach : the folders, as they are in the images' names, that the source has photos in but
        cannot find. Unlike those in `passed_over`, they have no known url.
    ignored : how many files and folders are no part of any entry, by kind, such as ".pdf".
    indexes : what the store should keep, so that the next listing need not read as much.
    notices : what a run should tell the user about how the source was read.
    is_cut_short : whether these are only the first of the source's images.
    """

    source: Source
    entries: Entries
    classes: str | None = None
    passed_over: dict[str, str] = field(default_factory=dict)
    reads_metadata: bool = False
    exclusions: Exclusions = field(default_factory=Exclusions, compare=False)
    keyword_list: Sequence[str] = ()
    out_of_reach: frozenset[str] = frozenset()
    notices: tuple[str, ...] = ()
    indexes: Indexes = field(default_factory=dict, compare=False)
    ignored: Mapping[str, int] = field(default_factory=dict, compare=False)
    is_cut_short: bool = False

    @property
    def location(self) -> str:
        """The url of the source that was listed."""
        return self.source.location

    def is_passed_over(self, url: str) -> bool:
        """Return whether a file is in a folder that could not be listed, and may be there still."""
        folders = tuple(f"{files.to_path(folder)}/" for folder in self.passed_over)
        return files.to_path(url).startswith(folders)

    def has_keywords(self) -> NDArray[np.bool_]:
        """Return for each entry whether it has keywords, as far as they have been read."""
        return np.fromiter((bool(one.keywords or one.confirmed) for one in self.entries), bool)

    def only(self, chosen: NDArray[np.bool_]) -> Listing:
        """Return the listing with only the entries at which `chosen` is true."""
        return replace(self, entries=Entries(compress(self.entries, chosen)))

    @cached_property
    def has_unread_keywords(self) -> bool:
        """Whether some keywords are still in the images' files, from which a scan reads them."""
        return any(entry.keyword_files for entry in self.entries)
