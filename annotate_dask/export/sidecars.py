"""Writing results into XMP sidecars, and taking them out again. No image is ever written."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import pandas as pd

from annotate_dask.errors import UnreadableImage
from annotate_dask.export.merging import Merged, Offer, merge, withdraw
from annotate_dask.export.results import Result, Results
from annotate_dask.images import files
from annotate_dask.images.identity import picture_id
from annotate_dask.images.isolation import isolated
from annotate_dask.images.keyword_files import KeywordFile, KeywordReader
from annotate_dask.images.keywords import LEVEL_MARK, human_keywords, normalise
from annotate_dask.images.photos import XMP_SUFFIX, Photo, group_photos, has_raw_suffix, stem
from annotate_dask.images.tables import CONFIRMED, SUGGESTED
from annotate_dask.pipeline.labelling import keyed
from annotate_dask.pipeline.outputs import relative_names, replacing
from annotate_dask.pipeline.scanning import known_keyword_files
from annotate_storage.schema import FROM_LIST

Naming = Literal["auto", "short", "long"]
_NOTHING = Merged(None, [], [])


class Outcome(NamedTuple):
    """What became of one sidecar, or why a photo was skipped."""

    path: str
    action: Literal["created", "updated", "deleted", "unchanged", "skipped"]
    merged: Merged = _NOTHING
    reason: str = ""


@dataclass
class SidecarWriter:
    """`chosen` has the catalogue's files. With `out`, sidecars go into a tree of their own."""

    chosen: pd.DataFrame
    naming: Naming = "auto"
    out: str | None = None
    dry_run: bool = False
    _written: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._paths = set(map(files.to_path, self.chosen.url))
        self._names = relative_names(self.chosen.image.unique()) if self.out else {}
        self._photos = lru_cache(maxsize=64)(_photos_in)

    def write(self, results: Results) -> Iterator[Outcome]:
        offers = _Offers(results)
        for result in sorted(results, key=lambda result: posixpath.dirname(result.url)):
            try:
                photo = self._photo(result.url)
                offer = offers.make(result, photo)
            except UnreadableImage as error:
                yield Outcome(result.url, "skipped", reason=str(error))
                continue
            yield from self._change(result.image, photo, offer)

    def remove(self) -> Iterator[Outcome]:
        for url, image in sorted(zip(self.chosen.url, self.chosen.image, strict=True)):
            try:
                photo = self._photo(url)
            except UnreadableImage as error:
                yield Outcome(url, "skipped", reason=str(error))
                continue
            yield from self._change(image, photo, None)

    def _photo(self, url: str) -> Photo:
        """As its folder is now. A table may list a RAW file and its JPEG as two photos."""
        path = files.to_path(url)
        photo = self._photos(posixpath.dirname(path)).get(path)
        if photo is None:
            raise UnreadableImage("no such file, or its name is not an image's")
        own = tuple(image for image in photo.images if image == path or image not in self._paths)
        return photo._replace(images=own, owns_stem=photo.owns_stem and photo.images[-1] in own)

    def _change(self, image: str, photo: Photo, offer: Offer | None) -> Iterator[Outcome]:
        """Without an `offer`, all of ours is taken out."""
        for beside in _sidecar_paths(photo, self.naming):
            path = beside
            if self.out:
                folder = posixpath.dirname(self._names[image])
                path = posixpath.join(self.out, folder, posixpath.basename(beside))
            try:
                outcome = self._change_one(path, beside, offer)
            except UnreadableImage as error:
                outcome = Outcome(files.printable(path), "skipped", reason=str(error))
            if outcome:
                yield outcome

    def _change_one(self, path: str, beside: str, offer: Offer | None) -> Outcome | None:
        if path in self._written:
            raise UnreadableImage("two sources have this name: export each with --source")
        self._written.add(path)
        old = _read(path)
        if offer is not None:
            merged = isolated(merge, _read(beside) if old is None and self.out else old, offer)
        else:
            merged = _NOTHING if old is None else isolated(withdraw, old)
        name = files.printable(path)
        if merged.data == old:
            return None if old is None else Outcome(name, "unchanged", merged)
        if not self.dry_run:
            _save(path, merged.data)
        if old is None:
            return Outcome(name, "created", merged)
        return Outcome(name, "deleted" if merged.data is None else "updated", merged)


