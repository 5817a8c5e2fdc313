"""What an export writes for a photo can be read by no one who cannot read the photo."""

import os
import stat
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

import harness
from annotate_dask.errors import UnreadableImage
from annotate_dask.io import files
from annotate_dask.io.atomic_write import replacing
from photo_files import bag, xmp
from servers import program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
OWNER, FAMILY, RELATIVE, STRANGER = 1234, 5678, 2001, 2002
#: Each user's groups.
USERS = {OWNER: [OWNER, FAMILY], RELATIVE: [RELATIVE, FAMILY], STRANGER: [STRANGER]}


@pytest.fixture
def home():
    """A folder that every user can enter, which pytest's own are not."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def readers(path):
    """Those of `USERS` who can read the file, found by trying as each."""

    def can_read(user, groups):
        become = {"user": user, "group": groups[0], "extra_groups": groups, "cwd": "/"}
        return subprocess.run(["cat", path], capture_output=True, **become).returncode == 0

    return {user for user, groups in USERS.items() if can_read(user, groups)}


def set_acl(path, user, bits, *, group=0, others=0, kind="access"):
    entries = [(1, 7, -1), (2, bits, user), (4, group, -1), (16, 5, -1), (32, others, -1)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", value)
    except OSError as error:
        pytest.skip(f"this file system has no ACLs: {error}")


def photo_in(folder, mode, name="a.jpg", colour="teal", keyword="Granny"):
    folder.mkdir(exist_ok=True)
    Image.new("RGB", (64, 64), colour).save(folder / name, xmp=xmp(bag("dc:subject", keyword)))
    os.chown(folder / name, OWNER, FAMILY)
    (folder / name).chmod(mode)
    return folder / name


class Acting:
    """Makes this process act on files as an ordinary user."""

    def __init__(self, user, groups):
        self.user, self.groups, self.own_groups = user, groups, os.getgroups()

    def __enter__(self):
        os.setgroups(self.groups)
        os.setegid(self.groups[0])
        os.seteuid(self.user)

    def __exit__(self, *_):
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(self.own_groups)


def write_sidecar(photo, path=None, groups=USERS[OWNER]):
    path = path or f"{photo}.xmp"
    with Acting(OWNER, groups):
        files.write_bytes(str(path), b"Granny", like=str(photo))
    return path


@pytest.fixture
def album(home):
    (folder := home / "album").mkdir()
    os.chown(folder, OWNER, OWNER)
    return folder


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (0o600, {OWNER}),
        (0o640, {OWNER, RELATIVE}),
        (0o604, {OWNER, STRANGER}),
        (0o444, {OWNER, RELATIVE, STRANGER}),
    ],
)
def test_a_new_sidecar_has_the_readers_of_its_photo(album, mode, expected):
    assert readers(write_sidecar(photo_in(album, mode))) == expected


def test_the_group_of_a_photo_is_not_replaced_by_the_writers(album):
    sidecar = write_sidecar(photo_in(album, 0o640), groups=[STRANGER])
    assert readers(sidecar) == {OWNER}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"bits": 4}, {OWNER, STRANGER}),
        ({"bits": 0, "group": 4, "others": 4}, {OWNER, RELATIVE}),
    ],
)
def test_a_new_sidecar_has_the_acl_of_its_photo(album, entry, expected):
    set_acl(photo := photo_in(album, 0o600), STRANGER, **entry)
    assert readers(write_sidecar(photo)) == expected


def test_a_folders_default_acl_opens_neither_a_sidecar_nor_its_draft(album):
    photo = photo_in(album, 0o640)
    set_acl(album, STRANGER, 4, kind="default")
    for _ in ("new", "existing"):
        with replacing(album / "a.xmp", like=photo) as draft:
            draft.write_bytes(b"Granny")
            assert readers(draft) == set()
        assert readers(album / "a.xmp") == {OWNER, RELATIVE}


def test_the_draft_of_a_private_photo_is_private(album):
    with replacing(photo_in(album, 0o600)) as draft:
        draft.write_bytes(b"pixels")
        assert readers(draft) == set()


@pytest.mark.parametrize(("mode", "expected"), [(0o700, {OWNER}), (0o750, {OWNER, RELATIVE})])
def test_a_private_folder_counts_for_a_sidecar_elsewhere(album, mode, expected):
    photo = photo_in(album / "private", 0o644)
    os.chown(photo.parent, OWNER, FAMILY)
    photo.parent.chmod(mode)
    assert readers(write_sidecar(photo, album / "a.xmp")) == expected
    write_sidecar(photo, album / "out/private/a.xmp")
    assert stat.S_IMODE((album / "out/private").stat().st_mode) & 0o007 == 0


def test_an_open_sidecar_of_another_user_gets_nothing_of_a_private_photo(album):
    photo, sidecar = photo_in(album, 0o600), album / "a.jpg.xmp"
    sidecar.write_bytes(b"theirs")
    sidecar.chmod(0o666)
    with pytest.raises(UnreadableImage, match="more people could read it"):
        write_sidecar(photo)
    assert sidecar.read_bytes() == b"theirs"


def test_exports_keep_sidecars_backups_and_temporary_files_private(home, export, monkeypatch):
    def run_and_look(*arguments, run=subprocess.run, **options):
        done = run(*arguments, **options)
        if "exiftool" in str(arguments[0][0]):
            temporary.extend(path.stat().st_mode for path in Path(options["cwd"]).rglob("*"))
        return done

    program("exiftool")
    album, store, temporary = home / "album", home / "store", []
    private = photo_in(album, 0o600)
    shared = photo_in(album, 0o640, "b.jpg", "orange", "Sea")
    (album / "b.jpg.xmp").write_bytes(xmp())
    harness.run(album, store, sift_words=4, hue_words=4)
    monkeypatch.setattr(subprocess, "run", run_and_look)
    export(store, "xmp", "--top", "all", "--out", home / "out")
    export(store, "xmp", "--top", "all", "--embed")
    for photo in (private, shared):
        for path in (f"{photo}.xmp", f"{photo}_original", home / f"out/{photo.name}.xmp"):
            assert readers(path) <= readers(photo), path
    assert {mode & 0o077 for mode in temporary} == {0}

    # Earlier releases left these open.
    for path in (f"{private}.xmp", f"{private}_original"):
        os.chmod(path, 0o644)
    export(store, "xmp", "--top", "all")
    assert readers(f"{private}.xmp") == {OWNER}
    assert readers(f"{private}_original") == {OWNER}
