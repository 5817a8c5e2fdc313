"""The kinds of source, and the choice among them for a location or for an image's url."""

from collections.abc import Sequence

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.io import files
from annotate_dask.io.members import member_at
from annotate_dask.sources.base import Source
from annotate_dask.sources.catalogues.source import CatalogueSource
from annotate_dask.sources.folder import FolderSource
from annotate_dask.sources.image_set import ImageSetSource
from annotate_dask.sources.packed.finding import is_pattern
from annotate_dask.sources.packed.reader import reading_together as reading_together
from annotate_dask.sources.packed.source import ParquetSource, TarSource
from annotate_dask.sources.single_image import SingleImageSource
from annotate_dask.sources.tables.source import TableSource

#: The first kind that recognises a location, or that can fetch a url, gets it. Tables come last,
#: because they take every other file, and name the formats that can be read.
KINDS: tuple[type[Source], ...] = (
    TarSource,
    ParquetSource,
    FolderSource,
    SingleImageSource,
    CatalogueSource,
    ImageSetSource,
    TableSource,
)


def source_at(location: str) -> Source:
    """Return the source that is at the url `location` now. Raises `InputError` if nothing is."""
    if is_pattern(files.to_path(location)) and not files.is_named(location):
        return _source(location, KINDS, is_directory=False)
    try:
        info = files.filesystem(location).info(files.to_path(location))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError("no such file or folder") from None
    return _source(location, KINDS, is_directory=info["type"] == "directory")


def stored_source(location: str, image_url: str) -> Source:
    """Return a store's source, given the url of any of its images. It may be out of reach."""
    if member_at(image_url):
        return _fetcher(image_url)(location)
    # Only its content tells a packed Parquet file from a table, so that kind must not be asked.
    kinds = [kind for kind in KINDS if kind.can_fetch(image_url)]
    return _source(location, kinds, is_directory=files.is_inside(image_url, location))


def image_stamp(url: str) -> str:
    """Return the change stamp of any source's image. While it stays the same, so does the image."""
    return _fetcher(url).image_stamp(url)


def read_image(url: str) -> bytes:
    """Return the bytes of any source's image. Raises `UnreadableImage` if they cannot be had."""
    return _fetcher(url).read_image(url)


def has_image(url: str) -> bool:
    """Return whether some source's image can be found at `url` now."""
    try:
        return bool(image_stamp(url))
    except UnreadableImage:
        return False


def _source(location: str, kinds: Sequence[type[Source]], *, is_directory: bool) -> Source:
    path = files.to_path(location)
    kind = next(kind for kind in kinds if kind.recognises(path, is_directory=is_directory))
    return kind(location)


def _fetcher(url: str) -> type[Source]:
    return next(kind for kind in KINDS if kind.can_fetch(url))
