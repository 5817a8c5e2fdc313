"""Find groups of duplicate photos: exact copies, resized copies, and bursts of one scene."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from toolz import partition_all, unique

from annotate_dask.cluster.base import Cluster
from annotate_dask.features.batch import Batch
from annotate_dask.images.formats import VIDEO_SUFFIXES
from annotate_dask.io.files import to_path
from annotate_dask.migrations.keyword_rows import keywords_by_file
from annotate_dask.neighbours.duplicates import LINKS_PER_IMAGE, join_groups, pairs_in
from annotate_dask.neighbours.index import index_of
from annotate_dask.neighbours.same_shots import COPY_DISTANCE, LARGEST_STRETCH, Shot
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.snapshot.collection import Hit
from annotate_dask.snapshot.similarity import embeddings
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.keys import picture_keys
from annotate_storage.tables import among

PREVIEWS_AT_ONCE = 2048
#: Search collapses bursts among this many of the best hits.
HITS_TO_COLLAPSE = 500
_LOSSLESS = (".png", ".bmp", ".gif")

Kind = Literal["exact", "resized", "burst"]


class Group(NamedTuple):
    """A group of files that are duplicates of each other, with the largest image first.

    Attributes
    ----------
    kind : the loosest relation that is needed to hold the group together.
    conflicts : each keyword that some of the files with keywords have and others lack, with the
        images that have it.
    missing : each other keyword of the group, which only the files without keywords lack, with the
        images that have it.
    """

    images: list[str]
    kind: Kind
    conflicts: dict[str, list[str]]
    paths: list[str]
    pictures: list[str]
    missing: dict[str, list[str]]


def find_duplicates(snapshot: Snapshot) -> list[Group]:
    """Return a store's groups of duplicates: exact ones first, then resized ones, then bursts."""
    return as_groups(snapshot, alike_files(snapshot))


def alike_files(snapshot: Snapshot) -> pd.DataFrame:
    """Return the catalogue's rows of the files that have a duplicate, the largest first.

    The added columns `copy` and `burst` number each file's group of copies, and its wider group
    with bursts. This is the slow part of `find_duplicates`. No decision changes it, so it can be
    cached.
    """
    snapshot.require_store()
    files = snapshot.catalogue.distinct
    if files.empty:
        return files.assign(copy=0, burst=0)
    batch = snapshot.batch(files.picture)
    copies, bursts = _groups(snapshot, batch, files.picture, files.url)
    pixels = [place.width * place.height for place in batch.places]
    numbers = {"picture": batch.pictures, "copy": copies, "burst": bursts, "pixels": pixels}
    files = files.merge(pd.DataFrame(numbers)).sort_values(
        ["pixels", "url"], ascending=[False, True]
    )
    files = _without_links(files[files.duplicated("burst", keep=False)])
    return files[files.duplicated("burst", keep=False)]


def as_groups(snapshot: Snapshot, files: pd.DataFrame) -> list[Group]:
    """Turn the rows of `alike_files` into groups, with their current conflicts of keywords."""
    keywords, groups = _keywords(snapshot, files), []
    for _, own in files.groupby("burst"):
        kind: Kind = "burst" if own["copy"].nunique() > 1 else "resized"
        kind = kind if own.picture.nunique() > 1 else "exact"
        said = [
            (image, keywords[url])
            for image, url in zip(own.image, own.url, strict=True)
            if url in keywords
        ]
        having = {
            w: [image for image, has in said if w in has]
            for _, words in said
            for w in sorted(words)
        }
        conflicts = {word: images for word, images in having.items() if len(images) < len(said)}
        missing = {w: images for w, images in having.items() if len(said) == len(images) < len(own)}
        files_of_group = own.url.tolist(), own.picture.tolist()
        groups.append(Group(own.image.tolist(), kind, conflicts, *files_of_group, missing))
    return sorted(groups, key=lambda group: (get_args(Kind).index(group.kind), group.paths))


def collapse(snapshot: Snapshot, hits: Sequence[Hit]) -> list[Hit]:
    """Keep only the first hit of each group of duplicates."""
    if not hits:
        return []
    batch = snapshot.batch(hit.picture for hit in hits)
    pictures, urls = pd.Series([hit.picture for hit in hits]), pd.Series([hit.path for hit in hits])
    groups = dict(zip(batch.pictures, _groups(snapshot, batch, pictures, urls)[1], strict=True))
    return list(unique(hits, key=lambda hit: groups[hit.picture]))


def _without_links(files: pd.DataFrame) -> pd.DataFrame:
    """Keep one row for each file on disk: that of the file itself, rather than of a link to it."""

    def identity(url: str) -> str:
        with suppress(OSError, ValueError):
            if (own := os.stat(to_path(url))).st_ino:
                return f"{own.st_dev}:{own.st_ino}"
        return url

    def is_link(url: str) -> bool:
        return os.path.realpath(path := to_path(url)) != os.path.abspath(path)

    ranked = files.iloc[np.argsort([is_link(url) for url in files.url], kind="stable")]
    # Some network drives give different files one number, so the picture must agree as well.
    is_repeat = ranked.assign(url=ranked.url.map(identity)).duplicated(["url", "picture"])
    return files.drop(index=ranked.index[is_repeat])


