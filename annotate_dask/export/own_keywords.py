"""Which keywords belong to which file, where several files show the same picture.

Labels are kept by picture, so copies share them for learning. An export must not: a copy may have
been stripped of its names for the web, or a person may have deleted a keyword from it alone.
"""

from collections import defaultdict

import pandas as pd

from annotate_dask.keywords import last_name, names_in
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, XMP_SUFFIX, stem
from annotate_storage.catalogue import Catalogue
from annotate_storage.schema import LISTS


class OwnKeywords:
    """The keywords that the sources give each file, as they are written there."""

    def __init__(self, catalogue: Catalogue) -> None:
        #: By url, each keyword and whether it is in a keyword list, or only confirmed.
        self._of_file: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        self._urls: dict[str, set[str]] = defaultdict(set)
        rows = _with_urls(catalogue)
        for url, picture, keyword, origin in rows.itertuples(index=False):
            self._of_file[url].append((keyword, origin in LISTS))
            self._urls[picture].add(url)

    def of(self, url: str) -> list[tuple[str, bool]]:
        """Each of a file's keywords, and whether it is in a keyword list or only confirmed."""
        return self._of_file.get(url, [])

    def listed(self, url: str) -> list[str]:
        """The keywords in the file's keyword lists."""
        return [keyword for keyword, is_listed in self.of(url) if is_listed]

    def of_other_copies(self, url: str, picture: str) -> list[str]:
        """The keywords in the lists of the other files that show this picture."""
        return [k for other in self._urls.get(picture, set()) - {url} for k in self.listed(other)]


def _with_urls(catalogue: Catalogue) -> pd.DataFrame:
    """The `url`, `picture`, `keyword` and `origin` of each keyword that a source gives a file."""
    given, files = catalogue.keywords, catalogue.readable[["source", "image", "picture", "url"]]
    is_named = given.image.notna()
    parts = [given[is_named].merge(files, on=["source", "image", "picture"])]
    if not is_named.all():
        candidates = given[~is_named].merge(files, on=["source", "picture"])
        parts.append(_without_other_copies(candidates, catalogue.keyword_files))
    return pd.concat([part[["url", "picture", "keyword", "origin"]] for part in parts])


def _without_other_copies(candidates: pd.DataFrame, keyword_files: pd.DataFrame) -> pd.DataFrame:
    """Until its next run, a store of format 1 gives a keyword to every copy of a picture.

    It does know what each file's metadata had, so a keyword that was read from some copies is
    kept for those alone.
    """
    read = dict(zip(keyword_files.url, map(names_in, keyword_files.keywords), strict=True))

    def was_read(url: str, keyword: str) -> bool:
        beside = (base + end for base in (url, stem(url)) for end in (XMP_SUFFIX, TEXT_SUFFIX))
        return any(last_name(keyword) in read.get(own, ()) for own in (url, *beside))

    rows = candidates.assign(is_own=list(map(was_read, candidates.url, candidates.keyword)))
    is_anyones = rows.groupby(["source", "picture", "keyword"]).is_own.transform("any")
    return rows[rows.is_own.astype(bool) | ~is_anyones.astype(bool)]
