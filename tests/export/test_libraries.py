"""From a folder of photos with keywords to sidecars, and back."""

import io
import os
import shutil

import fsspec
import numpy as np
import pytest
from PIL import Image

import harness
from annotate_app.web.viewer import Viewer
from annotate_dask.errors import InputError
from annotate_dask.metadata.keyword_fields import FLAT, LIGHTROOM
from annotate_dask.metadata.xmp import Packet
from annotate_dask.pipeline import evaluate, scan, scan_files
from annotate_dask.pipeline.record_source import record_source
from annotate_dask.pipeline.request import CommandArguments, Request
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.status import status
from annotate_dask.sources import pictures, text_keywords
from annotate_dask.sources.tables import formats
from annotate_storage import Store
from annotate_storage.schema import Manifest
from harness import learned
from photo_files import bag, dng, exiftool, read_tags, write_tags, xmp

APPLE = "Photos Library.photoslibrary"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def photos(scenes, tmp_path):
    """Four photos, of which a.jpg has a keyword in it and b.jpg one in a sidecar."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for name, path in zip("abcd", sorted((scenes / "images").iterdir()), strict=False):
        packet = xmp(bag("dc:subject", "Sea")) if name == "a" else b""
        Image.open(path).save(folder / f"{name}.jpg", xmp=packet)
    (folder / "b.xmp").write_bytes(xmp(bag("lr:hierarchicalSubject", "Animals|Cow")))
    return folder


@pytest.fixture
def store(trained, tmp_path):
    """A store that has its codebooks, and nothing else."""
    shutil.copytree(trained / "features", tmp_path / "store/features")
    kept = (
        Store.open(trained).manifest().model_dump(include={"settings", "feature_set", "features"})
    )
    Store(str(tmp_path / "store")).publish(Manifest(**kept))
    return tmp_path / "store"


@pytest.fixture
def run(photos, store):
    return lambda source=photos, **settings: harness.run(source, store, **settings)


@pytest.fixture
def take(photos, store):
    """A run that stops before training."""

    def take(source=photos, **settings):
        job = harness.taken_in("run", source, store, settings=settings)
        job.work.lock = None
        return job._replace(snapshot=job.work.publish(record_source(*job)))

    return take


def test_a_round_trip_with_exiftool(scenes, run, export, store, tmp_path):
    rows = sorted(harness.read_rows(scenes / "photos.csv"), key=lambda row: not row["keywords"])
    folder = tmp_path / "library"
    folder.mkdir()
    paths = [shutil.copy(scenes / row["image"], folder) for row in rows[:80]]
    given = {path: row["keywords"].split(";") for path, row in zip(paths[:60], rows, strict=False)}
    fields = ["-xmp:subject", "-iptc:keywords"] * 30
    write_tags({p: [f"{f}={w}" for w in given[p]] for p, f in zip(given, fields, strict=True)})
    originals = contents(folder)

    first = run(folder)
    assert learned(first) == {os.path.basename(path): set(own) for path, own in given.items()}
    export(store, "xmp", "--top", 3)
    sidecars = read_tags(*folder.glob("*.xmp"))
    assert set(paths[60:]) < {name.removesuffix(".xmp") for name in sidecars} < set(paths)
    for name, tags in sidecars.items():
        path = name.removesuffix(".xmp")
        ours = {k.removeprefix("annotate-dask|") for k in tags["HierarchicalSubject"] if "|" in k}
        assert "Warning" not in tags
        assert sorted(tags["Subject"]) == sorted([*given.get(path, ()), *ours])
        assert len(ours) in ((1, 2, 3) if path in given else (3,))
    second = run(folder)
    assert (status(second.snapshot)["labelled"], second.run.trained) == (60, [])
    assert f"Sidecars: {len(sidecars)} unchanged" in export(store, "xmp", "--top", 3).stderr
    export(store, "xmp", "--remove")
    assert contents(folder) == originals


def test_copying_sidecars_into_jpegs_teaches_nothing(photos, run, take, export, store, decide):
    job = run()
    decide((job.files.picture[2], "Sea", True))
    before = harness.training_set(take()).labels
    export(store, "xmp", "--top", 2)
    fields = ["-xmp:subject", "-xmp:hierarchicalsubject"]
    exiftool("-tagsfromfile", "%d%F.xmp", *fields, *(photos / f"{name}.jpg" for name in "acd"))
    after = harness.training_set(take()).labels
    assert b"annotate-dask|" in (photos / "d.jpg").read_bytes()
    np.testing.assert_array_equal(after.dense(), before.dense())


def test_only_changed_files_are_read_again(photos, take, monkeypatch):
    assert learned(take()) == {"a.jpg": {"Sea"}, "b.jpg": {"Animals", "Cow"}}
    read, real = [], pictures.read_image
    for module in (pictures, scan_files):
        monkeypatch.setattr(module, "read_image", lambda url: read.append(url) or real(url))
    (photos / "a.jpg.xmp").write_bytes(xmp(bag("dc:subject", "COW", "ocean", "to print")))
    job = take(synonyms=[["Sea", "ocean"]], ignore="to print")
    assert learned(job)["a.jpg"] == {"Sea", "Animals", "COW"}
    assert len(harness.training_set(job).words) == 3
    (photos / "b.xmp").unlink()
    assert learned(take()) == {"a.jpg": {"Sea", "COW"}}
    assert read == [str(photos / "a.jpg.xmp")]


def test_a_damaged_sidecar_is_named_and_loses_nothing(photos, run, take, export, store):
    before = learned(run())
    (photos / "b.xmp").write_bytes(xmp()[:99])
    job = take()
    assert learned(job) == before
    assert "b.xmp: its XMP is damaged" in job.run.notes[0]
    assert "b.xmp: its XMP is damaged" in export(store, "xmp", "--top", 3).stderr
    assert (photos / "b.xmp").read_bytes() == xmp()[:99]


def test_folder_names_and_text_files_count_on_request(photos, take):
    (photos / "Open sea").mkdir()
    (photos / "c.jpg").rename(photos / "Open sea/c.jpg")
    (photos / "d.txt").write_text("sky, café\r\nboat", encoding="utf-16")
    assert set(learned(take())) == {"a.jpg", "b.jpg"}
    expected = {"Open sea/c.jpg": {"Open sea"}, "d.jpg": {"sky", "café", "boat"}}
    assert learned(take(keywords_from="folders,txt")) == learned(take()) == expected


def as_cp1252(data, encoding=None, **_):
    """Decode as the releases did that guessed an encoding."""
    return data.decode("cp1252")


def test_text_files_whose_encoding_was_guessed_keep_their_keywords(photos, take, monkeypatch):
    (photos / "d.txt").write_text("café", encoding="cp1252")
    with monkeypatch.context() as guessing:
        guessing.setattr(text_keywords, "decode_text", as_cp1252)
        take(keywords_from="txt")
    assert learned(take()) == {"d.jpg": {"café"}}

    (photos / "d.txt").write_text("café, crème", encoding="cp1252")
    for _ in range(2):
        job = take()
        assert learned(job) == {"d.jpg": {"café"}}
        assert any("d.txt: not UTF-8 text" in note for note in job.work.run.notes)
    # A command that needs keywords does not overlook the stored ones.
    Request.check(CommandArguments("train", str(photos), job.work.store.location))
    assert learned(take(encoding="cp1252")) == {"d.jpg": {"café", "crème"}}


def test_a_table_whose_encoding_was_guessed_keeps_its_keywords(photos, take, store, monkeypatch):
    table = photos / "list.csv"
    table.write_text("image,keywords\nd.jpg,café\n", encoding="cp1252")
    with monkeypatch.context() as guessing:
        guessing.setattr(formats, "decode_text", as_cp1252)
        take(table)
    before = contents(store)
    with pytest.raises(InputError, match=r"list\.csv: not UTF-8 text.*--set encoding=cp1252"):
        take(table)
    assert contents(store) == before
    assert learned(take(table, encoding="cp1252")) == {"d.jpg": {"café"}}
    assert learned(take(table)) == {"d.jpg": {"café"}}


def test_one_image_brings_its_sidecar(photos, take):
    assert learned(take(photos / "b.jpg")) == {"b.jpg": {"Animals", "Cow"}}


def test_a_raw_file_and_its_jpeg_are_one_photo(photos, run, export, store):
    (photos / "c.DNG").write_bytes(
        dng(np.zeros((32, 32, 3), np.uint8), 1, xmp(bag("dc:subject", "x")))
    )
    job = run()
    assert (job.run.images, learned(job)["c.jpg"]) == (4, {"x"})
    export(store, "xmp", "--top", 1)
    names = ["a.jpg.xmp", "b.xmp", "c.jpg.xmp", "c.xmp", "d.jpg.xmp"]
    assert sorted(path.name for path in photos.glob("*.xmp")) == names
    assert "x" in Packet((photos / "c.xmp").read_bytes())[FLAT]
    export(store, "xmp", "--top", 1, "--sidecar-names", "short")
    assert {path.name for path in photos.glob("*.xmp")} == {*names, "a.xmp", "d.xmp"}


def test_a_dry_run_and_another_folder_leave_the_library_alone(photos, run, export, store, tmp_path):
    run()
    before = contents(photos)
    plan = export(store, "xmp", "--top", "all", "--dry-run").stdout.splitlines()
    assert plan[:2] == [
        f"create {photos}/a.jpg.xmp  +Animals|Cow, +Sea",
        f"update {photos}/b.xmp  +Sea",
    ]
    export(store, "xmp", "--top", "all", "--out", tmp_path / "out")
    assert contents(photos) == before
    assert read_tags(tmp_path / "out/b.xmp").popitem()[1]["Rating"] == [4]


def test_a_failed_write_leaves_the_old_sidecar(photos, run, export, store, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    run()
    before = contents(photos)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="no sidecar could be written"):
        export(store, "xmp", "--top", "all")
    assert contents(photos) == before


def test_a_photo_that_has_gone_or_changed_gets_no_sidecar(photos, run, export, store):
    run()
    (photos / "c.jpg").replace(photos / "d.jpg")
    report = export(store, "xmp", "--top", 1).stderr
    assert "c.jpg: no such file" in report
    assert "d.jpg: has changed since the last run" in report


def test_decisions_reach_sidecars_and_come_back_as_single_words(
    photos, run, take, export, store, decide, tmp_path
):
    picture = run().files.picture[2]
    decide((picture, "Sea", True), (picture, "Animals", False))
    export(store, "xmp", "--top", "all")
    assert Packet((photos / "c.jpg.xmp").read_bytes())[LIGHTROOM] == ["Sea"]
    decide()
    assert "c.jpg" not in learned(take())
    for _ in range(2):
        job = harness.run(photos, tmp_path / "new")
        assert (learned(job)["c.jpg"], harness.training_set(job).labels.complete.sum()) == (
            {"Sea"},
            2,
        )
        export(tmp_path / "new", "xmp")


def test_a_tables_keywords_join_those_in_the_image(photos, run, export, store):
    rows = [{"image": "a.jpg", "keywords": "boat"}, {"image": "b.jpg", "keywords": "grass"}]
    assert learned(run(harness.write_rows(photos / "list.csv", rows)))["a.jpg"] == {"boat"}
    export(store, "xmp", "--precision", 0.99)
    assert Packet((photos / "a.jpg.xmp").read_bytes())[FLAT] == ["Sea", "boat"]


def test_a_library_on_another_file_system(photos, run, take, export, store, tmp_path):
    url, memory = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
    memory.pipe({f"{url}/{path.name}": data for path, data in contents(photos).items()})
    before = learned(run(url))
    export(store, "xmp", "--top", "all")
    assert Packet(memory.cat(f"{url}/b.xmp"))[FLAT] == ["Animals", "Cow", "Sea"]
    assert learned(take(url)) == before == {"a.jpg": {"Sea"}, "b.jpg": {"Animals", "Cow"}}


def test_a_folder_is_evaluated_against_its_own_keywords(photos, run, store):
    run()
    evaluation = evaluate.evaluate(*harness.taken_in("evaluate", photos, store))
    assert {word for entry in evaluation.entries for word in entry.keywords} == {
        "Animals",
        "Cow",
        "Sea",
    }


def test_train_refuses_a_large_folder_without_keywords_after_the_scan(photos, store, monkeypatch):
    for name in ("a.jpg", "b.xmp"):
        (photos / name).unlink()
    monkeypatch.setattr("annotate_dask.pipeline.source_checks.FEW_FILES", 1)
    request = Request.check(CommandArguments("train", str(photos), str(store)))
    with pytest.raises(InputError, match="has no keywords to learn from"):
        scan.scan_source(Work(request.base.store, "train"), request)


def test_a_folder_that_cannot_be_listed_is_named_and_keeps_its_photos(photos, take, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).rstrip("/").endswith(APPLE):
            raise PermissionError(1, "Operation not permitted")
        return real(path)

    originals = photos / APPLE / "originals"
    originals.mkdir(parents=True)
    (photos / "a.jpg").rename(originals / "a.jpg")
    before = take()
    assert learned(before)[f"{APPLE}/originals/a.jpg"] == {"Sea"}
    with monkeypatch.context() as refusing:
        refusing.setattr(os, "scandir", scandir)
        for job in (take(), take()):
            named, kept = job.run.notes
            assert named == f"Passed over {photos / APPLE}: cannot list it: Operation not permitted"
            assert kept.startswith("The store keeps the images that it knows from there: 1.")
            assert (learned(job), job.run.removed, job.run.images) == (learned(before), 0, 4)
            assert set(job.catalogue.keyword_files.url) == set(before.catalogue.keyword_files.url)
    shutil.rmtree(photos / APPLE)
    assert take().run.removed == 1


def test_a_sidecar_turns_its_photo_and_turns_it_back(photos, run, export, store):
    def seen(job):
        picture = job.files.picture[3]
        viewer = Viewer(harness.collection(job.store))
        jpegs = viewer.thumbnail(picture), viewer.large(picture)
        return picture, [np.asarray(Image.open(io.BytesIO(jpeg)), float) for jpeg in jpegs]

    first, as_stored = seen(run())
    (photos / "d.jpg.xmp").write_bytes(xmp("<tiff:Orientation>6</tiff:Orientation>"))
    second, turned = seen(run())
    assert second != first
    for old, new in zip(as_stored, turned, strict=True):
        assert np.abs(np.rot90(old, -1) - new).mean() < 4
    assert "Skipped" not in export(store, "xmp", "--top", 1).stderr
    assert run().files.picture[3] == second
    (photos / "d.jpg.xmp").write_bytes(xmp("<tiff:Orientation>1</tiff:Orientation>"))
    assert seen(run())[0] == first


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux")
def test_what_an_export_leaves_alone(photos, run, export, store, tmp_path, monkeypatch):
    (photos / APPLE / "originals").mkdir(parents=True)
    (photos / "c.jpg").rename(photos / APPLE / "originals/c.jpg")
    written = [photos / "b.xmp", photos / "d.jpg"]
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in written:
        os.chown(path, *owner)
        os.setxattr(path, "user.colour", b"red")
        os.link(path, tmp_path / path.name)
    run()
    before, library = contents(photos), contents(photos / APPLE)

    with monkeypatch.context() as bare:
        bare.setenv("PATH", "")
        with pytest.raises(InputError, match=r"--embed needs ExifTool.*exiftool\.org"):
            export(store, "xmp", "--embed")
    exiftool("-ver")
    plan = export(store, "xmp", "--top", "all", "--embed", "--dry-run")
    assert f"update {photos}/d.jpg  +Animals|Cow, +Sea" in plan.stdout.splitlines()
    assert contents(photos) == before

    report = export(store, "xmp", "--top", "all", "--embed").stderr
    assert f"{APPLE} is another program's library" in report
    assert contents(photos / APPLE) == library
    for path in written:
        assert path.read_bytes() == (tmp_path / path.name).read_bytes() != before[path]
        assert (path.stat().st_uid, path.stat().st_gid) == owner
        assert os.getxattr(path, "user.colour") == b"red"
    assert (photos / "d.jpg_original").read_bytes() == before[photos / "d.jpg"]


def test_a_word_that_only_groups_others_is_not_suggested(photos, run, export, store, decide):
    decide((run().files.picture[2], "Cow", False))
    assert "c.jpg,Animals," in export(store, "csv", "--top", "all").stdout
    export(store, "xmp", "--top", "all")
    assert Packet((photos / "c.jpg.xmp").read_bytes())[LIGHTROOM] == ["annotate-dask|Sea"]
