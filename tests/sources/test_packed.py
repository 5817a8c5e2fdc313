"""Listing and reading WebDataset shards, and Parquet files with images in them."""

import io
import logging
import os
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.io.members import Member, member_at
from annotate_dask.sources.listing import is_within_reach, read_source
from annotate_dask.sources.packed import parquet, reader
from annotate_dask.sources.registry import has_image, read_image, reading_together, stored_source
from tests.support.packs import class_label, write_parquet, write_tar
from tests.support.photo_files import xmp

Image.new("L", (32, 32)).save(_file := io.BytesIO(), "PNG")
PNG = _file.getvalue()


def listed(path, **options):
    return {entry.image: entry for entry in read_source(str(path), **options).entries}


def keywords(path, **options):
    return {name: entry.keywords for name, entry in listed(path, **options).items()}


def images(path):
    return {name: read_image(entry.url) for name, entry in listed(path).items()}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"a.cls": "7\n"}, ("7",)),
        ({"a.cls": "-1"}, ()),
        ({"a.cls": "sailing boat"}, ("sailing boat",)),
        ({"a.output.cls": "boat"}, ("boat",)),
        ({"a.tags": "boat;Paris, France"}, ("boat", "Paris, France")),
        ({"a.json": ["boat", "sea"]}, ("boat", "sea")),
        ({"a.json": {"tags": "boat, sea", "url": "http://x/y.jpg", "width": 9}}, ("boat", "sea")),
        ({"a.json": {"label": 3, "class_name": "boat"}, "a.cls": "3"}, ("boat",)),
        ({"a.json": {"annotations": [{"label": "boat"}]}}, ("boat",)),
        ({"a.json": {"boat": True, "tree": False}}, ("boat",)),
        ({"a.txt": "a boat, at sea"}, ()),
        (
            {"a.jpg.xmp": xmp("<dc:subject><rdf:Bag><rdf:li>boat</rdf:li></rdf:Bag></dc:subject>")},
            ("boat",),
        ),
    ],
)
def test_the_labels_of_a_tar_sample(tmp_path, labels, expected):
    assert keywords(write_tar(tmp_path / "0.tar", {"a.jpg": "A"} | labels)) == {"a.jpg": expected}


def test_a_text_is_a_caption_unless_keywords_are_to_come_from_texts(tmp_path):
    shard = write_tar(tmp_path / "0.tar", {"a.jpg": "A", "a.txt": "boat, sea"})
    assert listed(shard)["a.jpg"].details.caption == "boat, sea"
    assert keywords(shard, keywords_from=["txt"]) == {"a.jpg": ("boat", "sea")}


def test_classes_are_named_by_the_datasets_list_and_splits_by_its_folders(tmp_path):
    (tmp_path / "classnames.txt").write_text("tench, Tinca tinca\nboat\n")
    write_tar(tmp_path / "train/0.tar", {"s0.jpg": "A", "s0.cls": "0"})
    write_tar(tmp_path / "test/0.tar", {"s0.jpg": "B", "s0.cls": "1", "s0.json": {"group": 4}})
    found = {name: (e.keywords, e.split, e.series) for name, e in listed(tmp_path).items()}
    assert found == {
        "test/0.tar/s0.jpg": (("boat",), "test", "4"),
        "train/0.tar/s0.jpg": (("tench, Tinca tinca",), "train", None),
    }
    assert keywords(tmp_path / "test/0.tar") == {"s0.jpg": ("boat",)}
    write_tar(tmp_path / "test/1.tar", {"s1.jpg": "C", "s1.cls": "2"})
    with pytest.raises(InputError, match=r"1\.tar has class 2, but .*classnames\.txt names only"):
        listed(tmp_path)


def test_which_files_of_an_archive_are_images(tmp_path):
    names = "./a.jpg a.png a.depth.png b.left.png b.right.png c.rf.1.jpg ._a.jpg __MACOSX/d.jpg"
    files = {name: name for name in (*names.split(), "../../e.jpg", "f.tar/g.jpg", "h.npy")}
    shard = write_tar(tmp_path / "0.tar", files | {"b.cls": "boat", "c.rf.1.cls": "tree"})
    assert keywords(shard) == {
        **{"a.jpg": (), "b.left.png": ("boat",), "b.right.png": ("boat",)},
        **{"c.rf.1.jpg": ("tree",), "e.jpg": (), "f.tar/g.jpg": ()},
    }
    assert images(shard)["f.tar/g.jpg"] == b"f.tar/g.jpg"


