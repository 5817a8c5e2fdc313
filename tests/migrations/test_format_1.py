"""The stores of format 1 answer as they did, and their next run loses nothing."""

import shutil
from contextlib import suppress
from functools import partial
from itertools import count
from unittest.mock import patch

import pytest

import harness
from annotate_app.notebook import Library
from annotate_dask.keywords import names_in
from annotate_dask.metadata.read import image_metadata
from annotate_dask.pipeline import clean, index
from annotate_storage import Store
from annotate_storage.schema import FORMAT
from released import questions
from released.archive import SIZES, STORES, read_only, recorded, rename_folder, unpack
from released.corrections import REVISED, comparable, next_run_without_copied_keywords
from released.matching import assert_matches

TRAINED = "classic", "dinov2"
CHANGES = recorded("changes")


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The stores and their photos. One store finds its weights in the working folder."""
    monkeypatch.chdir(unpack(tmp_path))
    return tmp_path


@pytest.mark.parametrize("name", STORES)
def test_commands_answer_as_they_did(root, name):
    with read_only(root / name):
        found = questions.of_commands(root, name)
    assert_matches(*comparable(found, recorded(name)["commands"], name))


@pytest.mark.parametrize("name", STORES)
def test_routes_answer_as_they_did(root, name):
    with read_only(root / name):
        found, expected = questions.of_routes(root, name), recorded(name)["routes"]
    # The release listed runs of the same second in random order.
    expected["runs"].sort(key=lambda run: run["started"], reverse=True)
    assert_matches(*comparable(found, expected, name))


def assert_models_match(root, name):
    found, expected = questions.of_models(root, name), recorded(name)["models"]
    if name == "classic":
        # Two words tie on a segment of 2% of the picture, and the release's rounding chose one.
        assert_matches(*(own["segprop"].pop("regions") for own in (found, expected)), 0.04)
    assert_matches(*comparable(found, expected, name))


@pytest.mark.parametrize("name", TRAINED)
def test_models_in_service_predict_as_they_did(root, name):
    with read_only(root / name):
        assert_models_match(root, name)


@pytest.mark.parametrize("name", TRAINED)
def test_other_versions_predict_as_they_did(root, name):
    assert_matches(questions.of_other_versions(root, name), recorded(name)["other versions"])


@pytest.mark.parametrize("name", STORES)
def test_the_next_run_describes_nothing_and_keeps_what_people_said(root, name):
    found = questions.of_next_run(root, name)
    assert found["described"] == found["removed"] == 0
    assert_matches(found, next_run_without_copied_keywords(CHANGES[f"next run of {name}"], name))


@pytest.mark.parametrize(("name", "model"), [("classic", "tagprop"), ("dinov2", "auto")])
def test_an_exported_model_tags_as_its_store_does(root, name, model):
    exported, photo = root / "exported", root / "new/1.jpg"
    questions.annotate(
        root / name, "export", "--format", "model", "--model", model, "--out", exported
    )
    found, expected = (
        Library(store).tag(photo, top="all", model=model).set_index("keyword").score.to_dict()
        for store in (exported, root / name)
    )
    assert expected
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_password_in_the_index_and_the_catalogue_is_not_shown(root, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(root / "configuration"))
    rename_folder(root, f"{root.as_posix()}/", "ftp://ann:secret@photos.invalid/")
    paths = Library(root / "classic").search("sea").path.tolist()
    assert paths
    assert all(path.startswith("ftp://ann@photos.invalid/") for path in paths)


def test_a_filter_says_that_an_old_store_has_no_dates_yet(root):
    (hint,) = Library(root / "classic").search("date:2019").attrs["hints"]
    assert "next run" in hint


def test_a_new_store_learns_the_same_from_the_sidecars(root):
    assert_matches(questions.of_sidecars_in_a_new_store(root), CHANGES["new store"])


@pytest.mark.parametrize(("change", "options"), [("export", []), ("removal", ["--remove"])])
def test_an_export_over_the_sidecars_keeps_their_keywords(root, change, options):
    """Only bare parents go, and sidecars that say no more than their photos."""

    def words(sidecars):
        bare, found = {"Built", "Nature", "People"}, {}
        for name, flat, nested in sidecars["sidecars"]:
            revised = {word for word in REVISED["classic"] if f"annotate-dask|{word}" in nested}
            paths = (path for path in (*flat, *nested) if path in flat or "|" in path)
            found[name] = {path for path in paths if path.split("|")[-1] not in bare | revised}
        return {name: own for name, own in found.items() if own}

    found, expected = words(questions.of_sidecars_after(root, *options)), words(CHANGES[change])
    for name in expected.keys() - found.keys():
        (photo,) = (root / "album").rglob(name.removesuffix(".xmp"))
        in_photo = image_metadata(photo.read_bytes()).keywords
        assert {word.split("|")[-1].lower() for word in expected.pop(name)} <= names_in(in_photo)
    assert found == expected


class Killed(BaseException):
    pass


@harness.thorough
def test_an_upgrade_survives_a_kill_at_any_write(root, monkeypatch):
    source, features = STORES["dinov2"]
    run = partial(harness.run, root / source, models=(), features=features, **SIZES)

    def answers(store):
        results = Library(store).keywords()
        return results[
            results.origin.isin(["human", "confirmed"])
        ].values.tolist(), harness.indexed_scores(store)

    (people, before), whole = (
        answers(root / "dinov2"),
        shutil.copytree(root / "dinov2", root / "whole"),
    )
    assert run(whole).manifest.format == FORMAT
    # The upgrade finds out which copy of a picture has which keywords, so those may differ too.
    people_after, after = answers(whole)
    for n_writes in count(1):
        store, left = shutil.copytree(root / "dinov2", root / str(n_writes)), iter(range(n_writes))

        def mortal(write, left=left):
            def write_or_die(*arguments):
                if next(left, None) is None:
                    raise Killed
                write(*arguments)

            return write_or_die

        with monkeypatch.context() as dying, suppress(Killed):
            for name in ("write_bytes", "remove"):
                dying.setattr(Store, name, mortal(getattr(Store, name)))
            run(store)
            break
        # The claim's process lives on here, unlike after a real kill.
        shutil.rmtree(store / ".locks")
        found = answers(store)
        is_upgraded = Store.open(store).manifest().format == FORMAT
        assert found[0] == (people_after if is_upgraded else people)
        harness.assert_same_scores(found[1], after if is_upgraded else before)
        assert run(store).run.described == 0
        harness.assert_same_scores(answers(store)[1], after)
    assert n_writes > 15


def test_a_store_changes_its_features_in_place(root):
    store, (source, _) = root / "classic", STORES["classic"]
    tiny = Store.open(root / "dinov2").manifest().settings
    settings = SIZES | {name: value for name, value in tiny.items() if name.startswith("dinov2")}
    marks = [path.read_bytes() for path in (root / "album").rglob("*.xmp")]
    old, decided = Store.open(store).manifest(), harness.decisions(store)
    people = Library(store).keywords().dropna().query("origin != 'suggested'")
    assert any(old.id.encode() in data for data in marks)

    with patch.object(index, "build_index", side_effect=Killed), pytest.raises(Killed):
        harness.run(root / source, store, ["auto"], features="dinov2", **settings)
    assert_models_match(root, "classic")

    done = harness.run(root / source, store, ["auto"], features="dinov2", **settings)
    assert (done.run.described, done.manifest.id) == (0, old.id)
    assert (done.manifest.feature_set, set(done.manifest.models)) == ("dinov2", set(old.models))
    assert set(map(tuple, harness.decisions(store).values)) >= set(map(tuple, decided.values))
    now = Library(store).keywords().dropna().query("origin != 'suggested'")
    assert sorted(now.values.tolist()) == sorted(people.values.tolist())
    clean.clean_store(done.store, 1)
    assert (
        harness.run(root / source, store, (), features=None, verify=True, **SIZES).run.trained == []
    )
    assert Library(store).regions(root / "new/1.jpg").labels.any()
