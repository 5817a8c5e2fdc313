"""What Windows and macOS do differently, staged on any system."""

import errno
import io
import mimetypes
import ntpath
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

import harness
from annotate_app.cli import terminal
from annotate_app.web.guards import Access
from annotate_app.web.jobs import Job
from annotate_app.web.server import create_app
from annotate_dask.errors import UnreadableImage
from annotate_dask.export import output_paths
from annotate_dask.io import files, isolation
from annotate_dask.pipeline import shell
from annotate_dask.review.teach import Answer, decide
from annotate_storage import Store, disk, lock
from servers import command, eventually

WINDOWS = SimpleNamespace(platform="win32")


def test_a_store_is_written_where_a_folder_cannot_be_opened(tmp_path, monkeypatch):
    def open_no_folder(path, *args, really_open=os.open):
        if os.path.isdir(path):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return really_open(path, *args)

    monkeypatch.setattr(os, "open", open_no_folder)
    Store.at(tmp_path).write_bytes("a/b.json", b"[1]")
    assert (tmp_path / "a/b.json").read_text() == "[1]"


def test_a_writer_waits_for_a_reader_but_not_for_ever(tmp_path, monkeypatch):
    store, replace, readers = Store.at(tmp_path), os.replace, [1, 2]

    def replace_unless_open(source, target):
        if readers and readers.pop():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(disk, "PAUSES_SECONDS", [0, 0])
    monkeypatch.setattr(os, "replace", replace_unless_open)
    store.write_bytes("a", b"first")
    readers += [1, 2, 3]
    with pytest.raises(PermissionError):
        store.write_bytes("a", b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_the_claim_of_a_hidden_process_lasts_for_its_lease(monkeypatch):
    def hide(pid):
        raise psutil.AccessDenied(pid)

    claim = lock.Claim.of_this_process("run")
    monkeypatch.setattr(psutil, "Process", hide)
    assert claim.is_live()
    assert not claim.model_copy(update={"expires": time.time() - 1}).is_live()


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("2004/a.jpg", "C:/Photos/2004/a.jpg"),
        (r"..\Scans\a.jpg", "C:/Scans/a.jpg"),
        (r"D:\a.jpg", "D:/a.jpg"),
        (r"\\nas\photos\a.jpg", "//nas/photos/a.jpg"),
        ("file:///D:/Old%20photos/a.jpg", "D:/Old photos/a.jpg"),
        (r"s3://archive/a\b.jpg", r"s3://archive/a\b.jpg"),
    ],
)
def test_a_url_on_windows_has_its_drive_and_forward_slashes(name, url, monkeypatch):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath, sep="\\", fsdecode=os.fsdecode))
    assert files.resolve(r"C:\Photos", name) == url


def test_outputs_get_names_that_windows_allows(monkeypatch):
    monkeypatch.setattr(output_paths, "sys", WINDOWS)
    names = output_paths.relative_names(["etc./why?.jpg", "aux/con.jpg", "console/a.jpg"])
    assert list(names.values()) == ["etc_/why_.jpg", "_aux/_con.jpg", "console/a.jpg"]


def test_redirected_output_on_windows_keeps_every_keyword(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    system = SimpleNamespace(platform="win32", stdout=stream, stderr=None)
    monkeypatch.setattr(terminal, "sys", system)
    terminal.prepare_streams()
    stream.write("Łódź 東京")
    assert stream.buffer.getvalue().decode() == "Łódź 東京"


def test_a_command_is_quoted_for_the_command_prompt(monkeypatch):
    monkeypatch.setattr(shell, "sys", WINDOWS)
    assert shell.command_line("--store", "C:/My photos") == '--store "C:/My photos"'


def test_a_dead_decoder_is_noticed_by_the_error_that_windows_gives(monkeypatch):
    def write_to_a_closed_pipe(message, pipe, send=isolation._send):
        if message[0] is int:  # the call that shows that a new child has started
            return send(message, pipe)
        pipe.close()  # The child then ends.
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(isolation, "_send", write_to_a_closed_pipe)
    with pytest.raises(UnreadableImage, match="crashes its decoder"):
        isolation.isolated(abs, 1)


def test_scripts_are_served_as_scripts_whatever_the_registry_says(tmp_path):
    store = Store.at(tmp_path)
    mimetypes.add_type("text/plain", ".js")
    create_app(store, Access(None, ("127.0.0.1",), False), None, None)
    assert mimetypes.guess_type("main.js")[0] == "text/javascript"


def test_a_web_run_stops_without_a_signal_and_leaves_no_lock_or_process(
    store, environment, monkeypatch
):
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.delattr(subprocess.Popen, "send_signal")
    opened, collection = Store.open(store), harness.collection(store)
    decide(collection, [Answer(collection.files["picture"][0].as_py(), "to be learned", True)])
    training = Job("annotate_app.web.training_job", opened, 1, None)
    training.start()
    try:
        eventually(lambda: training.state().links or training.state().state != "running")
        assert opened.children(lock.FOLDER), "\n".join(training.state().lines)
        started = psutil.Process(training._process.pid).children(recursive=True)
    finally:
        training.stop()
    eventually(lambda: training.state().state != "running", seconds=60)
    assert "KeyboardInterrupt" in training.state().lines, "\n".join(training.state().lines)
    assert not opened.children(lock.FOLDER)
    assert started
    eventually(lambda: not any(map(is_at_work, started)), seconds=30)


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


FIT = """
import numpy as np, threadpoolctl
import annotate_dask.cluster.connection
from annotate_dask import TagProp

rng = np.random.default_rng(0)
TagProp(5).fit(rng.normal(size=(60, 4)), rng.integers(2, size=(60, 3)))
print(sum(library["user_api"] == "openmp" for library in threadpoolctl.threadpool_info()))
"""


def test_fitting_loads_one_openmp_runtime(environment):
    """Two abort the process on macOS."""
    assert command(environment, sys.executable, "-c", FIT).stdout.strip() == "1"