def test_joined_shards_and_hard_links_keep_their_own_labels(tmp_path):
    files = [("a.jpg", "A"), ("a.cls", "boat"), ("a.jpg", "B"), ("a.cls", "tree")]
    shard, link = write_tar(tmp_path / "0.tar", files), tarfile.TarInfo("b.jpg")
    link.type, link.linkname = tarfile.LNKTYPE, "a.jpg"
    with tarfile.open(shard, "a") as archive:
        archive.addfile(link, io.BytesIO())
    assert {name: (read_image(e.url), e.keywords) for name, e in listed(shard).items()} == {
        "0.tar/a.jpg": (b"A", ("boat",)),
        "0.tar/a-2.jpg": (b"B", ("tree",)),
        "b.jpg": (b"B", ()),
    }


def test_an_archive_of_class_folders(tmp_path):
    shard = write_tar(tmp_path / "all.tgz", {"train/boat/1.jpg": "A", "val/tree/1.jpg": "B"})
    found = listed(shard, keywords_from=["folders"]).values()
    assert [(e.keywords, e.split, read_image(e.url)) for e in found] == [
        (("boat",), "train", b"A"),
        (("tree",), "val", b"B"),
    ]


def test_hugging_faces_parquet(tmp_path):
    features = {
        "breed": class_label("pug", "tench, Tinca tinca"),
        "blurred": class_label("no", "yes"),
    }
    rows = [
        {"image": {"bytes": b"A", "path": "/home/x/a.jpg"}, "breed": 1, "blurred": 1, "group": "g"},
        {"image": {"bytes": b"B", "path": None}, "breed": 0, "blurred": 0, "group": None},
        {"image": {"bytes": None, "path": "c.jpg"}, "breed": -1, "blurred": 0, "group": None},
    ]
    for row in rows:
        row["label"] = {"bytes": b"a mask", "path": None}
    name = "data/validation-00000-of-00001.parquet"
    write_parquet(tmp_path / name, rows, features, row_group_size=2)
    found = listed(tmp_path)
    assert {name: (e.keywords, e.series, e.split) for name, e in found.items()} == {
        "a.jpg": (("tench, Tinca tinca",), "g", "val"),
        f"{name}/1": (("pug",), None, "val"),
        "c.jpg": ((), None, "val"),
    }
    assert read_image(found[f"{name}/1"].url) == b"B"
    with pytest.raises(UnreadableImage, match="is empty"):
        read_image(found["c.jpg"].url)


def test_plain_bytes_in_a_partitioned_table(tmp_path):
    for word in ("boat", "tree"):
        rows = [{"path": f"file:/mnt/{word}.jpg", "content": PNG + word.encode(), "vector": [0.5]}]
        write_parquet(tmp_path / f"all.parquet/label={word}/part-0.parquet", rows)
    assert keywords(tmp_path / "all.parquet") == {"boat.jpg": ("boat",), "tree.jpg": ("tree",)}
    assert images(tmp_path / "all.parquet") == {
        "boat.jpg": PNG + b"boat",
        "tree.jpg": PNG + b"tree",
    }


def test_a_parquet_file_that_names_files_is_a_table(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"original")
    write_parquet(tmp_path / "thumbnails.parquet", [{"path": "a.jpg", "image": b"thumbnail"}])
    assert images(tmp_path / "thumbnails.parquet") == {"a.jpg": b"original"}
    write_parquet(tmp_path / "away/t.parquet", [{"path": "a.jpg", "image": PNG}])
    assert listed(tmp_path / "away/t.parquet", image_folder="..")["a.jpg"].url.endswith("/a.jpg")
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pq.write_table(pa.table({"image": pa.array([{"path": "a.jpg"}], kind)}), tmp_path / "paths.pq")
    assert images(tmp_path / "paths.pq") == {"a.jpg": b"original"}


