import json
import os

import fsspec
import pytest

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.io.files import file_stamp, read_bytes
from annotate_dask.keywords import normalise
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.listing import read_source


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(name))


def images(folder):
    return [entry.image for entry in read_source(str(folder)).entries]


def test_a_folder_gives_its_own_pictures_in_order(tmp_path):
    make(tmp_path, "b.JPG", "a/z.heic", "a/deep/y.Tiff", "folder.jpg/c.png", "notes.txt")
    make(tmp_path, "._b.JPG", ".thumbnails/b.png", "a/@eaDir/z.jpg", "My Previews.lrdata/p.jpg")
    make(tmp_path, "store/annotate-store.json", "store/thumbnails/t.jpg")
    make(tmp_path, "regions/.annotate-output", "regions/b.JPG.png")
    assert images(tmp_path) == ["a/deep/y.Tiff", "a/z.heic", "b.JPG", "folder.jpg/c.png"]


def test_links_are_followed_once_and_never_upwards(tmp_path):
    make(tmp_path, "photos/real/a.jpg", "disk/b.jpg", "private/c.jpg")
    links = {"alias": "real", "real/loop": "..", "up": "..", "more": "../disk", "self": "self"}
    for name, target in {**links, "gone.jpg": "nowhere.jpg"}.items():
        (tmp_path / "photos" / name).symlink_to(target)
    assert images(tmp_path / "photos") == ["gone.jpg", "more/b.jpg", "real/a.jpg"]


@pytest.mark.parametrize("name", ["[a]*?", "a::b", "a\nb", "%41 #é", "a\\b", "~", "caf\udce9"])
def test_any_name_can_be_stored_and_opened(tmp_path, name):
    make(tmp_path, f"{name}/{name}.jpg")
    for location in (tmp_path, tmp_path / name, tmp_path / name / f"{name}.jpg"):
        source = read_source(str(location))
        (entry,) = json.loads(json.dumps(list(source.entries), ensure_ascii=False).encode())
        assert read_bytes(Entry(*entry).url) == os.fsencode(f"{name}/{name}.jpg")
        assert read_source(source.location.encode().decode()) == source


def test_the_location_is_the_same_from_anywhere(tmp_path, monkeypatch):
    make(tmp_path, "photos/a.jpg")
    (tmp_path / "link").symlink_to("photos")
    monkeypatch.chdir(tmp_path / "photos")
    spellings = [".", "../photos/", "../link", (tmp_path / "photos").as_uri()]
    assert {read_source(spelling).location for spelling in spellings} == {
        f"{tmp_path.as_posix()}/photos"
    }
    assert read_source("./a.jpg").entries[0][:2] == ("a.jpg", f"{tmp_path.as_posix()}/photos/a.jpg")


def test_a_source_may_be_a_url():
    files = {"/bucket/day/a*.jpg": b"a", "/bucket/lists/t.csv": b"image,tags\n../day/a*.jpg,sky"}
    fsspec.filesystem("memory").pipe(files)
    url = "memory://bucket/day/a*.jpg"
    assert list(read_source("memory://bucket/").entries) == [
        Entry("day/a*.jpg", url, keyword_files=(url,))
    ]
    table = read_source("memory://bucket/lists/t.csv")
    assert (table.entries, table.classes) == ([Entry("../day/a*.jpg", url, ("sky",))], None)
    assert read_bytes(url) == b"a"
    assert file_stamp(url).startswith("1:")


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("gone", "gone: no such file or folder"),
        ("empty", "empty: holds no images"),
        ("empty/list.ods", "list.ods: not a folder, an image, or a table saved as CSV"),
        ("nonsense://photos", "nonsense://photos: Protocol not known"),
        ("", "the source is blank"),
    ],
)
def test_a_bad_source_is_named(tmp_path, monkeypatch, location, message):
    make(tmp_path, "empty/list.ods", "a.jpg")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        read_source(location)


def test_a_stamp_follows_size_and_time(tmp_path):
    file, stamps = tmp_path / "a.jpg", []
    for content, time in [(b"a", 1), (b"a", 1), (b"b", 1.5), (b"bb", 1.5)]:
        file.write_bytes(content)
        os.utime(file, (time, time))
        stamps.append(file_stamp(str(file)))
    assert stamps[0] == stamps[1] != stamps[2] != stamps[3]


@pytest.mark.parametrize("function", [read_bytes, file_stamp])
@pytest.mark.parametrize(("name", "reason"), [("gone.jpg", "no such file"), ("", "is a folder")])
def test_an_unreadable_file_has_a_plain_reason(tmp_path, function, name, reason):
    with pytest.raises(UnreadableImage, match=f"^{reason}$"):
        function(str(tmp_path / name))


def test_spellings_of_one_keyword():
    spellings = ["Café au lait", " CAFE\u0301\u00a0 au\tlait\u200b", "ｃafé au lait"]
    assert set(map(normalise, spellings)) == {"café au lait"}
