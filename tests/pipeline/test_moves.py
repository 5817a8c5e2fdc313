"""Libraries that move, disks that go away, and photos whose metadata other programs edit."""

import io
import json
import shutil
from itertools import product

import pytest
from PIL import Image
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.pipeline import relocate
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import status
from annotate_storage.decisions import DECISIONS, Decision
from photo_files import bag, exiftool, xmp


@pytest.fixture
def library(scenes, tmp_path):
    """Twelve photos with sidecars in `home`, and six in `farm`, which alone have cows."""
    for number, row in enumerate(harness.read_rows(scenes / "few.csv")[:18]):
        folder, cow = ("home", []) if number < 12 else ("farm/2019", ["cow"])
        path = tmp_path / f"Pictures/{folder}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scenes / row["image"], path)
        keywords = bag("dc:subject", *row["keywords"].split(";"), *cow)
        path.with_suffix(".xmp").write_bytes(xmp(keywords))
    return tmp_path / "Pictures"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def paths(store):
    return sorted(harness.collection(store).files["url"].to_pylist())


def photos(folder):
    return sorted(map(str, folder.rglob("*.jpg")))


def sources(store):
    done = CliRunner().invoke(app, ["sources", "--store", str(store), "--json"])
    return [(one["source"], one["images"], one["reachable"]) for one in json.loads(done.stdout)]


@pytest.mark.parametrize("run_on", harness.some(["disk2", "disk2/Pictures"], 2))
def test_a_run_follows_a_library_that_has_moved(library, store, tmp_path, run_on):
    harness.run(library, store)
    (tmp_path / "disk2").mkdir()
    moved = library.rename(tmp_path / "disk2/Pictures")
    assert sources(store) == [(str(library), 18, False)]
    (moved / "home/0.xmp").unlink()
    (moved / "home/1.jpg").unlink()
    done = harness.run(tmp_path / run_on, store)
    assert f"{library} has moved here, with 17 of its 18 images." in done.run.notes
    assert (done.run.described, done.run.removed, paths(store)) == (0, 1, photos(moved))
    assert sources(store) == [(str(tmp_path / run_on), 17, True)]
    human = Library(store).keywords().query("origin == 'human'")
    assert str(moved / "home/0.jpg") not in set(human.path)
    moved.rename(library)
    assert harness.run(library, store).run.described == 0
    assert paths(store) == photos(library)


def test_a_moved_source_keeps_its_settings_and_a_new_one_may_take_its_place(
    library, store, tmp_path
):
    first = harness.run(library, store, keywords_from="folders")
    moved = library.rename(tmp_path / "Fotos")
    second = harness.run(moved, store)
    assert (harness.learned(second), second.run.trained) == (harness.learned(first), [])
    library.mkdir()
    Image.new("RGB", (40, 30), "red").save(library / "new.jpg")
    harness.run(library, store)
    assert sources(store) == [(str(moved), 18, True), (str(library), 1, True)]


def test_a_copy_is_a_source_of_its_own_until_the_original_is_gone(library, store, tmp_path):
    harness.run(library, store)
    copy = shutil.copytree(library, tmp_path / "copy")
    harness.run(copy, store)
    assert len(paths(store)) == 36
    shutil.rmtree(library)
    harness.run(copy, store)
    assert (paths(store), sources(store)) == (photos(copy), [(str(copy), 18, True)])


def test_a_few_photos_from_a_disk_that_is_away_leave_it_the_rest(library, store, tmp_path):
    harness.run(library, store)
    (library / "farm").rename(tmp_path / "farm")
    library.rename(tmp_path / "unplugged")
    assert "6 of its 18 images are now here" in harness.run(tmp_path / "farm", store).run.notes[0]
    assert sources(store) == [(str(library), 12, False), (str(tmp_path / "farm"), 6, True)]


def test_moving_and_forgetting_by_hand(library, store, tmp_path):
    harness.run(library / "home", store)
    harness.run(library / "farm", store)
    with pytest.raises(InputError, match="cannot be reached"):
        relocate.move(Snapshot.open(store), str(library), str(tmp_path / "nowhere"))
    with pytest.raises(InputError, match="not one of the store's sources"):
        relocate.forget(Snapshot.open(store), str(tmp_path / "nowhere"))
    moved = library.rename(tmp_path / "Fotos")
    harness.amend(store, relocate.move, str(library), str(moved))
    assert paths(store) == photos(moved)
    harness.amend(store, relocate.forget, str(moved / "farm"))
    assert paths(store) == photos(moved / "home")
    done = harness.run(moved / "home", store)
    assert (done.run.held_back, "cow" in status(done.snapshot)["vocabulary"]) == ([], False)