def test_parquet_files_that_are_slow_or_cannot_be_used(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(parquet, "LARGE_ROW_GROUP", 10)
    with caplog.at_level(logging.WARNING):
        listed(write_parquet(tmp_path / "a.parquet", [{"jpg": b"A" * 20}]))
    assert "a.parquet has very large row groups" in caplog.text
    with pytest.raises(InputError, match=r"b\.parquet: has lists in the column 'images'"):
        listed(write_parquet(tmp_path / "b.parquet", [{"images": [b"A", b"B"]}]))


@pytest.fixture
def shards(tmp_path):
    for number, name in enumerate("abc"):
        files = {f"{name}.jpg": name * 2000, f"{name}.cls": "boat", f"{name}2.png": name}
        write_tar(tmp_path / f"data/train-{number:03}.tar", files)
        write_parquet(tmp_path / f"data/train-{number:03}.parquet", [{"url": "http://x/a.jpg"}])
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", "abc"),
        ("*.tar", "abc"),
        ("train-{000..001}.tar", "ab"),
        ("train-00{0,2}.tar", "ac"),
        ("../**/train-??2.tar", "c"),
        ("train-001.tar", "b"),
    ],
)
def test_a_file_a_folder_or_a_pattern(shards, pattern, expected):
    listing = read_source(str(shards / pattern))
    assert "".join(entry.image[0] for entry in listing.entries if entry.keywords) == expected
    assert is_within_reach(listing.location)
    shards.rename(shards.with_name(".away"))
    assert not is_within_reach(listing.location)
    assert not has_image(listing.entries[0].url)
    assert stored_source(listing.location, listing.entries[0].url) == listing.source


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("test-*.tar", "no file matches this pattern"),
        ("{0..99999999999}.tar", "stand for over 100,000 files"),
        ("{0..9}{.tar", "braces do not match"),
        ("*.parquet", r"train-000\.parquet: has no column of images"),
    ],
)
def test_patterns_that_give_nothing(shards, pattern, message):
    with pytest.raises(InputError, match=message):
        listed(shards / pattern)


def test_photos_beside_an_archive_are_still_a_folder_of_photos(shards, tmp_path):
    (shards / "teaser.png").write_bytes(b"A")
    assert len(listed(shards)) == 6
    write_tar(tmp_path / "photos/backup-2019-06.tar", {"old.jpg": "A"})
    (tmp_path / "photos/new.jpg").write_bytes(b"B")
    assert list(listed(tmp_path / "photos")) == ["new.jpg"]


def test_exclude_names_shards_and_what_is_in_them(shards):
    exclude = ["train-000.tar", "*.png", "train-001.tar/b.jpg"]
    assert list(listed(shards, exclude=exclude)) == ["c.jpg"]


@pytest.mark.parametrize("size", [0, 100, 3000, 4096, 4200])
def test_a_shard_that_is_cut_short_is_named_and_not_taken_for_a_shorter_one(shards, size):
    shard = shards / "train-001.tar"
    shard.write_bytes(shard.read_bytes()[:size])
    with pytest.raises(InputError, match=r"train-001\.tar: not a tar archive, or a damaged one"):
        listed(shard)
    listing = read_source(str(shards / "train-{000..003}.tar"))
    assert [os.path.basename(url) for url in listing.passed_over] == [shard.name, "train-003.tar"]
    assert [entry.image for entry in listing.entries] == ["a.jpg", "a2.png", "c.jpg", "c2.png"]


def test_bad_labels_are_named(tmp_path):
    with pytest.raises(InputError, match=r"0\.tar: a\.json: not JSON"):
        listed(write_tar(tmp_path / "0.tar", {"a.jpg": "A", "a.json": "{"}))
    with pytest.raises(InputError, match=r"0\.tar/a\.jpg: an object with the key 'x1'"):
        listed(write_tar(tmp_path / "0.tar", {"a.jpg": "A", "a.json": {"tags": [{"x1": 1}]}}))


@pytest.mark.parametrize("name", ["0.tar", "0.tar.gz", "0.parquet"])
def test_a_reader_gives_the_right_images_in_any_order(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reader, "MOST_BYTES_AHEAD", 500)
    content = {f"{number}.jpg": bytes([number]) * 100 for number in range(40)}
    rows = [{"image": {"bytes": data, "path": file}} for file, data in content.items()]
    path = tmp_path / name
    write_parquet(path, rows, row_group_size=18) if "parquet" in name else write_tar(path, content)
    entries = sorted(listed(path).values(), key=lambda entry: entry.image[::-1])
    with reading_together(entry.url for entry in entries[:30]):
        assert {entry.image: read_image(entry.url) for entry in entries} == content


@pytest.mark.parametrize("name", ["a.jpg", "a #row=1.jpg", "é/\n.jpg"])
@pytest.mark.parametrize("pack", ["s3://b/x.parquet/0.tar", "file:///caf%E9/0.tar"])
def test_a_members_url_says_where_it_is(pack, name):
    assert member_at(Member(pack, name, 512, 7).url) == (pack, name, 512, 7)
    assert member_at(f"{pack}/{name}") is None
