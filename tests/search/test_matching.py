"""Which dates, ratings, cameras, texts and folders a filter matches."""

import posixpath

import pyarrow as pa
import pytest

from annotate_dask.search.filters import Filter
from annotate_dask.snapshot.file_details import FileDetails


def passing(name, value, column, values):
    texts = pa.array([None] * len(values), pa.large_string())
    columns = {"image": ["x"] * len(values), "title": texts, "caption": texts, column: values}
    passes = Filter(name, value).passes(FileDetails(pa.table(columns)))
    return [own for own, does in zip(values, passes, strict=True) if does]


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ("1961-06-01..1961-06-30", ["1961-06", "1961-06-30"]),
        ("1961-01-01..1961-12-31", ["1961", "1961-06", "1961-06-30"]),
        ("1961-01..1961-12", ["1961", "1961-06", "1961-06-30"]),
        ("1961-06-02..1961-06-30", ["1961-06-30"]),
        ("1961-06-01..1961-06-29", []),
        ("..1961-06", ["1960-02", "1961-06", "1961-06-30"]),
        ("1960-02-01..1960-02-28", []),
        ("1960-02-01..1960-02-29", ["1960-02"]),
    ],
)
def test_a_month_or_year_is_found_by_a_range_that_covers_it(period, expected):
    dates = [None, "1960-02", "1961", "1961-06", "1961-06-30"]
    assert passing("date", period, "taken", dates) == expected


def test_no_rating_counts_as_zero():
    assert passing("rating", "..2", "rating", [None, -1, 0, 4]) == [None, -1, 0]
    assert passing("rating", "1..", "rating", [None, -1, 0, 4]) == [4]


@pytest.mark.parametrize(
    ("typed", "number"), [("olympus e-m5", 0), ("EM5", 0), ("canon 5d", 1), ("5d canon", 1)]
)
def test_each_word_of_a_camera_matches(typed, number):
    cameras = ["OLYMPUS IMAGING CORP. E-M5", "Canon EOS 5D Mark III", "Canon EOS 7D", None]
    assert passing("camera", typed, "camera", cameras) == [cameras[number]]


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("cafe in malaga", "Cafe\u0301 in Málaga"),
        ("CAFÉ", "cafe"),
        ("grandma's", "Grandma’s"),
        ("izmir", "İzmir"),
        ("hauptstrasse", "Hauptstraße"),
        ("lodz", "Łódź"),
        ("tromso", "Tromsø"),
        ("αθηνα", "Αθήνα"),
        ("か", "かめ"),
    ],
)
def test_text_matches_without_accents(typed, text):
    assert passing("text", typed, "caption", ["がっこう", text, None]) == [text]


@pytest.mark.parametrize("is_relative", [True, False])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("home", [True, False]),
        ("me/", [True, False]),
        ("zurich", [False, True]),
        ("pictures", [True, True]),
        ("me\\Pictures\\Work", [False, True]),
        ("/home/me", [True, True]),
        ("/", [True, True]),
    ],
)
def test_the_folders_above_a_source_do_not_match(typed, expected, is_relative):
    names = ["Home/a.jpg", "Work/Zürich/b.jpg"]
    urls = [posixpath.join("/home/me/Pictures", name) for name in names]
    files = pa.table({"source": ["s", "s"], "url": urls, "image": names if is_relative else urls})
    assert Filter("folder", typed).passes(FileDetails(files)).tolist() == expected
