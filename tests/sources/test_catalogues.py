"""The catalogues of Lightroom Classic, digiKam and darktable as sources."""

import os
import shutil
import sys
import unicodedata
from datetime import datetime

import pytest
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_dask.errors import InputError
from annotate_dask.export.results import Results
from annotate_dask.export.xmp.library import LibraryExport
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.read import sidecar_metadata
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.pipeline import clean
from annotate_dask.settings import Settings
from annotate_dask.sources.listing import read_source
from catalogues import Darktable, Digikam, Lightroom, Lightroom5
from searching import rank

PROGRAMS = [Lightroom5, Lightroom, Digikam, Darktable]


@pytest.fixture
def photos(tmp_path):
    for name in ("a.jpg", "b.jpg", "2019/Zürich/c.jpg", "not in the catalogue.jpg"):
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"pixels")
    return tmp_path / "photos"


@pytest.fixture
def open_in(tmp_path, photos):
    opened = []

    def open_in(program, root=photos):
        opened.append(program(tmp_path / "program", root))
        return opened[-1]

    yield open_in
    for catalogue in opened:
        catalogue.database.close()


def listed(catalogue, **settings):
    options = Settings(**settings).model_dump(include=set(settings))
    return read_source(str(catalogue.path), **options)


def keywords_in(catalogue, **settings):
    return {entry.image: set(entry.keywords) for entry in listed(catalogue, **settings).entries}


@pytest.mark.parametrize("program", PROGRAMS)
def test_keywords_and_details_come_from_the_database(open_in, photos, program):
    catalogue = open_in(program)
    details = {"taken": "2019-06-02T12:30:05", "title": "Rex & <me>", "caption": "Café"}
    catalogue.add("a.jpg", "Animals|Dog", "Paris, France", rating=4, **details)
    catalogue.add("b.jpg", rating=-1)
    catalogue.add("2019/Zürich/c.jpg", "sea")
    listing = listed(catalogue)
    a, b, c = sorted(listing.entries, key=lambda entry: entry.image[-5])
    assert (a.image, c.image) == ("a.jpg", "2019/Zürich/c.jpg")
    assert c.url == (photos / c.image).as_posix()
    assert set(a.keywords) == {"Animals|Dog", "Paris, France"}
    assert a.details == Details("2019-06-02", None, 4, "Rex & <me>", "Café")
    assert a.captured == datetime(2019, 6, 2, 12, 30, 5)
    assert b.keywords == ()
    assert b.details == Details(rating=-1)
    assert c.details == Details(rating=0)
    assert listing.notices == ()


@pytest.mark.parametrize("program", [Lightroom5, Lightroom, Darktable])
def test_synonyms_and_containers_are_read(open_in, program):
    catalogue = open_in(program)
    catalogue.tag("WHAT", is_container=True)
    catalogue.tag("WHAT|Dog", ["puppy", "sea"])
    catalogue.add("a.jpg", "WHAT|Dog", "sea")
    assert listed(catalogue).keyword_list == ["[WHAT]", "WHAT|Dog {puppy}"]


@pytest.mark.parametrize("program", [Lightroom5, Darktable])
def test_virtual_copies_and_a_raw_pair_are_one_photo(open_in, photos, program):
    for name in ("a.NEF", "a.jpg.xmp"):
        (photos / name).write_bytes(b"")
    catalogue = open_in(program)
    catalogue.add("a.NEF", "dog", rating=3)
    catalogue.add("a.NEF", "sepia", rating=5)
    catalogue.add("a.jpg", "sea")
    (entry,) = listed(catalogue).entries
    assert entry.image == "a.jpg"
    assert set(entry.keywords) == {"dog", "sepia", "sea"}
    assert entry.details.rating == 3
    assert entry.sidecars == ((photos / "a.jpg.xmp").as_posix(),)


def test_digikams_trash_faces_and_guesses_are_left_out(open_in):
    catalogue = open_in(Digikam)
    catalogue.add("a.jpg", "Personen|Unbekannt", "auto|teddy bear", "Auto|Käfer")
    catalogue.insert(
        "TagProperties", tagid=catalogue.tag("Personen|Unbekannt"), property="unknownPerson"
    )
    catalogue.add("b.jpg", "sea")
    catalogue.database.execute("UPDATE Images SET status = 3 WHERE name = 'b.jpg'")
    assert keywords_in(catalogue) == {"a.jpg": {"Auto|Käfer"}}


