"""Listing the images of the source that a user has named, whatever its kind."""

import os
import posixpath
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.sources.base import Listing, ListingOptions
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.listed_states import with_listed_states
from annotate_dask.sources.packed.finding import is_pattern, packs_at
from annotate_dask.sources.registry import source_at


def read_source(
    location: str, *, exclude: Collection[str] | None = None, **options: Any
) -> Listing:
    """List the images at a path or URL, without opening any image, sidecar or mask.

    `exclude` has the patterns of the paths to leave out, and `options` are the fields of
    `ListingOptions`. Raises `InputError` if the source cannot be read or has no images.
    """
    url = source_location(location)
    with files.naming(location):
        source = source_at(url)
        exclusions = Exclusions(source.root, exclude or ())
        listing = source.list_images(ListingOptions(**options), exclusions)
        if exclude:
            wanted = (e for e in listing.entries if not exclusions.leave_out(files.to_path(e.url)))
            listing = replace(listing, entries=Entries(wanted), exclusions=exclusions)
        if listing.is_cut_short:
            return listing
        if not listing.entries and exclusions.n_left_out:
            raise InputError("holds no images but those that the setting `exclude` leaves out")
        if not listing.entries:
            unlisted = (
                f", unless in {files.printable(files.to_path(folder))}: {reason}"
                for folder, reason in listing.passed_over.items()
            )
            raise InputError("holds no images" + next(unlisted, ""))
        return replace(listing, entries=with_listed_states(listing.entries))


def source_location(location: str) -> str:
    """Return the url of a source as typed, which is the same from any working directory."""
    if not location:
        raise InputError("the source is blank: name a folder, an image or a table")
    with files.naming(location):
        return files.to_url(_canonical(files.to_path(location)))


def is_within_reach(location: str) -> bool:
    """Return whether a source can be read now.

    An empty folder is taken for the mount point of a disk that is away.
    """
    try:
        with files.naming(location):
            fs, path = files.filesystem(location), files.to_path(location)
            if is_pattern(path) and not files.is_named(location):
                return any(files.is_there(files.to_url(one)) for one in packs_at(path, ()))
            if fs.info(path)["type"] != "directory":
                return True
            return any(posixpath.basename(name)[:1] != "." for name in fs.ls(path, detail=False))
    except InputError:
        return False


def _canonical(path: str) -> str:
    if files.is_remote(path):
        return path.rstrip("/")
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        return os.path.realpath(path)
    # A link to a table is not followed, since its paths are relative to where the user sees it.
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
