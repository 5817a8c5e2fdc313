"""Which date, rating and caption a photo gets from its files, its name, or a table's row."""

import json

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo

import harness
from annotate_app.notebook import Library
from annotate_dask.metadata.dates import date_in_name
from annotate_dask.metadata.details import Details, recorded_date
from annotate_dask.metadata.takeout import takeout_finder
from annotate_dask.sources.base import ListingOptions
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.keyword_files import (
    KeywordFile,
    KeywordReader,
    files_to_read,
    with_details,
)
from annotate_dask.sources.registry import source_at
from photo_files import xmp

RIGHT, WRONG = "2021:03:14 10:15:00", "2023:01:02 03:04:05"
TAKEOUT = {"description": "By the mill", "photoTakenTime": {"timestamp": "1615716900"}}


def save(path, tags=None, **options):
    exif = Image.Exif()
    exif.update(tags or {})
    Image.new("RGB", (32, 32), "teal").save(path, exif=exif, **options)


def listing(location):
    return source_at(location.as_posix()).list_images(ListingOptions(), Exclusions())


def details(folder):
    (entry,), reader = listing(folder).entries, KeywordReader()
    files = {url: reader.refresh(KeywordFile(url)).metadata for url in files_to_read(entry)}
    return with_details(entry, files).details


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        (
            "a.jpg",
            {
                IFD.Exif: {
                    Base.DateTimeOriginal: "1970:01:01 00:00:00",
                    Base.DateTimeDigitized: RIGHT,
                }
            },
        ),
        ("20230102.jpg", {IFD.Exif: {Base.DateTimeDigitized: RIGHT}, Base.DateTime: WRONG}),
        ("20230102.jpg", {IFD.GPSInfo: {GPS.GPSDateStamp: RIGHT[:10]}, Base.DateTime: WRONG}),
        ("IMG-20210314-WA0007.jpg", {Base.DateTime: WRONG}),
        ("a.jpg", {Base.DateTime: RIGHT}),
    ],
)
def test_the_best_of_the_poor_dates_counts(tmp_path, name, tags):
    save(tmp_path / name, tags)
    assert details(tmp_path).taken == "2021-03-14"


@pytest.mark.parametrize("text", [f"{RIGHT}+01:00", "Sun, 14 Mar 2021 10:15:00 +0100"])
def test_a_pngs_creation_time(tmp_path, text):
    (info := PngInfo()).add_text("Creation Time", text)
    save(tmp_path / "a.png", pnginfo=info)
    assert details(tmp_path).taken == "2021-03-14"


def test_takeout_dates_only_a_photo_without_a_date(tmp_path):
    (tmp_path / "a.jpg.supplemental-metadata.json").write_text(json.dumps(TAKEOUT))
    save(tmp_path / "a.jpg", {Base.DateTime: WRONG})
    assert details(tmp_path) == Details("2021-03-14", caption="By the mill")
    save(tmp_path / "a.jpg", {IFD.Exif: {Base.DateTimeOriginal: WRONG}})
    assert details(tmp_path).taken == "2023-01-02"


@pytest.mark.parametrize(
    "content", ["", "[1]", '{"photoTakenTime": {"timestamp": "1e99"}}', "[" * 9999]
)
def test_other_json_beside_a_photo_is_harmless(tmp_path, content):
    (tmp_path / "a.jpg.json").write_text(content)
    save(tmp_path / "a.jpg")
    assert details(tmp_path) == Details()


@pytest.mark.parametrize(
    ("image", "name"),
    [
        ("a.jpg", "a.jpg.json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("PXL_20240817_202602411.MP.jpg", "PXL_20240817_202602411.MP.jpg.supplemental-met.json"),
        ("x" * 60 + ".jpg", "x" * 46 + ".json"),
    ],
)
def test_takeouts_names(image, name):
    assert takeout_finder([f"d/{name}", "d/b.jpg.json", "d/a.json"])(f"d/{image}") == f"d/{name}"


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("Screenshot_20210314-101500.png", "2021-03-14"),
        ("Screenshot 2021-03-14 at 10.15.00.png", "2021-03-14"),
        ("PXL_20210314_101500123.jpg", "2021-03-14"),
        ("IMG20210314101500.jpg", "2021-03-14"),
        ("FB_IMG_1615716900123.jpg", "2021-03-14"),
        ("20210314/a.jpg", None),
        ("000020210314.jpg", None),
        ("2021031499.jpg", None),
        ("ab20210314cd0e5f77.jpg", None),
        ("20210231.jpg", None),
    ],
)
def test_dates_in_names(name, day):
    assert date_in_name(name) == day


def test_an_unset_clock_gives_no_date():
    unset = ["1970:01:01 01:00:00", "1969:12:31 16:00:00", "1970:01:19 16:48:36", "1904-01-01"]
    assert set(map(recorded_date, unset)) == {None}
    assert all(map(recorded_date, ["1970", "1970:01:01 12:00:00", "1970:01:19 00:00:00"]))


@pytest.mark.parametrize(("percent", "stars"), [(0, 0), (1, 1), (25, 2), (75, 4), (99, 5)])
def test_a_rating_in_percent(tmp_path, percent, stars):
    save(tmp_path / "a.jpg", {Base.RatingPercent: percent})
    assert details(tmp_path).rating == stars
    for version in ("1.0", "1.0/"):
        field = f'<m:Rating xmlns:m="http://ns.microsoft.com/photo/{version}">{percent}</m:Rating>'
        save(tmp_path / "a.jpg", xmp=xmp(field).replace(b'xmp:Rating="4"', b""))
        assert details(tmp_path).rating == stars


@pytest.mark.parametrize(
    "branding", ["OLYMPUS DIGITAL CAMERA   ", "SONY DSC", "DCIM\\100GOPRO", "dav", "Canon EOS 5D"]
)
def test_a_cameras_branding_is_no_caption(branding):
    found = Details.parse(camera=["Canon EOS 5D"], caption=[branding, "My new digital camera"])
    assert found.caption == "My new digital camera"


@pytest.mark.parametrize(
    ("cells", "days", "n_notices"),
    [
        (["03/06/2019", "25/06/2019"], ["2019-06-03", "2019-06-25"], 0),
        (["3/6/19 14:05", "6/25/85"], ["2019-03-06", "1985-06-25"], 0),
        (["03.06.2019", "2019-07-01"], ["2019-06-03", "2019-07-01"], 0),
        (["03/06/2019", "11/06/2019"], ["2019", "2019"], 1),
        (["03-06-2019", "25-06-2019", "06-26-2019"], ["2019", "2019-06-25", "2019-06-26"], 1),
    ],
)
def test_a_column_of_dates_has_one_order(tmp_path, cells, days, n_notices):
    rows = [{"image": f"{n}.jpg", "date": cell} for n, cell in enumerate(cells)]
    found = listing(harness.write_rows(tmp_path / "t.csv", rows))
    assert [entry.details.taken for entry in found.entries] == days
    assert len(found.notices) == n_notices


def test_a_run_tells_of_dates_that_it_cannot_order(scenes, tmp_path):
    images = sorted((scenes / "images").iterdir())[:2]
    rows = [{"image": image, "date": "03/06/2019"} for image in images]
    done = harness.run(harness.write_rows(tmp_path / "t.csv", rows), tmp_path / "store")
    assert any("03/06/2019 may have the day or the month first" in n for n in done.run.notes)
    assert len(Library(tmp_path / "store").search("2019")) == 2
