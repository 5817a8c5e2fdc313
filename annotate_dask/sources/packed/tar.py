"""Tar archives in WebDataset's layout, in which the files of one sample share their name.

``0042.jpg``, ``0042.cls`` and ``0042.json`` are one sample. The format is described at
https://github.com/webdataset/webdataset.
"""

from __future__ import annotations

import gzip
import json
import posixpath
import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.images.formats import has_image_suffix
from annotate_dask.io.isolation import isolated
from annotate_dask.io.members import TAR_SUFFIXES, Member
from annotate_dask.io.text import decode_text
from annotate_dask.metadata.read import sidecar_metadata
from annotate_dask.sources.base import ListingOptions
from annotate_dask.sources.caption_tags import listed_keywords
from annotate_dask.sources.folder_walk import kind_of_file
from annotate_dask.sources.packed.pack import Pack, Sample, inner_name

#: The most bytes that a file of labels may have.
LONGEST_LABELS = 16 << 20
#: How much is fetched at once from a server, where a request costs more than its bytes do, and from
#: a disk while looking for the next header.
_FROM_A_SERVER, _FROM_A_DISK = 16 << 20, 16 << 10
#: The extensions of the files that say something of a sample's image.
_LABELS = re.compile(r"json|xmp|txt|text|caption|cls|class(es)?|labels?|keywords|tags|group|split")
#: The names of images that only go with another one, as in ``0042.mask.png``.
_COMPANION = re.compile(r"\.(mask|seg\w*|depth|labels?|annotation|edges?)\.\w+$", re.IGNORECASE)


class ArchivedFile(NamedTuple):
    """A file in an archive. Only a file of labels has its `content` here, as Latin-1 text."""

    name: str
    start: int
    size: int
    content: str | None


class TarPack(Pack):
    """A tar archive, which may be compressed with gzip."""

    suffixes = TAR_SUFFIXES
    description = "a tar archive"
    damage = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile)

    def samples(self, options: ListingOptions) -> list[Sample]:
        self.index = self.index or zlib.compress(json.dumps(self._contents()).encode(), 1)
        files = list(map(ArchivedFile._make, json.loads(zlib.decompress(self.index))))
        grouped = _grouped(files)
        used = {one.name for image, labels in grouped for one in (image, *labels)}
        self.ignored.update(kind_of_file(one.name) for one in files if one.name not in used)
        return [
            Sample(Member(self.url, *image[:3]), _fields(labels, options))
            for image, labels in grouped
        ]

    def _contents(self) -> list[ArchivedFile]:
        """List the archive's files. It has no index, so this goes through all of it."""
        found, by_name = [], dict[str, ArchivedFile]()
        with self._uncompressed(_FROM_A_DISK) as file, tarfile.TarFile(fileobj=file) as archive:
            for one in archive:
                name = inner_name(one.name)
                if one.islnk() and (target := by_name.get(inner_name(one.linkname))):
                    found.append(target._replace(name=name))
                elif one.isreg() and not one.issparse() and not _is_hidden(name):
                    content = _content(file, one) if _LABELS.fullmatch(_extension(name)) else None
                    by_name[name] = ArchivedFile(name, one.offset_data, one.size, content)
                    found.append(by_name[name])
            # Python's reader takes a damaged or missing header for the end of the archive.
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError(f"it breaks off after {len(found):,} files")
        return found

    def size_of(self, member: Member) -> int:
        return member.size or 0

    def read(self, members: Sequence[Member]) -> list[bytes]:
        images = []
        with self._uncompressed(0, members[-1].start + self.size_of(members[-1])) as file:
            for member in members:
                file.seek(member.start)
                images.append(file.read(member.size))
        return images

    @contextmanager
    def _uncompressed(self, from_a_disk: int, stop: int | None = None) -> Iterator[Any]:
        if self.url.lower().endswith(".tar"):
            with self.opened(_FROM_A_SERVER if self.is_remote else from_a_disk, stop) as file:
                yield file
        else:
            with self.opened(_FROM_A_SERVER) as file, gzip.GzipFile(fileobj=file) as plain:
                yield plain


