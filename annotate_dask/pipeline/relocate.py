"""Moving and forgetting a store's sources, on request or when a scan finds that one has moved."""

from __future__ import annotations

import glob
import os
import posixpath
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.io.files import printable, to_path, to_url
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.exclusions import pattern_for
from annotate_dask.sources.listing import is_within_reach, source_location
from annotate_dask.sources.registry import has_image, stored_source
from annotate_storage.catalogue import BY_SOURCE
from annotate_storage.schema import SourceFacts
from annotate_storage.tables import among


def follow_moves(work: Work, request: Request, scan: Scan) -> Snapshot:
    """Return the request's snapshot, updated for sources whose pictures have moved to this one.

    A source has moved if it is unreachable and most of its pictures are in the scan. If only some
    are, just those are taken from it.
    """
    snapshot, here = request.base, scan.listing.location
    readable = snapshot.catalogue.readable
    if (others := readable[readable.source != request.source_id]).empty:
        return snapshot
    turned_up = others.assign(is_here=among(others.picture, scan.files.picture))
    for source, files in turned_up.groupby("source"):
        there = snapshot.sources[source]
        is_alike = stored_source(there.location, files.url.iloc[0]).may_have_moved_to(
            scan.listing.source
        )
        # Only a command that learns reads keywords, so no other may replace a learned source.
        may_follow = is_alike and (request.policy.learns or not there.learned)
        if not (files.is_here.any() and may_follow) or is_within_reach(there.location):
            continue
        n, old = int(files.is_here.sum()), printable(to_path(there.location))
        facts = _with_exclusions_moved(there, files, scan.files)
        if 2 * n <= len(files):
            snapshot = _without(snapshot, source, files.url[files.is_here])
            snapshot = _with_exclusions_added(snapshot, here, facts)
            work.note(f"{old} is out of reach. {n:,} of its {len(files):,} images are now here.")
            continue
        known = snapshot.sources.at(here)
        if known and known.learned:
            snapshot = _with_exclusions_added(_without(snapshot, source), here, facts)
        else:
            snapshot = _without(snapshot, snapshot.sources.id_at(here))
            snapshot = _moved(
                snapshot.replace(sources=snapshot.sources | {source: facts}), source, here
            )
        work.note(f"{old} has moved here, with {n:,} of its {len(files):,} images.")
    return snapshot


def move(snapshot: Snapshot, old: str, new: str) -> Snapshot:
    """Return the snapshot with the source `old`, or all sources in that folder, moved to `new`."""
    start, target = (to_path(source_location(typed)) for typed in (old, new))
    paths = {source: to_path(facts.location) for source, facts in snapshot.sources.items()}
    moving = {source: path for source, path in paths.items() if f"{path}/".startswith(f"{start}/")}
    if not moving:
        raise snapshot.sources.unknown(old)
    for source, path in moving.items():
        location = to_url(target + path.removeprefix(start))
        if not is_within_reach(location):
            raise InputError(f"{printable(to_path(location))} cannot be reached, or is empty")
        if snapshot.sources.at(location):
            raise InputError(f"{new} is a source already: let the old one go with --forget {old}")
        snapshot = _moved(snapshot, source, location)
    return snapshot


def forget(snapshot: Snapshot, typed: str) -> Snapshot:
    """Return the snapshot without the source or folder that the user has `typed`.

    A folder within a source is also excluded from later runs. People's answers stay, in case the
    pictures come back.
    """
    before, location = snapshot, source_location(typed)
    if snapshot.sources.at(location):
        snapshot = _without(snapshot, snapshot.sources.id_at(location))
    # A source names the files under a link by that link, and not by where it leads.
    above, name = posixpath.split(to_path(typed).replace(os.sep, "/").rstrip("/"))
    spellings = [to_path(location), posixpath.join(to_path(source_location(above or ".")), name)]
    for folder in dict.fromkeys(spellings):
        files = snapshot.catalogue.files
        for source, own in files[_is_within(files.url, folder)].groupby("source"):
            snapshot = _without_folder(snapshot, source, folder, own.url)
    if snapshot is before:
        raise snapshot.sources.unknown(typed)
    # An interrupted run may have described some of them. Once listed, `clean` erases those too.
    everyone = snapshot.catalogue.with_finished_shards(snapshot.manifest.features)
    return snapshot.replace(everyone, expects_loss=True)


def _is_within(urls: pd.Series, folder: str) -> NDArray[np.bool_]:
    return np.array([to_path(url).startswith(f"{folder}/") for url in urls], bool)


def _without_folder(snapshot: Snapshot, source: str, folder: str, urls: pd.Series) -> Snapshot:
    facts, files = snapshot.sources[source], snapshot.catalogue.of_source(source)
    if to_path(facts.location).startswith(f"{folder}/") and len(urls) == len(files):
        return _without(snapshot, source)
    pattern = pattern_for(folder, stored_source(facts.location, files.url.iloc[0]).root)
    facts = _forgetting(facts, [pattern])
    snapshot = _without(snapshot, source, urls)
    held = snapshot.catalogue.keyword_files
    held = held[(held.source == source) & ~_is_within(held.url, folder)]
    return snapshot.replace(
        snapshot.catalogue.with_source(source, keyword_files=held),
        sources=snapshot.sources | {source: facts},
    )