def _groups(
    snapshot: Snapshot, batch: Batch, pictures: pd.Series, urls: pd.Series
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return two group numbers for each picture: of its duplicates, and of those plus its burst.

    The duplicates include resized ones. A burst is a series of shots of one scene. `pictures` and
    `urls` are those of the files. A video is grouped with nothing but its exact copies, since one
    frame does not tell what the rest shows.
    """
    is_video, is_lossless = (
        among(batch.pictures, pictures[urls.str.lower().str.endswith(suffixes)])
        for suffixes in (VIDEO_SUFFIXES, _LOSSLESS)
    )
    parts = batch.cut(Cluster(), PREVIEWS_AT_ONCE)
    thumbnails = np.array(
        [Shot(preview).thumbnail for part in parts for preview in part.previews()]
    )
    sizes = [(place.width, place.height) for place in batch.places]
    shapes = np.log([width / height for width, height in sizes])
    by_thumbnail = _near(batch, np.pad(thumbnails, ((0, 0), (0, 1))), COPY_DISTANCE**2)
    by_thumbnail = {
        (a, b) for a, b in by_thumbnail if abs(shapes[a] - shapes[b]) <= LARGEST_STRETCH
    }
    by_embedding = _near(
        batch, embeddings(snapshot, batch), batch.constants.similarity.burst_distance
    )

    copies, edits, bursts = (list[tuple[int, int]]() for _ in range(3))
    candidates = sorted(
        pair for pair in by_thumbnail | by_embedding if not is_video[list(pair)].any()
    )
    for pairs in partition_all(PREVIEWS_AT_ONCE, candidates):
        rows = np.unique(pairs).tolist()
        shots = dict(zip(rows, map(Shot, batch[rows].previews()), strict=True))
        for a, b in pairs:
            if (a, b) in by_thumbnail and shots[a].has_layout_of(shots[b]):
                # Two screenshots of one size have no noise that could explain a difference.
                at_all = is_lossless[a] and is_lossless[b] and sizes[a] == sizes[b]
                differ = shots[a].differs_somewhere_from(shots[b], at_all=at_all)
                (edits if differ else copies).append((a, b))
            elif (a, b) in by_embedding and shots[a].is_in_burst_with(shots[b]):
                bursts.append((a, b))
    close, loose = (
        join_groups(len(batch), np.array(own, np.intp).reshape(-1, 2))
        for own in (copies, copies + edits + bursts)
    )
    # A small copy may be too blurred to tell two invoices apart, and must not make them copies.
    is_mixed = np.isin(close, [close[a] for a, b in edits if close[a] == close[b]])
    return np.where(is_mixed, len(batch) + np.arange(len(batch)), close), loose


def _near(batch: Batch, vectors: Float32s, limit: float) -> set[tuple[int, int]]:
    """Return the pairs of rows whose vectors are within the squared distance `limit`.

    Each vector is a projection onto some axes, followed by the length of the residual, as in
    `Projection.embed`.
    """
    index = index_of(vectors, picture_keys(batch.pictures), 0)
    limits = np.full(len(batch), limit, np.float32)
    pairs = pairs_in(index.within(vectors, limits, LINKS_PER_IMAGE))
    return {(min(a, b), max(a, b)) for a, b in pairs.tolist() if a != b}


def _keywords(snapshot: Snapshot, files: pd.DataFrame) -> dict[str, set[str]]:
    """Return the names of each file's words by its url, for the files that were given any.

    These are the file's own keywords, plus or minus what people have decided on its picture. A file
    whose keywords have all been refused is still listed, since it still lacks the others'.
    """
    labels, vocabulary = snapshot.labels(), snapshot.labels().vocabulary
    in_any_source = snapshot.catalogue.readable[among(snapshot.catalogue.readable.url, files.url)]
    given = keywords_by_file(snapshot.catalogue).merge(
        in_any_source[["source", "picture", "image", "url"]], on=["source", "picture", "image"]
    )
    words: dict[str, set[str]] = defaultdict(set)
    for url, keyword in zip(given.url, given.keyword, strict=True):
        if word := vocabulary.id_of(keyword):
            words[url].add(word)
    decided = labels.rows[labels.rows.decided & among(labels.rows.picture, files.picture)]
    for row in decided.merge(files[["picture", "url"]]).itertuples():
        if row.present:
            words[row.url].add(row.word)
        elif row.url in words:
            words[row.url].discard(row.word)
    return {url: set(map(vocabulary.name_of, own)) for url, own in words.items()}
