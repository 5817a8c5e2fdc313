"""Saving all that people did in a store, and loading it into another."""

import errno
import json
import shutil
import stat
import sys

import pandas as pd
import pytest

import harness
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.pipeline import clean, relocate
from annotate_dask.review.pending_answers import count_untrained
from annotate_dask.review.teach import Answer, decide
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue
from annotate_storage.decisions import JOURNALS, WORD_EDITS
from annotate_storage.schema import GIVEN, MANIFEST, WORDS
from annotate_storage.tables import frame

TAUGHT = '=Tiere|Möwe, "grau"'


def answer(store, *answers):
    """Each is a photo's number, a keyword and the answer."""
    collection = harness.collection(store)
    decide(collection, [Answer(collection.picture_named(f"{n}.jpg"), *a) for n, *a in answers])


def export(store):
    table = Library(store).keywords().drop(columns="path")
    return table.sort_values(["image", "keyword"], ignore_index=True)


def assert_same_export(store, expected):
    pd.testing.assert_frame_equal(export(store), export(expected), atol=1e-3)


def journal_files(store):
    return {path for journal in JOURNALS for path in (store / journal.folder).glob("*")}


def cut(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.fixture(scope="module")
def curated(small_archive, tmp_path_factory):
    """A folder with a `store` that has every kind of answer, and its `answers.json`."""
    folder = tmp_path_factory.mktemp("curated")
    library = Library(store := shutil.copytree(small_archive / "store", folder / "store"))
    answer(store, *((n, TAUGHT, n < 28) for n in range(24, 31)))
    answer(store, (0, "sky", False), (1, "sky", False), (31, "sun", True))
    answer(store, (1, "sky", None))
    questions = library.draw_check(24)
    library.answer_check({q: bool(n % 4) for n, q in enumerate(questions.index[:22])})
    library.answer_check({library.draw_check(2, word="sand").index[0]: False})
    library.merge_word("boat", "tree")
    answer(store, (29, "boat", True))
    library.rename_word("grass", "lawn")
    library.make_search_only("sea", "sand")
    library.undo_word("sand")
    library.set_threshold("sun", 0.25)
    library.save_answers(folder / "answers.json")
    return folder


@pytest.fixture
def copy(curated, tmp_path):
    return shutil.copytree(curated / "store", tmp_path / "copy")


@pytest.fixture
def saved(curated, tmp_path):
    return shutil.copy(curated / "answers.json", tmp_path / "answers.json")


def test_a_fresh_store_with_the_photos_elsewhere_gives_the_same_export(
    small_archive, copy, saved, tiny, tmp_path
):
    moved = shutil.copytree(small_archive, tmp_path / "moved", ignore=lambda *_: ["store"])

    def run(store, folder=moved):
        harness.run(folder / "photos.csv", store, (), features="dinov2", **tiny)

    run(after_run := tmp_path / "after")
    assert set(export(copy).origin) >= {"human", "confirmed", "suggested"}
    assert not export(after_run).equals(export(copy))
    Library(after_run).load_answers(saved)
    assert_same_export(after_run, copy)
    untrained = (count_untrained(harness.collection(s).snapshot) for s in (after_run, copy))
    assert len(set(untrained)) == 1

    Library(before_run := tmp_path / "before").load_answers(saved)
    run(before_run)
    run(after_run)
    run(copy, small_archive)
    for store in (before_run, after_run):
        assert_same_export(store, copy)
        assert Library(store).words().merged.equals(Library(copy).words().merged)
        assert Library(store).load_answers(saved)[:3] == (0, 0, 0)


def test_words_are_matched_by_keyword_where_their_ids_differ(small_store, saved, copy):
    snapshot = harness.collection(small_store).snapshot
    # The words swap their ids, so that going by an id would give each answer to another word.
    keywords = snapshot.catalogue.words.keyword.tolist()
    words = frame(WORDS, zip(keywords[1:] + keywords[:1], keywords, strict=True))
    snapshot.catalogue.replace(words=words).write("swapped")
    snapshot.store.publish(snapshot.manifest.model_copy(update={"catalogue": "swapped"}))
    Library(small_store).load_answers(saved)

    def labels(store):
        table = harness.collection(store).snapshot.labels()
        names = table.rows.word.map(table.vocabulary.name_of)
        return set(zip(table.rows.picture, names, table.rows.present, strict=True))

    assert labels(small_store) == labels(copy)
    for store in (small_store, copy):
        Library(store).undo_word("boat")
    assert labels(small_store) == labels(copy)


def test_namesakes_stay_apart_when_loaded_before_the_first_run(small_store, saved, tmp_path):
    content = json.loads(saved.read_bytes())
    entry = content["decisions"][0]
    merge = {"change": "merged", "value": "Fruit|Lime", "time": entry["time"]}
    content |= {
        "checksum": None,
        "decisions": [
            entry | {"keyword": "Fruit|Orange", "present": True},
            entry | {"keyword": "Colour|Orange", "present": False},
        ],
        "checks": [],
        "word_changes": [{"keyword": "Limette", **merge}],
    }
    saved.write_text(json.dumps(content))
    Library(tmp_path / "new").load_answers(saved)

    keywords = ["Colour|Orange", "Fruit|Orange", "Colour|Lime", "Fruit|Lime", "Limette"]
    given = frame(GIVEN, [("s", "0" * 32, keyword, "list") for keyword in keywords])
    files = harness.collection(small_store).snapshot.catalogue.files
    first_run = Catalogue(None, None, files=files, given=given, words=frame(WORDS))
    labels = harness.collection(tmp_path / "new").snapshot.replace(first_run).labels()
    rows, name_of = labels.where("picture", entry["picture"]), labels.vocabulary.name_of
    assert dict(zip(map(name_of, rows.word), rows.present, strict=True)) == {
        "Fruit": True,
        "Fruit|Orange": True,
        "Colour|Orange": False,
    }
    assert name_of(labels.vocabulary.id_of("Limette")) == "Fruit|Lime"


def test_loading_again_writes_nothing_and_later_answers_stand(small_store, saved):
    library = Library(small_store)
    library.load_answers(saved)
    answer(small_store, (0, "sky", None))
    library.undo_word("boat")
    before = journal_files(small_store)
    assert library.load_answers(saved)[:3] == (0, 0, 0)
    assert journal_files(small_store) == before


def test_a_later_save_stands_although_an_earlier_one_was_loaded_after_it(small_store, copy, saved):
    answer(copy, (31, "sun", False))
    Library(copy).save_answers(later := saved.with_name("later.json"))
    Library(small_store).load_answers(saved)
    assert Library(small_store).load_answers(later).decisions == 1
    assert_same_export(small_store, copy)


def test_drawing_the_same_questions_again_does_not_hide_their_saved_answers(small_store):
    library, saved = Library(small_store), small_store.parent / "first.json"
    again = Library(shutil.copytree(small_store, small_store.parent / "again"))
    library.answer_check(dict.fromkeys(library.draw_check(3).index, True))
    library.save_answers(saved)
    again.draw_check(3)
    again.load_answers(saved)
    assert again.check_reports()[0].answers == 3


def test_a_failed_load_leaves_nothing_behind(small_store, saved, monkeypatch):
    write = Store.write_table

    def fill_the_disk(store, path, table):
        if path.startswith(WORD_EDITS.folder):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(store, path, table)

    monkeypatch.setattr(Store, "write_table", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        Library(small_store).load_answers(saved)
    assert not journal_files(small_store)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\n}\n", "", "damaged or cut short"),
        ("annotate-dask answers", "a shopping list", "not a file of saved answers"),
        ('"version": 1', '"version": 2', "upgrade annotate-dask"),
        ('"sky"', '"ski"', "fail their checksum"),
        ('"present": false', '"present": "no"', "decisions, entry 5, present: "),
        ('"value": 0.25', '"value": 25', "a number between 0 and 1"),
        ('"value": "lawn"', '"value": "a|b"', "a name without parents"),
        ('"time": "20', '"time": "90', "decisions, entry 1, time: "),
        ('"checks":', '"notes": [{}], "checks":', "notes: this annotate-dask does not know"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_whole(saved, tmp_path, old, new, cause):
    saved.write_bytes(saved.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=f"answers.json: .*{cause}"):
        Library(tmp_path / "new").load_answers(saved)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_again_still_loads(saved, tmp_path, encoding):
    content = json.loads(saved.read_bytes())
    saved.write_text(json.dumps(content, indent=8, sort_keys=True), encoding, newline="\r\n")
    assert Library(tmp_path / "new").load_answers(saved).decisions == len(content["decisions"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_a_saved_file_is_private_also_when_it_replaces_one(curated, copy, saved):
    saved.chmod(0o644)
    Library(copy).save_answers(saved)
    for path in (curated / "answers.json", saved):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_saving_overwrites_no_other_file(copy, tmp_path):
    (notes := tmp_path / "notes.json").write_text('{"decisions": []}')
    with pytest.raises(InputError, match=r"notes\.json: it was not overwritten"):
        Library(copy).save_answers(notes)
    assert notes.read_text() == '{"decisions": []}'


def test_saving_overwrites_no_answers_that_the_store_lacks(small_store, copy, saved):
    before = saved.read_bytes()
    cut(next((copy / "decisions").iterdir()))
    for store in (small_store, copy):
        with pytest.raises(InputError, match=r"the store lacks \d+ of its answers"):
            Library(store).save_answers(saved)
    assert saved.read_bytes() == before


def test_saving_replaces_the_answers_that_clean_has_erased(scenes, small_store, tmp_path):
    shutil.copy(scenes / harness.read_rows(scenes / "answers.csv")[0]["image"], tmp_path / "32.jpg")
    family = harness.write_rows(tmp_path / "t.csv", [{"image": "32.jpg", "keywords": "sky"}])
    harness.run(family, small_store, (), features=None)
    answer(small_store, (32, "Granny", True), (0, "sky", False))
    assert Library(small_store).save_answers(tmp_path / "answers.json").decisions == 2
    harness.amend(small_store, relocate.forget, str(family))
    clean.clean_store(Store.open(small_store), 1)
    assert Library(small_store).save_answers(tmp_path / "answers.json").decisions == 1


@pytest.mark.parametrize("damaged", ["catalogue/parts/words-*", "catalogue/*/*.json", MANIFEST])
def test_all_answers_are_saved_from_a_store_with_other_damage(
    small_store, curated, copy, tmp_path, damaged
):
    library = Library(copy)
    for path in copy.glob(damaged):
        cut(path)
    (line,) = library.save_answers(tmp_path / "rescued.json").unreadable
    assert line.startswith(damaged.partition("*")[0])
    Library(small_store).load_answers(tmp_path / "rescued.json")
    assert_same_export(small_store, curated / "store")


def test_answers_are_saved_from_a_store_without_its_manifest(copy, saved):
    library, expected = Library(copy), len(json.loads(saved.read_bytes())["decisions"])
    (copy / MANIFEST).unlink()
    assert library.save_answers(saved).decisions == expected


def test_a_new_store_keeps_out_the_photos_and_words_that_the_old_one_did(small_archive, tmp_path):
    table, old, new = small_archive / "photos.csv", tmp_path / "old", tmp_path / "new"
    harness.run(table, old, exclude=["??.jpg"], ignore=["sky"])
    Library(old).save_answers(tmp_path / "answers.json")
    Library(new).load_answers(tmp_path / "answers.json")
    done = harness.run(table, new)
    assert done.run.images == 10
    assert "sky" not in done.snapshot.model().card.vocabulary
