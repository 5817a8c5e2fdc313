"""Files that show the same picture share labels for learning, but each keeps its own keywords."""

import json
import shutil

import pytest
from PIL import Image

import harness
from annotate_dask.export.results import Results
from annotate_dask.export.xmp.photo_finder import PhotoFinder
from annotate_dask.metadata.merge import Offer
from annotate_dask.metadata.sidecars import SidecarWriter
from annotate_dask.metadata.write_into_photo import embed
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.snapshot.snapshot import Snapshot
from photo_files import bag, write_tags, xmp

KEYWORDS = {"a.jpg": ["People|Granny", "car"], "b.jpg": ["Smiths|boat"], "c.jpg": ["sea"]}


@pytest.fixture
def album(tmp_path):
    """Three photos with keywords, and for-web/a.jpg, which is a.jpg without its metadata."""
    (tmp_path / "album/for-web").mkdir(parents=True)
    for (name, keywords), colour in zip(KEYWORDS.items(), ("teal", "red", "navy"), strict=True):
        packet = xmp(bag("lr:hierarchicalSubject", *keywords))
        Image.new("RGB", (64, 64), colour).save(tmp_path / "album" / name, xmp=packet)
    Image.new("RGB", (64, 64), "teal").save(tmp_path / "album/for-web/a.jpg")
    return tmp_path / "album"


@pytest.fixture
def run(album, tmp_path):
    def run(**settings):
        harness.run(album, tmp_path / "store", sift_words=4, hue_words=4, **settings)
        return tmp_path / "store"

    return run


def all_bytes(folder, pattern="*"):
    """The photos and sidecars, without the backups."""
    paths = [path for path in folder.glob(pattern) if path.suffix in (".jpg", ".xmp")]
    return b"".join(path.read_bytes() for path in paths)


def keywords_by_image(export, store):
    lines = map(json.loads, export(store, "jsonl", "--top", "all").stdout.splitlines())
    return {line["image"]: {k["keyword"]: k["origin"] for k in line["keywords"]} for line in lines}


def test_a_stripped_copy_gets_none_of_its_originals_keywords(album, run, export):
    store = run(ignore=["People|*"])
    found = keywords_by_image(export, store)
    assert found["a.jpg"]["car"] == "human"
    assert found["for-web/a.jpg"] == dict.fromkeys(["Smiths", "boat", "sea"], "suggested")
    export(store, "xmp", "--top", "all", "--embed")
    written = all_bytes(album / "for-web")
    assert b"annotate-dask|sea" in written
    assert b"Granny" not in written
    assert b"car<" not in written


def test_an_ignored_parent_reaches_no_other_file(album, run, export):
    export(run(ignore=["Smiths"]), "xmp", "--top", "all")
    assert b"annotate-dask|boat" in all_bytes(album, "c.*")
    assert b"Smiths" not in all_bytes(album, "c.*")


def test_a_model_from_before_a_word_was_ignored_does_not_suggest_it(run):
    snapshot = Snapshot.open(run())
    snapshot = snapshot.replace(settings=snapshot.manifest.settings | {"ignore": ["People|*"]})
    words = {k.keyword for result in Results(snapshot, Choice("all")) for k in result.keywords}
    assert words == {"car", "Smiths", "boat", "sea"}


def test_a_keyword_that_is_deleted_from_one_copy_stays_deleted_there(album, run, export):
    copy = shutil.copy(album / "a.jpg", album / "for-web/a.jpg")
    export(run(), "xmp", "--top", "all")
    write_tags({copy: ["-hierarchicalsubject-=car"]})
    export(store := run(), "xmp", "--top", "all", "--embed")
    assert b"car<" not in all_bytes(album / "for-web")
    assert keywords_by_image(export, store)["a.jpg"]["car"] == "human"


@pytest.mark.parametrize(("embeds", "is_rated"), [(False, False), (True, False), (True, True)])
def test_the_next_export_takes_back_what_an_earlier_release_gave_a_copy(
    album, run, export, embeds, is_rated
):
    snapshot, copy = Snapshot.open(store := run()), str(album / "for-web/a.jpg")
    finder, source = PhotoFinder(snapshot, [copy]), next(iter(snapshot.sources))
    leak = Offer(listed=KEYWORDS["a.jpg"], store=finder.store)
    list(embed([(finder.find(copy, source), leak)] * embeds, dry_run=False))
    list(SidecarWriter().write(finder.find(copy, source), leak, None))
    if is_rated:
        write_tags({f"{copy}.xmp": ["-rating=5"]})
    assert all_bytes(album / "for-web").count(b">People|Granny<") >= 2 + 2 * embeds

    export(run(), "xmp", "--top", "all", *["--embed"] * embeds)
    assert b"granny" not in all_bytes(album / "for-web").lower()
    assert (b"Rating" in all_bytes(album / "for-web")) == is_rated
    assert "Granny" not in keywords_by_image(export, run())["for-web/a.jpg"]
    assert keywords_by_image(export, store)["a.jpg"]["Granny"] == "human"
