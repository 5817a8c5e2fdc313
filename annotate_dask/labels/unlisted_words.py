"""What it means that the sources do not give a picture some word."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.models.partial_labels import ABSENT, DENIED, UNLISTED
from annotate_storage.keys import picture_keys
from annotate_storage.schema import ALL_TICKED, FROM_LIST, FROM_PARTIAL_LIST
from annotate_storage.tables import among


def silences(
    lists: pd.DataFrame, listed: pd.DataFrame, pictures: Sequence[str], words: Sequence[str]
) -> tuple[NDArray[np.intp], NDArray[np.int8]]:
    """The `kinds` and `silences` of `PartialLabels`.

    `lists` has a `picture`, `source` and `origin` for each list, and `listed` a `source`, `origin`
    and `word` for each word in one. A list is complete only in the words that such lists have.
    """
    at = pd.Index(picture_keys(pictures)).get_indexer(picture_keys(lists.picture))
    lists, at = lists[at >= 0], at[at >= 0]
    in_complete_lists = among(words, listed.word[listed.origin == FROM_LIST])
    kinds, table = np.zeros(len(pictures), np.intp), [np.zeros(len(words), np.int8)]
    for (source, origin), rows in lists.groupby(["source", "origin"]).indices.items():
        meaning = np.full(len(words), UNLISTED, np.int8)
        if origin != FROM_PARTIAL_LIST:
            own = among(words, listed.word[listed.source == source])
            meaning[in_complete_lists] = ABSENT
            meaning[own] = DENIED if origin == ALL_TICKED else ABSENT
        before, ranks = np.unique(kinds[at[rows]], return_inverse=True)
        kinds[at[rows]] = len(table) + ranks
        table += [np.maximum(table[kind], meaning) for kind in before]
    used, kinds = np.unique(np.append(0, kinds), return_inverse=True)
    return kinds[1:], np.array(table)[used]
