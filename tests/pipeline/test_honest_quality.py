"""The quality that a store reports, and what answers do to a model, with the default model."""

import shutil
from unittest.mock import patch

import numpy as np
import pytest
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_dask.annotators import auto, auto_patches
from annotate_dask.labels.training_set import FEW_ANSWERS
from annotate_dask.pipeline.train import Learner
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.series import series_of, stated_series
from annotate_dask.snapshot.status import status

N_LISTED, N_BLANK = 48, 16


class Album:
    """A table of drawings, whose last rows have no keywords, and its store."""

    def __init__(self, folder, scenes, tiny):
        self.folder, self.store, self._tiny = folder, folder / "store", tiny
        rows = [row for row in harness.read_rows(scenes / "photos.csv") if row["keywords"]]
        self.rows = [
            {"image": scenes / row["image"], "keywords": row["keywords"] * (n < N_LISTED)}
            for n, row in enumerate(rows[: N_LISTED + N_BLANK])
        ]

    def run(self, **columns):
        """Each of the `columns` is a function of a row's number and the row."""
        rows = [
            row | {name: cell(n, row) for name, cell in columns.items()}
            for n, row in enumerate(self.rows)
        ]
        table = harness.write_rows(self.folder / "table.csv", rows)
        return harness.run(table, self.store, (), features=None, **self._tiny)

    def answer(self, done, keyword, answers):
        """Answer on the first pictures without keywords."""
        pictures = done.files.picture[N_LISTED:]
        said = [Answer(p, keyword, own) for p, own in zip(pictures, answers, strict=False)]
        decide(harness.collection(self.store), said)


@pytest.fixture(scope="module")
def _first_run(tmp_path_factory, scenes, tiny):
    album = Album(tmp_path_factory.mktemp("album"), scenes, tiny)
    album.run()
    shutil.copytree(album.store, album.folder / "first")
    return album


@pytest.fixture
def album(_first_run):
    shutil.rmtree(_first_run.store)
    shutil.copytree(_first_run.folder / "first", _first_run.store)
    return _first_run


def with_word(keyword, has_it):
    return lambda n, row: row["keywords"] + f";{keyword}" * (n < N_LISTED and has_it(n))


def words_of(done):
    return {word["keyword"]: word for word in status(done.snapshot)["words"]}


def test_a_group_stays_in_one_fold_and_a_word_of_one_group_has_no_quality(album):
    done = album.run(group=lambda n, _: f"day {n // 6}", keywords=with_word("fair", range(6).count))
    examples = done.snapshot.model().trained.annotator.ridge.landmarks.examples
    keys = [int(picture[:16], 16) for picture in done.files.picture[:N_LISTED]]
    folds = examples.folds(10)[np.searchsorted(examples.keys, np.array(keys, np.uint64))]
    assert (np.ptp(folds.reshape(-1, 6), axis=1) == 0).all()
    assert words_of(done)["fair"]["examples"] == 6
    assert words_of(done)["fair"]["average_precision"] is None


def test_adding_groups_trains_again_and_the_harder_test_is_no_objection(album):
    done = album.run(group=lambda n, _: n % 2)
    assert len(done.run.trained) == 1
    assert done.run.held_back == []
    assert done.snapshot.model().card.series <= 2


def test_patch_models_are_fitted_again_when_new_groups_lie_across_their_folds(album):
    def planes(done):
        return done.snapshot.model().trained.annotator.patch_models.patches.planes

    before, after = planes(album.run()), planes(album.run(group=lambda n, _: n // 6))
    assert (before != after).any(axis=(0, 2)).all()


def test_capture_times_make_series_but_not_for_the_papers_models(album):
    done = album.run(date=lambda n, _: f"2024-05-{1 + n // 4:02} 10:0{n % 4}:00")
    pictures = done.files.picture
    assert (np.ptp(series_of(done.snapshot, pictures).reshape(-1, 4), axis=1) == 0).all()
    assert len(set(stated_series(done.snapshot, pictures))) > len(pictures) / 2


def test_a_word_on_nearly_every_picture_is_called_a_guess_but_still_suggested(album):
    done = album.run(keywords=with_word("mine", lambda n: n not in (7, 29)))
    word = words_of(done)["mine"]
    assert word["chance"] == pytest.approx(46 / 48)
    assert word["guessed"]
    assert not word["failed"]
    shown = CliRunner().invoke(app, ["status", "--store", str(album.store)]).output
    assert "no better than guessing" in " ".join(shown.split())


def test_training_after_a_few_answers_changes_nothing_that_was_seen_in_review(album):
    first = album.run()
    n_examples = words_of(first)["sea"]["examples"]
    album.answer(first, "sea", [False, False, True])
    seen = harness.indexed_scores(album.store)
    with patch.object(auto_patches, "fit_instance_scorer", None):
        done = album.run()
    assert len(done.run.trained) == 1
    assert words_of(done)["sea"]["examples"] == n_examples + 1
    np.testing.assert_allclose(harness.indexed_scores(album.store), seen, atol=0.03)


def test_many_answers_are_trained_on_and_only_their_word_is_fitted_again(album):
    first = album.run()
    before = first.snapshot.model().trained.annotator.patch_models.patches.planes
    album.answer(first, "sea", [False] * (FEW_ANSWERS + 1))
    model = album.run().snapshot.model()
    has_changed = (model.trained.annotator.patch_models.patches.planes != before).any(axis=(0, 2))
    assert model.card.images == N_LISTED + FEW_ANSWERS + 1
    assert np.compress(has_changed, model.card.vocabulary).tolist() == ["sea"]


@pytest.mark.parametrize("n_answers", [4, FEW_ANSWERS + 2])
def test_a_taught_word_gets_evidence_from_patches_once_it_has_many_answers(album, n_answers):
    album.answer(album.run(), "Bella", [True, False] * (n_answers // 2))
    corrections = album.run().snapshot.model().trained.lessons
    assert corrections.with_patches.tolist() == [n_answers > FEW_ANSWERS]


def test_an_answer_given_during_a_training_still_corrects_other_pictures(album):
    first, make_card = album.run(), Learner._card

    def answer_meanwhile(*arguments):
        album.answer(first, "sea", [True, False, True, False])
        return make_card(*arguments)

    with patch.object(Learner, "_card", answer_meanwhile):
        done = album.run(keywords=with_word("new", range(3).count))
    others = done.files.picture[N_LISTED + 4 :]
    trained = done.snapshot.model().predict(harness.inputs_of(done)).probabilities
    column = done.snapshot.model().card.vocabulary.index("sea")
    shown = harness.indexed_scores(album.store).sea[others]
    assert np.abs(shown - trained[N_LISTED + 4 :, column]).max() > 0.02


@pytest.mark.parametrize("least_gain", [-1, 1])
def test_a_large_collection_reads_patches_only_if_a_word_needs_them(album, least_gain):
    with (
        patch.object(auto, "LARGE_COLLECTION", 10),
        patch.multiple(auto_patches, LEAST_GAIN=least_gain, LEAST_LOG_LIKELIHOOD=-np.inf),
    ):
        done = album.run(keywords=with_word("new", range(3).count))
    assert (done.snapshot.model().trained.annotator.patch_models is None) == (least_gain > 0)
