"""A night with nothing new needs no engine, and no other night is taken for one."""

import os
import shutil
import sys
from unittest.mock import patch

import pytest

import harness
from annotate_dask.pipeline import scan as scanning
from annotate_dask.pipeline.idling import finish_if_idle
from annotate_dask.pipeline.request import Asked
from annotate_dask.pipeline.work import begin
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from servers import command


@pytest.fixture
def folder(scenes, tmp_path):
    """Photos with their keywords, two files that cannot be read, and a store of them."""
    (photos := tmp_path / "photos").mkdir()
    for number, row in enumerate(harness.read_rows(scenes / "few.csv")[:10]):
        shutil.copy(scenes / row["image"], photos / f"{number}.jpg")
        (photos / f"{number}.jpg.txt").write_text(row["keywords"])
    (photos / "empty.jpg").touch()
    (photos / "cut.jpg").write_bytes((photos / "0.jpg").read_bytes()[:700])
    harness.run(photos, tmp_path / "store", keywords_from="txt")
    return tmp_path


def is_idle(folder, **options):
    with begin(Asked("run", str(folder / "photos"), str(folder / "store"), **options)) as begun:
        return finish_if_idle(*begun)


def test_an_idle_night_imports_no_engine(folder, environment):
    before = Store.open(folder / "store").manifest()
    night = "-m", "annotate_app", "run", folder / "photos", "--store", folder / "store"
    said = command(environment, sys.executable, "-X", "importtime", *night).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert imported & {"pandas", "prefect", "distributed"} == {"pandas"}
    assert "10 images, 10 with keywords, 2 skipped." in said
    after = Store.open(folder / "store").manifest()
    assert (after.models, after.index) == (before.models, before.index)
    assert after.last_run != before.last_run


def test_any_work_is_left_to_the_engines(folder, scenes):
    photos, store = folder / "photos", Store.open(folder / "store")
    before = store.manifest()
    for options in ({"models": ["rstm"]}, {"verify": True}):
        assert not is_idle(folder, **options)

    for name, content in (
        ("new.jpg", (scenes / "flat.png").read_bytes()),
        ("1.jpg", (scenes / "flat.png").read_bytes()),
        ("1.jpg.txt", b"unicorn"),
    ):
        if existed := (photos / name).exists():
            os.rename(photos / name, folder / "aside")
        (photos / name).write_bytes(content)
        assert not is_idle(folder), name
        os.replace(folder / "aside", photos / name) if existed else (photos / name).unlink()

    collection = Collection(Snapshot.open(store.location))
    undo = decide(collection, [Answer(collection.files["picture"][0].as_py(), "unicorn", True)])
    assert not is_idle(folder)
    assert store.manifest() == before
    decide(Collection(Snapshot.open(store.location)), undo)
    assert is_idle(folder)


def test_the_flow_does_not_look_again_after_its_command(folder):
    asked = Asked("run", str(folder / "photos"), str(folder / "store"), ["rstm"])
    with patch.object(scanning, "scan", wraps=scanning.scan) as scan, begin(asked) as begun:
        assert [finish_if_idle(*begun) for _ in range(2)] == [False, False]
    assert scan.call_count == 1


def test_a_small_store_retrains_without_engines_and_a_larger_one_does_not(folder, tiny):
    store = folder / "store"
    harness.run(folder / "photos", store, ["auto"], features="dinov2+siglip2", **tiny)
    assert is_idle(folder, models=["auto"])
    collection = harness.collection(store)
    decide(collection, [Answer(collection.files["picture"][0].as_py(), "unicorn", True)])
    with patch("annotate_dask.pipeline.idling.MOST_TO_TRAIN_ON", 9):
        assert not is_idle(folder, models=["auto"])
    assert is_idle(folder, models=["auto"])
    assert "unicorn" in Snapshot.open(store).model().card.vocabulary
