from types import SimpleNamespace

import pytest

from annotate_dask.snapshot import snapshot
from annotate_storage.decisions import DECISIONS, JOURNALS
from annotate_storage.tables import frame


@pytest.fixture
def decide(monkeypatch):
    """Stand in for a person's answers on the web page."""

    def decide(*answers):
        rows = [(picture, word.lower(), word, present, 1) for picture, word, present in answers]
        decisions = frame(DECISIONS.schema, rows)
        journal = SimpleNamespace(latest=lambda store: decisions, rows=lambda store: decisions)
        monkeypatch.setattr(snapshot, "JOURNALS", (journal, *JOURNALS[1:]))

    return decide
