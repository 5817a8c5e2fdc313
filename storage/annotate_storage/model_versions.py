"""Finding the stored versions of models, and reading their cards. Each training adds a version."""

from __future__ import annotations

from annotate_storage.records import Record, complete_records
from annotate_storage.schema import ModelCard
from annotate_storage.store import Store

FOLDER = "models"


def model_record(store: Store, version: str) -> Record:
    """Return the record that holds a model version. It need not exist yet."""
    return Record(store, f"{FOLDER}/{version}")


def read_card(store: Store, version: str) -> ModelCard:
    """Read the card that describes a model version, without loading the model's arrays."""
    return _card_of(model_record(store, version))


def all_cards(store: Store) -> list[ModelCard]:
    """Read the cards of all complete model versions in the store, oldest first."""
    return sorted(map(_card_of, complete_records(store, FOLDER)), key=lambda card: card.created)


def _card_of(record: Record) -> ModelCard:
    stored = record.facts["card"]
    if "last_answer" not in stored:
        from annotate_storage.migrations.cards import with_last_answer

        stored = with_last_answer(stored)
    return ModelCard.model_validate(stored)
