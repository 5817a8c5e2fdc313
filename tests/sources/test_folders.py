"""Which files of a folder are photos, which belong together, and which are a program's own."""

import os

import pytest

from annotate_dask.errors import InputError
from annotate_dask.io.managed_folders import managing_library
from annotate_dask.metadata.photo_groups import group_photos
from annotate_dask.sources.listing import read_source

SHOT = "PXL_20200101_100000000"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def images(folder):
    return [entry.image for entry in read_source(str(folder)).entries]


@pytest.mark.parametrize(
    ("names", "sidecars"),
    [
        (
            "a.jpg a.xmp a_01.jpg.xmp a_12.JPG.XMP a.jpg.xmp",
            {"a.jpg": "a.jpg.xmp a_01.jpg.xmp a_12.JPG.XMP a.xmp"},
        ),
        ("a.jpg a_01.JPG a_01.jpg.xmp", {"a.jpg": "", "a_01.JPG": "a_01.jpg.xmp"}),
        ("a.jpg a_01.nef a_01.jpg.xmp", {"a.jpg": "a_01.jpg.xmp", "a_01.nef": ""}),
        ("a.jpg a_01.jpg a_01_01.jpg.xmp", {"a.jpg": "", "a_01.jpg": "a_01_01.jpg.xmp"}),
        ("a.jpg a_1.jpg.xmp a_0001.jpg.xmp a_01.xmp a_01.png.xmp", {"a.jpg": ""}),
        (
            "a.jpg a.NEF a.xmp a_01.NEF.xmp a.jpg.xmp",
            {"a.jpg": "a.jpg.xmp", "a.NEF": "a_01.NEF.xmp a.xmp"},
        ),
        ("a.MP.jpg a.dng a.MP.xmp a.xmp", {"a.MP.jpg": "a.MP.xmp", "a.dng": "a.xmp"}),
        ("a.jpg A.jpg a.jpg.xmp", {"a.jpg": "a.jpg.xmp", "A.jpg": ""}),
    ],
)
def test_the_sidecars_of_each_image(names, sidecars):
    photos = list(group_photos(names.split()))
    assert {i: " ".join(p.sidecars_of(i)) for p in photos for i in p.images} == sidecars
    assert {s for p in photos for s in p.sidecars} == set(" ".join(sidecars.values()).split())


@pytest.mark.parametrize("source", ["", "a.jpg"])
@pytest.mark.parametrize("keywords_from", ["metadata", "folders"])
def test_an_entry_has_its_own_sidecars(tmp_path, source, keywords_from):
    own = ["a.jpg.xmp", "a_01.jpg.xmp", "a_04.jpg.xmp", "a.xmp"]
    make(tmp_path, "a.jpg", "a.nef", "a.nef.xmp", "a_02.jpg", "a_02.jpg.xmp", *own)
    entry = read_source(str(tmp_path / source), keywords_from=[keywords_from]).entries[0]
    if not source:  # Only a folder's listing shows the RAW file, whose sidecar a.xmp is.
        own.remove("a.xmp")
    assert entry.sidecars == tuple((tmp_path / name).as_posix() for name in own)
    assert (set(entry.sidecars) <= set(entry.keyword_files)) == (keywords_from == "metadata")


@pytest.mark.parametrize(
    "photos",
    [
        [(f"{SHOT}.RAW-01.COVER.jpg", f"{SHOT}.RAW-02.ORIGINAL.dng")],
        [(f"{SHOT}.RAW-01.MP.COVER.jpg", f"{SHOT}.RAW-02.ORIGINAL.dng")],
        [(f"{SHOT}.NIGHT.RAW-01.COVER.jpg", f"{SHOT}.NIGHT.RAW-02.ORIGINAL.dng")],
        [(f"{SHOT}.RAW-01.jpg", f"{SHOT}.RAW-02.ORIGINAL.dng")],
        [(f"{SHOT}.MP.jpg", f"{SHOT}.dng")],
        [(f"{SHOT}.NIGHT.jpg", f"{SHOT}.dng")],
        [("Rome 3.RAW-01.MP.COVER.jpg", "Rome 3.RAW-02.ORIGINAL.dng")],
        [("MVIMG_20190101_100000.jpg", "IMG_20190101_100000.dng")],
        [("img_1.jpg", "IMG_1.CR2")],
        [(f"{SHOT}.MOTION-01.COVER.jpg", f"{SHOT}.dng"), (f"{SHOT}.MOTION-02.jpg",)],
        [(f"{SHOT}.MP.jpg", f"{SHOT}.dng"), (f"{SHOT}.MP~2.jpg",)],
        [(f"{SHOT}.jpg", f"{SHOT}.dng"), (f"{SHOT}.MP.jpg",)],
        [(f"{SHOT}.MP.jpg",), ("PXL_20200101_100000001.dng",)],
        [("trip.1.jpg",), ("trip.2.dng",), ("trip.dng",), ("trip.rome.jpg",)],
    ],
)
def test_a_raw_file_and_its_jpeg_are_one_photo(photos):
    found = list(group_photos(f"day/{name}" for photo in photos for name in photo))
    assert {photo.images for photo in found} == {tuple(f"day/{n}" for n in p) for p in photos}
    assert all(photo.owns_stem for photo in found)