def test_missing_files_are_listed_and_other_kinds_counted(open_in, photos):
    (photos / "poster.psd").write_bytes(b"")
    catalogue = open_in(Lightroom)
    for name in ("a.jpg", "gone.jpg", "poster.psd"):
        catalogue.add(name, "sea")
    assert set(keywords_in(catalogue)) == {"a.jpg", "gone.jpg"}
    assert list(listed(catalogue).ignored.values()) == [1]


def test_suggestions_are_no_keywords_until_a_person_accepts_them(open_in):
    catalogue = open_in(Lightroom)
    catalogue.add("a.jpg", "annotate-dask|sea", "sea", "annotate-dask|sky", "annotate-dask")
    catalogue.add("b.jpg", "annotate-dask|Animals|Dog", "Dog", "Imported|annotate-dask|cat")
    catalogue.add(
        "2019/Zürich/c.jpg", "annotate-dask|Animals|Dog", "Animals|Dog", "annotate-dask/sky"
    )
    assert keywords_in(catalogue) == {
        "a.jpg": {"sea"},
        "b.jpg": set(),
        "2019/Zürich/c.jpg": {"Animals|Dog"},
    }


def test_a_program_that_reads_in_the_flat_field_too_confirms_nothing(open_in):
    catalogue = open_in(Darktable)
    catalogue.add("a.jpg", "annotate-dask|sea", "sea", "annotate-dask|sky", "sky", "boat")
    catalogue.add("b.jpg", "annotate-dask|Animals|Dog", "Animals", "Dog")
    assert keywords_in(catalogue) == {"a.jpg": {"boat"}, "b.jpg": set()}
    assert "Not learned: 4 keywords" in listed(catalogue).notices[0]


@pytest.mark.parametrize("program", [Lightroom, Digikam, Darktable])
@pytest.mark.parametrize("root", ["Q:/Users/me/Pictures", "/Volumes/Archive/Pictures"])
def test_another_machines_paths_are_mapped(open_in, photos, program, root):
    catalogue = open_in(program, root)
    catalogue.add("A.JPG", "dog")
    catalogue.add(unicodedata.normalize("NFD", "2019/ZÜRICH/c.jpg"), "sea")
    with pytest.raises(InputError, match=f"2 of the.*--set 'moved_folders={root}=NEW_FOLDER'"):
        listed(catalogue)
    typed = root.lower().replace("/", "\\")
    for settings in ({"moved_folders": f"{typed}={photos}"}, {"image_folder": str(photos)}):
        urls = {entry.url for entry in listed(catalogue, **settings).entries}
        assert urls == {(photos / name).as_posix() for name in ("a.jpg", "2019/Zürich/c.jpg")}


def test_digikams_volumes_are_found_or_mapped_by_id_or_label(open_in, photos):
    catalogue = open_in(Digikam)
    catalogue.add("a.jpg", "dog")
    change = """UPDATE AlbumRoots
        SET label = 'Family', identifier = 'volumeid:?uuid=0a-1b', specificPath = ?"""
    catalogue.database.execute(change, ["/" + photos.relative_to(photos.anchor).as_posix()])
    assert keywords_in(catalogue) == {"a.jpg": {"dog"}}
    catalogue.database.execute(change, ["/me/Bilder"])
    with pytest.raises(InputError, match=r"0a-1b/me/Bilder \(Family\)"):
        listed(catalogue)
    for old in ("0a-1b/me/Bilder", "/me/Bilder", "Family"):
        assert keywords_in(catalogue, moved_folders=[[old, str(photos)]]) == {"a.jpg": {"dog"}}


def test_a_missing_disk_does_not_take_another_folders_photos_of_the_same_name(open_in, photos):
    catalogue = open_in(Lightroom, "Q:/photos")
    catalogue.add("a.jpg", "dog")
    catalogue.root = "R:/Work"
    catalogue.add("b.jpg", "crane")
    assert keywords_in(catalogue, image_folder=str(photos)) == {"photos/a.jpg": {"dog"}}
    assert "R:/Work" in listed(catalogue, image_folder=str(photos)).notices[0]


