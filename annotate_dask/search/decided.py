"""People's decisions by word. Picking a word's rows anew would take most of a search's time."""

from __future__ import annotations

from functools import cached_property

import pandas as pd


class Decided:
    """`latest` is a result of `latest_decisions`."""

    def __init__(self, latest: pd.DataFrame) -> None:
        self.latest = latest
        self._none = latest.iloc[:0]
        self._by_key = dict(iter(latest.groupby("key")))

    def of(self, key: str) -> pd.DataFrame:
        return self._by_key.get(key, self._none)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """By their keys, the words that someone has said yes to, as first written."""
        given = self.latest[self.latest.present.fillna(False)].drop_duplicates("key")
        return dict(zip(given.key, given.keyword, strict=True))
