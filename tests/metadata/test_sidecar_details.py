"""A sidecar that we make must not change a photo's date or orientation, then or later."""

import pytest

from annotate_dask.metadata import merge
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.keyword_files import with_details
from one_photo import OnePhoto
from photo_files import read_tags, write_tags, xmp

SCANNED = "<xmp:CreateDate>2021-05-09T10:00:00</xmp:CreateDate>"


@pytest.fixture
def scan(tmp_path):
    """Its EXIF was put right after the scanner had written the XMP."""
    photo = OnePhoto(tmp_path, SCANNED, "<tiff:Orientation>1</tiff:Orientation>")
    date = ["-exif:datetimeoriginal=1985:06:02 12:00:00", "-exif:offsettimeoriginal=+02:00"]
    write_tags({photo.image: [*date, "-exif:orientation#=6"]})
    return photo


def stated(photo):
    tags = read_tags(photo.sidecar).popitem()[1]
    return tags["DateTimeOriginal"][0], tags["Orientation"][0]


def taken(photo):
    files = photo.files
    entry = Entry("", str(photo.image), sidecars=files.photo.sidecars)
    return with_details(entry, files.metadata).details.taken


@pytest.mark.parametrize("is_rated", [False, True])
@pytest.mark.parametrize("is_old", [False, True])
def test_our_sidecar_states_the_true_date_and_orientation(scan, monkeypatch, is_old, is_rated):
    with monkeypatch.context() as earlier_release:
        if is_old:
            earlier_release.setattr(merge, "correct_details", lambda *_, **__: {})
        scan.export(suggested=["sky"])
    if is_rated:
        write_tags({scan.sidecar: ["-rating=1"]})
    assert taken(scan) == "1985-06-02"
    if is_old or is_rated:
        scan.export(suggested=["sky"])
    assert stated(scan) == ("1985:06:02 12:00:00+02:00", "Rotate 90 CW")
    assert [outcome.action for outcome in scan.export(suggested=["sky"])] == ["unchanged"]


def test_an_edited_sidecar_follows_a_correction_in_the_photo(scan):
    scan.export(suggested=["sky"])
    write_tags({scan.sidecar: ["-rating=1"]})
    write_tags({scan.image: ["-exif:datetimeoriginal=1984:01:02 09:00:00", "-exif:orientation#=3"]})
    assert taken(scan) == "1984-01-02"
    assert scan.files.images[0].sidecar_orientation is None
    scan.export(suggested=["sky"])
    assert stated(scan) == ("1984:01:02 09:00:00+02:00", "Rotate 180")


def test_a_persons_date_and_orientation_in_our_sidecar_stay(scan):
    scan.export(suggested=["sky"])
    write_tags({scan.sidecar: ["-datetimeoriginal=1979:03:04 08:00:00", "-orientation#=1"]})
    scan.export(suggested=["sea"])
    assert stated(scan) == ("1979:03:04 08:00:00", "Horizontal (normal)")
    assert taken(scan) == "1979-03-04"
    assert scan.files.images[0].sidecar_orientation == 1


def test_a_date_taken_beats_a_date_of_digitising_in_another_programs_sidecar(scan):
    scan.sidecar.write_bytes(xmp(SCANNED.replace("2021", "2024")))
    assert taken(scan) == "1985-06-02"
    scan.save(b"")
    assert taken(scan) == "2024-05-09"
