"""A table's groups and splits, and the time of capture, from the source to the catalogue."""

import io
from datetime import datetime

import pyarrow as pa
import pytest
from PIL import ExifTags, Image

from annotate_dask.pipeline.scan_files import ScanTask, scan_entries
from annotate_dask.sources.keyword_files import KeywordReader
from annotate_dask.sources.listing import read_source
from annotate_storage.schema import FILES
from annotate_storage.store import from_parquet
from annotate_storage.tables import as_frame


def entries(folder, text):
    (folder / "t.csv").write_text(text)
    return read_source(str(folder / "t.csv")).entries


def test_groups_and_splits_are_not_keywords(tmp_path):
    found = entries(tmp_path, "image,boat,Group,split\na.jpg,1,1,0\nb.jpg,0,0,1\nc.jpg,1,,1\n")
    assert [one.keywords for one in found] == [("boat",), (), ("boat",)]
    assert [one.series for one in found] == ["1", "0", None]
    assert [one.split for one in found] == ["0", "1", "1"]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("split", ["Training", "valid", "extra"], ["train", "val", "extra"]),
        ("set", ["train", "test", ""], ["train", "test", None]),
        ("set", ["train", "bus", "tram"], [None, None, None]),
        ("is_valid", ["True", "False", ""], ["val", "train", None]),
        ("is_valid,is_test", ["1,0", "0,1", "0,0"], ["val", "test", "train"]),
        ("is_training_image", ["1", "0", "1"], ["train", "test", "train"]),
    ],
)
def test_the_forms_of_a_split(tmp_path, header, cells, expected):
    rows = "".join(f"{n}.jpg,1,{cell}\n" for n, cell in enumerate(cells))
    found = entries(tmp_path, f"image,boat,{header}\n{rows}")
    assert [one.split for one in found] == expected
    assert {one.keywords for one in found} == {("boat",)}


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("taken", "2019-06-02T14:05:09.5+02:00", datetime(2019, 6, 2, 14, 5, 9)),
        ("date", "6/25/2019 2:05 PM", datetime(2019, 6, 25, 14, 5)),
        ("date,time", "25.06.2019,7:05:09", datetime(2019, 6, 25, 7, 5, 9)),
        ("timestamp", "2019-06-02 14:05:09", datetime(2019, 6, 2, 14, 5, 9)),
        ("date", "43618.75", datetime(2019, 6, 2, 18)),
        ("date", "2019-06-02 00:00:00", None),
        ("date", "2019-06-02", None),
    ],
)
def test_a_tables_capture_times(tmp_path, header, cells, expected):
    assert entries(tmp_path, f"image,{header}\na.jpg,{cells}\n")[0].captured == expected


def test_the_catalogue_gets_the_files_time_unless_the_table_has_another_day(tmp_path):
    exif, photo = Image.Exif(), io.BytesIO()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:06:02 14:05:09"
    Image.new("RGB", (32, 32)).save(photo, "JPEG", exif=exif)
    for name in "abc":
        (tmp_path / f"{name}.jpg").write_bytes(photo.getvalue())
    text = "image,date,group,split\na.jpg,,x,dev\nb.jpg,2019-06-02,x,\nc.jpg,1961,,\n"
    task = ScanTask(0, entries(tmp_path, text), pa.table({}), pa.table({}))
    files = as_frame(FILES, [from_parquet(scan_entries(task, KeywordReader(), "s", None).files)])
    assert list(files.taken) == ["2019-06-02", "2019-06-02", "1961"]
    assert list(files.captured[:2]) == [datetime(2019, 6, 2, 14, 5, 9)] * 2
    assert list(files.captured.isna()) == [False, False, True]
    assert list(files.series.fillna("")) == ["x", "x", ""]
    assert list(files.split.fillna("")) == ["val", "", ""]
