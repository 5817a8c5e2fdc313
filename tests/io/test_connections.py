"""A file server gets few logins and listings, and may restart or stall while we read."""

import threading

import pytest

import harness
from annotate_dask.io import files
from annotate_dask.pipeline.request import CommandArguments, Request
from annotate_dask.pipeline.scan import scan_source
from annotate_dask.pipeline.work import Work
from annotate_storage.servers import sftp as sftp_module
from annotate_storage.silence import GaveUp
from file_servers import PASSWORD


@pytest.mark.parametrize("source", ["photos", "photos/list.csv"])
def test_a_scan_of_35_files_logs_in_and_lists_only_a_few_times(ftp, tmp_path, source):
    photos = ftp.folder / "photos"
    names = [f"{number}.jpg" for number in range(32)]
    for name in names:
        (photos / name).write_bytes((photos / "a.jpg").read_bytes())
    harness.write_rows(
        photos / "list.csv", [{"image": n} for n in [*names, "a.jpg", "b.jpg", "c.jpg"]]
    )
    url, store = ftp.url(source, PASSWORD), str(tmp_path / "store")
    request = Request.check(CommandArguments("run", url, store, features="classic"))
    assert scan_source(Work(request.base.store, "run"), request).files.picture.count() == 35
    assert len(ftp.passwords_received) <= 2
    assert sum(map(ftp.commands.count, ["MLSD", "LIST", "MLST"])) <= 12


def test_ftp_sees_a_change_at_once_on_its_kept_connection(ftp):
    url = files.to_url(ftp.url("photos/a.jpg.xmp", PASSWORD))
    files.file_stamp(url)
    (ftp.folder / "photos/a.jpg.xmp").write_bytes(b"four")
    assert files.file_size(url) == 4


def test_reading_waits_for_a_server_that_restarts(server):
    url = files.to_url(server.url("photos/a.jpg", PASSWORD))
    before = files.read_bytes(url)
    server.is_down = True
    (restart := threading.Timer(0.5, setattr, (server, "is_down", False))).start()
    server.hang_up()
    assert files.read_bytes(url) == before
    restart.join()


def test_a_server_that_stays_away_is_given_up_and_later_found_again(server, monkeypatch):
    monkeypatch.setenv("ANNOTATE_WAIT_SECONDS", "0.5")
    url = files.to_url(server.url("photos/a.jpg", PASSWORD))
    before = files.read_bytes(url)
    server.is_down = True
    server.hang_up()
    with pytest.raises(GaveUp, match=f"for the server at {server.url()}"):
        files.read_bytes(url)
    server.is_down = False
    assert files.read_bytes(url) == before


def test_a_connection_that_died_without_a_word_is_replaced(sftp, monkeypatch):
    monkeypatch.setattr(sftp_module, "SECONDS_TO_ANSWER", 1)
    url = files.to_url(sftp.url("photos/a.jpg", PASSWORD))
    before = files.read_bytes(url)
    sftp.fall_silent()
    assert files.read_bytes(url) == before
    assert len(sftp.passwords_received) >= 2
