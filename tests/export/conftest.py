import pytest
from typer.testing import CliRunner

from annotate_app.cli import app


@pytest.fixture
def export():
    def export(store, name, *options):
        arguments = ["export", "--store", store, "--format", name, *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return export


@pytest.fixture
def decide(monkeypatch):
    """Stand in for a person's answers on the web page."""
    from annotate_storage import catalogue
    from annotate_storage.schema import FROM_REVIEW, LABELS

    def decide(*answers):
        rows = catalogue.frame(LABELS, [("", *answer, FROM_REVIEW) for answer in answers])
        monkeypatch.setattr(catalogue, "read_decisions", lambda store: rows)

    return decide
