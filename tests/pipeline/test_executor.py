"""A command starts the engines when one of its stages has enough to do, and only then."""

import shutil
import sys
from contextlib import contextmanager
from unittest.mock import patch

import pytest

import harness
from annotate_dask.cluster.base import Cluster
from annotate_dask.errors import InputError
from annotate_dask.pipeline import commands, scan
from annotate_dask.pipeline.executor import MOST_IN_PROCESS, Effort, Engines, Executor
from annotate_dask.review.teach import Answer, decide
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


class RecordingEngines:
    """Engines in this process, which note the stages that they get and the error that ends them."""

    def __init__(self):
        self.stages, self.error = [], None

    @contextmanager
    def start(self, work):
        try:
            yield Engines(Cluster(work.executor.progress), self.run_stage)
        except Exception as error:
            self.error = error
            raise

    def run_stage(self, name, function, *args):
        self.stages.append(name)
        return function(*args)


def stages_on_engines(folder, **options):
    engines = RecordingEngines()
    places = str(folder / "photos"), str(folder / "store")
    commands.run(Executor(None, engines.start), *places, **options)
    return engines.stages


def teach(folder, word):
    collection = harness.collection(folder / "store")
    decide(collection, [Answer(collection.files["picture"][0].as_py(), word, True)])


def test_an_idle_night_imports_no_engine(folder, environment):
    before = Store.open(folder / "store").manifest()
    night = "-m", "annotate_app", "run", folder / "photos", "--store", folder / "store"
    said = command(environment, sys.executable, "-X", "importtime", *night).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert imported & {"pandas", "prefect", "distributed"} == {"pandas"}
    assert "10 photos, 10 with keywords, 2 skipped." in said
    after = Store.open(folder / "store").manifest()
    assert (after.models, after.index) == (before.models, before.index)
    assert after.last_run != before.last_run


def test_the_engines_start_at_the_first_stage_that_has_work(folder, scenes):
    photos = folder / "photos"
    assert stages_on_engines(folder) == []
    assert stages_on_engines(folder, verify=True)[0] == "verify"
    (photos / "1.jpg.txt").write_text("unicorn")
    assert stages_on_engines(folder) == ["train tagprop", "score", "index", "publish"]
    shutil.copy(scenes / "flat.png", photos / "1.jpg")
    assert stages_on_engines(folder)[0] == "describe"
    shutil.copy(photos / "2.jpg", photos / "new.jpg")
    assert stages_on_engines(folder)[0] == "scan"


def test_a_scan_that_finds_many_changes_leaves_the_rest_to_the_engines(folder, monkeypatch):
    monkeypatch.setattr(scan, "THREADS", 2)
    monkeypatch.setattr(scan, "MOST_FILES_PER_TASK", 2)
    monkeypatch.setitem(MOST_IN_PROCESS, Effort.LIGHT, 1)
    before = Snapshot.open(folder / "store").catalogue.files[["image", "picture"]]
    for sidecar in (folder / "photos").glob("*.txt"):
        sidecar.write_text(sidecar.read_text() + "\n")
    with patch.object(scan, "scan_entries", wraps=scan.scan_entries) as scan_entries:
        assert stages_on_engines(folder)[0] == "prepare"
    assert sum(len(call.args[0]) for call in scan_entries.call_args_list) == 12
    assert Snapshot.open(folder / "store").catalogue.files[["image", "picture"]].equals(before)


def test_the_engines_see_the_error_that_ends_a_command(tmp_path):
    harness.write_rows(table := tmp_path / "gone.csv", [{"image": "gone.jpg"}])
    engines = RecordingEngines()
    with pytest.raises(InputError, match="no image can be read") as failure:
        commands.run(
            Executor(None, engines.start), str(table), str(tmp_path / "store"), features="classic"
        )
    assert engines.error is failure.value


def test_a_small_store_retrains_without_engines_and_a_larger_one_does_not(folder, tiny):
    harness.run(folder / "photos", folder / "store", ["auto"], features="dinov2+siglip2", **tiny)
    teach(folder, "unicorn")
    assert stages_on_engines(folder, models=["auto"]) == []
    assert "unicorn" in Snapshot.open(folder / "store").model().card.vocabulary
    teach(folder, "dragon")
    with patch.dict(MOST_IN_PROCESS, {Effort.LIGHT: 9}):
        assert stages_on_engines(folder, models=["auto"])[0] == "train auto"
