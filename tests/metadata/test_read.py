"""Keywords within images and sidecars, and the files that make one photo."""

import sys

import numpy as np
import pytest
from PIL import Image

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.images.decode import decode
from annotate_dask.images.identity import picture_id
from annotate_dask.labels.thesaurus import Thesaurus
from annotate_dask.metadata.photo_groups import group_photos
from annotate_dask.metadata.read import image_metadata, sidecar_metadata
from annotate_dask.settings import Settings
from photo_files import acdsee, bag, dng, write_tags, xmp

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8).repeat(16, 0).repeat(16, 1)
LONG = "very " * 14 + "long"
SUBJECT = ["-xmp:subject=open sea", "-xmp:subject=空"]
EMBEDDED = {
    **{f"xmp.{suffix}": (SUBJECT, ("open sea", "空")) for suffix in ("jpg", "png", "webp", "tif")},
    **{f"xmp.{suffix}": (SUBJECT, ("open sea", "空")) for suffix in ("gif", "avif")},
    "latin.jpg": (["-iptc:keywords=café", "-iptc:keywords=sky"], ("café", "sky")),
    "one.tif": (["-iptc:keywords=café"], ("café",)),
    "utf-8.jpg": (["-iptc:codedcharacterset=utf8", "-iptc:keywords=небо"], ("небо",)),
    "windows.jpg": (["-xpkeywords=небо; open sea"], ("небо", "open sea")),
    "windows.tif": (["-xpkeywords=sky"], ("sky",)),
    "all.jpg": (["-xmp:subject=Sky", "-iptc:keywords=SKY", "-xpkeywords=sea"], ("Sky", "sea")),
    "cut short.jpg": ([f"-xmp:subject={LONG}", f"-iptc:keywords={LONG[:64]}"], (LONG,)),
    "lost letters.jpg": (["-xmp:subject=небо", "-iptc:keywords=????"], ("небо",)),
    "lightroom.jpg": (
        ["-hierarchicalsubject=Animals|Dog", "-xmp:subject=Dog", "-iptc:keywords=Animals"],
        ("Animals|Dog",),
    ),
    "ours.jpg": (
        ["-hierarchicalsubject=annotate-dask|Dog", "-xmp:subject=Dog", "-iptc:keywords=Dog"],
        (),
    ),
    "joined.jpg": (["-iptc:keywords=boat; lake;sky"], ("boat", "lake", "sky")),
    "joined by commas.jpg": (["-iptc:keywords=boat,lake"], ("boat", "lake")),
    "joined in xmp.png": (["-xmp:subject=boat; lake"], ("boat", "lake")),
    "joined again.jpg": (["-xmp:subject=a", "-xmp:subject=b", "-iptc:keywords=a, b"], ("a", "b")),
    "joined and cut.jpg": ([f"-iptc:keywords={'lake;' * 12}moun"], ("lake",)),
    "name.jpg": (["-xmp:subject=Paris, France", "-xmp:subject=1,000"], ("Paris, France", "1,000")),
    "name in iptc.jpg": (["-iptc:keywords=Paris, France"], ("Paris, France",)),
    "cyrillic.jpg": (
        ["-charset", "iptc=cyrillic", "-xmp:subject=лодка", "-iptc:keywords=лодка"],
        ("лодка",),
    ),
    "czech.jpg": (
        ["-charset", "iptc=latin2", "-xmp:subject=řeka", "-iptc:keywords=řeka"],
        ("řeka",),
    ),
    "none.jpg": (["-xmp:rating=3"], ()),
}

CATEGORIES = (
    '<Categories><Category Assigned="0">Animals<Category Assigned="1">Dog</Category></Category>'
    '<Category Assigned="1">R&B</Category></Categories>'
)


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    for name in EMBEDDED:
        Image.fromarray(RGB).save(folder / name)
    write_tags({folder / name: tags for name, (tags, _) in EMBEDDED.items()})
    return folder


@pytest.mark.parametrize("name", EMBEDDED)
def test_what_exiftool_writes_is_read(tagged, name):
    assert image_metadata((tagged / name).read_bytes())[:3] == (EMBEDDED[name][1], (), None)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["<dc:subject>sky</dc:subject>"], ("sky",)),
        ([bag("dc:subject", " sky ", "SKY", "", "R&B <3")], ("sky", "R&B <3")),
        ([bag("digiKam:TagsList", "A/B", "c"), bag("dc:subject", "B", "c")], ("A|B", "c")),
        (
            [bag("digiKam:TagsList", "A/AC/DC"), bag("lr:hierarchicalSubject", "A|AC/DC")],
            ("A|AC/DC",),
        ),
        ([bag("digiKam:TagsList", "b/w"), bag("dc:subject", "b/w")], ("b/w",)),
        ([bag("lr:hierarchicalSubject", "darktable|format|nef"), bag("dc:subject", "nef")], ()),
        (["<dc:source>pasted\x1a&#26;&#x1;</dc:source>", bag("dc:subject", "a\x0b")], ("a",)),
        ([acdsee(CATEGORIES), bag("acdsee:keywords", "lake")], ("lake", "Animals|Dog", "R&B")),
        ([f"<crs:Look><rdf:Description>{bag('dc:subject', 'x')}</rdf:Description></crs:Look>"], ()),
    ],
)
def test_sidecars(fields, expected):
    data = xmp(*fields)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"):
        saved = f"{data.decode()}\r\n".encode(encoding)
        assert sidecar_metadata(saved)[:3] == (expected, (), None)


