"""Input over a limit is refused by name, loses nothing that the store had, and is read once."""

import io
import shutil
import zipfile
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_dask.errors import InputError, TooLarge
from annotate_dask.images.identity import picture_id
from annotate_dask.io import files, limits
from annotate_dask.metadata.read import image_metadata, sidecar_metadata
from annotate_dask.sources.listing import read_source
from annotate_dask.sources.registry import read_image
from annotate_dask.sources.text_keywords import text_labels
from photo_files import bag, xmp

MANY = [f"word {number}" for number in range(200_000)]


def sparse(path, size, start=b""):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def png_with(packet):
    (text := PngInfo()).add_itxt("XML:com.adobe.xmp", packet.decode(), zip=True)
    Image.new("RGB", (32, 32), "red").save(file := io.BytesIO(), "PNG", pnginfo=text)
    return file.getvalue()


@contextmanager
def opening():
    """Collect the urls of the files that are read, whole or in part."""
    opened = []
    with (
        patch.object(files, "read_bytes", wraps=files.read_bytes) as whole,
        patch.object(files, "open_file", wraps=files.open_file) as in_parts,
    ):
        yield opened
    opened += [call.args[0] for call in whole.call_args_list + in_parts.call_args_list]


def test_oversized_files_lose_nothing_and_are_read_only_once(served_folder, tmp_path):
    photos, store = served_folder / "photos", tmp_path / "store"
    before = harness.learned(harness.run(photos, store))
    sidecars = {"a": xmp(bag("dc:subject", *MANY)), "b": xmp() + b" " * 33_000_000}
    for name, content in sidecars.items():
        (photos / f"{name}.jpg.xmp").write_bytes(content)
    sparse(photos / "zeros.jpg", 2 << 30)
    sparse(photos / "padded.jpg", 2 << 30, (photos / "c.jpg").read_bytes())

    first = harness.run(photos, store)
    with opening() as opened:
        second = harness.run(photos, store)
    assert opened == []
    for done in (first, second):
        assert harness.learned(done) == before == {"a.jpg": {"sea"}, "b.jpg": {"cow"}}
        assert {one.image: one.reason for one in done.run.skipped} == {
            "zeros.jpg": "over the limit of 128 MB for a file in no known image format",
            "padded.jpg": "over the limit of 512 MB for an image that is not TIFF, PNG or BMP",
        }
        notes = "\n".join(done.run.notes)
        assert "a.jpg.xmp: over the limit of 5,000 keywords" in notes
        assert "b.jpg.xmp: over the limit of 32 MB" in notes

    exported = CliRunner().invoke(app, ["export", "--store", str(store), "--format", "xmp"])
    assert "b.jpg.xmp: over the limit" in exported.output
    for name, content in sidecars.items():
        assert (photos / f"{name}.jpg.xmp").read_bytes() == content

    (photos / "a.jpg.xmp").write_bytes(xmp(bag("dc:subject", "sky")))
    shutil.copyfile(photos / "c.jpg", photos / "padded.jpg")
    mended = harness.taken_in("run", photos, store)
    assert [one.image for one in mended.run.skipped] == ["zeros.jpg"]
    assert mended.scan.listing.entries[0].keywords == ("sky",)


def test_a_large_tiff_is_read_if_the_memory_allows(tmp_path, monkeypatch):
    Image.new("RGB", (8, 8)).save(small := io.BytesIO(), "TIFF")
    path = str(sparse(tmp_path / "scan.tif", 130_000_000, small.getvalue()))
    assert picture_id(read_image(path)) == picture_id(small.getvalue())
    monkeypatch.setattr(limits, "_memory_limit", lambda: 300_000_000)
    with pytest.raises(TooLarge, match=r"needs about 0\.4 GB, and 0\.3 GB may be used") as refusal:
        read_image(path)
    assert not limits.is_lasting(str(refusal.value))


@pytest.mark.parametrize(
    ("field", "limit"),
    [
        (bag("dc:subject", ";".join(MANY)), limits.KEYWORDS),
        (bag("lr:hierarchicalSubject", "a" * 100_000), limits.KEYWORD_LENGTH),
        ("<crs:a/>" * 600_000, limits.XML_PARTS),
        ("<crs:a " + " ".join(f'a{n}="1"' for n in range(3000)) + "/>", limits.XML_ATTRIBUTES),
    ],
    ids=["joined", "long", "tags", "attributes"],
)
def test_xmp_is_limited_in_sidecars_and_in_images(field, limit):
    with pytest.raises(TooLarge, match=limit.refusal):
        sidecar_metadata(xmp(field))
    assert image_metadata(png_with(xmp(field))).problem == limit.refusal


def test_photoshops_endless_ancestors_hide_no_keyword():
    ancestors = bag("photoshop:DocumentAncestors", *MANY, *MANY)
    packet = xmp(bag("dc:subject", "sea"), ancestors).replace(
        b"xmp:Rating", b'xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" xmp:Rating'
    )
    metadata = image_metadata(png_with(packet))
    assert metadata.problem is None
    assert metadata.keywords == ("sea",)


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("a.txt", ", ".join(MANY), limits.KEYWORDS),
        ("a.txt", ", ".join(MANY[:5001]), limits.KEYWORDS),
        ("a.txt", "0 .5 .5 .1 .1\n" * 60_000, limits.SHAPES),
        ("a.xml", f"<annotation>{'<object/>' * 600_000}</annotation>", limits.XML_PARTS),
    ],
    ids=["far too many tags", "one tag too many", "YOLO", "VOC"],
)
def test_label_files_are_limited(tmp_path, name, text, limit):
    with pytest.raises(TooLarge, match=limit.refusal):
        text_labels(str(tmp_path / name), text.encode())


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.jsonl", "t.xlsx"])
def test_a_huge_table_is_refused_unread(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: over the limit of 2,000 MB"):
        read_source(str(sparse(tmp_path / name, 2 << 30)))


def test_a_packed_table_counts_with_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE", limits.TABLE._replace(most=10**6))
    names = pa.DictionaryArray.from_arrays(np.zeros(10**6, np.int8), ["a.jpg"])
    pq.write_table(pa.table({"image": names}), tmp_path / "t.parquet")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b" " * 2 * 10**6)
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 10**5
        with pytest.raises(InputError, match=f"{path.name}: over the limit of 1 MB"):
            read_source(str(path))


def test_a_table_of_many_short_rows_is_refused_if_they_do_not_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_memory_limit", lambda: 2 << 30)
    (tmp_path / "t.csv").write_text("image\n" + "a.jpg\n" * 3_000_000)
    with pytest.raises(InputError, match=r"t\.csv: too large for the memory: it needs about 3\.0"):
        read_source(str(tmp_path / "t.csv"))


def test_a_row_with_too_many_keywords_is_named(tmp_path):
    table = harness.write_rows(
        tmp_path / "t.csv", [{"image": "a.jpg", "tags": ";".join(MANY[:6000])}]
    )
    with pytest.raises(InputError, match=r"t\.csv: row 2 takes a\.jpg over the limit of 5,000"):
        read_source(str(table))


def test_folders_that_are_too_deep_are_passed_over_by_name(tmp_path):
    folder = tmp_path
    for depth in range(1, 231):
        (folder := folder / "d").mkdir()
        if depth in (200, 230):
            (folder / "a.jpg").touch()
    listing = read_source(str(tmp_path))
    assert [entry.image for entry in listing.entries] == ["d/" * 200 + "a.jpg"]
    assert listing.passed_over == {
        tmp_path.as_posix() + "/d" * 201: "over the limit of 200 levels of subfolders"
    }