LIBRARIES = {
    "Photos Library.photoslibrary": (
        "originals/A/a.jpeg",
        ["resources/derivatives/masters/A/a.jpeg", "resources/renders/a.jpeg", "private/a.jpg"],
    ),
    "Old.PhotosLibrary": ("Masters/2015/a.jpg", ["Thumbnails/a.jpg", "resources/media/a.jpg"]),
    "iPhoto Library": ("Originals/2008/a.jpg", ["Data/2008/a.jpg", "Modified/2008/a.jpg"]),
    "iPhoto Library.migratedphotolibrary": ("Masters/a.jpg", ["Previews/a.jpg", "cover.jpg"]),
    "Aperture Library.aplibrary": ("Masters/a.nef", ["Previews/a.jpg", "Masks/a.tiff"]),
    "Work.cocatalog": ("Originals/2020/a.nef", ["Cache/Previews/a.jpg"]),
    "Work": ("Originals/2020/a.nef", ["Work.cocatalogdb", "Cache/Previews/a.jpg"]),
    "Lightroom Library.lrlibrary": ("0a1c/originals/2020/a.dng", ["0a1c/previews/a.jpg"]),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_gives_its_originals_alone(tmp_path, library):
    original, others = LIBRARIES[library]
    make(tmp_path / library, original, *others)
    make(tmp_path, "Originals/own.jpg")
    (tmp_path / "z").symlink_to((tmp_path / library / original).parent)
    assert set(images(tmp_path)) == {f"{library}/{original}", "Originals/own.jpg"}
    assert images(tmp_path / library) == [original]
    for path in (tmp_path / library / original, tmp_path / "z" / "new.xmp"):
        assert managing_library(str(path)) == (tmp_path / library).as_posix()
    assert managing_library(str(tmp_path / "Originals/own.jpg")) is None


def test_a_library_may_be_in_an_object_store():
    library = "memory://backup/Photos Library.photoslibrary"
    assert managing_library(f"{library}/originals/a.jpg") == library
    assert managing_library("memory://backup/originals/a.jpg") is None


def test_previews_are_no_photos(tmp_path):
    own = ["Cache/a.jpg", "CaptureOne/Rome/a.nef", "immich/library/a.jpg", "thumbs/a.jpg"]
    make(tmp_path, *own, "immich/library/.immich", "immich/thumbs/.immich", "immich/thumbs/a.webp")
    make(tmp_path, "Rome/CaptureOne/Cache/Proxies/a.jpg", "Rome/@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg")
    make(tmp_path, "Work Smart Previews.lrdata/A/a.dng", "appdata_oc0123456789/preview/a.png")
    make(tmp_path, "storage/.ppstorage", "storage/cache/a.jpg", "c/CACHEDIR.TAG", "c/a.jpg")
    assert images(tmp_path) == own


@pytest.fixture
def refuse(monkeypatch):
    """As macOS does for its libraries, whoever asks. Modes would not hold back the root user."""
    refused = set()

    def guarded(function):
        def call(path):
            if os.path.normpath(path) in refused:
                raise PermissionError(1, "Operation not permitted", path)
            return function(path)

        return call

    monkeypatch.setattr(os, "scandir", guarded(os.scandir))
    return lambda *folders: refused.update(map(str, folders))


@pytest.mark.parametrize("name", ["Photos Library.photoslibrary", "day/private", "caf\udce9"])
def test_a_folder_that_may_not_be_listed_is_passed_over(tmp_path, refuse, name):
    make(tmp_path, f"{name}/originals/caf\udce9.jpg", f"{name}2/a.jpg")
    hidden, other = read_source(str(tmp_path)).entries
    refuse(tmp_path / name)
    source = read_source(str(tmp_path))
    assert source.entries == [other]
    assert list(source.passed_over.values()) == ["cannot list it: Operation not permitted"]
    assert source.is_passed_over(hidden.url)
    assert not source.is_passed_over(other.url)


def test_a_source_with_nothing_else_is_an_error(tmp_path, refuse):
    make(tmp_path, "private/a.jpg")
    refuse(tmp_path / "private")
    for source in (tmp_path, tmp_path / "private"):
        with pytest.raises(InputError, match="private: cannot list it: Operation not permitted"):
            read_source(str(source))


def test_labels_that_may_not_be_listed_do_not_look_deleted(tmp_path, refuse):
    make(tmp_path, "images/a.jpg", "labels/a.txt")
    refuse(tmp_path / "labels")
    (entry,) = read_source(str(tmp_path / "images"), keywords_from=["txt"]).entries
    assert entry.keyword_files == (str(tmp_path / "labels/a.txt"),)
