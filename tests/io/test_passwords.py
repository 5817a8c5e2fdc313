"""A password in a URL serves for logging in, and is neither stored nor shown."""

import json
import stat
import sys
from functools import partial

import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster
from typer.testing import CliRunner

import harness
import servers
from annotate_app.cli import app
from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.pipeline import clean
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.listing import read_source, source_location
from annotate_storage import Store, StoreError
from annotate_storage.catalogue import BY_SOURCE, Catalogue
from annotate_storage.schema import MANIFEST
from file_servers import PASSWORD

SAVED = ".config/annotate-dask/passwords"


def files_with_password(*folders):
    """Parquet is compressed, so its tables are read."""

    def text(path):
        is_table = path.suffix == ".parquet"
        return str(pq.read_table(path).to_pydict()).encode() if is_table else path.read_bytes()

    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if PASSWORD.encode() in text(path)]


def annotate(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def shown(store, out):
    """What the commands that name files and sources print, and write to the folder `out`."""
    out.mkdir()
    commands = [["status"], ["status", "--json"], ["sources"], ["search", "sea", "--json"]]
    commands.append(["export", "--format", "jsonl", "--out", out / "all.jsonl"])
    printed = "".join(annotate(*command, "--store", store) for command in commands)
    return printed + (out / "all.jsonl").read_text()


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("ftp://me:secret@nas/photos/", "ftp://me@nas/photos"),
        ("ftp://me@example.org:a@b:c#d?e f@nas:21/x", "ftp://me@example.org@nas:21/x"),
        ("sftp://me:with/slash@[::1]:2222/x", "sftp://me@[::1]:2222/x"),
        ("smb://HOME;me:1234@nas/share/a@2x.jpg", "smb://HOME;me@nas/share/a@2x.jpg"),
        ("ftp://me@nas:21/@eaDir/12:30@home.jpg", "ftp://me@nas:21/@eaDir/12:30@home.jpg"),
        ("s3://bucket/12:30@home.jpg", "s3://bucket/12:30@home.jpg"),
    ],
)
def test_a_location_loses_its_password_and_nothing_else(typed, kept):
    assert source_location(typed) == kept


def test_a_password_of_any_characters_is_saved_privately_and_used_later(server, home):
    server.password = "a@b:c#d?e/f %41"
    read_source(server.url("photos", server.password))
    assert stat.S_IMODE((home / SAVED).stat().st_mode) == 0o600
    assert len(read_source(server.url("photos")).entries) == 3


def test_a_missing_password_is_asked_for(server, home):
    with pytest.raises(InputError, match=r"needs a password.*me:PASSWORD@127") as error:
        read_source(server.url("photos"))
    assert str(home / SAVED) in str(error.value)
    assert "needs a password" in files.login_problem(server.url("photos"))
    (home / SAVED).parent.mkdir(parents=True)
    (home / SAVED).write_text(server.url(password=PASSWORD))
    assert len(read_source(server.url("photos")).entries) == 3


def test_a_saved_password_is_replaced_only_by_one_that_works(ftp, home):
    read_source(ftp.url("photos", PASSWORD))
    with pytest.raises(InputError, match="refused the password") as error:
        read_source(ftp.url("photos", "mistyped"))
    assert "mistyped" not in str(error.value)
    assert len(read_source(ftp.url("photos")).entries) == 3
    ftp.password = "changed"
    read_source(ftp.url("photos", "changed"))
    assert (home / SAVED).read_text().splitlines()[1:] == [ftp.url(password="changed")]


def test_a_password_that_cannot_be_saved_serves_this_command(ftp, home, capsys):
    (home / ".config").touch()
    assert len(read_source(ftp.url("photos", PASSWORD)).entries) == 3
    assert "cannot be saved" in capsys.readouterr().err


def test_no_error_shows_the_password(ftp, tmp_path):
    url = ftp.url("absent", PASSWORD)
    table = tmp_path / "coco.json"
    images = [{"id": 1, "file_name": f"{url}.jpg"}]
    table.write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    attempts = [partial(harness.run, source, tmp_path / "store") for source in (url, table)]
    for attempt in (*attempts, partial(Store.at, url)):
        with pytest.raises((InputError, StoreError), match="/absent") as error:
            attempt()
        assert PASSWORD not in str(error.value)


