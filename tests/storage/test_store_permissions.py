"""A new store is private, unless its folder was made for a group."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import harness
from annotate_storage import Store
from annotate_storage.schema import Manifest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
STRANGER, TEAM = 54321, 54322
as_superuser = pytest.mark.skipif(
    sys.platform == "win32" or os.geteuid() != 0, reason="only the superuser can be another user"
)


@pytest.fixture
def public():
    """A folder that every user can enter, unlike pytest's own."""
    folder, umask = Path(tempfile.mkdtemp()), os.umask(0o022)
    folder.chmod(0o755)
    yield folder
    os.umask(umask)
    shutil.rmtree(folder)


def filled(folder):
    store = Store.at(folder)
    store.publish(Manifest())
    store.write_bytes("shards/a/preview", b"a picture")
    return folder / "shards/a/preview"


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) & 0o777 for path in (folder, *folder.rglob("*"))}


def succeeds(*command, groups=()):
    ids = {"user": STRANGER, "group": STRANGER, "extra_groups": groups}
    return subprocess.run(command, capture_output=True, **ids).returncode == 0


def test_a_run_makes_a_private_store(scenes, public):
    harness.run(scenes / "few.csv", public / "store")
    assert modes(public / "store") == {0o700, 0o600}
    if os.geteuid() == 0:
        assert succeeds("ls", public)
        assert not succeeds("cat", next(public.glob("store/shards/*/preview/c.0")))


@pytest.mark.parametrize("mode", [0o755, 0o775, 0o777])
def test_an_ordinary_empty_folder_is_closed(public, mode):
    (public / "store").mkdir()
    (public / "store").chmod(mode)
    filled(public / "store")
    assert modes(public / "store") == {0o700, 0o600}


@as_superuser
@pytest.mark.parametrize(("mode", "within"), [(0o2775, ""), (0o770, ""), (0o2770, "store")])
def test_a_groups_folder_is_open_to_that_group_alone(public, mode, within):
    (shared := public / "shared").mkdir()
    os.chown(shared, -1, TEAM)
    shared.chmod(mode)
    preview = filled(shared / within)
    assert succeeds("cat", preview, groups=[TEAM])
    assert succeeds("touch", preview.with_name("answer"), groups=[TEAM])
    assert not succeeds("cat", preview)


def test_an_older_store_is_closed_when_it_is_first_written(public):
    (public / "store").mkdir()
    (public / "store/annotate-store.json").write_text('{"format": 2}')
    store = Store.open(public / "store")
    store.publish(store.manifest())
    assert stat.S_IMODE((public / "store").stat().st_mode) == 0o700


def test_a_store_that_its_owner_has_opened_stays_open(public):
    filled(public / "store")
    subprocess.run(["chmod", "-R", "go+rX", public / "store"], check=True)
    Store.open(public / "store").publish(Manifest())
    Store.open(public / "store").write_bytes("scores/new", b"")
    assert modes(public / "store") == {0o755, 0o644}


@as_superuser
def test_what_the_superuser_adds_belongs_to_the_stores_owner(public):
    (public / "store").mkdir()
    os.chown(public / "store", STRANGER, STRANGER)
    assert succeeds("cat", filled(public / "store"))
