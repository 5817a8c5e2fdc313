"""Dates, cameras, ratings, titles and captions, from files, sidecars and tables."""

import json
import shutil

import pytest
from PIL import Image
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.metadata.details import parse_date
from photo_files import exiftool, xmp

TAGS = {
    "2019/a.jpg": [
        "-DateTimeOriginal=2019:06:30 23:00:00",
        "-Make=Canon",
        "-Model=Canon EOS 5D",
        "-XMP:Subject=sea",
    ],
    "2019/b.jpg": ["-XMP:DateCreated=2019:08:31", "-XMP:Rating=5", "-XMP:Title=Anna's Wedding"],
    "Cafe\u0301/c.jpg": [
        "-IPTC:DateCreated=2018:12:31",
        "-IPTC:Caption-Abstract=After the wedding",
        "-XMP:Rating=1",
    ],
    "d.png": [
        "-EXIF:DateTimeOriginal#=0000:00:00 00:00:00",
        "-EXIF:CreateDate=2020:01:01 00:00:00",
        "-XPTitle=Größe",
    ],
    "e.tif": [
        "-Make=NIKON CORPORATION",
        "-Model=NIKON D70",
        "-EXIF:DateTimeOriginal=2019:09:01 00:00:00",
    ],
    "wedding.jpg": ["-XMP:Rating=-1"],
}


@pytest.fixture(scope="module")
def photos(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters") / "photos"
    for (name, tags), image in zip(
        TAGS.items(), sorted((scenes / "images").iterdir()), strict=False
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(image).save(folder / name)
        exiftool("-overwrite_original", *tags, folder / name)
    (folder / "Cafe\u0301/c.xmp").write_bytes(
        xmp('<x:Rating xmlns:x="http://ns.adobe.com/xap/1.0/">4</x:Rating>')
    )
    harness.run(folder, folder.parent / "store")
    return folder


def found(store, query):
    return "".join(image.rpartition("/")[2][0] for image in Library(store).search(query).image)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("date:2019", "abe"),
        ("date:2019-06..2019-08", "ab"),
        ("date:2019-06-30", "a"),
        ("date:..2018 OR date:2020..", "cd"),
        ("-date:2019", "cdw"),
        ("rating:4..", "bc"),
        ("rating:..0", "adew"),
        ("rating:0", "ade"),
        ("camera:canon", "a"),
        ('camera:"nikon d70"', "e"),
        ('camera:"canon 5d"', "a"),
        ("folder:CAFÉ", "c"),
        ("folder:cafe", "c"),
        ("folder:filters", ""),
        ("text:grosse", "d"),
        ("text:anna’s", "b"),
        ("folder:2019 rating:5", "b"),
        ("text:wedding", "bcw"),
        ("text:größe", "d"),
        ("text:.*", ""),
        ("sea date:2019-06", "a"),
    ],
)
def test_filters(photos, query, expected):
    assert found(photos.parent / "store", query) == expected


def test_a_tables_columns_come_before_its_files(photos, tmp_path):
    rows = [
        {
            "image": photos / "2019/a.jpg",
            "Date taken": "24.12.1999",
            "Stars": "★★★",
            "caption": "one",
        },
        {"image": photos / "2019/a.jpg", "Date taken": "", "Stars": "", "caption": "two"},
        {"image": photos / "2019/b.jpg", "Date taken": "unknown", "Stars": "many", "caption": ""},
        {"image": photos / "e.tif", "Date taken": "36526.5", "Stars": "", "caption": ""},
    ]
    harness.run(harness.write_rows(tmp_path / "t.csv", rows), tmp_path / "store")
    queries = "date:1999-12-24 rating:3 camera:canon text:one text:two", "date:2019 rating:5"
    assert [found(tmp_path / "store", query) for query in queries] == ["a", "b"]
    assert found(tmp_path / "store", "date:2000-01-01") == "e"


def test_an_edit_shows_at_the_next_run(photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "photos")
    harness.run(folder, tmp_path / "store")
    exiftool("-overwrite_original", "-XMP:Rating=5", folder / "e.tif")
    assert harness.run(folder, tmp_path / "store").run.described == 0
    assert found(tmp_path / "store", "rating:5") == "be"


def test_people_get_a_count_and_the_relevant_hits_and_programs_all(trained):
    def search(*arguments):
        return CliRunner().invoke(
            app, ["search", *arguments, "--store", str(trained)], catch_exceptions=False
        )

    everyone = json.loads(search("boat", "--json", "--limit=999").stdout)
    likely = [hit for hit in everyone if hit["score"] >= 0.3]
    assert 5 < len(likely) < len(everyone) / 2
    assert json.loads(search("boat", "--json", "--limit=999", "--relevant").stdout) == likely
    shown = search("boat", "--limit=999")
    assert (len(shown.stdout.splitlines()), shown.stderr) == (
        len(likely),
        f"{len(likely)} images for boat\n",
    )
    assert len(search("boat", "--limit=999", "--all").stdout.splitlines()) == len(everyone)
    assert len(json.loads(search("text:.jpg", "--json").stdout)) == len(everyone)


def test_or_finds_what_either_word_does(trained):
    library = Library(trained)
    boat, house, either = (
        library.search(q, limit=999).set_index("image").score
        for q in ("boat", "house", "boat OR house")
    )
    assert (either - (boat + house - boat * house)).abs().max() < 1e-6
    assert library.search(f"like:{boat.index[0]}").image[0] == boat.index[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2019:06:30 23:00:00+02:00", "2019-06-30"),
        ("2019-06-30T23:00", "2019-06-30"),
        ("20190600", "2019-06"),
        ("2019.0", "2019"),
        ("1.2.2019", "2019-02-01"),
        ("6/30/2019", "2019-06-30"),
        ("3/4/2019", "2019"),
        ("30 Jun 2019", "2019-06-30"),
        ("30-JUN-2019 14:05", "2019-06-30"),
        ("June 30, 2019", "2019-06-30"),
        ("Sept. 2019", "2019-09"),
        ("about 2019", None),
        ("2019-02-30", None),
        ("0000:00:00 00:00:00", None),
        ("    :  :     :  :  ", None),
        ("9999", None),
        ("43646", None),
    ],
)
def test_dates(text, expected):
    assert parse_date(text) == expected
