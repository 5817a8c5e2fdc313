"""No library reports to its makers, whichever process imports it."""

import json
import sys

import pytest

from annotate_dask.features.dinov2.weights import DINOV2
from harness import read_rows, real_weights, write_rows
from servers import command

# Every Python process runs this first. It notes each library's import, and stops one that would
# report, so that nothing is sent even when a test fails.
WATCHER = """
import os, sys
from pathlib import Path

OFF = {
    "onnxruntime": {"ORT_DISABLE_TELEMETRY": "1"},
    "huggingface_hub": {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_XET_TELEMETRY_ENABLED": "0"},
    "prefect": {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"},
}

class Watcher:
    def find_spec(self, name, *_):
        if name in OFF:
            state = "off" if OFF[name].items() <= os.environ.items() else "on"
            Path(__file__).with_name(f"{name}.{state}.{os.getpid()}.seen").touch()
            if state == "on":
                os._exit(70)

sys.meta_path.insert(0, Watcher())
"""
ASK_THE_LIBRARIES = """
import annotate_flows
import json, huggingface_hub.constants, onnxruntime
from prefect.analytics import is_telemetry_enabled
from prefect.settings import get_current_settings

settings = get_current_settings()
print(json.dumps({
    "client": is_telemetry_enabled(),
    "server": settings.server.analytics_enabled,
    "cloud": settings.cloud.enable_orchestration_telemetry,
    "hub": not huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY,
}))
"""


@pytest.fixture
def unset(environment, tmp_path):
    """The environment of someone who has switched nothing off. `CI` would quieten Prefect."""
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    kept = {
        name: value
        for name, value in environment.items()
        if "TELEMETRY" not in name and name not in ("DO_NOT_TRACK", "CI")
    }
    return kept | {"PYTHONPATH": str(tmp_path)}


def imports(folder):
    """A library and the state of its telemetry, for each process that imported it."""
    return [tuple(path.name.split(".")[:2]) for path in folder.glob("*.seen")]


ALL_OFF = {("onnxruntime", "off"), ("huggingface_hub", "off"), ("prefect", "off")}


def test_the_watcher_catches_a_library_that_would_report(unset, tmp_path):
    command(unset, sys.executable, "-c", "import onnxruntime", status=70)
    assert imports(tmp_path) == [("onnxruntime", "on")]


def test_importing_the_flows_switches_each_off(unset, tmp_path):
    reporting = json.loads(command(unset, sys.executable, "-c", ASK_THE_LIBRARIES).stdout)
    assert reporting == dict.fromkeys(["client", "server", "cloud", "hub"], False)
    assert set(imports(tmp_path)) == ALL_OFF


def test_a_worker_that_someone_else_started_switches_it_off_itself(unset, tmp_path):
    command(unset, sys.executable, "-c", "import annotate_dask.features.dinov2.picture_encoder")
    assert ("onnxruntime", "off") in imports(tmp_path)


def test_a_default_run_has_each_off_in_every_process(unset, scenes, tmp_path):
    real_weights(DINOV2)
    rows = [row | {"image": scenes / row["image"]} for row in read_rows(scenes / "few.csv")[:8]]
    photos = write_rows(tmp_path / "photos.csv", rows)
    command(unset, "annotate", "run", photos, "--store", tmp_path / "store")
    seen = imports(tmp_path)
    assert set(seen) == ALL_OFF
    assert seen.count(("prefect", "off")) >= 2  # the driver and the server
    assert seen.count(("onnxruntime", "off")) >= 2  # the driver and a worker
