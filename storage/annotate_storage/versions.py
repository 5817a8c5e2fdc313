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


def write_scores(
    store: Store,
    version: str,
    pictures: Sequence[str],
    log_odds: NDArray[Any],
    embeddings: NDArray[Any],
    *,
    held_out: bool,
) -> None:
    """Keep a version's calibrated log-odds, (n_pictures, n_words), and the pictures' embeddings.

    The training pictures' are `held_out`: each was scored without its own labels.
    """
    Record(store, f"scores/{version}/{content_name(pictures)}").write(
        {"log_odds": log_odds.astype(np.float32), "embeddings": embeddings.astype(np.float16)},
        {"pictures": list(pictures), "held_out": held_out},
    )


def score_records(store: Store, version: str) -> list[Record]:
    return complete_records(store, f"scores/{version}")


def score_places(store: Store, version: str) -> dict[str, tuple[str, int]]:
    """For each picture that a version has scored, the record's path and the row in it."""
    return {
        picture: (record.path, row)
        for record in score_records(store, version)
        for row, picture in enumerate(record.facts()["pictures"])
    }
