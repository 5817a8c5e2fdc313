"""Keeping the photos of a folder that cannot be reached, or whose disk seems to be unmounted."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from annotate_dask.io.files import NO_SUCH_FILE, is_named, printable, to_path
from annotate_dask.metadata.details import Details
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.work import Work
from annotate_dask.sources.base import Listing
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.registry import has_image
from annotate_storage.catalogue import Catalogue
from annotate_storage.schema import LISTS
from annotate_storage.tables import among, as_table, joined, rows_of, where

MOST_NOTES = 10
EMPTIED = "all its photos have gone at once, as with a disk that is away"


def with_kept_files(
    work: Work,
    listing: Listing,
    source_id: str,
    found: pd.DataFrame,
    catalogue: Catalogue,
    *,
    keywords_in_files: bool,
) -> tuple[Listing, pd.DataFrame]:
    """Add the stored files of unreachable folders to the listing and to the files `found`.

    The store's records stand in for such files. If the source has its `keywords_in_files`, those
    are out of reach too, so the stored keywords stand in as well.
    """
    readable = catalogue.readable
    own = where(readable, readable.source == source_id)
    if listing.exclusions:
        absent = own.url[~among(own.url, found.url)]
        own = own.drop(
            absent.index[[bool(listing.exclusions.covering(to_path(u))) for u in absent]]
        )
    elsewhere = readable.picture[readable.source != source_id]
    emptied = dict.fromkeys(_emptied_folders(listing, own, found, elsewhere), EMPTIED)
    listing = replace(listing, passed_over=emptied | listing.passed_over)
    if not (listing.passed_over or listing.out_of_reach):
        return listing, found
    is_unfound = among(own.image.map(posixpath.dirname), list(listing.out_of_reach))
    is_unfound = is_unfound & ~among(own.url, found.url)
    away = own[own.url.map(listing.is_passed_over).astype(bool) & ~is_unfound]
    for folder, reason in list(listing.passed_over.items())[:MOST_NOTES]:
        work.note(f"Passed over {printable(to_path(folder))}: {reason}")
    if len(listing.passed_over) > MOST_NOTES:
        work.note(f"… and {len(listing.passed_over) - MOST_NOTES:,} more folders.")
    if len(away):
        folder = to_path(next(iter(listing.passed_over)))
        forget = command_line(
            "sources", "--store", work.store.location, "--forget", printable(folder)
        )
        work.note(
            f"The store keeps the images that it knows from there: {away.url.nunique():,}. "
            f"To let a folder's go: annotate {forget}"
        )

    is_inside = away.url.map(listing.source.contains).to_numpy(bool)
    staying = away.index[among(away.url, found.url) | is_inside]
    away = own[own.index.isin(staying) | is_unfound].assign(indexed=False)
    given = catalogue.keywords[catalogue.keywords.source == source_id]
    words = given.groupby([given.picture, given.origin.isin(LISTS)]).keyword.agg(tuple)
    rows = rows_of(as_table(away[["image", "url", "picture", *Details._fields]]))
    kept = {
        url: Entry(
            image,
            url,
            keywords=words.get((picture, True), ()),
            confirmed=words.get((picture, False), ()),
            details=Details(*details),
        )
        for image, url, picture, *details in rows
    }
    n_rows = Counter(away.url)  # A video has one for each frame.

    def entries() -> Iterator[Entry]:
        for entry in listing.entries:
            known = kept.pop(entry.url, entry)
            own = known if keywords_in_files else entry._replace(details=known.details)
            yield from [own] * n_rows.get(entry.url, 1)
        for url, known in kept.items():
            yield from [known] * n_rows[url]

    # A file that the source lists keeps its place.
    files = joined(found, away)
    files = files.assign(place=pd.factorize(files.url)[0]).drop(
        index=np.flatnonzero(among(found.url, away.url))
    )
    files = files.sort_values("place", kind="stable").drop(columns="place")
    return replace(listing, entries=Entries(entries())), files.reset_index(drop=True)


def _emptied_folders(
    listing: Listing, old: pd.DataFrame, found: pd.DataFrame, elsewhere: pd.Series
) -> Iterator[str]:
    """Yield the folders that still exist but have lost all their photos, as mount points do.

    A folder is left out if most of its pictures have turned up elsewhere, since they were moved.
    """
    if old.empty:
        return
    present = where(found[["url"]], found.problem != NO_SUCH_FILE)
    gone = old[~among(old.url, present.url)]
    if gone.empty:
        return
    # A row that was taken out of a table is gone on purpose.
    is_inside = gone.url.map(listing.source.contains).to_numpy(bool)
    gone = gone[among(gone.url, found.url) | is_inside]
    if gone.empty:
        return
    folders = set(map(posixpath.dirname, present.url))
    in_use = {listing.location, *(above for folder in folders for above in _lineage(folder))}
    tops = [_highest(_lineage(posixpath.dirname(url)), in_use) for url in gone.url]
    turned_up = among(gone.picture, found.picture) | among(gone.picture, elsewhere)
    for folder, own in gone.assign(top=tops, turned_up=turned_up).groupby("top"):
        if own.turned_up.mean() <= 0.5 and is_named(folder) and not has_image(own.url.iloc[0]):
            yield folder


def _lineage(folder: str) -> Iterator[str]:
    while folder != (above := posixpath.dirname(folder)):
        yield folder
        folder = above


def _highest(lineage: Iterable[str], in_use: set[str]) -> str | None:
    """Go up the folders in `lineage`, and return the last before one that still has photos."""
    top = None
    for folder in lineage:
        if folder in in_use:
            break
        top = folder
    return top
