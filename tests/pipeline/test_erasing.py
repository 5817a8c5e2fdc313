"""Photos that are deleted, excluded or forgotten stay out, and `clean` leaves no trace of them."""

import shutil
from types import SimpleNamespace

import pytest
from PIL import Image
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_dask.errors import InputError
from annotate_dask.pipeline import clean, commands, relocate
from annotate_dask.pipeline.executor import Executor
from annotate_dask.review import edit_words
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.exclusions import Exclusions
from annotate_storage import Store
from annotate_storage.keys import picture_keys
from photo_files import bag, xmp
from store_contents import all_bytes

PRIVATE = "2022/Home [new]"


@pytest.fixture
def library(scenes, tmp_path):
    """Ten ordinary photos, and six private ones, which alone have the keyword Zebedee."""
    for number, row in enumerate(harness.read_rows(scenes / "few.csv")[:16]):
        name, own = (f"{number}", []) if number < 10 else (f"{PRIVATE}/hush{number}", ["Zebedee"])
        path = tmp_path / f"Pictures/{name}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scenes / row["image"], path)
        keywords = bag("dc:subject", *row["keywords"].split(";"), *own)
        path.with_suffix(".xmp").write_bytes(xmp(keywords))
    (path.parent / "hush-unreadable.jpg").touch()
    return tmp_path / "Pictures"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def images(done):
    return set(done.files.image.str.replace("Pictures/", ""))


ORDINARY = {f"{number}.jpg" for number in range(10)}


def traces_of(snapshot, pictures):
    """For each kind of trace, the bytes that would give the pictures away."""
    batch = snapshot.batch(pictures)
    return SimpleNamespace(
        previews=[jpeg.tobytes() for jpeg in batch.column("preview")],
        descriptors=[vector.tobytes() for vector in batch.column("image_vectors")],
        ids=[picture.encode() for picture in pictures],
        keys=[key.tobytes() for key in picture_keys(pictures)],
    )


def kinds_found(store, traces):
    content = all_bytes(store)
    return {kind for kind, own in vars(traces).items() if any(piece in content for piece in own)}


def delete(library, store):
    shutil.rmtree(library / "2022")
    harness.run(library, store, [], features=None)


def forget(library, store):
    harness.amend(store, relocate.forget, str(library / PRIVATE))


def exclude(library, store):
    assert harness.run(library, store, [], features=None, exclude=[PRIVATE]).run.held_back == []


@pytest.mark.parametrize(
    ("leave", "features", "models"),
    [
        (delete, "dinov2+siglip2", ["auto"]),
        (forget, "classic", ["tagprop", "segprop"]),
        (exclude, "dinov2", ["auto"]),
    ],
)
def test_cleaning_leaves_no_trace_of_photos_that_have_left(
    library, store, tiny, leave, features, models
):
    done = harness.run(library, store, models, features=features, **tiny)
    private = done.files.picture[done.files.image.str.startswith(PRIVATE)].dropna().tolist()
    refusal = Answer(done.files.picture[0], "Zebedee", False)
    decide(harness.collection(store), [Answer(private[0], "Quentin", True), refusal])
    edit_words.set_threshold(Snapshot.open(store), "Zebedee", 0.9)
    traces = traces_of(done.snapshot, private)
    traces.names = [b"hush"]
    traces.words = [b"Zebedee", b"zebedee", b"Quentin", b"quentin"]
    leave(library, store)
    assert kinds_found(store, traces) == set(vars(traces))

    said = CliRunner().invoke(app, ["clean", "--store", str(store)], catch_exceptions=False).stdout
    assert "Erased 6 photos and" in said
    assert kinds_found(store, traces) == set()
    assert len(harness.indexed_scores(store)) == 10
    assert not clean.clean_store(done.store, 3).erased

    again = harness.run(library, store, [], features=None, verify=True)
    assert images(again) == ORDINARY
    assert again.run.described == 0
    assert again.run.trained == []
    assert set(again.manifest.models) == set(models)


def test_answers_on_words_that_stay_wait_for_their_photo(library, store, tmp_path):
    done = harness.run(library, store)
    picture = done.files.set_index("image").picture["0.jpg"]
    decide(harness.collection(store), [Answer(picture, "Zebedee", True)])
    (library / "0.jpg").rename(tmp_path / "aside.jpg")
    harness.run(library, store)
    clean.clean_store(done.store, 1)
    (tmp_path / "aside.jpg").rename(library / "0.jpg")
    assert "Zebedee" in harness.learned(harness.run(library, store))["0.jpg"]


def test_a_store_whose_only_source_is_forgotten_is_emptied_and_can_be_used_again(library, store):
    done = harness.run(library, store)
    traces = traces_of(done.snapshot, done.files.picture.dropna().tolist())
    traces.names = [b"hush", b"Pictures", b"Zebedee"]
    harness.amend(store, relocate.forget, str(library))
    clean.clean_store(done.store, 1)
    assert kinds_found(store, traces) == set()
    assert len(harness.run(library, store).run.trained) == 1