def _with_exclusions_moved(
    facts: SourceFacts, before: pd.DataFrame, now: pd.DataFrame
) -> SourceFacts:
    """Return a moved source's manifest entry, with `exclude` relative to its new location.

    The new location may be a folder above the old one, or within it.
    """
    pairs = before.drop_duplicates("picture").merge(now.dropna(subset="picture"), on="picture")
    starts = Counter(map(_differing_starts, pairs.image_x, pairs.image_y))
    old, new = (glob.escape(start) for start in starts.most_common(1)[0][0])
    root = stored_source(facts.location, before.url.iloc[0]).root

    def moved(pattern: str) -> str:
        pattern = pattern.removeprefix(posixpath.join(root, ""))
        is_relative = pattern.startswith(old) and pattern[:1] not in "*/~"
        return new + pattern.removeprefix(old) if is_relative else pattern

    return _with_patterns(facts, moved)


def _with_patterns(facts: SourceFacts, change: Callable[[str], str]) -> SourceFacts:
    """Return a source's manifest entry with `change` applied to each pattern in its `exclude`."""
    if not (exclude := facts.settings.get("exclude")):
        return facts
    settings = facts.settings | {"exclude": list(map(change, exclude))}
    forgotten = list(map(change, facts.forgotten))
    return facts.model_copy(update={"settings": settings, "forgotten": forgotten})


def _with_exclusions_added(snapshot: Snapshot, location: str, moved: SourceFacts) -> Snapshot:
    """Add the `exclude` patterns of a `moved` source to the source now at `location`."""
    if not (patterns := moved.settings.get("exclude")):
        return snapshot
    facts = _forgetting(snapshot.sources.at(location) or SourceFacts(location=location), patterns)
    return snapshot.replace(sources=snapshot.sources | {snapshot.sources.id_at(location): facts})


def _forgetting(facts: SourceFacts, patterns: list[str]) -> SourceFacts:
    settings = facts.settings | {"exclude": [*facts.settings.get("exclude", ()), *patterns]}
    forgotten = [*facts.forgotten, *patterns]
    return facts.model_copy(update={"settings": settings, "forgotten": forgotten})


def _differing_starts(old: str, new: str) -> tuple[str, str]:
    """Return the leading folders of two paths, after removing the ending that they share."""
    first, second = old.split("/"), new.split("/")
    while first and second and first[-1] == second[-1]:
        del first[-1], second[-1]
    return posixpath.join("", *first, ""), posixpath.join("", *second, "")


def _moved(snapshot: Snapshot, source: str, location: str) -> Snapshot:
    catalogue, facts = snapshot.catalogue, snapshot.sources[source]
    files, held = (t[t.source == source] for t in (catalogue.files, catalogue.keyword_files))
    before = stored_source(facts.location, next(iter(files.url), ""))
    old, new = (own.root.rstrip("/") for own in (before, before.moved_to(location)))

    def follow(url: str) -> str:
        rest = to_path(url).removeprefix(f"{old}/")
        return url if rest == to_path(url) else to_url(f"{new}/{rest}")

    # A table may have moved without its images.
    if any(has_image(follow(url)) for url in files.url.head(100)):
        files, held = (table.assign(url=table.url.map(follow)) for table in (files, held))
    # An absolute pattern would go on naming the old place.
    facts = _with_patterns(facts, lambda pattern: pattern.removeprefix(f"{old}/"))
    sources = snapshot.sources | {source: facts.model_copy(update={"location": location})}
    return snapshot.replace(
        catalogue.with_source(source, files=files, keyword_files=held), sources=sources
    )


def _without(snapshot: Snapshot, source: str, urls: pd.Series | None = None) -> Snapshot:
    """Return the snapshot without these `urls` of a source, or without all of it if None."""
    catalogue, sources = snapshot.catalogue, dict(snapshot.sources)
    own = {name: (t := getattr(catalogue, name))[t.source == source] for name in BY_SOURCE}
    files = own["files"].head(0) if urls is None else own["files"][~among(own["files"].url, urls)]
    if files.empty:
        sources.pop(source, None)
    # A copy that stays must not keep the name and the keywords of a file that goes.
    given, shapes = own["given"], own["shapes"]
    is_of_a_staying_file = among(given.image, files.image) | given.image.isna()
    rest = {
        "files": files,
        "archives": own["archives"].head(0),
        "given": given[among(given.picture, files.picture) & is_of_a_staying_file],
        "shapes": shapes[among(shapes.image, files.image)],
        "keyword_files": own["keyword_files"].head(len(own["keyword_files"]) * bool(len(files))),
    }
    return snapshot.replace(catalogue.with_source(source, **rest), sources=sources)
