"""Finding the files of a store's photos as they are now, which may differ from the last run."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import files
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.metadata.photo_groups import Photo, group_photos
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.keyword_files import KeywordFile, KeywordReader, stored_keyword_files


class PhotoFinder:
    """`urls` are all the chosen files: a table may list a RAW file and its JPEG as two photos."""

    def __init__(self, snapshot: Snapshot, urls: Iterable[str]) -> None:
        self.store = str(snapshot.manifest.id)
        self._sources, self._files = snapshot.sources, snapshot.catalogue.readable
        self._chosen = set(map(files.to_path, urls))
        self._last_run = stored_keyword_files(snapshot.catalogue)
        self._photos = lru_cache(maxsize=64)(_photos_in)

    def find(self, url: str, source: str) -> PhotoFiles:
        path = files.to_path(url)
        photo = self._photos(posixpath.dirname(path)).get(path)
        if photo is None:
            raise UnreadableImage("no such file, or its name is not an image's")
        own = tuple(image for image in photo.images if image == path or image not in self._chosen)
        photo = photo._replace(images=own, owns_stem=photo.owns_stem and photo.images[-1] in own)
        settings = self._sources[source].settings
        # A table's settings say nothing about its images.
        in_folder = url.startswith(self._sources[source].location)
        reader = KeywordReader(
            settings.get("keyword_separator") if in_folder else None, settings.get("encoding")
        )
        paths = (*photo.images, *photo.sidecars)
        metadata = {path: reader.refresh(self.at_last_run(path)).metadata for path in paths}
        return PhotoFiles(photo, metadata, self.store, reader)

    def reads_only_metadata(self, url: str) -> bool:
        """Whether no table, folder name or text file can have given this file a keyword."""
        sources = (self._sources[source] for source in self._sources_of[url])
        return all(
            url.startswith(source.location)
            and set(source.settings.get("keywords_from", ())) <= {"metadata"}
            for source in sources
        )

    @cached_property
    def _sources_of(self) -> dict[str, list[str]]:
        sources = defaultdict(list)
        for url, source in self._files[["url", "source"]].itertuples(index=False):
            sources[url].append(source)
        return sources

    def at_last_run(self, path: str) -> KeywordFile:
        url = files.to_url(path)
        return self._last_run.get(url, KeywordFile(url))


def _photos_in(folder: str) -> dict[str, Photo]:
    """The photo of each image's path."""
    with files.file_errors():
        listing = files.filesystem(folder).ls(folder, detail=False)
    paths = (posixpath.join(folder, posixpath.basename(path)) for path in listing)
    return {image: photo for photo in group_photos(paths) for image in photo.images}
