"""A file gets new content, and nothing else about it changes."""

import errno
import os
import stat
import struct
import sys

import pytest

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import atomic_write, files
from annotate_dask.io.atomic_write import replacing

OLD, NEW = b"what a person wrote", b"new"
OWNER, GROUP = 1234, 5678
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
as_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root")


def refuse(*args):
    raise PermissionError(errno.EPERM, "Operation not permitted")


@pytest.fixture(params=["here", "elsewhere", "elsewhere without links"])
def old(request, tmp_path, monkeypatch):
    """An old file, on this system and as on those where a draft cannot take its attributes."""
    if request.param != "here":
        monkeypatch.setattr(atomic_write, "sys", type("sys", (), {"platform": "darwin"}))
    if request.param.endswith("without links"):
        monkeypatch.setattr(os, "link", refuse)
    (tmp_path / "a.xmp").write_bytes(OLD)
    return tmp_path / "a.xmp"


def write(path, like=None):
    with replacing(path, like) as draft:
        draft.write_bytes(NEW)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def identity(path):
    found = path.stat()
    return found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)


def access_list(user):
    """In Linux's form: the owner and `user` may read and write, and nobody else."""
    entries = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        pytest.skip(f"this file system refuses {name}: {error}")


@as_root
def test_owner_group_and_mode_stay(old, tmp_path_factory):
    (photo := tmp_path_factory.mktemp("roots") / "a.jpg").touch()
    photo.parent.chmod(0o755)
    os.chown(old, OWNER, GROUP)
    old.chmod(0o640)
    write(old, like=photo)
    assert identity(old) == (OWNER, GROUP, 0o640)
    assert contents(old.parent) == {"a.xmp": NEW}


@as_root
def test_the_owner_stays_where_files_cannot_be_given_away(old, monkeypatch):
    os.chown(old, OWNER, GROUP)
    monkeypatch.setattr(os, "chown", refuse)
    write(old)
    assert identity(old)[:2] == (OWNER, GROUP)
    assert contents(old.parent) == {"a.xmp": NEW}


@on_linux
@pytest.mark.parametrize(
    ("name", "value"),
    [("user.xdg.tags", b"Granny"), ("system.posix_acl_access", access_list(OWNER))],
    ids=["tag", "access list"],
)
def test_extended_attributes_stay(old, name, value):
    set_attribute(old, name, value)
    write(old)
    assert os.getxattr(old, name) == value


@on_linux
def test_a_file_does_not_gain_its_folders_access_list(old):
    set_attribute(old.parent, "system.posix_acl_default", access_list(OWNER))
    write(old)
    assert "system.posix_acl_access" not in os.listxattr(old)


def test_links_stay(tmp_path):
    (tmp_path / "a").write_bytes(OLD)
    (tmp_path / "hard").hardlink_to(tmp_path / "a")
    (tmp_path / "soft").symlink_to("a")
    write(tmp_path / "soft")
    assert contents(tmp_path) == {"a": NEW, "hard": NEW, "soft": NEW}
    assert (tmp_path / "soft").is_symlink()
    assert (tmp_path / "hard").samefile(tmp_path / "a")


@as_root
@pytest.mark.parametrize(("photos", "sidecars"), [(0o775, 0o664), (0o600, 0o600), (0o444, 0o644)])
def test_what_root_creates_belongs_to_the_photos_owner(tmp_path, photos, sidecars):
    photo, sidecar = tmp_path / "a.jpg", tmp_path / "out" / "2004" / "a.xmp"
    photo.touch()
    photo.chmod(photos)
    os.chown(photo, OWNER, GROUP)
    files.write_bytes(str(sidecar), NEW, like=str(photo))
    assert identity(sidecar) == (OWNER, GROUP, sidecars)
    assert {identity(folder)[:2] for folder in sidecar.parents[:2]} == {(OWNER, GROUP)}


@pytest.mark.parametrize("name", ["a.xmp", "b.xmp", "new/folders/a.xmp"])
def test_an_interrupted_draft_leaves_nothing(old, name):
    def interrupt():
        with replacing(old.parent / name) as draft:
            draft.write_bytes(NEW)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert contents(old.parent) == {"a.xmp": OLD}


def test_a_refused_renaming_leaves_nothing(old, monkeypatch):
    replace = os.replace

    def keep_the_draft_out(source, target):
        (refuse if source.read_bytes() == NEW else replace)(source, target)

    monkeypatch.setattr(os, "replace", keep_the_draft_out)
    with pytest.raises(PermissionError):
        write(old)
    assert contents(old.parent) == {"a.xmp": OLD}


def test_a_full_disk_leaves_a_linked_file_as_it_was_and_its_name_is_never_torn(
    tmp_path, monkeypatch
):
    path, seen, overwrite = tmp_path / "a", [], atomic_write._overwrite
    path.write_bytes(OLD)
    (tmp_path / "b").hardlink_to(path)

    def run_out_of_room(file, content):
        overwrite(file, content[:1] if content == NEW else content)
        if content == NEW:
            seen.append(path.read_bytes())
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(atomic_write, "_overwrite", run_out_of_room)
    with pytest.raises(UnreadableImage, match="no space left"):
        files.write_bytes(str(path), NEW)
    assert seen == [NEW]
    assert contents(tmp_path) == {"a": OLD, "b": OLD}
    assert path.samefile(tmp_path / "b")


def test_a_read_only_file_is_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write anything.
    with pytest.raises(PermissionError, match=r"a\.xmp"):
        write(old)
    assert contents(old.parent) == {"a.xmp": OLD}


def test_a_remote_file_is_written(tmp_path):
    url = f"memory://{tmp_path.name}/a.xmp"
    files.write_bytes(url, NEW, like=f"memory://{tmp_path.name}/a.jpg")
    assert files.read_bytes(url) == NEW
