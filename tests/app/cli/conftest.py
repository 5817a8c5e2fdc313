import sys

import pytest

from annotate_app import cli, launching


@pytest.fixture
def annotate(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launching, "start_prefect", lambda **_: pytest.fail("Prefect was started"))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["annotate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return call
