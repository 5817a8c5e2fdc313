"""Taking the hits of a search away: as a list, as a folder, or as any export."""

import io
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.export.originals import copy_images, write_paths


def search(store, *arguments):
    line = ["search", *map(str, arguments), "--store", str(store)]
    return CliRunner().invoke(app, line, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def hits(trained):
    everyone = json.loads(search(trained, "sea", "--json", "--limit=999"))
    assert [hit["relevant"] for hit in everyone] == [hit["score"] >= 0.3 for hit in everyone]
    relevant = [hit["path"] for hit in everyone if hit["relevant"]]
    assert 20 < len(relevant) < len(everyone)
    return relevant


def test_all_relevant_hits_are_listed_and_copied(trained, hits, tmp_path):
    assert search(trained, "sea", "--paths").splitlines() == hits
    assert search(trained, "sea", "--paths", "--limit=3").splitlines() == hits[:3]
    search(trained, "sea", "--copy-to", tmp_path / "sea")
    copies = {file.name: file.read_bytes() for file in (tmp_path / "sea").iterdir()}
    assert copies == {Path(path).name: Path(path).read_bytes() for path in hits}
    again = Library(trained).copy_to(tmp_path / "sea", "sea")
    assert sorted(again.paths) == sorted(str(tmp_path / "sea" / name) for name in copies)


def test_exports_hold_only_the_hits(trained, hits, export, tmp_path):
    rows = pd.read_csv(io.StringIO(export(trained, "csv", "--query", "sea").stdout))
    assert set(rows.path) == set(hits)
    assert set(Library(trained).keywords(query="sea").path) == set(hits)
    export(trained, "scores", "--query", "sea", "--out", tmp_path / "scores.parquet")
    assert sorted(pd.read_parquet(tmp_path / "scores.parquet").path) == sorted(hits)
    export(trained, "xmp", "--query", "sea", "--out", tmp_path / "xmp")
    sidecars = {file.stem for file in (tmp_path / "xmp").rglob("*.xmp")}
    assert sidecars == {Path(path).name for path in hits}


@pytest.mark.parametrize(
    ("name", "query", "cause"), [("csv", "date:1900", "no likely hits"), ("model", "sea", "none")]
)
def test_an_export_without_images_is_refused(trained, export, tmp_path, name, query, cause):
    with pytest.raises(InputError, match=cause):
        export(trained, name, "--query", query, "--out", tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


def test_copies_keep_their_sidecars_and_replace_nothing(tmp_path):
    given = {
        "1/a.jpg": "one",
        "1/a.xmp": "1",
        "2/a.jpg": "two",
        "2/a.jpg.xmp": "2",
        "to/a.jpg": "mine",
    }
    for name, content in given.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    os.utime(tmp_path / "1/a.jpg", (9, 9))
    (tmp_path / "2/a.jpg").chmod(0o600)
    urls = [(tmp_path / name).as_posix() for name in ("1/a.jpg", "gone.jpg", "2/a.jpg")]
    copy_images(urls, str(tmp_path / "to"))
    (tmp_path / "to/a-2.xmp").write_text("edited")
    copied = copy_images(urls, str(tmp_path / "to"))
    assert {file.name: file.read_text() for file in (tmp_path / "to").iterdir()} == {
        "a.jpg": "mine",
        "a-2.jpg": "one",
        "a-2.xmp": "edited",
        "a-3.jpg": "two",
        "a-3.jpg.xmp": "2",
    }
    assert [file.reason for file in copied.skipped] == ["no such file"]
    assert (tmp_path / "to/a-2.jpg").stat().st_mtime == 9
    assert not (tmp_path / "to/a-3.jpg.xmp").stat().st_mode & 0o077


def test_a_listed_path_is_one_line_of_its_own_bytes():
    write_paths(["/a b/é.jpg", "file:///caf%E9.jpg", "/a\nb.jpg"], file := io.BytesIO())
    assert file.getvalue().splitlines() == [
        "/a b/é.jpg".encode(),
        b"/caf\xe9.jpg",
        b"file:///a%0Ab.jpg",
    ]
