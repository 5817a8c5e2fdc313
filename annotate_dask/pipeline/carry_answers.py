"""Photos that an edit of their metadata has given a new id. People's decisions follow them."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd
from PIL import Image

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.identity import shows
from annotate_dask.images.orientation import ORIENTATIONS, oriented
from annotate_dask.io.files import read_bytes
from annotate_dask.io.isolation import isolated
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.decisions import CHECKS, DECISIONS, copy_answers
from annotate_storage.tables import among, joined

SIDE = 32
#: Of 255, in any of the SIDE × SIDE cells. Saving a JPEG again moves one by less than half of it.
LARGEST_CHANGE = 12


def carry_decisions(before: Snapshot, after: Snapshot) -> None:
    """To each new picture under the name of a decided one that it replaces, if it is that photo."""
    answers = joined(DECISIONS.latest(after.store), CHECKS.latest(after.store))
    decided, staying = (own.catalogue.files_showing(answers.picture) for own in (before, after))
    if (left := _named(_without(decided, staying))).empty:
        return
    # The file may have moved as well, and its source with it.
    new = after.catalogue.readable
    namesakes = new[among(_named(new).name, left.name)]
    arrived = _named(_without(namesakes, before.catalogue.files_showing(namesakes.picture)))
    pairs = left[["name", "picture"]].merge(arrived, on="name", suffixes=("_then", ""))
    rows = pairs[pairs.picture_then != pairs.picture][["picture_then", "picture", "url"]].values
    copy_answers(after.store, [(a, b) for a, b, url in rows if _is_same_photo(after, a, b, url)])


def _without(files: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    return files[~among(files.url + files.picture, others.url + others.picture)]


def _named(files: pd.DataFrame) -> pd.DataFrame:
    return files.assign(name=files.url.str.replace("(?s)^.*/", "", regex=True))


def _is_same_photo(snapshot: Snapshot, earlier: str, picture: str, url: str) -> bool:
    with suppress(UnreadableImage):
        if isolated(shows, read_bytes(url), earlier):
            return True
    # An edit may change all that an id is made from, as when a program rotates the pixels.
    previews = snapshot.batch([earlier, picture]).previews()
    small = [Image.fromarray(rgb).resize((SIDE, SIDE), Image.Resampling.BOX) for rgb in previews]
    changes = (
        np.asarray(oriented(small[0], orientation), int) - np.asarray(small[-1])
        for orientation in ORIENTATIONS
    )
    return len(small) == 2 and any(np.abs(change).max() <= LARGEST_CHANGE for change in changes)
