"""Writing keywords to a photo's XMP sidecars, while keeping all that others have put there."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.formats import has_raw_suffix
from annotate_dask.io import files, limits
from annotate_dask.io.isolation import isolated
from annotate_dask.io.managed_folders import managing_library
from annotate_dask.io.permissions import is_more_open, restrict
from annotate_dask.metadata.merge import (
    Merged,
    Offer,
    SidecarContext,
    StartNeededError,
    merge_sidecar,
    starting_packet,
)
from annotate_dask.metadata.outcomes import Outcome, skipped
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.metadata.photo_groups import XMP_SUFFIX, Photo, stem
from annotate_dask.metadata.provenance import NAMESPACE
from annotate_dask.metadata.read import Metadata, sidecar_metadata
from annotate_dask.metadata.reconcile import ImageFiles
from annotate_dask.metadata.repeated_details import TrueDetails
from annotate_dask.metadata.video_tags import metadata_bytes

Naming = Literal["auto", "short", "long"]
#: Called with a sidecar's path, and its content before and after a change, where None is no file.
#: It can raise `UnreadableImage` to have the sidecar skipped.
ChangeCheck = Callable[[str, bytes | None, bytes | None], None]


@dataclass
class SidecarWriter:
    """Creates, updates and deletes the sidecars of one export.

    `naming` chooses between ``a.xmp`` (short) and ``a.jpg.xmp`` (long) for a new sidecar. A
    `dry_run` reports the changes without making them.
    """

    naming: Naming = "auto"
    dry_run: bool = False
    check_change: ChangeCheck | None = None
    _written: set[str] = field(default_factory=set)

    def write(self, found: PhotoFiles, offer: Offer, folder: str | None) -> Iterator[Outcome]:
        """Bring a photo's sidecars into line with `offer`, and yield what became of each.

        With a `folder`, the sidecars are written there, starting from those beside the photo.
        """
        for image in found.photo.images:
            for beside in _sidecar_paths(found.photo, image, self.naming):
                path = posixpath.join(folder, posixpath.basename(beside)) if folder else beside
                try:
                    yield from self._write_one(path, beside, image, found, offer)
                except UnreadableImage as error:
                    yield skipped(path, "sidecar", error)

    def _write_one(
        self, path: str, beside: str, image: str, found: PhotoFiles, offer: Offer
    ) -> Iterator[Outcome]:
        """Update the sidecar at `path`. `beside` is where that sidecar lies next to `image`."""
        if path in self._written:
            raise UnreadableImage("two sources have this name: export each with --source")
        self._written.add(path)
        old = _read(path)
        if old is None and path != beside and not offer.has_keywords:
            return
        merged = _merged(_read(beside) if old is None else old, beside, image, found, offer)
        name, like = files.printable(path), _most_private_source(found, image, path, beside)
        is_exposed = old is not None and NAMESPACE.encode() in old and is_more_open(path, like)
        if merged.data == old and not is_exposed:
            yield from [] if old is None else [Outcome(name, "sidecar", "unchanged")]
            return
        require_unmanaged(path)
        if self.check_change:
            self.check_change(name, old, merged.data)
        if not self.dry_run:
            only_removes = old is not None and merged.data != old and not offer.has_keywords
            _save(path, merged.data, like, only_removes=only_removes)
        action: Literal["created", "updated", "deleted"]
        action = "created" if old is None else "deleted" if merged.data is None else "updated"
        yield Outcome(name, "sidecar", action, merged.added, merged.removed)


def require_unmanaged(path: str) -> None:
    """Raise `UnreadableImage` if `path` is within a library that another program manages."""
    if library := managing_library(path):
        raise UnreadableImage(
            f"{files.printable(library)} is another program's library: write elsewhere with --out"
        )


def _merged(data: bytes | None, beside: str, image: str, found: PhotoFiles, offer: Offer) -> Merged:
    """Return a sidecar's content with the keywords of `offer` merged in.

    `beside` is the sidecar's path next to `image`, and `data` its content, or None if it is new.
    """
    own = found.of(image)
    # Read again, since the decision to take words back must rest on these very bytes.
    metadata = (
        None if data is None else isolated(sidecar_metadata, data, found.text_options.separator)
    )
    offer = offer.without(metadata.declined if metadata else ())
    take_back = metadata is not None and own.may_take_back(metadata)
    problems = [file.problem for file in (own.image, *own.sidecars) if file.problem]
    if problems and (offer.has_keywords or take_back):
        raise UnreadableImage(f"it might hide metadata that cannot be read: {problems[0]}")
    template = _template_sidecar_path(found, image, own) if metadata is None or take_back else None
    digests = [f"image:{own.image.digest}"]
    digests += [f"sidecar:{found.metadata[template].digest}"] if template else []
    has = bool(own.image.tags), bool(own.image.suggested), own.image.tags is not None
    context = SidecarContext(own.in_image, own.kept, digests, *has, details=_true_details(own))
    if metadata is not None and not take_back:
        others = [found.metadata[path] for path in found.photo.sidecars_of(image) if path != beside]
        context = _with_edits(context, own._replace(sidecars=[metadata, *others]), metadata, offer)
    try:
        return isolated(merge_sidecar, data, offer, context, take_back)
    except StartNeededError:
        start = isolated(
            starting_packet, metadata_bytes(files.to_url(image)), template and _read(template)
        )
        return isolated(merge_sidecar, data, offer, context._replace(start=start), take_back)


def _true_details(own: ImageFiles) -> TrueDetails:
    orientation = own.image.orientation or 1
    return TrueDetails(
        own.taken_at, own.sidecar_orientation or orientation, own.image.taken_at, orientation
    )


def _with_edits(
    context: SidecarContext, own: ImageFiles, sidecar: Metadata, offer: Offer
) -> SidecarContext:
    """Return `context` with the changes to make in a sidecar that must be edited, not rebuilt.

    Of the keywords that an export copied into the sidecar, it marks those to delete, and those that
    now count as a person's own. It also says whether a person has set the orientation.
    """
    # A keyword that an export took from another copy of the picture does not belong here.
    stale = own.stale_in(sidecar) | own.foreign_in(sidecar).intersection(offer.of_other_copies)
    adopted = own.unsupported_in(sidecar) - stale
    return context._replace(
        stale=stale, adopted=adopted, overrides_orientation=own.overrides_orientation(sidecar)
    )


def _template_sidecar_path(found: PhotoFiles, image: str, own: ImageFiles) -> str | None:
    paths = found.photo.sidecars_of(image)
    return next((path for path in paths if found.metadata[path] is own.template_sidecar), None)


def _most_private_source(found: PhotoFiles, image: str, path: str, beside: str) -> str:
    """Return the most private of the files whose metadata the sidecar at `path` repeats."""
    like, is_made_by_us = image, beside not in found.metadata or found.metadata[beside].started_from
    template = _template_sidecar_path(found, image, found.of(image)) if is_made_by_us else None
    for source in (template, beside):
        if source and source != path and is_more_open(like, source):
            like = like if is_more_open(source, like) else source
    return like


def _sidecar_paths(photo: Photo, image: str, naming: Naming) -> Iterator[str]:
    """Yield the paths of an image's existing sidecars, and then of any that must be created."""
    own = photo.sidecars_of(image)
    long = [path for path in own if stem(path).lower() == image.lower()]
    short = [path for path in own if stem(path) == stem(image)]
    may_be_short = photo.owns_stem and image == photo.images[-1]
    existing = [path for path in own if may_be_short or path not in short]
    yield from existing
    if naming == "auto" and (long or (short and may_be_short)):
        return
    if may_be_short and (naming == "short" or (naming == "auto" and has_raw_suffix(image))):
        yield from [] if short else [stem(image) + XMP_SUFFIX]
    elif not long and not (naming == "short" and photo.owns_stem):
        yield image + XMP_SUFFIX


def _read(path: str) -> bytes | None:
    try:
        return files.read_bytes(files.to_url(path), limits.XMP)
    except UnreadableImage as error:
        if isinstance(error.__cause__, FileNotFoundError):
            return None
        raise


def _save(path: str, data: bytes | None, like: str, *, only_removes: bool) -> None:
    if data is None:
        with files.file_errors():
            files.filesystem(path).rm_file(path)
    elif only_removes:
        # Our keywords must be able to leave another user's sidecar too, which we cannot close.
        with suppress(PermissionError):
            restrict(path, like)
        files.write_bytes(files.to_url(path), data)
    else:
        files.write_bytes(files.to_url(path), data, like=files.to_url(like))