def test_tagging_without_the_index_leaves_nothing_in_the_store(library, store):
    harness.run(library, store, exclude="2022")
    before = all_bytes(store)
    assert len(harness.tag(library / PRIVATE, store, index=False)) == 6
    assert all_bytes(store) == before


@pytest.mark.parametrize("is_run_again", [False, True])
def test_cleaning_erases_what_was_only_evaluated_and_keeps_the_model(library, store, is_run_again):
    before = harness.run(library, store, exclude="2022")
    job = harness.taken_in("evaluate", library / PRIVATE, store)
    traces = traces_of(job.snapshot, job.files.picture.dropna().tolist())
    if is_run_again:
        harness.run(library, store)
    clean.clean_store(before.store, 1)
    assert kinds_found(store, traces) == set()
    assert before.store.manifest().models == before.manifest.models


def test_a_forgotten_folder_stays_out_until_the_setting_is_cleared(library, store, tmp_path):
    harness.run(library, store)
    forget(library, store)
    (library / "album").symlink_to(library / PRIVATE)
    done = harness.run(library, store, exclude=["*.gif"])
    assert images(done) == ORDINARY
    assert "Left out 2 files or folders, by the setting `exclude`." in done.run.notes
    assert "Nothing in this source matches '*.gif' of the setting `exclude`." in done.run.notes

    (library / "album").unlink()
    (tmp_path / "disk").mkdir()
    library.rename(tmp_path / "disk/Pictures")
    assert images(harness.run(tmp_path / "disk", store)) == ORDINARY
    assert len(images(harness.run(tmp_path / "disk", store, exclude=None))) == 17


@pytest.mark.parametrize("way", ["a folder within", "moved into another source"])
def test_a_forgotten_folder_does_not_come_back_through_another_source(
    library, store, tmp_path, way
):
    (other := tmp_path / "other").mkdir()
    shutil.copy(library / "0.jpg", library / "2022/ordinary.jpg")
    Image.new("RGB", (40, 30), "red").save(other / "red.jpg")
    harness.run(other, store)
    harness.run(library, store)
    forget(library, store)
    if way == "a folder within":
        done = harness.run(library / "2022", store)
    else:
        library.rename(other / "Pictures")
        done = harness.run(other, store)
    assert not done.files.image.str.contains("hush").any()


def test_an_absolute_pattern_moves_with_its_source(library, store, tmp_path):
    harness.run(library, store, exclude=[str(library / "2022")])
    moved = library.rename(tmp_path / "Fotos")
    harness.amend(store, relocate.move, str(library), str(moved))
    assert images(harness.run(moved, store)) == ORDINARY


def test_erasing_is_refused_while_the_keywords_of_the_other_photos_are_lost(library, store):
    before = harness.run(library, store)
    (library / "0.jpg").unlink()
    for sidecar in library.rglob("*.xmp"):
        sidecar.unlink()
    harness.run(library, store)
    with pytest.raises(InputError, match="have lost most of their keywords"):
        clean.clean_store(before.store, 1)
    assert before.store.manifest().models == before.manifest.models


def test_a_second_cleaning_completes_one_that_was_interrupted(library, store):
    done = harness.run(library, store)
    harness.amend(store, relocate.forget, str(library / PRIVATE))
    commands.erase(Executor(), str(store))
    clean.clean_store(done.store, 3)
    assert b"Zebedee" not in all_bytes(store)


def test_a_folder_that_is_forgotten_leaves_a_table_too(library, store, tmp_path):
    rows = [{"image": path, "keywords": "sky"} for path in sorted(library.rglob("*.jpg"))]
    (tmp_path / "lists").mkdir()
    table = harness.write_rows(tmp_path / "lists/photos.csv", rows)
    harness.run(table, store)
    forget(library, store)
    assert harness.run(table, store).run.images == 10


def test_excluding_everything_is_an_error_that_removes_nothing(library, store):
    before = harness.run(library, store).manifest
    with pytest.raises(InputError, match="but those that the setting `exclude` leaves out"):
        harness.run(library, store, exclude=["*"])
    assert Store.open(store).manifest() == before


@pytest.mark.parametrize(
    ("pattern", "path", "is_covered"),
    [
        ("2022/Home", "2022/Home/deep/a.jpg", True),
        ("2022/Home", "2022/Homework/a.jpg", False),
        ("Home", "2022/Home/a.jpg", False),
        ("./2022/Home/", "2022/Home/a.jpg", True),
        ("2022\\Home", "2022/Home/a.jpg", True),
        ("/photos/2022", "2022/Home/a.jpg", True),
        ("../photos/2022", "2022/Home/a.jpg", True),
        ("*.gif", "2022/Home/A.GIF", True),
        ("*.gif", "a.gif.jpg", False),
        ("**/Home", "Home/a.jpg", True),
        ("Trip [2019]", "Trip [2019]/a.jpg", True),
        ("Zürich", "Zu\N{COMBINING DIAERESIS}rich/a.jpg", True),
        ("", "a.jpg", False),
    ],
)
def test_what_a_pattern_covers(pattern, path, is_covered):
    assert Exclusions("/photos", [pattern]).leave_out(f"/photos/{path}") == is_covered
