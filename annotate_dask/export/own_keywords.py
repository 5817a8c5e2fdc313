"""Which keywords belong to which file, where several files show the same picture.

Labels are kept by picture, so duplicate files share them for learning. An export must not share
them: one duplicate may have been stripped of its keywords for the web, or a person may have deleted
a keyword from that file alone.
"""

from collections import defaultdict

import pandas as pd

from annotate_dask.migrations.keyword_rows import keywords_by_file
from annotate_storage.catalogue import Catalogue
from annotate_storage.schema import LISTS
from annotate_storage.tables import among, where


class OwnKeywords:
    """The keywords that the sources give each file of some `pictures`, as they are written."""

    def __init__(self, catalogue: Catalogue, pictures: pd.Series) -> None:
        #: By url, each keyword and whether it is in a keyword list, or only confirmed.
        self._of_file: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        self._urls: dict[str, set[str]] = defaultdict(set)
        rows = _with_urls(catalogue, pictures)
        for url, picture, keyword, origin in rows.itertuples(index=False):
            self._of_file[url].append((keyword, origin in LISTS))
            self._urls[picture].add(url)

    def of(self, url: str) -> list[tuple[str, bool]]:
        """Return a file's keywords, each with True if it is listed, or False if only confirmed."""
        return self._of_file.get(url, [])

    def listed(self, url: str) -> list[str]:
        """Return the keywords in a file's keyword lists."""
        return [keyword for keyword, is_listed in self.of(url) if is_listed]

    def of_other_copies(self, url: str, picture: str) -> list[str]:
        """Return the keywords in the lists of the other files that show this picture."""
        return [k for other in self._urls.get(picture, set()) - {url} for k in self.listed(other)]


def _with_urls(catalogue: Catalogue, pictures: pd.Series) -> pd.DataFrame:
    """Return the `url`, `picture`, `keyword` and `origin` of each keyword that a file has."""
    given = keywords_by_file(catalogue)
    given = where(given, among(given.picture, pictures))
    files = catalogue.readable[["source", "image", "picture", "url"]]
    files = where(files, among(files.picture, given.picture))
    rows = given.merge(files, on=["source", "image", "picture"])
    # Each frame of a video has the video's keywords.
    return rows[["url", "picture", "keyword", "origin"]].drop_duplicates(
        ["url", "keyword", "origin"]
    )