class _Offers:
    def __init__(self, results: Results) -> None:
        self._thesaurus, self._store = results.thesaurus, str(results.manifest.features)
        self._known = known_keyword_files(results.catalogue)
        given, decisions = results.catalogue.given, keyed(results.catalogue.decisions)
        self._decided = set(zip(decisions.picture, decisions.key, strict=True))
        self._given: dict[str, list[str]] = defaultdict(list)
        for picture, keyword in given[given.origin == FROM_LIST][["picture", "keyword"]].values:
            self._given[picture].append(keyword)

    def make(self, result: Result, photo: Photo) -> Offer:
        picture = result.place.picture
        is_touched = files.file_stamp(result.url) != result.stamp
        if is_touched and isolated(picture_id, files.read_bytes(result.url)) != picture:
            raise UnreadableImage("has changed since the last run")
        urls = map(files.to_url, (*photo.images, *photo.sidecars))
        then = [self._known.get(url, KeywordFile(url)) for url in urls]
        now = [KeywordReader().refresh(file) for file in then]
        # What the last run found in these files may have been deleted from them since.
        from_files = {normalise(keyword) for file in then for keyword in file.keywords}

        def with_origin(origin: str) -> Iterable[tuple[str, str]]:
            words = (keyword.keyword for keyword in result.keywords if keyword.origin == origin)
            return ((word, self._thesaurus.keyword(word)) for word in words)

        def store_of(word: str) -> str:
            return self._store if (picture, normalise(word)) in self._decided else "elsewhere"

        return Offer(
            suggested=[keyword for _, keyword in with_origin(SUGGESTED)],
            confirmed=[store_of(word) + LEVEL_MARK + k for word, k in with_origin(CONFIRMED)],
            listed=[k for k in self._given.get(picture, ()) if normalise(k) not in from_files],
            carried=human_keywords(keyword for file in now for keyword in file.keywords),
            rejected=result.rejected,
            store=self._store,
        )


def _photos_in(folder: str) -> dict[str, Photo]:
    """The photo of each image's path."""
    with files.file_errors():
        listing = files.filesystem(folder).ls(folder, detail=False, refresh=True)
    paths = (posixpath.join(folder, posixpath.basename(path)) for path in listing)
    return {image: photo for photo in group_photos(paths) for image in photo.images}


def _sidecar_paths(photo: Photo, naming: Naming) -> Iterator[str]:
    """Each image's sidecars that exist, and then the one that it lacks."""
    for image in photo.images:
        long = [path for path in photo.sidecars if stem(path).lower() == image.lower()]
        short = [path for path in photo.sidecars if stem(path) == stem(image)]
        may_be_short = photo.owns_stem and image == photo.images[-1]
        existing = long + short * may_be_short
        yield from existing
        wants_short = naming == "short" or (naming == "auto" and has_raw_suffix(image))
        if naming == "auto" and existing:
            continue
        if wants_short and may_be_short:
            yield from [] if short else [stem(image) + XMP_SUFFIX]
        elif not long and not (naming == "short" and photo.owns_stem):
            yield image + XMP_SUFFIX


def _read(path: str) -> bytes | None:
    with files.file_errors():
        exists = files.filesystem(path).exists(path)
    return files.read_bytes(files.to_url(path)) if exists else None


def _save(path: str, data: bytes | None) -> None:
    with files.file_errors():
        if data is None:
            files.filesystem(path).rm_file(path)
        elif files.is_remote(path):
            files.filesystem(path).pipe_file(path, data)
        else:
            with replacing(path) as file:
                file.write(data)
