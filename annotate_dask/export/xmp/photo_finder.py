"""Finding the files of a store's photos as they are now, which may differ from the last run."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import files
from annotate_dask.io.members import member_at
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.metadata.photo_groups import Photo, group_photos
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.keyword_files import KeywordFile, KeywordReader, stored_keyword_files
from annotate_dask.sources.registry import stored_source


class PhotoFinder:
    """Finds the files of a store's photos, and reads the metadata of those that have changed.

    `urls` are all the images chosen for an export. They are needed because a table may list a RAW
    file and its JPEG as two photos.
    """

    def __init__(self, snapshot: Snapshot, urls: Iterable[str]) -> None:
        self.store = str(snapshot.manifest.id)
        self._sources, self._files = snapshot.sources, snapshot.catalogue.readable
        self._chosen = set(map(files.to_path, urls))
        self._last_run = stored_keyword_files(snapshot.catalogue)
        self._photos = lru_cache(maxsize=64)(photos_in)

    def find(self, url: str, source: str) -> PhotoFiles:
        """Return the files of the photo whose image is at `url` in the source with that id."""
        if member_at(url):
            raise UnreadableImage("is packed in a shard, which takes no keywords: export a table")
        path = files.to_path(url)
        photo = self._photos(posixpath.dirname(path)).get(path)
        if photo is None:
            raise UnreadableImage("no such file, or its name is not an image's")
        own = tuple(image for image in photo.images if image == path or image not in self._chosen)
        photo = photo._replace(images=own, owns_stem=photo.owns_stem and photo.images[-1] in own)
        settings = self._sources[source].settings
        separator = settings.get("keyword_separator") if self._reads_images(source, url) else None
        reader = KeywordReader(separator, settings.get("encoding"))
        paths = (*photo.images, *photo.sidecars)
        metadata = {path: reader.refresh(self.at_last_run(path)).metadata for path in paths}
        return PhotoFiles(photo, metadata, self.store, reader)

    def reads_only_metadata(self, url: str) -> bool:
        """Return whether no table, folder name or text file can have given this file a keyword."""
        return all(
            self._reads_images(source, url)
            and set(self._sources[source].settings.get("keywords_from", ())) <= {"metadata"}
            for source in self._sources_of[url]
        )

    def _reads_images(self, source: str, url: str) -> bool:
        return stored_source(self._sources[source].location, url).reads_keywords_from_images

    @cached_property
    def _sources_of(self) -> dict[str, list[str]]:
        sources = defaultdict(list)
        for url, source in self._files[["url", "source"]].itertuples(index=False):
            sources[url].append(source)
        return sources

    def at_last_run(self, path: str) -> KeywordFile:
        """Return a file's metadata as the last run read it, which is empty for a new file."""
        url = files.to_url(path)
        return self._last_run.get(url, KeywordFile(url))


def photos_in(folder: str) -> dict[str, Photo]:
    """Return the photos in a folder, by the path of each of their images."""
    with files.file_errors():
        listing = files.filesystem(folder).ls(folder, detail=False)
    paths = (posixpath.join(folder, posixpath.basename(path)) for path in listing)
    return {image: photo for photo in group_photos(paths) for image in photo.images}
