"""What leaves a store tells no more than it must, and is open to no more people than the photos."""

import io
import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_app.web.viewer import Viewer
from annotate_dask.evaluation.report import write_report
from annotate_dask.pipeline import evaluate
from photo_files import exiftool, write_tags

SECRET = "Quince Lane"
TAGS = [
    *(f"-{tag}={SECRET}" for tag in ("Artist", "SerialNumber", "XMP:Creator", "Comment")),
    *("-GPSLatitude=48.85", "-GPSLatitudeRef=N"),
]
MODES = {"open.jpg": 0o644, "group.jpg": 0o640, "private.png": 0o600, "closed/turned.jpg": 0o644}
COPIES_MODES = {"open": 0o644, "group": 0o640, "private": 0o600, "turned": 0o600}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(scope="module")
def family(scenes, trained, tmp_path_factory):
    """A folder with a store, and `photos` that say where they were taken, and by whom."""
    folder = tmp_path_factory.mktemp("family")
    (photos := folder / "photos").mkdir()
    (photos / "closed").mkdir(mode=0o700)
    for number, name in enumerate(MODES, start=1):
        with Image.open(scenes / f"images/00{number}.jpg") as image:
            image.save(photos / name)
    write_tags({photos / name: TAGS + ["-Orientation#=6"] * ("turned" in name) for name in MODES})
    with (photos / "open.jpg").open("ab") as motion_photo:
        motion_photo.write(b"ftypmp42" + SECRET.encode())
    for own in (folder, photos):
        own.chmod(0o755)
    for name, own in MODES.items():
        (photos / name).chmod(own)
    harness.tag(photos, shutil.copytree(trained, folder / "store"))
    return folder


@pytest.mark.parametrize(("name", "images"), [("yolo", "images"), ("voc", "JPEGImages")])
def test_a_dataset_has_the_pixels_alone(name, images, family, export, tmp_path):
    export(family / "store", name, "--source", family / "photos", "--out", tmp_path / "set")
    for file in filter(Path.is_file, (tmp_path / "set").rglob("*")):
        assert SECRET.encode() not in file.read_bytes()
        assert str(family).encode() not in file.read_bytes()
    copies = sorted((tmp_path / "set" / images).rglob("*.*"))
    for tags in json.loads(exiftool("-json", "-G0", *copies)):
        groups = {tag.partition(":")[0] for tag in tags}
        assert groups <= {"SourceFile", "ExifTool", "File", "JFIF", "PNG", "Composite"}
    for photo in ("open.jpg", "group.jpg", *["private.png"] * (name != "voc")):
        original, copy = family / "photos" / photo, next(c for c in copies if c.name == photo)
        assert_array_equal(*(Image.open(io.BytesIO(f.read_bytes())) for f in (original, copy)))
    assert {copy.stem: mode(copy) for copy in copies} == COPIES_MODES


@pytest.mark.parametrize("name", ["csv", "scores"])
def test_a_table_is_no_more_open_than_the_photos_that_it_lists(family, export, tmp_path, name):
    out = tmp_path / ("keywords.csv" if name == "csv" else "scores.parquet")
    export(family / "store", name, "--out", out)
    assert mode(out) == 0o600


def test_overlays_follow_their_photos_modes(family, tmp_path):
    photos = shutil.copytree(family / "photos", tmp_path / "photos")
    store, out = shutil.copytree(family / "store", tmp_path / "store"), tmp_path / "overlays"
    harness.tag(photos, store, overlays=str(out))
    assert {one.name.partition(".")[0]: mode(one) for one in out.rglob("*.jpg")} == COPIES_MODES
    assert not [one for one in out.rglob("*.jpg") if SECRET.encode() in one.read_bytes()]
    (photos / "open.jpg").chmod(0o600)
    harness.tag(photos, store, overlays=str(out))
    assert mode(out / "open.jpg.overlay.jpg") == 0o600


def test_a_picture_of_several_photos_follows_the_most_private(family, tmp_path):
    photos, store = family / "photos", family / "store"
    for command in (
        ["search", "--like", photos / "private.png", "--all", "--limit", 200, "--sheet"],
        ["explain", "private.png", "sky", "--out"],
    ):
        out = tmp_path / f"{command[0]}.jpg"
        arguments = map(str, [*command, out, "--store", store])
        CliRunner().invoke(app, list(arguments), catch_exceptions=False)
        assert mode(out) == 0o600
        assert SECRET.encode() not in out.read_bytes()
    rows = [{"image": photos / name, "keywords": "sky"} for name in ("open.jpg", "group.jpg")]
    source = harness.write_rows(tmp_path / "t.csv", rows)
    evaluation = evaluate.evaluate(*harness.taken_in("evaluate", source, store))
    write_report(evaluation, str(tmp_path / "report.html"))
    assert mode(tmp_path / "report.html") == 0o640


def test_the_pages_pictures_have_no_metadata(family):
    viewer = Viewer(harness.collection(family / "store"))
    pictures = viewer.snapshot.catalogue.readable.set_index("image").picture[list(MODES)]
    for picture in pictures:
        for jpeg in (viewer.thumbnail(picture), viewer.large(picture)):
            assert [name for name, _ in Image.open(io.BytesIO(jpeg)).applist] == ["APP0"]


def named_in(folder, names):
    """Those of the names that occur in any file of an exported model."""
    texts = []
    for file in filter(Path.is_file, folder.rglob("*")):
        is_table = file.suffix == ".parquet"
        texts.append(pd.read_parquet(file).to_csv().encode() if is_table else file.read_bytes())
    return {name for name in names if any(name.lower().encode() in t.lower() for t in texts)}


def test_a_model_names_its_own_words_alone(scenes, export, tmp_path):
    rows = [row for row in harness.read_rows(scenes / "photos.csv") if row["keywords"]][:24]
    for number, row in enumerate(rows):
        own = ["Family|Ignored child", "Hidden early", "Hidden late", "Old name", "Lamb", "Ewe"]
        row["keywords"] = row["keywords"].replace("boat", "Vehicles|boat") + f";{own[number % 6]}"
        row["image"] = scenes / row["image"]
    rows[-1]["keywords"] += ";Deleted place"
    store, model = tmp_path / "store", tmp_path / "model"
    settings = {
        "ignore": ["Family|*"],
        "synonyms": [["boat", "ship"], ["Ignored child", "Nickname"], ["Deleted place", "Alias"]],
    }
    harness.run(harness.write_rows(tmp_path / "t.csv", rows), store, ["tagprop"], **settings)
    library = Library(store)
    library.make_search_only("Hidden early")
    library.set_threshold("Deleted place", 0.4)
    harness.run(harness.write_rows(tmp_path / "t.csv", rows[:-1]), store, ["tagprop"], **settings)
    library.make_search_only("Hidden late")
    library.rename_word("Old name", "New name")
    library.merge_word("Lamb", "Ewe")
    library.set_threshold("Ewe", 0.001)

    export(store, "model", "--out", model)
    private = ["Family", "Ignored child", "Nickname", "Hidden early", "Hidden late", "Old name"]
    assert named_in(model, [*private, "Deleted place", "Alias"]) == set()
    assert named_in(model, needed := {"Vehicles|boat", "ship", "New name"}) == needed
    for choice in ({"top": "all"}, {"precision": 0.8}):
        found, expected = (Library(own).tag(rows[0]["image"], **choice) for own in (model, store))
        assert found.keyword.tolist() == expected.keyword.tolist()
        assert np.allclose(found.score, expected.score)