@pytest.mark.parametrize(
    ("left", "source"),
    harness.some(product(["an empty folder", "a dangling link"], ["folder", "table"]), 3),
)
def test_a_subfolder_that_is_unmounted_keeps_its_photos(library, store, tmp_path, left, source):
    rows = [{"image": p, "keywords": "cow" if "farm" in p else "sky"} for p in photos(library)]
    source = library if source == "folder" else harness.write_rows(tmp_path / "t.csv", rows)
    before = harness.run(source, store)
    disk = (library / "farm").rename(tmp_path / "disk")
    (library / "farm").mkdir() if "empty" in left else (library / "farm").symlink_to("/no/disk")
    for _ in range(2):
        done = harness.run(source, store)
        assert (done.run.removed, done.run.trained, done.run.skipped) == (0, [], [])
        assert harness.learned(done) == harness.learned(before)
        assert done.run.notes[0].startswith(f"Passed over {library / 'farm'}: all its photos")
        assert done.run.notes[1].endswith(f"--forget {library / 'farm'}")
    harness.amend(store, relocate.forget, str(library / "farm"))
    done = harness.run(source, store)
    assert (done.run.images, done.run.held_back, len(paths(store))) == (12, [], 12)
    disk.rename(library / "back")
    assert harness.run(library, store).run.described == 0


def test_photos_that_turn_up_in_another_folder_are_not_kept_twice(library, store):
    harness.run(library, store)
    (library / "farm/2019").rename(library / "home/2019")
    done = harness.run(library, store)
    assert (done.run.notes, paths(store)) == ([], photos(library))


def test_a_model_that_has_lost_a_word_with_its_photos_is_held_back(library, store):
    harness.run(library, store)
    shutil.rmtree(library / "farm")
    done = harness.run(library, store)
    assert (done.run.removed, done.run.held_back) == (6, done.run.trained)
    assert "it has lost 1 of its words (cow)" in done.run.notes[-1]


def test_a_renamed_word_is_no_loss(library, store):
    harness.run(library, store)
    for path in (library / "farm").rglob("*.xmp"):
        path.write_bytes(path.read_bytes().replace(b"cow", b"cattle"))
    done = harness.run(library, store)
    assert (len(done.run.trained), done.run.held_back) == (1, [])


def with_orientation(path, photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = path.read_bytes()
    segment = b"\xff\xe1" + (len(exif.tobytes()) + 2).to_bytes(2) + exif.tobytes()
    path.write_bytes(data[:2] + segment + data[2:])


EDITS = {
    "turned by its tag": (with_orientation, True),
    "turned by its sidecar": (
        lambda path, _: path.with_suffix(".xmp").write_bytes(
            xmp("<tiff:Orientation>8</tiff:Orientation>")
        ),
        True,
    ),
    "turned and saved": (
        lambda path, photo: photo.rotate(90, expand=True).save(path, quality=90),
        True,
    ),
    "brightened": (
        lambda path, photo: photo.point(lambda value: 255 * (value / 255) ** 0.6).save(path),
        True,
    ),
    "replaced": (lambda path, _: shutil.copy(path.with_name("5.jpg"), path), False),
    "painted over": (
        lambda path, photo: photo.paste("black", (9, 9, 39, 39)) or photo.save(path),
        False,
    ),
}


@pytest.mark.parametrize("edit", harness.some(EDITS, 3) + ["replaced"] * (not harness.THOROUGH))
def test_decisions_follow_the_photo_and_not_its_name(library, store, edit):
    path, (change, follows) = library / "home/0.jpg", EDITS[edit]
    first = harness.run(library, store).files.set_index("url").picture[str(path)]
    decide(harness.collection(store), [Answer(first, "zebra", True), Answer(first, "sky", False)])
    change(path, Image.open(io.BytesIO(path.read_bytes())))
    done = harness.run(library, store)
    assert done.files.set_index("url").picture[str(path)] != first
    words = (
        harness.learned(done)["home/0.jpg"]
        if follows
        else harness.learned(done).get("home/0.jpg", ())
    )
    assert ("zebra" in words, "zebra" in status(done.snapshot)["vocabulary"]) == (follows, follows)
    assert not follows or "sky" not in words
    assert any(note.endswith(f"no longer apply: {path}.") for note in done.run.notes) != follows


@pytest.mark.parametrize("suffix", harness.some(["avif", "gif"], 2))
def test_a_rating_keeps_a_photos_id_and_decisions(library, store, suffix):
    path = library / f"home/other.{suffix}"
    Image.open(library / "home/0.jpg").rotate(180).save(path)
    done = harness.run(library, store)
    picture = done.files.set_index("url").picture[str(path)]
    DECISIONS.add(done.store, [Decision(picture, "zebra", "zebra", True)])
    exiftool("-overwrite_original", "-XMP:Rating=4", path)
    done = harness.run(library, store)
    assert (done.run.described, harness.learned(done)[f"home/other.{suffix}"]) == (0, {"zebra"})
