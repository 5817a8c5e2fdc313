"""Words that exclude each other, and words with a description, through the whole product."""

import shutil

import pytest
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_app.web.viewer import Viewer
from annotate_dask.errors import InputError
from annotate_dask.export.model import write_model
from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.models.partial_labels import DENIED, PRESENT
from annotate_dask.review.group_problems import group_problems
from annotate_dask.review.teach import Answer, answers_on, decide

GROUP = ["grass", "sand", "sea"]


@pytest.fixture
def library(small_store):
    (library := Library(small_store)).make_exclusive(*GROUP)
    return library


@pytest.fixture
def picture(small_store):
    """One without keywords."""
    return harness.collection(small_store).picture_named("30.jpg")


def facts(store, picture):
    return Viewer(harness.collection(store)).facts(picture)


def words_command(store, *options):
    result = CliRunner().invoke(app, ["words", "--store", str(store), *options])
    assert result.exit_code == 0, result.output
    return result.output


def most_of_the_group(library, **limits):
    rows = library.keywords(**limits).query("origin == 'suggested' and keyword in @GROUP")
    return rows.groupby("image").size().max()


def test_a_picture_gets_one_word_of_a_group_until_that_is_undone(library):
    assert most_of_the_group(library, top=8) == 1
    assert library.scores()[GROUP].sum(axis=1).max() <= 1 + 1e-6
    hits = [library.search(w, relevant=True, limit=99).query("score < 1").image for w in GROUP]
    assert len(set().union(*hits)) == sum(map(len, hits))
    library.undo_word("sand")
    assert most_of_the_group(library, top=8) > 1


def test_search_and_the_exports_have_the_same_probabilities(library, small_store, picture):
    decide(harness.collection(small_store), [Answer(picture, "sand", True)])
    by_search = library.search("sea", limit=99).query("0 < score < 1").set_index("path").score
    assert len(by_search) >= 7
    in_exports = library.scores().sea[by_search.index]
    is_lowered = by_search.between(0.299, 0.3)
    assert by_search[~is_lowered].tolist() == pytest.approx(
        in_exports[~is_lowered].tolist(), abs=1e-5
    )


def test_a_yes_is_a_no_to_the_others_and_replaces_an_earlier_yes(library, small_store, picture):
    def said():
        found = harness.collection(small_store)
        return [answers_on(found, word, [picture]).present.get(picture) for word in GROUP]

    decide(harness.collection(small_store), [Answer(picture, "sand", True)])
    assert said() == [False, True, False]
    snapshot = harness.collection(small_store).snapshot
    examples = TrainingSet.of(snapshot.catalogue, snapshot.labels())
    cells = examples.pictures.picture.tolist().index(picture), list(map(examples.words.find, GROUP))
    assert examples.stated.states()[cells].tolist() == [DENIED, PRESENT, DENIED]
    assert examples.labels.rejected.toarray()[cells].tolist() == [1, 0, 1]

    undo = decide(harness.collection(small_store), [Answer(picture, "sea", True)])
    assert said() == [False, False, True]
    assert not {word.keyword for word in facts(small_store, picture).suggested} & set(GROUP)
    decide(harness.collection(small_store), undo)
    assert said() == [False, True, False]


def test_the_shortlist_is_ranked_and_loses_a_refused_word(library, small_store, picture):
    (shortlist,) = facts(small_store, picture).shortlists
    assert sorted(word.keyword for word in shortlist) == GROUP
    assert [word.score for word in shortlist] == sorted((w.score for w in shortlist), reverse=True)
    decide(harness.collection(small_store), [Answer(picture, shortlist[0].keyword, False)])
    (rest,) = facts(small_store, picture).shortlists
    assert [word.keyword for word in rest] == [word.keyword for word in shortlist[1:]]


def test_conflicting_keywords_are_named_and_a_yes_settles_them(library, small_store):
    (problem,) = group_problems(harness.collection(small_store).snapshot)
    n_pictures, image = int(problem.split()[0]), problem.split(": ")[1].split()[0]
    picture = harness.collection(small_store).picture_named(image)
    assert len({word.keyword for word in facts(small_store, picture).human} & set(GROUP)) > 1
    decide(harness.collection(small_store), [Answer(picture, "sea", True)])
    assert {word.keyword for word in facts(small_store, picture).human} & set(GROUP) == {"sea"}
    (problem,) = group_problems(harness.collection(small_store).snapshot)
    assert int(problem.split()[0]) == n_pictures - 1


def test_a_group_of_the_setting_follows_renames_and_merges(small_archive, small_store):
    library = Library(small_store)
    library.rename_word("sand", "beach")
    one_of = [["beach", "sea", "gras"]]
    done = harness.run(small_archive / "photos.csv", small_store, (), features=None, one_of=one_of)
    assert (
        "The setting one_of names gras, which no picture has. Did you mean grass?" in done.run.notes
    )
    library.rename_word("beach", "dune")
    library.merge_word("sea", "sky")
    words = library.words()
    assert words.keyword[words.groups.map(bool)].tolist() == ["dune", "sky"]


def test_an_exported_model_keeps_its_groups(library, small_archive, small_store, tmp_path):
    library.rename_word("sand", "beach")
    snapshot = harness.collection(small_store).snapshot
    write_model(snapshot, snapshot.model(), str(tmp_path / "model"))
    exported, image = Library(tmp_path / "model"), small_archive / "30.jpg"
    assert exported.shortlist(image).equals(library.shortlist(image))
    assert exported.tag(image).equals(library.tag(image))
    assert exported.tag(image, top=20).keyword.isin(["grass", "beach", "sea"]).sum() == 1


def test_a_group_is_proposed_instead_of_dropping_its_words(small_archive, tiny, tmp_path):
    rows = [{"image": small_archive / f"{n}.jpg", "keywords": f"item {n % 2}"} for n in range(18)]
    table, store = harness.write_rows(tmp_path / "items.csv", rows), tmp_path / "store"
    done = harness.run(table, store, (), features="dinov2", **tiny)
    assert any("No picture has two of these words: item 0, item 1" in n for n in done.run.notes)
    (proposal,) = Library(store).word_proposals().itertuples()
    assert (proposal.action, proposal.words) == ("one_of", ["item 0", "item 1"])
    Library(store).make_exclusive(*proposal.words)
    assert Library(store).word_proposals().empty


def test_a_description_is_read_in_place_of_the_name_and_is_saved(small_store, tmp_path):
    def texts(store):
        return harness.collection(store).snapshot.labels().vocabulary.texts("sand")

    other = shutil.copytree(small_store, tmp_path / "other")
    words_command(small_store, "--describe", "sand", "a pale,  grainy shore")
    words_command(small_store, *(f"--one-of={word}" for word in GROUP))
    assert texts(small_store) == ("a pale, grainy shore",)
    assert "one of group 1; described as “a pale, grainy shore”" in words_command(small_store)
    Library(small_store).save_answers(tmp_path / "answers.json")
    Library(other).load_answers(tmp_path / "answers.json")
    assert Library(other).words().equals(Library(small_store).words())
    for _ in range(2):
        words_command(small_store, "--undo", "sand")
    assert texts(small_store) == ("sand",)
    with pytest.raises(InputError, match="at most 300 characters"):
        Library(small_store).describe_word("sand", "grainy " * 50)
