"""Carrying people's answers over to a photo that was turned or retouched, and so has a new id."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd
from PIL import Image

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.identity import shows
from annotate_dask.images.orientation import ORIENTATIONS, oriented
from annotate_dask.io.isolation import isolated
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.registry import read_image
from annotate_storage.decisions import CHECKS, DECISIONS, copy_answers
from annotate_storage.tables import among, joined

SIDE = 32
#: Of 255, in any of the SIDE × SIDE cells. Saving a JPEG again moves one by less than half of it.
LARGEST_CHANGE = 12
#: What a change of tone leaves unexplained: a share of the variance, and the most in any cell.
#: Where a cell spans an edge, its mean does not follow the mapping of its colours.
UNEXPLAINED_SHARE, UNEXPLAINED_CHANGE = 0.015, 40


def carry_decisions(before: Snapshot, after: Snapshot) -> list[str]:
    """Copy the answers on each picture that has left to the edited photo that has taken its name.

    Returns the urls of the files that now show something else, which get none.
    """
    answers = joined(DECISIONS.latest(after.store), CHECKS.latest(after.store))
    decided, staying = (own.catalogue.files_showing(answers.picture) for own in (before, after))
    if (left := _named(_without(decided, staying))).empty:
        return []
    # The file may have moved as well, and its source with it.
    new = after.catalogue.readable
    namesakes = new[among(_named(new).name, left.name)]
    arrived = _named(_without(namesakes, before.catalogue.files_showing(namesakes.picture)))
    pairs = left[["name", "picture"]].merge(arrived, on="name", suffixes=("_then", ""))
    rows = pairs[pairs.picture_then != pairs.picture][["picture_then", "picture", "url"]].values
    edited = [(old, new) for old, new, url in rows if _is_same_photo(after, old, new, url)]
    copy_answers(after.store, edited)
    carried, decided_urls = {new for _, new in edited}, set(left.url)
    return sorted({url for _, new, url in rows if new not in carried and url in decided_urls})


def _without(files: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    return files[~among(files.url + files.picture, others.url + others.picture)]


def _named(files: pd.DataFrame) -> pd.DataFrame:
    return files.assign(name=files.url.str.replace("(?s)^.*/", "", regex=True))


def _is_same_photo(snapshot: Snapshot, earlier: str, picture: str, url: str) -> bool:
    with suppress(UnreadableImage):
        if isolated(shows, read_image(url), earlier):
            return True
    # An edit may change all that an id is made from, as when a program rotates the pixels.
    previews = snapshot.batch([earlier, picture]).previews()
    small = [Image.fromarray(rgb).resize((SIDE, SIDE), Image.Resampling.BOX) for rgb in previews]
    return len(small) == 2 and any(
        _differs_only_in_tone(np.asarray(oriented(small[0], orientation)), np.asarray(small[1]))
        for orientation in ORIENTATIONS
    )


def _differs_only_in_tone(old: Pixels, new: Pixels) -> bool:
    """Whether one smooth mapping of colours, such as a change of exposure, makes `new` of `old`."""
    before, after = (own.reshape(SIDE * SIDE, -1).astype(float) for own in (old, new))
    if np.abs(after - before).max() <= LARGEST_CHANGE:
        return True
    powers = np.column_stack([np.ones(len(before)), *((before / 255) ** n for n in (1, 2, 3))])
    unexplained = after - powers @ np.linalg.lstsq(powers, after)[0]
    # Any picture can be mapped to a blank one, or to one that has little detail.
    is_explained = unexplained.var(axis=0).sum() < UNEXPLAINED_SHARE * after.var(axis=0).sum()
    return bool(is_explained and np.abs(unexplained).max() <= UNEXPLAINED_CHANGE)
