"""List the keywords that people have refused in the store, but that their own files still have.

No export removes a keyword that a person wrote, so these wait for someone to remove them there.
"""

from __future__ import annotations

from typing import NamedTuple

from annotate_dask.migrations.keyword_rows import keywords_by_file
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.schema import LISTS
from annotate_storage.tables import among


class Correction(NamedTuple):
    """A refused `keyword` that a file's keyword list still has, where it is `written` thus."""

    image: str
    keyword: str
    written: str
    path: str
    picture: str


def list_corrections(snapshot: Snapshot) -> list[Correction]:
    """Return the keywords to remove from each file, in the order of the files' paths."""
    labels, catalogue = snapshot.labels(), snapshot.catalogue
    rows, vocabulary = labels.rows, labels.vocabulary
    refused = rows[rows.listed & ~rows.present & (rows.time > 0)][["picture", "word"]]
    if refused.empty:
        return []
    given = keywords_by_file(catalogue)
    given = given[among(given.picture, refused.picture) & among(given.origin, LISTS)]
    files = catalogue.files_showing(refused.picture)[["source", "image", "picture", "url"]]
    pairs = given.merge(files, on=["source", "image", "picture"]).merge(refused, on="picture")
    # Several sources may list one file, and each frame of a video has the video's keywords.
    found = {
        (row.url, row.word): Correction(
            row.image, vocabulary.name_of(row.word), row.keyword, row.url, row.picture
        )
        for row in pairs.itertuples()
        if row.word in vocabulary.lineage(row.keyword)
    }
    return [found[key] for key in sorted(found)]
