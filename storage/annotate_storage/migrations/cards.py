"""The model cards of formats 1 and 2, which do not say which answers their training read."""

from __future__ import annotations

from datetime import datetime
from typing import Any


def with_last_answer(card: dict[str, Any]) -> dict[str, Any]:
    """Complete a card's JSON, assuming that the training read all answers until it ended."""
    return card | {"last_answer": int(datetime.fromisoformat(card["created"]).timestamp() * 1e9)}