def test_lightrooms_path_from_the_catalogue_is_followed(open_in):
    catalogue = open_in(Lightroom5, "Q:/Pictures")
    catalogue.add("a.jpg", "dog")
    catalogue.database.execute(
        "UPDATE AgLibraryRootFolder SET relativePathFromCatalog = '../photos/'"
    )
    assert keywords_in(catalogue) == {"a.jpg": {"dog"}}


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow only Unicode names.")
def test_a_name_that_is_not_utf8_is_found(open_in, photos):
    (photos / os.fsdecode(b"caf\xe9.jpg")).write_bytes(b"")
    catalogue = open_in(Darktable)
    catalogue.add("a.jpg", "dog")
    catalogue.database.execute("UPDATE images SET filename = CAST(? AS TEXT)", [b"caf\xe9.jpg"])
    assert keywords_in(catalogue) == {r"caf\xe9.jpg": {"dog"}}


def test_exclude_starts_at_the_photos_folder(open_in):
    catalogue = open_in(Digikam)
    for name in ("a.jpg", "b.jpg", "2019/Zürich/c.jpg"):
        catalogue.add(name)
    assert set(keywords_in(catalogue, exclude=["2019", "b.*"])) == {"a.jpg"}


def test_exclude_holds_when_darktables_top_folder_changes(open_in):
    catalogue = open_in(Darktable)
    for name in ("2019/Zürich/c.jpg", "2019/b.jpg"):
        catalogue.add(name)
    assert set(keywords_in(catalogue, exclude=["Zürich"])) == {"b.jpg"}
    catalogue.add("a.jpg")
    assert set(keywords_in(catalogue, exclude=["Zürich"])) == {"a.jpg", "2019/b.jpg"}


def test_darktable_needs_its_own_data(open_in):
    catalogue = open_in(Darktable)
    catalogue.add("a.jpg", "dog")
    data = catalogue.path.with_name("data.db")
    with pytest.raises(InputError, match=r"data\.db: is not a catalogue: give"):
        read_source(str(data))
    catalogue.database.execute("DELETE FROM data.tags")
    with pytest.raises(InputError, match="belongs to another library"):
        listed(catalogue)
    catalogue.database.close()
    data.unlink()
    with pytest.raises(InputError, match=r"library\.db: needs the program's data\.db beside it"):
        listed(catalogue)


def test_a_round_trip_with_a_disk_that_goes_away(scenes, tiny, tmp_path):
    def run():
        return harness.run(catalogue.path, tmp_path / "store", (), features="dinov2", **dinov2)

    dinov2 = {name: value for name, value in tiny.items() if name.startswith("dinov2")}
    catalogue = Lightroom(tmp_path / "program", None)
    catalogue.tag("WHAT", is_container=True)
    catalogue.tag("WHAT|sea", ["ocean"])
    catalogue.tag("Rex", ["Rex Smith"])
    given = [["WHAT|sea"], ["WHAT|sea", "sky"], ["sky", "WHAT"], [], ["Rex"]]
    for n, (row, keywords) in enumerate(
        zip(harness.read_rows(scenes / "few.csv"), given, strict=False)
    ):
        catalogue.root = tmp_path / ("disk" if "Rex" in keywords else "home")
        catalogue.root.mkdir(exist_ok=True)
        name = f"{n}{(scenes / row['image']).suffix}"
        shutil.copyfile(scenes / row["image"], catalogue.root / name)
        catalogue.add(name, *keywords)
    done = run()
    assert done.snapshot.model().card.vocabulary == ["Rex", "sea", "sky"]
    assert any("are not learned: WHAT." in note for note in done.run.notes)
    assert sum(hit.human for hit in rank(harness.collection(done.store), "ocean", 9)) == 2

    exported = CliRunner().invoke(
        app, ["export", f"--store={tmp_path}/store", "--format=keyword-list"]
    )
    assert exported.stdout == "[WHAT]\n\tsea\n\t\t{ocean}\nRex\n\t{Rex Smith}\nsky\n"

    list(LibraryExport(done.snapshot).write(Results(done.snapshot, Choice(top=1))))
    first, *_, last = (
        sidecar_metadata(p.read_bytes()) for p in sorted(tmp_path.glob("home/*.xmp"))
    )
    assert first.keywords == ("WHAT|sea",)
    assert len(last.suggested) == 1
    (tmp_path / "disk").rename(tmp_path / "unplugged")
    done = run()
    assert done.run.trained == []
    assert len(done.snapshot.catalogue.readable) == 5

    catalogue.database.execute(
        "DELETE FROM Adobe_images WHERE id_local = (SELECT max(id_local) FROM Adobe_images)"
    )
    assert len(run().snapshot.catalogue.readable) == 4
    clean.clean_store(done.store, 1)
    assert "Rex" not in (tmp_path / "store/annotate-store.json").read_text()
    catalogue.database.close()
