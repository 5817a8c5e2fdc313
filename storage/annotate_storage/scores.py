"""Stored scores: the calibrated log-odds that a model version has given each picture and word."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy
from numpy.typing import NDArray

from annotate_storage.keys import KeyIndex, Keys, picture_keys
from annotate_storage.read_ahead import read_each
from annotate_storage.records import Record, content_name
from annotate_storage.schema import ModelCard
from annotate_storage.sparse_scores import PrunedScores, is_pruned, worth_keeping
from annotate_storage.store import Damaged, Store
from annotate_storage.tables import where

FOLDER = "scores"


def write_scores(
    store: Store,
    version: str,
    pictures: Sequence[str],
    log_odds: NDArray[Any],
    labels: NDArray[Any] | None = None,
    blind: NDArray[Any] | None = None,
) -> None:
    """Store a model version's log-odds for a batch of pictures, pruned if there are many words.

    All arrays are (n_pictures, n_words). For training pictures, the log-odds are out of fold, and
    `labels` holds 1 for present, 0 for absent and -1 for unknown. Their `log_odds` may be adjusted
    for what people said of them, such as a word that a keyword list leaves out. `blind` then has
    the log-odds before that adjustment.
    """
    arrays: dict[str, NDArray[Any]] = {"log_odds": log_odds.astype(np.float32)}
    if blind is not None and not np.array_equal(blind, log_odds):
        arrays["blind"] = blind.astype(np.float32)
    if is_pruned(log_odds.shape[1]):
        is_kept = worth_keeping(arrays.get("blind", arrays["log_odds"]))
        is_kept |= labels is not None and labels > 0
        for name in list(arrays):
            kept, arrays[f"{name}_floors"] = PrunedScores.of(arrays[name], is_kept)
            arrays |= {name: kept.data, "words": kept.indices, "edges": kept.indptr}
    Record(store, f"{FOLDER}/{version}/{content_name(pictures)}").write(
        arrays if labels is None else {**arrays, "labels": labels.astype(np.int8)},
        {"pictures": list(pictures), "held_out": labels is not None},
    )


@dataclass(frozen=True, eq=False)
class Scores:
    """A lazy selection of a model version's stored scores. `read` loads the values.

    `places` has a row for each picture, with its `key`, the `record` and `row` of its scores, and
    whether it is a training picture with out-of-fold scores (`held_out`). The column `picture` has
    the ids of the training pictures only, because all ids would take most of the memory.
    """

    store: Store
    places: pd.DataFrame

    @classmethod
    def of(cls, store: Store, card: ModelCard) -> Scores:
        """Select all scores of a model version. A picture's out-of-fold scores take precedence."""
        folder, paths, is_held_out, keys, ids = f"{FOLDER}/{card.version}", [], [], [], []

        def read(name: str) -> Record | None:
            record = Record(store, f"{folder}/{name}")
            return record if record.is_complete() and record.facts else None

        for record in read_each(store, read, store.children(folder)):
            if record:
                own = pa.array(record.facts["pictures"], pa.large_string())
                paths.append(record.path)
                is_held_out.append(record.facts["held_out"])
                keys.append(picture_keys(own))
                ids.append(own if is_held_out[-1] else pa.nulls(len(own), own.type))
        sizes = np.array(list(map(len, keys)), np.int32)
        records = np.repeat(np.arange(len(paths)), sizes)
        held_out = np.array(is_held_out, bool)[records]
        if held_out.sum() != card.images:
            raise Damaged(store, folder, "the scores of some training images are missing")
        columns = {
            "key": np.concatenate([np.empty(0, np.uint64), *keys]),
            "picture": pa.chunked_array(ids, pa.large_string()).combine_chunks().to_pandas(),
            "record": pd.Categorical.from_codes(records, paths),
            "row": (np.arange(len(records)) - (sizes.cumsum() - sizes)[records]).astype(np.int32),
            "held_out": held_out,
        }
        first, is_spare = np.argsort(~held_out, kind="stable"), np.empty(len(records), bool)
        is_spare[first] = pd.Index(columns["key"][first]).duplicated()
        return cls(store, where(pd.DataFrame(columns, copy=False), ~is_spare))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, pictures: Iterable[str]) -> Scores:
        if ((rows := self.rows_of(pictures)) < 0).any():
            raise KeyError("some pictures have no scores")
        return self.take(rows)

    @property
    def pictures(self) -> pd.Index:
        """The pictures' ids. They are null except for training pictures: see `held_out`."""
        return pd.Index(self.places.picture)

    @property
    def keys(self) -> Keys:
        """The pictures' 64-bit keys, in the order of the rows."""
        return self.places.key.to_numpy()

    @cached_property
    def held_out(self) -> Scores:
        """The out-of-fold scores of the training pictures."""
        return self.take(np.flatnonzero(self.places.held_out))

    def rows_of(self, pictures: Iterable[str]) -> NDArray[np.intp]:
        """Return each picture's row in this selection, or -1 if it has no scores here."""
        return self._key_index.rows_of(picture_keys(pictures))

    def has(self, pictures: Iterable[str]) -> NDArray[np.bool_]:
        """Tell for each picture whether this selection has its scores."""
        return self.rows_of(pictures) >= 0

    def take(self, rows: NDArray[np.intp]) -> Scores:
        """Select some rows, in the given order."""
        places = self.places.iloc[rows]
        return Scores(
            self.store, places.assign(record=places.record.cat.remove_unused_categories())
        )

    def by_record(self) -> Iterator[Scores]:
        """Split the selection by stored record, so that it can be read one piece at a time."""
        return map(self.take, self._by_record.values())

    def read(self, name: Literal["log_odds", "blind", "labels"] = "log_odds") -> NDArray[Any]:
        """Load one of the arrays of `write_scores`, as dense (n_pictures, n_words).

        The selection must have at least one picture.
        """
        parts = []
        for record, rows in self._records():
            arrays = record.facts["arrays"]
            own = "log_odds" if name == "blind" and name not in arrays else name
            has_floors = f"{own}_floors" in arrays
            parts.append(
                _pruned(record, own, rows).dense() if has_floors else record.read(own)[rows]
            )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[self._order]

    def pruned(self) -> PrunedScores:
        """Load the log-odds in pruned form, which takes far less memory for many words."""
        parts = []
        for record, rows in self._records():
            if "log_odds_floors" in record.facts["arrays"]:
                parts.append(_pruned(record, "log_odds", rows))
            else:
                log_odds = record.read("log_odds")[rows]
                parts.append(PrunedScores.of(log_odds, worth_keeping(log_odds)))
        kept, floors = PrunedScores.concatenate(parts)
        return PrunedScores(kept[self._order], floors)

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @cached_property
    def _by_record(self) -> dict[str, NDArray[np.intp]]:
        return dict(self.places.groupby("record").indices)

    @property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(np.concatenate(list(self._by_record.values())))

    def _records(self) -> Iterator[tuple[Record, NDArray[np.intp]]]:
        rows = self.places.row.to_numpy()
        return ((Record(self.store, path), rows[own]) for path, own in self._by_record.items())


def _pruned(record: Record, name: str, rows: NDArray[np.intp]) -> PrunedScores:
    *parts, floors = map(record.read, (name, "words", "edges", f"{name}_floors"))
    kept = scipy.sparse.csr_array(tuple(parts), shape=(len(parts[2]) - 1, len(floors)))
    return PrunedScores(kept[rows], floors)
