"""The cache on this machine is private, bounded and checked."""

import os
import sys

import pytest

from annotate_storage.local_cache import LocalCache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ANNOTATE_CACHE_DIR", str(tmp_path))
    return tmp_path / "test"


def test_a_damaged_copy_counts_as_none(folder):
    cache = LocalCache("test", 1000)
    cache.put("a", b"content")
    assert cache.get("a") == b"content"
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.get("a") is None


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_the_folder_is_closed_to_others(folder):
    folder.mkdir(mode=0o755)
    LocalCache("test", 1000).put("a", b"content")
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("seconds_held", "kept"), [(0, "acd"), (3600, "abc")])
def test_a_full_cache_drops_the_least_used_copy_unless_it_is_held(folder, seconds_held, kept):
    cache = LocalCache("test", 1000, seconds_held)
    for key in "abc":
        cache.put(key, bytes(300))
        for path in folder.iterdir():
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
    cache.get("a")
    cache.put("d", bytes(300))
    assert "".join(key for key in "abcd" if cache.get(key)) == kept


def test_a_folder_that_cannot_be_made_only_costs_the_copy(folder):
    folder.touch()
    cache = LocalCache("test", 1000)
    assert not cache.put("a", b"content")
    assert cache.get("a") is None
