"""The search index of format 1, which serves until the store's next run replaces it."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from annotate_storage.index import Index
from annotate_storage.keys import KeyIndex, picture_keys

#: Format 1 added this to the log-odds of people's labels, or took it off for a rejection.
_HUMAN_LOG_ODDS = 200


class BlockIndex(Index):
    """A search index of format 1, stored in blocks, with a row for each file that it lists."""

    def word(self, number: int) -> NDArray[np.float32]:
        blocks = range(self.record.facts["blocks"])
        paths = (f"{self.record.path}/log_odds-{block}.parquet" for block in blocks)
        log_odds = np.concatenate([self._read_group(path, number)[0] for path in paths])
        return log_odds - _HUMAN_LOG_ODDS * np.rint(log_odds / _HUMAN_LOG_ODDS)

    @cached_property
    def _key_index(self) -> KeyIndex:
        files = self.store.read_table(f"{self.record.path}/files.parquet")
        return KeyIndex(picture_keys(files["picture"]))
