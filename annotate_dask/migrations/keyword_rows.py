"""The keywords that format 1 recorded for a picture, without saying which of its files gave them.

Such rows stay in the catalogue until their source's next run.
"""

import pandas as pd

from annotate_dask.keywords import last_name, names_in
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, XMP_SUFFIX, stem
from annotate_storage.catalogue import Catalogue


def keywords_by_file(catalogue: Catalogue) -> pd.DataFrame:
    """Return `catalogue.keywords` with an `image` in every row."""
    given = catalogue.keywords
    is_named = given.image.notna()
    if is_named.all():
        return given
    files = catalogue.readable[["source", "image", "picture", "url"]]
    candidates = given[~is_named].drop(columns="image").merge(files, on=["source", "picture"])
    own = _without_other_copies(candidates, catalogue.keyword_files)
    return pd.concat([given[is_named], own[given.columns]], ignore_index=True)


def _without_other_copies(candidates: pd.DataFrame, keyword_files: pd.DataFrame) -> pd.DataFrame:
    """Decide which files a keyword belongs to, where several files hold the same picture.

    `candidates` pairs each keyword of a picture with every such file. A pair is kept if the keyword
    was read from that file, or from a sidecar or text file beside it. If the keyword was read from
    none of the files, all of them keep it.
    """
    read = dict(zip(keyword_files.url, map(names_in, keyword_files.keywords), strict=True))

    def was_read(url: str, keyword: str) -> bool:
        beside = (base + end for base in (url, stem(url)) for end in (XMP_SUFFIX, TEXT_SUFFIX))
        return any(last_name(keyword) in read.get(own, ()) for own in (url, *beside))

    rows = candidates.assign(is_own=list(map(was_read, candidates.url, candidates.keyword)))
    is_anyones = rows.groupby(["source", "picture", "keyword"]).is_own.transform("any")
    return rows[rows.is_own.astype(bool) | ~is_anyones.astype(bool)]
