"""A store gets language although the Hugging Face hub, here a mock on loopback, has faults."""

import errno
import hashlib
import os
import shutil
import socket
import time
from collections import deque
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download

import file_servers
import harness
from annotate_dask.cluster.events import StageAdvanced
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.features.siglip2.weights import SIGLIP2
from annotate_storage.runs import latest_runs, write_run
from annotate_storage.schema import MANIFEST


def point_at(port, monkeypatch):
    address = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """It serves a tiny SigLIP under the default name, after answering with each of `faults`."""
    hub = SimpleNamespace(faults=deque(), retry_after=None, n_requests=0, pauses=[])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.n_requests += 1
            status = hub.faults.popleft() if hub.faults else 200
            file = Path(tiny["siglip2_model"], self.path.rpartition("/")[2])
            data = file.read_bytes() if status == 200 and file.is_file() else b""
            self.send_response(status)
            self.send_header("X-Repo-Commit", SIGLIP2.default_revision)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            if hub.retry_after:
                self.send_header("Retry-After", str(hub.retry_after))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # Converted weights are kept by their revision, which this hub takes from the real network.
    monkeypatch.setenv("ANNOTATE_CACHE_DIR", str(tmp_path / "converted"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    clock = SimpleNamespace(sleep=hub.pauses.append, monotonic=time.monotonic)
    monkeypatch.setattr("annotate_dask.features.hub_download.time", clock)
    with file_servers.http_server(Handler) as port:
        point_at(port, monkeypatch)
        yield hub


@pytest.fixture
def run(served_folder, tiny, tmp_path):
    def run(features=None):
        dinov2 = {name: value for name, value in tiny.items() if name.startswith("dinov2")}
        photos, store = served_folder / "photos", tmp_path / "store"
        return harness.run(photos, store, (), features=features, **dinov2)

    return run


@pytest.fixture
def without_language(hub, run):
    """A first run, during which the hub was busy."""
    hub.faults.extend([429] * 99)
    done = run()
    hub.faults.clear()
    hub.pauses.clear()
    hub.n_requests = 0
    return done


def test_a_busy_hub_is_asked_again(hub, run):
    hub.faults.extend([429, 503])
    assert run().manifest.feature_set == "dinov2+siglip2"
    assert hub.pauses == [1, 2]


def test_a_download_reports_its_bytes(hub):
    events = []
    with Progress(events.append).as_current():
        size = SIGLIP2.locate().tensors_file.stat().st_size
    counts = [(e.stage, e.done, e.total) for e in events if isinstance(e, StageAdvanced)]
    assert ("download", size, size) in counts


def test_the_hubs_own_pause_is_kept_unless_it_is_long(hub):
    hub.faults.extend([429, 429])
    hub.retry_after = 3600
    with pytest.raises(InputError, match=r"busy \(HTTP 429\)"):
        SIGLIP2.locate()
    hub.retry_after = 30
    SIGLIP2.locate()
    assert hub.pauses == [30]


def test_a_later_run_adds_language(hub, run, without_language, served_folder):
    assert without_language.manifest.feature_set == "dinov2"
    assert "HTTP 429" in without_language.run.notes[0]
    harness.tag(served_folder / "photos", without_language.store.location, top=1)
    assert hub.n_requests == 0
    later = run()
    assert later.manifest.feature_set == "dinov2+siglip2"
    assert later.manifest.features.names[:-1] == without_language.manifest.features.names
    assert "auto" in later.manifest.models


def test_asking_for_dinov2_ends_the_tries(hub, run, without_language):
    run(features="dinov2")
    assert run().manifest.feature_set == "dinov2"
    assert hub.n_requests == 0


@pytest.mark.parametrize("is_silent", [False, True], ids=["refusing", "silent"])
def test_an_idle_night_without_a_network_stays_quick(
    hub, without_language, served_folder, monkeypatch, is_silent
):
    store = without_language.store
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_silent:
            port.listen()
        point_at(port.getsockname()[1], monkeypatch)
        started = time.monotonic()
        assert not harness.needs_engines(served_folder / "photos", store.location)
        assert time.monotonic() - started < 8
    assert hub.pauses == []
    assert "cannot be reached" in next(latest_runs(store)).notes[0]


@pytest.mark.parametrize(
    ("notes", "features"),
    [
        (["SigLIP 2's weights could not be downloaded, so this store starts…"], "dinov2+siglip2"),
        ([], "dinov2"),
    ],
    ids=["by accident", "by choice"],
)
def test_a_store_of_format_2_without_language(hub, run, notes, features):
    store = run(features="dinov2").store
    write_run(store, next(latest_runs(store)).model_copy(update={"notes": notes}))
    manifest = store.manifest().model_dump(mode="json", exclude={"awaits_language"})
    store.write_json(MANIFEST, manifest | {"format": 2})
    assert run().manifest.feature_set == features


def test_a_disk_that_fills_up_is_not_called_a_network_fault(hub, run, monkeypatch):
    def fill_up(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(file_download, "http_get", fill_up)
    with pytest.raises(OSError, match="cache is full"):
        run(features="dinov2+siglip2")
    assert "cache is full" in run().run.notes[0]


def test_a_download_that_cannot_fit_is_not_begun(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
    with pytest.raises(OSError, match=r"is full.*10 bytes are free"):
        SIGLIP2.locate()
    assert hub.n_requests == 1
