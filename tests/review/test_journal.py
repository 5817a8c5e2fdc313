"""The journals that hold people's answers: dropping rows, and going on without a damaged file."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from annotate_app.notebook import Library
from annotate_storage import Store, StoreError
from annotate_storage.decisions import DECISIONS, Decision
from annotate_storage.journal import Journal
from annotate_storage.schema import Manifest


@pytest.fixture
def store(tmp_path):
    store = Store.at(tmp_path / "store")
    store.publish(Manifest())
    decide(store, gone=True, kept=True)
    decide(store, gone=False)
    decide(store, other=False)
    return store


def decide(store, **present):
    DECISIONS.add(store, [Decision(picture, "cow", "cow", yes) for picture, yes in present.items()])


def files(store):
    return sorted(Path(store.url(DECISIONS.folder)).iterdir())


def pictures_on_disk(store):
    return {picture for file in files(store) for picture in pd.read_parquet(file).picture}


def drop_gone(store):
    DECISIONS.drop(store, lambda rows: rows.picture == "gone")


def before_next_write(monkeypatch, action):
    """Act as another process would, between a writer's reading and its writing."""
    write = Journal.write

    def late_write(*arguments):
        monkeypatch.setattr(Journal, "write", write)
        action()
        return write(*arguments)

    monkeypatch.setattr(Journal, "write", late_write)


def test_dropped_rows_are_in_no_file_and_the_others_stay_as_they_were(store):
    others = DECISIONS.latest(store).query("picture != 'gone'").to_dict("records")
    drop_gone(store)
    assert pictures_on_disk(store) == {"kept", "other"}
    assert DECISIONS.latest(store).to_dict("records") == others


def test_dropping_writes_nothing_if_no_row_matches(store):
    before = files(store)
    DECISIONS.drop(store, lambda rows: rows.picture == "unknown")
    assert files(store) == before


def test_dropping_keeps_what_another_writer_adds_and_merges_meanwhile(store, monkeypatch):
    def add_and_merge():
        decide(store, late=True)
        DECISIONS.merge(store)

    before_next_write(monkeypatch, add_and_merge)
    drop_gone(store)
    assert pictures_on_disk(store) == {"kept", "other", "late"}


def test_a_merge_that_is_under_way_does_not_bring_dropped_rows_back(store, monkeypatch):
    before_next_write(monkeypatch, lambda: drop_gone(store))
    DECISIONS.merge(store)
    assert pictures_on_disk(store) == {"kept", "other"}


DAMAGES = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[:-1],
    "flipped": lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:],
    "another table": lambda data: pd.DataFrame({"picture": ["a"]}).to_parquet(),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_an_error_until_it_is_set_aside(store, tmp_path, damage):
    copy = Store.at(shutil.copytree(store.location, tmp_path / "copy"))
    (file,) = (file for file in files(copy) if "other" in set(pd.read_parquet(file).picture))
    file.write_bytes(content := DAMAGES[damage](file.read_bytes()))
    with pytest.raises(StoreError, match=f"(?s){file.name}.*annotate answers --set-aside"):
        DECISIONS.latest(copy)

    (moved,) = Library(copy.location).set_aside_damaged_answers()
    assert moved.file == f"decisions/{file.name}"
    assert "decisions made up to 20" in moved.loss
    assert Path(copy.url(moved.kept_as)).read_bytes() == content
    assert set(DECISIONS.latest(copy).picture) == {"gone", "kept"}
    assert Library(copy.location).set_aside_damaged_answers() == []