def _content(file: Any, one: tarfile.TarInfo) -> str:
    if one.size > LONGEST_LABELS:
        raise UnreadableImage(f"{inner_name(one.name)} has over {LONGEST_LABELS >> 20} MiB")
    file.seek(one.offset_data)
    return str(file.read(one.size), "latin-1")


def _grouped(files: list[ArchivedFile]) -> list[tuple[ArchivedFile, list[ArchivedFile]]]:
    """List each sample's image and its files of labels."""
    by_name: dict[str, list[ArchivedFile]] = defaultdict(list)
    for one in files:
        by_name[one.name].append(one)
    images = _main_images([name for name in by_name if _is_image(name)])
    owners, labels = {*images, *map(_stem, images)}, defaultdict(list)
    for name, versions in by_name.items():
        if versions[0].content is not None:
            # Outside WebDataset, names have dots of their own, as in "a.rf.1.jpg" and "a.rf.1.txt".
            labels[_stem(name) if _stem(name) in owners else _key(name)].append(versions)
    samples = []
    for name in images:
        own = [v for owner in dict.fromkeys([_key(name), _stem(name), name]) for v in labels[owner]]
        # Shards that were joined repeat their names. Otherwise a repeat is an update.
        for turn, image in enumerate(by_name[name]):
            samples.append((image, [v[turn if len(v) == len(by_name[name]) else -1] for v in own]))
    return sorted(samples, key=lambda sample: sample[0].start)


def _main_images(names: list[str]) -> list[str]:
    """Leave out masks and the like, which include a PNG file beside another image of its name."""
    photos = {_stem(name) for name in names if _extension(name) != "png"}
    main = [
        name
        for name in names
        if not _COMPANION.search(name) and not (_extension(name) == "png" and _stem(name) in photos)
    ]
    return main or names


def _fields(labels: list[ArchivedFile], options: ListingOptions) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for one in labels:
        try:
            data = str(one.content).encode("latin-1")
            fields |= _fields_in(_extension(one.name), data, options)
        except (ValueError, RecursionError) as error:
            reason = error if isinstance(error, InputError) else f"not JSON ({error})"
            raise UnreadableImage(f"{one.name}: {reason}") from error
    return fields


def _fields_in(extension: str, data: bytes, options: ListingOptions) -> dict[str, Any]:
    """Return what one file of labels says, by the names that a table's columns would have."""
    separator = options.keyword_separator
    if extension == "xmp":
        return {"keywords": list(isolated(sidecar_metadata, data, separator).keywords)}
    text = decode_text(data, options.encoding).strip()
    if extension == "json":
        content = json.loads(text or "{}")
        return content if isinstance(content, dict) else {"labels": content}
    if extension in ("txt", "text"):
        is_a_list = "txt" in options.keywords_from
        return {"keywords": listed_keywords(text, separator)} if is_a_list else {"caption": text}
    if extension in ("caption", "group", "split"):
        return {extension: text}
    are_numbers = re.fullmatch(r"-?\d{1,9}([\s,]+\d{1,9})*", text)
    value = list(map(int, re.findall(r"-?\d+", text))) if are_numbers else text
    return {"class" if extension == "cls" else extension: value}


def _is_hidden(name: str) -> bool:
    """Return whether a file is hidden, or is WebDataset's or macOS's own, as in ``__MACOSX``."""
    parts = name.split("/")
    return any(part[:1] in "." or re.fullmatch("__.*__|__MACOSX", part) for part in parts)


def _is_image(name: str) -> bool:
    return has_image_suffix(name) or _extension(name) in ("image", "img")


def _extension(name: str) -> str:
    return posixpath.splitext(name)[1][1:].lower()


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _key(name: str) -> str:
    """Return the name of a file's sample, which is its path up to the first dot in its own name."""
    folder, own = posixpath.split(name)
    return posixpath.join(folder, own.partition(".")[0])