@pytest.mark.parametrize(
    "data", [xmp()[:200], b"<html/>", b'<!DOCTYPE x [<!ENTITY e "e">]>' + xmp(), b"\xff\xd8\xff"]
)
def test_a_damaged_sidecar_is_refused(data):
    with pytest.raises(UnreadableImage, match="XMP"):
        sidecar_metadata(data)


@pytest.mark.parametrize(
    ("word", "exiftools_name", "encoding"),
    [("лодка", "cyrillic", "cp1251"), ("βάρκα", "greek", "cp1253")],
)
def test_iptc_in_another_script_needs_its_encoding(tmp_path, word, exiftools_name, encoding):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg")
    write_tags({path: ["-charset", f"iptc={exiftools_name}", f"-iptc:keywords={word}"]})
    assert image_metadata(path.read_bytes(), encoding=encoding)[:3] == ((word,), (), None)
    unnamed = image_metadata(path.read_bytes())
    assert unnamed.keywords == ()
    assert "--set encoding=" in unnamed.problem


def test_a_separator_splits_what_would_be_a_name():
    assert sidecar_metadata(xmp(bag("dc:subject", "a, b")), ",").keywords == ("a", "b")


def test_damaged_xmp_leaves_the_other_keywords(tmp_path):
    exif = Image.Exif()
    exif[0x9C9E] = "sky".encode("utf-16-le")
    Image.fromarray(RGB).save(tmp_path / "a.jpg", xmp=xmp()[:200], exif=exif)
    metadata = image_metadata((tmp_path / "a.jpg").read_bytes())
    assert metadata.keywords == ("sky",)
    assert "its XMP is damaged" in metadata.problem


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, -1)])
def test_a_raw_file_is_its_upright_preview(orientation, turns):
    pytest.importorskip("rawpy")
    stored = np.rot90(RGB, turns)
    plain, tagged = dng(stored, orientation), dng(stored, orientation, xmp(bag("dc:subject", "x")))
    np.testing.assert_array_equal(decode(plain).rgb, RGB)
    assert picture_id(plain) == picture_id(tagged) != picture_id(dng(stored, 2))
    assert image_metadata(tagged).keywords == ("x",)


def test_a_raw_file_without_a_preview_is_developed():
    pytest.importorskip("rawpy")
    picture = decode(dng(np.rot90(RGB), 6, preview=False))
    assert np.corrcoef(picture.rgb.ravel(), RGB.ravel())[0, 1] > 0.8


def test_raw_files_that_cannot_be_read(monkeypatch):
    pytest.importorskip("rawpy")
    with pytest.raises(UnreadableImage, match="RAW file that is damaged"):
        decode(b"FUJIFILMCCD-RAW " + bytes(1000))
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(UnreadableImage, match="the `raw` extra"):
        picture_id(dng(RGB))


@pytest.mark.parametrize(
    ("names", "photos"),
    [
        ("a.JPG a.XMP a.jpg.xmp b.xmp", ["a.JPG a.XMP a.jpg.xmp"]),
        ("a.CR2 a.JPG a.xmp a.CR2.xmp", ["a.JPG a.CR2 a.xmp a.CR2.xmp"]),
        ("a.nef a.tif a.xmp", ["a.tif", "a.nef a.xmp"]),
        ("a.jpg a.png a.xmp", ["a.jpg a.xmp (shared)", "a.png a.xmp (shared)"]),
        ("a.jpg a.jpg.png a.jpg.xmp", ["a.jpg a.jpg.xmp", "a.jpg.png"]),
    ],
)
def test_which_files_make_a_photo(names, photos):
    assert photos == [
        " ".join([*p.images, *p.sidecars, *["(shared)"] * (bool(p.sidecars) and not p.owns_stem)])
        for p in group_photos(names.split())
    ]


COLLECTION = ["Nature|Animals|Dog", "Fruit|Orange", "Colour|Orange", "People|Me", "Do|to print"]


@pytest.mark.parametrize(
    ("keyword", "words"),
    [
        ("Nature|Animals|Dog", ("Animals", "Dog")),
        ("animals | DOG", ("animals", "Dog")),
        ("Hound", ("Animals", "Dog")),
        ("Fruit|Orange", ("Fruit", "Fruit|Orange")),
        ("Orange", ("Orange",)),
        ("Do|To Print", ()),
        ("Me", ()),
        ("New|Word", ("New", "Word")),
    ],
)
def test_the_words_of_a_keyword(keyword, words):
    thesaurus = Thesaurus(COLLECTION, [["Dog", "hound"]], ["nature", "to print", "people|*"])
    assert thesaurus.words(keyword) == words
    assert thesaurus.keyword("dog") == "Nature|Animals|Dog"


@pytest.mark.parametrize(
    ("synonyms", "cause"),
    [(["sea", "ocean"], "write groups"), ([["a", "b"], ["B", "c"]], "'b' is in two groups")],
)
def test_doubtful_synonyms_are_refused(synonyms, cause):
    with pytest.raises(InputError, match=cause):
        Settings.parse({"synonyms": synonyms})
