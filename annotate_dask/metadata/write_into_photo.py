"""Writing keywords into the image files themselves. No other module ever changes a photo."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.formats import VIDEO_SUFFIXES, has_raw_suffix
from annotate_dask.images.identity import picture_id
from annotate_dask.images.image_files import read_image_file
from annotate_dask.io import files
from annotate_dask.io.isolation import isolated
from annotate_dask.io.permissions import restrict
from annotate_dask.keywords import OUR_BRANCH, levels, names_in, normalise
from annotate_dask.metadata import provenance
from annotate_dask.metadata.embedded import embedded_metadata
from annotate_dask.metadata.exiftool import Edit, Edits
from annotate_dask.metadata.iptc_keywords import iptc_and_windows_keywords, iptc_repeats
from annotate_dask.metadata.keyword_fields import FLAT, KEYWORD_FIELDS
from annotate_dask.metadata.merge import Offer, changes, rewrite, visible_keywords
from annotate_dask.metadata.outcomes import Outcome, skipped
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.metadata.read import (
    Metadata,
    TextOptions,
    image_metadata,
    image_packet,
    known_flat_keywords,
)
from annotate_dask.metadata.sidecars import require_unmanaged
from annotate_dask.metadata.xmp import Packet
from annotate_dask.migrations.sidecars import upgrade_packet

BACKUP_SUFFIX = "_original"
#: BMP has no place for keywords, and a video is too large to copy and check as a photo is.
_NEVER_WRITTEN = (".bmp", *VIDEO_SUFFIXES)


class Plan(NamedTuple):
    """An edit of one image file, with the keywords that it adds and removes."""

    edit: Edit
    added: list[str]
    removed: list[str]


def takes_keywords(image: str) -> bool:
    """Return whether keywords may be written into an image file of this name.

    Photo programs keep a camera's own RAW files as they are, and read their sidecars instead.
    """
    name = image.lower()
    return name.endswith(".dng") or not (has_raw_suffix(name) or name.endswith(_NEVER_WRITTEN))


def embed(photos: Iterable[tuple[PhotoFiles, Offer]], *, dry_run: bool) -> Iterator[Outcome]:
    """Write each offer into its photo's images, and yield what became of each image.

    ExifTool edits a copy, which replaces the image only if `check_edit` accepts it. The original is
    kept as a backup.
    """
    planned: list[tuple[str, Plan, TextOptions]] = []
    with Edits() as batch:
        for found, offer in photos:
            for image in filter(takes_keywords, found.photo.images):
                if not offer.has_keywords and not _has_ours(found.metadata[image]):
                    continue
                try:
                    data = read_image_file(files.to_url(image))
                    plan = isolated(plan_edit, data, offer, found.text_options)
                    if plan is None:
                        yield Outcome(files.printable(image), "image", "unchanged")
                        continue
                    _require_writable(image)
                except UnreadableImage as error:
                    yield skipped(image, "image", error)
                    continue
                planned.append((image, plan, found.text_options))
                if not dry_run:
                    batch.add(data, plan.edit)
        batch.run()
        for number, (image, plan, options) in enumerate(planned):
            try:
                if not dry_run:
                    before, after = batch.original(number), batch.edited(number)
                    isolated(check_edit, before, after, plan.edit, options)
                    _replace(image, before, after)
                yield Outcome(files.printable(image), "image", "updated", plan.added, plan.removed)
            except UnreadableImage as error:
                yield skipped(image, "image", error)


def restrict_backups(found: PhotoFiles) -> Iterator[Outcome]:
    """Narrow the permissions of each backup that more people can read than its photo.

    Yields an outcome only for a backup whose permissions cannot be changed.
    """
    for image in found.photo.images:
        try:
            with files.file_errors():
                restrict(image + BACKUP_SUFFIX, like=image)
        except UnreadableImage as error:
            yield skipped(image + BACKUP_SUFFIX, "image", error)


def plan_edit(data: bytes, offer: Offer, options: TextOptions) -> Plan | None:
    """Return the edit that gives an image file the keywords of `offer`, or None if it has them.

    Raises `UnreadableImage` if some of the file's metadata cannot be read.
    """
    metadata = image_metadata(data, options.separator, options.encoding)
    if metadata.problem:
        raise UnreadableImage(metadata.problem)
    embedded = embedded_metadata(data)
    old = image_packet(embedded)
    older = iptc_and_windows_keywords(
        embedded, known_flat_keywords(old), options.separator, options.encoding
    )
    packet = old.copy()
    upgrade_packet(packet, "image")
    shown = visible_keywords(packet, older)
    echoes = [OUR_BRANCH, *old[FLAT], *old[provenance.ADDED[FLAT]]]
    echoes += (name for keyword in provenance.suggestions_in(old) for name in levels(keyword))
    take_back = metadata.copies is not None and (
        metadata.store == offer.store or not metadata.copies
    )
    rewrite(packet, offer, "image", take_back, older=older)

    # Lightroom and digiKam copy our flat suggestions into IPTC and Windows' field. Our records do
    # not cover those fields, so what is left there would pass for a person's keywords.
    staying = names_in([*older, *packet[FLAT]]) | names_in([OUR_BRANCH] * bool(offer.suggested))
    gone = [echo for echo in echoes if normalise(echo) not in staying]
    kept = iptc_repeats(embedded.iptc, [*older, *packet[FLAT]])
    iptc = [item for item in iptc_repeats(embedded.iptc, gone) if item not in kept]
    in_windows = embedded.windows.split(";")
    windows = [text for text in in_windows if normalise(text) not in names_in(gone)]
    fields = (*KEYWORD_FIELDS, *provenance.RECORDS)
    changed = [field for field in fields if sorted(packet[field]) != sorted(old[field])]
    if not changed and not iptc and windows == in_windows:
        return None
    new_windows = None if windows == in_windows else ";".join(windows)
    return Plan(Edit(packet.to_bytes(), changed, iptc, new_windows), *changes(shown, packet, older))


def check_edit(before: bytes, after: bytes, edit: Edit, options: TextOptions) -> None:
    """Raise `UnreadableImage` unless ExifTool has made the planned `edit` and lost nothing.

    `before` and `after` are the content of the image file.
    """
    if picture_id(before) != picture_id(after):
        raise UnreadableImage("ExifTool would have changed its picture")
    old, new, planned = embedded_metadata(before), embedded_metadata(after), Packet(edit.packet)
    # The packets are compared by content, since ExifTool respells some namespaces.
    wanted, written = Counter(planned.content()), Counter(image_packet(new).content())
    if lost := wanted - written:
        raise UnreadableImage(f"ExifTool would have lost its field {min(lost)[0].lstrip('/')}")
    if {path for path, _ in written - wanted} & {f"/{field.name}" for field in edit.fields}:
        raise UnreadableImage("ExifTool could not take our keywords out of it")
    if set(new.iptc) != set(old.iptc) - set(edit.iptc):
        raise UnreadableImage("ExifTool would have changed its IPTC keywords")
    if image_metadata(after, options.separator, options.encoding).problem:
        raise UnreadableImage("ExifTool would have damaged its metadata")


def _has_ours(metadata: Metadata) -> bool:
    return bool(metadata.suggested) or metadata.in_image is not None


def _require_writable(image: str) -> None:
    if files.is_remote(image):
        raise UnreadableImage("--embed writes to local files alone")
    require_unmanaged(image)
    if not os.access(image, os.W_OK):
        raise UnreadableImage("is read-only")


def _replace(image: str, before: bytes, after: bytes) -> None:
    """Back up an image and give it the content `after`, unless it is no longer `before`."""
    url, backup = files.to_url(image), files.to_url(image + BACKUP_SUFFIX)
    if read_image_file(url) != before:
        raise UnreadableImage("another program is changing it")
    # An earlier backup is never replaced, because it is nearer to the original.
    with files.file_errors():  # Unlike `is_there`, this does not take a failing disk for no file.
        has_backup = Path(image + BACKUP_SUFFIX).exists()
    if not has_backup:
        files.write_bytes(backup, before, like=url)
        with files.file_errors():
            times = os.stat(image)
            os.utime(image + BACKUP_SUFFIX, ns=(times.st_atime_ns, times.st_mtime_ns))
    files.write_bytes(url, after)
