"""Writing sidecars on file servers."""

import os
import stat

import pytest

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import files
from file_servers import PASSWORD

NEW = b"new " * 500


def write(server, name, like="a.jpg"):
    urls = (server.url(f"photos/{one}", PASSWORD) for one in (name, like))
    files.write_bytes(next(urls), NEW, like=next(urls))
    return server.folder / "photos" / name


def contents(server):
    return {path.name: path.read_bytes() for path in (server.folder / "photos").iterdir()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", ["a.jpg.xmp", "c.jpg.xmp"], ids=["existing", "new"])
def test_a_write_that_fails_changes_nothing(server, name):
    before, server.most_bytes = contents(server), 100
    with pytest.raises(UnreadableImage, match="could not be written"):
        write(server, name)
    assert contents(server) == before


@pytest.mark.parametrize("renames_onto_files", [True, False])
def test_a_sidecar_is_replaced_and_keeps_its_mode(server, renames_onto_files):
    before, server.renames_onto_files = contents(server), renames_onto_files
    (server.folder / "photos/a.jpg.xmp").chmod(0o660)
    assert mode(write(server, "a.jpg.xmp")) == 0o660
    assert contents(server) == before | {"a.jpg.xmp": NEW}


@pytest.mark.parametrize(("photo", "sidecar"), [(0o600, 0o600), (0o440, 0o640), (0o775, 0o664)])
def test_a_new_sidecar_is_no_more_open_than_its_photo(server, photo, sidecar):
    (server.folder / "photos/a.jpg").chmod(photo)
    assert mode(write(server, "no #2?.xmp")) == sidecar


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="needs a second group")
def test_a_new_sidecar_is_not_open_to_another_group(server):
    photo = server.folder / "photos/a.jpg"
    os.chown(photo, -1, 4321)
    photo.chmod(0o640)
    sidecar = write(server, "new.xmp")
    assert (sidecar.stat().st_gid, mode(sidecar)) in [(4321, 0o640), (os.getegid(), 0o600)]


def test_a_server_without_chmod_gets_no_sidecar_for_a_private_photo(server):
    before, server.sets_modes = contents(server), False
    (server.folder / "photos/a.jpg").chmod(0o600)
    with pytest.raises(UnreadableImage, match="others could read it"):
        write(server, "new.xmp")
    assert contents(server) == before
    assert write(server, "new.xmp", like="b.jpg").read_bytes() == NEW


def test_a_read_only_sidecar_is_left_alone(server):
    before = contents(server)
    (server.folder / "photos/a.jpg.xmp").chmod(0o444)
    with pytest.raises(UnreadableImage, match=r"(?i)permission denied"):
        write(server, "a.jpg.xmp")
    assert contents(server) == before


def test_sftp_writes_through_a_link(sftp):
    (sftp.folder / "photos/link.xmp").symlink_to("a.jpg.xmp")
    assert write(sftp, "link.xmp").is_symlink()
    assert contents(sftp)["a.jpg.xmp"] == NEW


def test_a_sidecar_that_ftp_cannot_send_is_not_taken_for_absent(ftp):
    """An export would write a new one in its place."""
    ftp.unreadable = "a.jpg.xmp"
    with pytest.raises(UnreadableImage, match="permission denied"):
        files.read_bytes(ftp.url("photos/a.jpg.xmp", PASSWORD))
    with pytest.raises(UnreadableImage, match="no such file"):
        files.read_bytes(ftp.url("photos/c.jpg.xmp", PASSWORD))
