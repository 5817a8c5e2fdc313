"""`run --dry-run` counts what is left to do, and writes and downloads nothing."""

import json
import shutil
import socket

import pytest
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.features import costs
from annotate_dask.pipeline import survey
from annotate_storage import Store
from annotate_storage.local_cache import VARIABLE


@pytest.fixture(autouse=True)
def _a_new_machine(tmp_path, monkeypatch):
    """It has empty caches and no network, and is measured only briefly."""
    monkeypatch.setenv(VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It went online."))
    monkeypatch.setattr(costs, "PROBE_SECONDS", 0.02)


@pytest.fixture
def photos(scenes, tmp_path):
    """Twelve photos, of which four are in each of two folders that name keywords."""
    rows = harness.read_rows(scenes / "few.csv")[:12]
    for row, folder in zip(rows, ["sea", "barn", ""] * 4, strict=True):
        (tmp_path / "photos" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(scenes / row["image"], tmp_path / "photos" / folder)
    return tmp_path / "photos"


def estimate(photos, features=None, **settings):
    library = Library(photos.parent / "store")
    return library.estimate(
        photos, features=features, workers=1, keywords_from="folders", **settings
    )


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_first_run(photos, tmp_path):
    (photos / "broken.jpg").write_text("not a picture")
    shutil.copy(first := next((photos / "sea").iterdir()), photos / f"copy{first.suffix}")
    before = files_in(tmp_path)
    command = "run", str(photos), "--store", str(tmp_path / "store"), "--dry-run"
    words, as_json = (
        CliRunner().invoke(app, [*command, "--set", "keywords_from=folders", *own]).stdout
        for own in ([], ["--json"])
    )
    counts = {"images": 13, "labelled": 8, "keywords": 2, "to_describe": 12, "skipped": 1}
    assert {name: json.loads(as_json)[name] for name in counts} == counts
    assert "13 photos, 8 with keywords (2 different keywords)." in words
    assert "1.6 GB, once" in words
    assert files_in(tmp_path) == before


def test_only_what_is_left_counts(photos, scenes, tiny, tmp_path):
    harness.run(photos, tmp_path / "store", (), features=None, keywords_from="folders", **tiny)
    before = files_in(tmp_path)
    idle = estimate(photos)
    assert files_in(tmp_path) == before
    assert (idle.images, idle.labelled) == (12, 8)
    assert (idle.to_describe, idle.download_bytes, idle.disk_bytes) == (0, 0, 0)

    (photos / "sea").rename(photos / "ocean")
    shutil.copy(scenes / harness.read_rows(scenes / "few.csv")[12]["image"], photos)
    assert estimate(photos).to_describe == 1
    assert estimate(photos, "classic").to_describe == 13
    with pytest.raises(InputError, match="made with describing=balanced"):
        estimate(photos, describing="fast")

    # A store from before this setting goes on with the thorough encoders that it holds.
    manifest = (store := Store.open(tmp_path / "store")).manifest()
    settings = {name: own for name, own in manifest.settings.items() if name != "describing"}
    store.publish(manifest.model_copy(update={"settings": settings}))
    assert estimate(photos).to_describe == 1
    with pytest.raises(InputError, match="made with describing=thorough"):
        estimate(photos, describing="fast")


def test_a_large_source_is_sampled(photos, monkeypatch):
    monkeypatch.setattr(survey, "SECONDS_TO_READ", 0)
    monkeypatch.setattr(survey, "FILES_PER_RUN", 3)
    found = estimate(photos)
    assert found.to_describe == 12
    assert next(found.lines()).startswith("About 12 photos")


def test_the_settings_count(photos, monkeypatch):
    monkeypatch.setattr(costs, "blocks_per_second", lambda _: 1.0)
    monkeypatch.setattr(costs, "slowness", lambda: 1.0)
    usual, fast = estimate(photos), estimate(photos, describing="fast")
    assert fast.seconds < 0.8 * usual.seconds
    assert fast.disk_bytes < usual.disk_bytes
    assert estimate(photos, "dinov2").download_bytes == 88_249_960
    assert estimate(photos, "classic").download_bytes == 0
    assert estimate(photos, "someone/some-network").download_bytes is None


def test_a_source_without_images_is_refused(tmp_path):
    (tmp_path / "photos").mkdir()
    with pytest.raises(InputError, match="no images"):
        estimate(tmp_path / "photos")