@pytest.mark.parametrize("protocol", ["ftp", "http"])
def test_a_tables_urls_lose_their_passwords(request, protocol, tmp_path):
    server, store = request.getfixturevalue(protocol), tmp_path / "store"
    words = {"a.jpg": "sea", "b.jpg": "cow", "absent.jpg": ""}
    rows = [{"image": server.url(f"photos/{n}", PASSWORD), "keywords": w} for n, w in words.items()]
    assert harness.run(harness.write_rows(tmp_path / "t.csv", rows), store).run.described == 2
    assert files_with_password(store) == []
    assert PASSWORD not in shown(store, tmp_path / "out")


def test_the_setting_image_folder_loses_its_password(ftp, tmp_path):
    table = harness.write_rows(tmp_path / "t.csv", [{"image": "a.jpg", "keywords": "sea"}])
    harness.run(table, tmp_path / "store", image_folder=ftp.url("photos", PASSWORD))
    assert files_with_password(tmp_path / "store") == []
    assert harness.run(table, tmp_path / "store").run.images == 1


def test_a_cluster_elsewhere_is_lent_the_login_and_nothing_keeps_it(sftp, tmp_path):
    store, elsewhere, prefect = (tmp_path / name for name in ("store", "elsewhere", "prefect"))
    elsewhere.mkdir()
    environment = servers.own_environment(prefect)
    options = "--store", store, "--features", "classic", *harness.as_options(harness.SMALL)
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        env={"HOME": str(elsewhere), "USERPROFILE": str(elsewhere)},
    ) as cluster:
        done = servers.command(
            environment,
            *(sys.executable, "-m", "annotate_app", "run", sftp.url("photos", PASSWORD)),
            *(*options, "--model", "tagprop", "--scheduler", cluster.scheduler_address),
        )
        with cluster.get_client() as client:
            lent = client.run(lambda: sys.modules["annotate_storage.passwords"].borrowed)
    assert "3 newly analysed" in done.stderr
    assert PASSWORD not in done.stdout + done.stderr + shown(store, tmp_path / "out")
    assert files_with_password(store, elsewhere, prefect) == []
    assert list(lent.values()) == [{}]
    annotate("export", "--store", store, "--format", "xmp", "--top", 1)
    assert (sftp.folder / "photos/c.jpg.xmp").is_file()


def test_prefect_is_not_told_the_password_by_a_flow_called_from_python(ftp):
    import annotate_flows

    url = ftp.url("photos", PASSWORD)
    recorded = annotate_flows.run.serialize_parameters({"source": url, "settings": {"any": url}})
    assert recorded == {"source": ftp.url("photos"), "settings": {"any": ftp.url("photos")}}


def as_format_2_wrote_it(location, ftp, also_without_password):
    """Put the password into the manifest, the catalogue and the runs' records."""
    store, login, with_password = Store.open(location), ftp.url(), ftp.url(password=PASSWORD)

    def rewritten(path):
        stored = store.read_json(path)
        del stored["checksum"]
        return json.loads(json.dumps(stored).replace(login, with_password))

    old, catalogue = rewritten(MANIFEST), Catalogue(store, store.manifest().catalogue)
    for name in BY_SOURCE.keys() - {"shapes", "archives"}:
        table = getattr(catalogue, name).copy()
        for column in {"source", "url"} & set(table):
            table[column] = table[column].str.replace(login, with_password)
        catalogue = catalogue.with_source(table.source.iloc[0], **{name: table})
        if not also_without_password:
            catalogue = catalogue.replace(**{name: table})
    catalogue.write("old")
    if also_without_password:
        old["sources"] |= store.read_json(MANIFEST)["sources"]
    for path in (f"runs/{name}" for name in store.children("runs")):
        store.write_json(path, rewritten(path))
    store.write_json(MANIFEST, old | {"format": 2, "catalogue": "old"})


@pytest.mark.parametrize("also_without_password", [False, True], ids=["once", "taken in twice"])
def test_an_older_store_loses_its_password(ftp, home, tmp_path, also_without_password):
    store = tmp_path / "store"
    before = harness.run(ftp.url("photos", PASSWORD), store)
    as_format_2_wrote_it(store, ftp, also_without_password)
    (home / SAVED).unlink()
    assert len(files_with_password(store)) >= 5

    assert PASSWORD not in shown(store, tmp_path / "out")
    assert Snapshot.open(store).catalogue.files.equals(before.catalogue.files)
    after = harness.run(ftp.url("photos"), store)
    assert after.run.described == 0
    assert after.run.trained == []
    assert list(after.manifest.sources) == [ftp.url("photos")]
    clean.clean_store(after.store, 3)
    assert files_with_password(store) == []
