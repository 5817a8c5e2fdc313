"""No result takes the place of something that a person has put there, or has changed."""

import json
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.evaluation.report import write_report
from annotate_dask.export import model
from annotate_dask.pipeline import evaluate

MINE = b"A person's only copy"


def annotate(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def few(scenes, trained, tmp_path_factory):
    """A folder with a store, and `t.csv`, one of its sources, of two `photos`."""
    folder = tmp_path_factory.mktemp("few")
    (folder / "photos").mkdir()
    for name in ("a.jpg", "copy.jpg"):
        shutil.copy(scenes / "images/003.jpg", folder / "photos" / name)
    rows = [{"image": f"photos/{name}", "keywords": "sky"} for name in ("a.jpg", "copy.jpg")]
    store = shutil.copytree(trained, folder / "store")
    harness.tag(harness.write_rows(folder / "t.csv", rows), store)
    return folder


@pytest.fixture
def write(few):
    """Writes one kind of result to a path."""
    source, store = few / "t.csv", few / "store"
    commands = {
        "search": ["search", "sky", "--limit", 2, "--sheet"],
        "explain": ["explain", "photos/a.jpg", "sky", "--out"],
        "duplicates": ["duplicates", "--sheet"],
    }

    def write(kind, out):
        if kind in ("out", "regions", "overlays"):
            harness.tag(source, store, **{kind: str(out)})
        elif kind == "report":
            write_report(evaluate.evaluate(*harness.taken_in("evaluate", source, store)), out)
        else:
            export = ["export", "--format", kind, "--source", source, "--out"]
            annotate(*commands.get(kind, export), out, "--store", store)

    return write


@pytest.mark.parametrize(
    ("kind", "out", "file"),
    [
        ("csv", "a.csv", "a.csv"),
        ("label-studio", "a.json", "a.xml"),
        ("scores", "a.parquet", "a.parquet"),
        ("out", "a.jsonl", "a.jsonl"),
        ("search", "a.jpg", "a.jpg"),
        ("explain", "a.png", "a.png"),
        ("duplicates", "a.jpg", "a.jpg"),
        ("report", "a.html", "a.html"),
        ("regions", "maps", "maps/photos/copy.jpg.png"),
        ("overlays", "maps", "maps/photos/copy.jpg.overlay.jpg"),
    ],
)
def test_a_file_is_replaced_only_as_we_left_it(kind, out, file, write, tmp_path):
    first, moved = tmp_path / "first", tmp_path / "moved"
    (first / file).parent.mkdir(parents=True)
    (first / file).write_bytes(MINE)
    before = contents(first)
    with pytest.raises(InputError, match="would be overwritten"):
        write(kind, first / out)
    assert contents(first) == before

    (first / file).unlink()
    write(kind, first / out)
    shutil.copytree(first, moved, copy_function=shutil.copyfile)
    write(kind, moved / out)
    assert len(contents(moved)) == len(contents(first))

    with (moved / file).open("ab") as edited:
        edited.write(MINE)
    before = contents(moved)
    with pytest.raises(InputError, match="has been changed since it was written"):
        write(kind, moved / out)
    assert contents(moved) == before


def test_an_export_of_unknown_history_is_kept_beside_the_new_one(write, tmp_path, caplog):
    write("csv", tmp_path / "a.csv")
    (tmp_path / "b.csv").write_bytes(edited := (tmp_path / "a.csv").read_bytes() + MINE)
    write("csv", tmp_path / "b.csv")
    assert (tmp_path / "b.earlier.csv").read_bytes() == edited
    assert (tmp_path / "b.csv").read_bytes() == (tmp_path / "a.csv").read_bytes()
    assert "kept as b.earlier.csv" in caplog.text


@pytest.mark.parametrize("kind", ["model", "yolo"])
def test_a_folder_is_replaced_only_as_we_left_it(kind, write, tmp_path):
    out = tmp_path / "out"
    write(kind, out)
    inner = next(path for path in sorted(out.iterdir()) if path.is_dir())
    additions = {
        out / "README.md": lambda path: path.write_bytes(MINE),
        inner / "notes.cache": lambda path: path.write_bytes(MINE),
        out / "empty": Path.mkdir,
        out / "link": lambda path: path.symlink_to(inner),
    }
    for path, add in additions.items():
        add(path)
        before = contents(out)
        with pytest.raises(InputError, match=f"{path.name} is not as an export left it"):
            write(kind, out)
        assert contents(out) == before
        path.rename(tmp_path / path.name)
    out.chmod(0o700)
    write(kind, out)
    assert stat.S_IMODE(out.stat().st_mode) == 0o700
    with pytest.raises(InputError, match="would be overwritten"):
        write("yolo" if kind == "model" else "model", out)


def test_a_file_that_is_added_during_an_export_stays(write, tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir()
    monkeypatch.setattr(model, "_copy_references", lambda *_: (out / "a").write_bytes(MINE))
    with pytest.raises(InputError, match="would be overwritten"):
        write("model", out)
    assert contents(tmp_path) == {out: False, out / "a": MINE}


def test_a_dataset_of_the_last_release_is_replaced(write, tmp_path):
    (old := tmp_path / "images/old.jpg").parent.mkdir()
    old.write_bytes(b"with its GPS position")
    stamps = {"images/old.jpg": f"{old.stat().st_size} {old.stat().st_mtime_ns}"}
    (tmp_path / ".annotate-output").write_text(json.dumps(stamps))
    write("yolo", tmp_path)
    assert [path.name for path in old.parent.rglob("*.jpg")] == ["a.jpg"]


def test_a_spot_check_spares_notes_and_pictures(store, tmp_path):
    draw = "check", "--store", store, "--size", 3, "--draw", tmp_path / "c.csv"
    annotate(*draw)
    (tmp_path / "c.jpg").write_bytes(MINE)
    with pytest.raises(InputError, match=r"c\.jpg would be overwritten"):
        annotate(*draw)
    (tmp_path / "c.jpg").unlink()
    (tmp_path / "c.csv").write_bytes((tmp_path / "c.csv").read_bytes().rstrip() + b"," + MINE)
    with pytest.raises(InputError, match=r"c\.csv would be overwritten"):
        annotate(*draw)


def test_earlier_label_maps_keep_their_meaning_when_the_words_change(scenes, store, tmp_path):
    def words_of(label_map):
        with Image.open(label_map) as file:
            lines = (tmp_path / "maps/classes.txt").read_text().splitlines()
            return np.array(["", *lines])[np.asarray(file)]

    photo, maps = scenes / "images/003.jpg", str(tmp_path / "maps")
    (first,) = harness.tag(photo, store, regions=maps)
    before = words_of(first.regions)
    Library(store).rename_word("sky", "heaven")
    (second,) = harness.tag(shutil.copy(photo, tmp_path / "b.jpg"), store, regions=maps)
    assert "sky" in before
    assert (words_of(first.regions) == before).all()
    assert (words_of(second.regions) == np.where(before == "sky", "heaven", before)).all()
