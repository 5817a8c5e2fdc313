"""Reading a database while its program has it open, and copies that were torn by a write."""

import sqlite3
from contextlib import closing

import pytest

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.sources.catalogues import database
from annotate_dask.sources.catalogues.database import read_database
from annotate_dask.sources.listing import read_source
from catalogues import Digikam


@pytest.fixture(params=["copied", "in place"], autouse=True)
def size(request, monkeypatch):
    if request.param == "in place":
        monkeypatch.setattr(database, "SMALL_BYTES", 0)
    return request.param


@pytest.fixture
def program(tmp_path):
    """A connection to a table of 200 rows on 50 pages, each with the number 1."""
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None, timeout=0)) as program:
        program.executescript("PRAGMA synchronous = OFF; CREATE TABLE rows (n, padding)")
        program.executemany("INSERT INTO rows VALUES (1, zeroblob(900))", [()] * 200)
        yield program


def total(connection):
    return connection.execute("SELECT sum(n) FROM rows").fetchall()[0][0]


def read(path, extract=total):
    with read_database({"main": str(path)}, extract) as (_, result):
        return result


def state_of(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


@pytest.mark.parametrize("journal", ["WAL", "DELETE", "TRUNCATE"])
@pytest.mark.parametrize("locking", ["NORMAL", "EXCLUSIVE"])
def test_all_that_is_committed_is_read_and_nothing_is_changed(program, tmp_path, journal, locking):
    program.executescript(
        f"""PRAGMA locking_mode = {locking}; PRAGMA journal_mode = {journal}; PRAGMA cache_size = 5;
        UPDATE rows SET n = 2;
        BEGIN; UPDATE rows SET n = 3;"""
    )
    before = state_of(tmp_path)
    assert read(tmp_path / "a.db") == 400
    assert state_of(tmp_path) == before
    program.execute("COMMIT")
    assert read(tmp_path / "a.db") == 600


def test_a_closed_catalogue_with_a_log_gets_no_files_beside_it(program, tmp_path):
    program.execute("PRAGMA journal_mode = WAL").fetchall()
    program.close()
    before = tmp_path.stat().st_mtime_ns
    assert read(tmp_path / "a.db") == 200
    assert tmp_path.stat().st_mtime_ns == before


def test_the_program_can_write_during_a_read_which_stays_consistent(program, tmp_path):
    def half_before_and_half_after_a_write(connection):
        first = connection.execute("SELECT sum(n) FROM rows WHERE rowid <= 100").fetchall()[0][0]
        program.execute("UPDATE rows SET n = 2 WHERE n = 1")
        return first, connection.execute("SELECT sum(n) FROM rows WHERE rowid > 100").fetchall()[0][
            0
        ]

    assert read(tmp_path / "a.db", half_before_and_half_after_a_write) in [(100, 100), (200, 200)]


def test_a_large_catalogue_that_never_stands_still_is_an_error(program, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "SMALL_BYTES", 0)
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0)
    with pytest.raises(InputError, match="keeps writing"):
        read(tmp_path / "a.db", lambda _: program.execute("UPDATE rows SET n = n + 1"))


@pytest.mark.parametrize("damage", ["cut short", "old page", "not a database", "empty"])
def test_a_damaged_catalogue_is_an_error_and_not_one_with_fewer_photos(tmp_path, damage):
    catalogue = Digikam(tmp_path, tmp_path)
    catalogue.add("a.jpg", "dog")
    old = catalogue.path.read_bytes()
    for number in range(300):
        catalogue.insert("Images", album=101, name=f"{number}.jpg")
    catalogue.database.close()
    new = catalogue.path.read_bytes()
    content = {
        "cut short": new[: len(old)],
        "old page": new[: len(old)]
        + old[-4096:] * ((len(new) - len(old)) // 4096 - 1)
        + bytes(4096),
        "not a database": b"Thumbs" * 999,
        "empty": b"",
    }
    catalogue.path.write_bytes(content[damage])
    with pytest.raises(InputError, match=r"digikam4\.db: is (damaged|not a catalogue)"):
        read_source(str(catalogue.path))


def test_the_log_of_a_linked_catalogue_is_found(program, tmp_path):
    program.executescript("PRAGMA journal_mode = WAL; UPDATE rows SET n = 2")
    (tmp_path / "link.db").symlink_to(tmp_path / "a.db")
    assert read(tmp_path / "link.db") == 400


def test_a_catalogue_on_a_server_is_read_with_its_log(program, tmp_path):
    program.executescript("PRAGMA journal_mode = WAL; UPDATE rows SET n = 2")
    folder = f"memory://{tmp_path.name}"
    for name in ("a.db", "a.db-wal"):
        files.write_bytes(f"{folder}/{name}", (tmp_path / name).read_bytes())
    assert read(f"{folder}/a.db") == 400
