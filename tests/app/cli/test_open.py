"""`annotate open`: its store for each folder, and one visit from the start to Ctrl-C."""

import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys

import httpx
import psutil
import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

import harness
import servers
from annotate_app import folder_stores
from annotate_app.folder_stores import store_for
from annotate_app.web import guards
from annotate_app.web.guards import Access, Guard
from annotate_app.web.server_state import ServerState
from annotate_dask.pipeline.work import Work
from annotate_storage import Store, lock
from annotate_storage.lock import live_writer
from annotate_storage.schema import Manifest, SourceFacts


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_stores, "user_data_path", lambda *_, **__: tmp_path / "data")
    return tmp_path / "data"


def fill(folder, scenes, numbers):
    folder.mkdir(exist_ok=True)
    images = sorted((scenes / "images").iterdir())
    for name, number in enumerate(numbers, len(list(folder.iterdir()))):
        shutil.copyfile(images[number], folder / f"IMG_{name}.jpg")
    return folder


def test_folders_of_the_same_name_get_stores_of_their_own(data):
    first, second = store_for("/a/Pictures"), store_for("/b/Pictures")
    assert first != second
    assert first.parent == data / "stores"
    Store.at(first).publish(Manifest(sources={"/a/Pictures": SourceFacts(location="/a/Pictures")}))
    assert store_for("/a/Pictures") == first


def test_a_moved_folder_keeps_its_store_but_a_copy_or_a_namesake_does_not(
    annotate, data, scenes, tiny, tmp_path
):
    card = fill(tmp_path / "card", scenes, range(3))
    store = store_for(card.as_posix())
    harness.run(card, store, (), features=None, **tiny)
    assert json.loads(annotate("status", "--store", card, "--json")[1])["store"] == store.as_posix()
    copy = shutil.copytree(card, tmp_path / "copy")
    assert store_for(copy.as_posix()) != store
    moved = card.rename(tmp_path / "moved")
    assert store_for(fill(tmp_path / "other", scenes, range(3, 6)).as_posix()) != store
    assert store_for(moved.as_posix()) == store
    harness.run(moved, store, (), features=None, **tiny)
    assert store_for(fill(card, scenes, range(3, 6)).as_posix()) != store


@pytest.mark.parametrize(
    ("typed", "reason"), [("nowhere", "there is no such folder"), ("s3://photos", "annotate run")]
)
def test_only_a_local_folder_is_opened(annotate, data, typed, reason):
    code, _, said = annotate("open", typed)
    assert code == 2
    assert reason in said
    assert not data.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who connects")
def test_the_link_is_of_no_use_to_another_user(monkeypatch):
    app = Guard(PlainTextResponse("photos"), Access("secret", is_personal=True))
    client = TestClient(app, "http://127.0.0.1", headers={"Authorization": "Bearer secret"})
    monkeypatch.setattr(guards, "_knows_users", lambda: True)
    for user, status in [(os.geteuid(), 200), (os.geteuid() + 1, 403), (None, 403)]:
        monkeypatch.setattr(guards, "connecting_user", lambda *_, user=user: user)
        assert client.get("/").status_code == status


def test_status_and_the_page_show_how_far_a_first_run_is(annotate, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "REPORT_SECONDS", 0.05)
    (store := Store.at(tmp_path / "store")).publish(Manifest())
    server, expected = ServerState(store, None, None, read_only=False), "Analysing photos: 7 of 468"
    with Work(store, "run").locked() as work, work.executor.progress.stage("describe"):
        work.executor.progress.update("describe", 7, 468, 1)
        servers.eventually(lambda: (step := live_writer(store).progress) and step.done, 30)
        assert server.run_state().elsewhere.text == expected
        shown = annotate("status", "--store", store.location)[1]
    assert expected in shown
    assert "Photos" not in shown
    assert server.run_state().elsewhere is None
    server.close()


@pytest.mark.skipif(sys.platform != "linux", reason="it names the data folder by XDG_DATA_HOME")
def test_a_folder_without_keywords_is_opened_watched_and_closed(
    scenes, tiny, environment, tmp_path
):
    photos, shown = fill(tmp_path / "photos", scenes, range(3)), tmp_path / "shown"
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" >> {shown}\n')
    browser.chmod(0o700)
    environment = environment | {"XDG_DATA_HOME": str(tmp_path / "data"), "BROWSER": str(browser)}
    command = sys.executable, "-m", "annotate_app", "open", photos
    options = harness.as_options(tiny)
    with servers.running(*command, *options, env=environment, stderr=subprocess.PIPE) as opened:
        link = re.search(r"http://\S+", opened.stderr.readline())[0]
        url, token = link.split("?token=")
        assert httpx.get(f"{url}api/overview", timeout=60).status_code == 401

        def get(path):
            headers = {"Authorization": f"Bearer {token}"}
            return httpx.get(f"{url}api/{path}", headers=headers, timeout=60).json()

        servers.eventually(lambda: get("run")["state"] != "running")
        assert get("run")["gained"] == ["Found 3 new photos."]
        assert get("run")["folder"] == "photos"
        store_option = get("overview")["store_option"]
        assert len(get("search?q=a red boat")) == 3

        assert link in servers.command(environment, *command).stderr
        assert shown.read_text().split() == [link, link]

        fill(photos, scenes, [3])
        (job,) = servers.eventually(psutil.Process(opened.pid).children)
        servers.eventually(lambda: job.nice() >= 10, 5)
        servers.eventually(lambda: get("overview")["images"] == 4)

        opened.send_signal(signal.SIGINT)
        assert "Traceback" not in (said := opened.stderr.read())
    assert f"To go on from here, run: annotate open {photos}\n" in said
    (store,) = (tmp_path / "data/annotate-dask/stores").iterdir()
    assert store_option == f"--store {store}"
    assert stat.S_IMODE(store.stat().st_mode) == 0o700
    assert live_writer(Store.open(store)) is None
    assert sorted(os.listdir(photos)) == [f"IMG_{n}.jpg" for n in range(4)]
