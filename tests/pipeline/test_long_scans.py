"""Listing a large folder on the workers, and resuming its scan, scaled down and in this process."""

import pickle
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from annotate_dask.cluster.base import Cluster
from annotate_dask.pipeline import early_results, executor, scan, scan_files
from annotate_dask.pipeline.clean import clean_store
from annotate_dask.pipeline.executor import Engines, Executor, call_directly
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.pipeline.work import begin
from annotate_dask.sources.listing import read_source
from annotate_storage import Store, scanned

NAMES = ["a.jpg", "a/1.jpg", "a/b/2.jpg", "a/c.jpg", "a0.jpg", "b/x/y/3.jpg", "c/4.jpg", "z.jpg"]


@pytest.fixture
def folder(scenes, tmp_path):
    for name, photo in zip(NAMES, sorted(scenes.rglob("*.jpg")), strict=False):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / "photos" / name)
    (tmp_path / "photos/c/notes.pdf").touch()
    return tmp_path / "photos"


def asked(folder):
    return CommandArguments("run", str(folder), str(folder.parent / "store"), features="classic")


class Elsewhere(Cluster):
    """Runs copies of its tasks, as workers would, and in another order."""

    def __init__(self):
        super().__init__()
        self.folders = []

    def stream(self, name, function, parts, *args):
        for part in reversed(parts):
            self.folders += part
            yield pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps((part, *args))))))


def test_a_large_folder_is_listed_by_the_workers_as_it_is_without_them(folder, monkeypatch):
    monkeypatch.setattr(executor, "MOST_LISTED", (2, 100))
    engines = Engines(Elsewhere(), call_directly)
    with begin(asked(folder), Executor(None, lambda _: nullcontext(engines))) as (_, request):
        assert [entry.image for entry in request.listing.entries] == NAMES
        assert request.listing == read_source(str(folder))
        assert request.listing.ignored == {".pdf": 1}
    assert sorted(engines.cluster.folders) == ["", "a/", "a/b/", "b/", "b/x/", "b/x/y/", "c/"]


def test_a_folder_that_a_worker_finds_empty_is_listed_again_by_the_driver(folder):
    def without_a_mount(read, prefixes):
        (folder / "b").rename(away := folder.parent / "away")
        (folder / "b").mkdir()
        found = list(read(prefixes))
        (folder / "b").rmdir()
        away.rename(folder / "b")
        return found

    listing = read_source(str(folder), spread=without_a_mount)
    assert [entry.image for entry in listing.entries] == NAMES


def test_an_interrupted_scan_reads_only_the_rest_and_what_has_changed(folder, monkeypatch):
    for name, value in {"FEWEST_TO_RESUME": 2, "FEWEST_TO_KEEP": 1, "FILES_PER_TASK": 2}.items():
        monkeypatch.setattr(scan, name, value)
    read, read_file, store = [], scan_files.read_unless_video, Store(str(folder.parent / "store"))

    def scanned_files(stop_at=None):
        def counted(url):
            read.append(name := url.partition("/photos/")[2])
            if name == stop_at:
                raise KeyboardInterrupt
            return read_file(url)

        read.clear()
        monkeypatch.setattr(scan_files, "read_unless_video", counted)
        with begin(asked(folder)) as (work, request):
            return scan.scan_source(work, request).files

    with pytest.raises(KeyboardInterrupt):
        scanned_files(stop_at=NAMES[5])
    shutil.copy(folder / NAMES[7], folder / NAMES[0])
    resumed = scanned_files()
    assert read == [NAMES[0], *NAMES[4:]]
    clean_store(store, 1)
    assert not store.children(scanned.FOLDER)
    assert scanned_files().equals(resumed)
    assert read == NAMES


def test_a_large_early_result_is_made_only_if_the_rest_takes_far_longer():
    part, seconds = SimpleNamespace(files=range(8000)), {"scan": 500, "train auto": 20, "tag": 5}
    assert early_results.is_worth_it(part, 100_000, 1000, seconds | {"describe": 100})
    assert not early_results.is_worth_it(part, 100_000, 1000, seconds | {"describe": 2})
