from types import SimpleNamespace

import pytest

from annotate_dask.snapshot import snapshot
from annotate_storage.decisions import DECISIONS
from annotate_storage.tables import frame


@pytest.fixture
def decide(monkeypatch):
    """Stand in for a person's answers on the web page."""

    def decide(*answers):
        rows = [(picture, word.lower(), word, present, 1) for picture, word, present in answers]
        decisions = frame(DECISIONS.schema, rows)
        monkeypatch.setattr(snapshot, "DECISIONS", SimpleNamespace(latest=lambda store: decisions))

    return decide
