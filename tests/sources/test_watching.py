"""Noticing changes in a folder of photos."""

import threading
from contextlib import closing
from itertools import islice

import pytest
from watchfiles import Change

from annotate_dask.sources import watching
from annotate_dask.sources.watching import changes_in, matters


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(watching, "MILLISECONDS_TO_WAIT", 40)
    monkeypatch.setattr(watching, "SECONDS_BETWEEN_LOOKS", 0.05)


@pytest.mark.parametrize(
    ("change", "path", "expected"),
    [
        (Change.added, "2024/a.JPG", True),
        (Change.modified, "2024/a.nef.xmp", True),
        (Change.deleted, "2023", True),
        (Change.added, "2024", True),
        (Change.modified, "2024", False),
        (Change.deleted, "photos.lrcat-wal", False),
        (Change.added, "Previews.lrdata/a.jpg", False),
        (Change.added, "2024/.a.jpg.part/a.jpg", False),
        (Change.added, "store/runs/1.json", False),
    ],
)
def test_only_photos_and_their_keywords_matter(tmp_path, change, path, expected):
    for folder in ("2024", "store"):
        (tmp_path / folder).mkdir()
    (tmp_path / "store/annotate-store.json").touch()
    assert matters(change, str(tmp_path / path), str(tmp_path)) == expected


def settle(changes):
    assert any(not any(islice(changes, 5)) for _ in range(100))


def notices(changes):
    return any(islice(changes, 500))


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_new_photo_is_noticed_also_after_the_folder_was_away(tmp_path, monkeypatch, is_shared):
    monkeypatch.setattr(watching, "_is_shared", lambda _: is_shared)
    (folder := tmp_path / "photos").mkdir()
    with closing(changes_in(str(folder), threading.Event())) as changes:
        settle(changes)
        (folder / "a.jpg").touch()
        assert notices(changes)
        folder.rename(tmp_path / "away")
        folder.mkdir()
        assert notices(changes)
        settle(changes)
        (folder / "b.jpg").touch()
        assert notices(changes)


def test_the_folder_is_polled_where_the_system_has_no_watches_left(tmp_path, monkeypatch):
    def limited(*arguments, force_polling, watch=watching.watch, **options):
        if not force_polling:
            raise OSError("OS file watch limit reached")
        return watch(*arguments, force_polling=True, **options)

    monkeypatch.setattr(watching, "watch", limited)
    with closing(changes_in(str(tmp_path), threading.Event())) as changes:
        settle(changes)
        (tmp_path / "a.jpg").touch()
        assert notices(changes)
