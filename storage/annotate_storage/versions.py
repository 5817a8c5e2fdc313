"""Model versions, and the scores that each has given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_storage.records import Record, complete_records, content_name
from annotate_storage.schema import ModelCard
from annotate_storage.store import Store


def model_record(store: Store, version: str) -> Record:
    return Record(store, f"models/{version}")


def read_card(store: Store, version: str) -> ModelCard:
    return ModelCard.model_validate(model_record(store, version).facts()["card"])


def all_cards(store: Store) -> list[ModelCard]:
    """Oldest first."""
    cards = (record.facts()["card"] for record in complete_records(store, "models"))
    return sorted(map(ModelCard.model_validate, cards), key=lambda card: card.created)


def write_scores(
    store: Store,
    version: str,
    pictures: Sequence[str],
    log_odds: NDArray[Any],
    embeddings: NDArray[Any],
    *,
    held_out: bool,
    labels: NDArray[Any] | None = None,
) -> None:
    """Keep a version's calibrated log-odds, (n_pictures, n_words), and the pictures' embeddings.

    The training pictures' are `held_out`: each was scored without its own `labels`, which are 1
    for present, 0 for absent and -1 for unknown.
    """
    arrays: dict[str, NDArray[Any]] = {
        "log_odds": log_odds.astype(np.float32),
        "embeddings": embeddings.astype(np.float16),
    }
    Record(store, f"scores/{version}/{content_name(pictures)}").write(
        arrays if labels is None else {**arrays, "labels": labels.astype(np.int8)},
        {"pictures": list(pictures), "held_out": held_out},
    )


def training_pictures(store: Store, version: str) -> dict[Record, list[str]]:
    """The records of a version's held-out scores, each with its pictures."""
    facts = {record: record.facts() for record in score_records(store, version)}
    return {record: own["pictures"] for record, own in facts.items() if own["held_out"]}


def score_records(store: Store, version: str) -> list[Record]:
    return complete_records(store, f"scores/{version}")


def score_places(store: Store, version: str) -> dict[str, tuple[str, int]]:
    """For each picture that a version has scored, the record's path and the row in it."""
    return {
        picture: (record.path, row)
        for record in score_records(store, version)
        for row, picture in enumerate(record.facts()["pictures"])
    }
