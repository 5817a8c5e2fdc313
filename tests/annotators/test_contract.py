"""What every model must do, with every feature set, on twenty photos."""

import shutil
import sys
from functools import partial

import numpy as np
import pytest

import harness
from annotate_dask.annotators import registry
from annotate_dask.annotators.base import RegionAnnotator
from annotate_dask.annotators.trained import load_model
from annotate_dask.annotators.training import Training
from annotate_dask.cluster.base import Cluster
from annotate_dask.features.dinov2.weights import DINOV2
from annotate_dask.features.registry import DEFAULT_FEATURES, WITHOUT_LANGUAGE
from annotate_dask.pipeline import relocate
from annotate_dask.pipeline.evaluate import evaluate
from annotate_storage import persistence
from annotate_storage.model_versions import read_card
from annotate_storage.records import Record

MODELS = list(registry.MODELS)
#: Language changes only `auto`, so the other models need not be tried with and without it.
MODELS_FOR = {DEFAULT_FEATURES: MODELS, WITHOUT_LANGUAGE: ["auto"], "classic": MODELS}


class ThreeSlots(Cluster):
    n_slots = 3


@pytest.fixture(scope="module", params=[DEFAULT_FEATURES, "classic"])
def features(request):
    if request.param != "classic":
        harness.real_weights(DINOV2)
    return request.param


@pytest.fixture(scope="module")
def run(features, tiny):
    """DINOv2 is real. SigLIP is a small stand-in, since converting it costs each store 12 s."""
    settings = {"dinov2_patches": 48, "siglip2_model": tiny["siglip2_model"]}
    return partial(harness.run, models=MODELS_FOR[features], features=features, **settings)


@pytest.fixture(scope="module")
def whole(run, scenes, tmp_path_factory):
    store = tmp_path_factory.mktemp("whole")
    return run(scenes / "few.csv", store)


@pytest.fixture(scope="module")
def cut(run, scenes, tmp_path_factory):
    store = tmp_path_factory.mktemp("cut")
    return run(scenes / "few.csv", store, cluster=ThreeSlots(), shard_size=4)


@pytest.fixture(scope="module")
def unseen(features, whole, scenes):
    models = MODELS_FOR[features]
    return harness.taken_in("evaluate", scenes / "answers.csv", whole.store.location, models=models)


@pytest.fixture(scope="module")
def figures(unseen):
    return evaluate(*unseen).to_json()["models"]


@pytest.fixture(scope="module")
def training(whole):
    examples = harness.training_set(whole)
    pictures, labels = examples.pictures, examples.labels
    batch = whole.snapshot.batch(pictures.picture)
    groups = pictures.group.to_numpy(str)
    return Training(Cluster(), whole.request.settings, batch, labels, groups, texts=examples.texts)


class Contract:
    def test_it_beats_chance_on_unseen_images(self, name, figures, scenes):
        rows = harness.read_rows(scenes / "answers.csv")
        chance = np.mean([len(row["keywords"].split(";")) for row in rows]) / figures[name]["words"]
        assert figures[name]["map"] > chance + 0.1
        assert ("pixel_accuracy" in figures[name]) == registry.MODELS[name].regions

    def test_saving_and_loading_keeps_the_scores(self, name, training, unseen):
        fitted = registry.fit_model(training, name).annotator
        record = Record(training.store, f"test/{name}")
        persistence.save(record, fitted)
        loaded = persistence.load(record, type(fitted))
        query = harness.inputs_of(unseen)
        np.testing.assert_array_equal(loaded.log_scores(query), fitted.log_scores(query))

    def test_one_shard_and_many_give_the_same_scores(self, name, whole, cut):
        assert (
            whole.catalogue.pictures.shard.nunique(),
            cut.catalogue.pictures.shard.nunique(),
        ) == (1, 6)
        one, many = harness.probabilities(whole, name), harness.probabilities(cut, name)
        np.testing.assert_allclose(many, one, atol=1e-3)

    def test_an_images_scores_do_not_depend_on_its_batch(self, name, unseen):
        model, query = (
            load_model(unseen.store, unseen.manifest.models[name]),
            harness.inputs_of(unseen),
        )
        alone = model.predict(type(query)(query.batch[[5]])).probabilities[0]
        np.testing.assert_allclose(alone, model.predict(query).probabilities[5], atol=1e-3)

    def test_a_one_segment_image(self, name, whole):
        model, query = (
            load_model(whole.store, whole.manifest.models[name]),
            harness.inputs_of(whole),
        )
        query = type(query)(query.batch[[19]])
        assert query.batch.places[0].segments == 1
        probabilities = model.predict(query).probabilities
        assert ((probabilities > 0) & (probabilities < 1)).all()
        if isinstance(model.annotator, RegionAnnotator):
            labels = next(model.annotator.locate(query, probabilities, [(100, 30)])).labels
            assert labels.shape == (30, 100)
            assert labels.min() >= 1 or model.annotator.has_background
            assert labels.max() <= probabilities.shape[1]
            assert model.annotator.heat_map(query, probabilities, 0).shape == (48, 64)

    def test_a_word_with_one_example(self, name, whole):
        card = read_card(whole.store, whole.manifest.models[name])
        word = card.vocabulary.index("only once")
        assert (card.words[word].examples, card.words[word].average_precision) == (1, None)
        scores = harness.probabilities(whole, name)[:, word]
        assert np.isfinite(scores).all()
        assert np.median(scores) < 0.5


@pytest.mark.parametrize("name", MODELS)
class TestEveryModel(Contract):
    pass


@pytest.mark.parametrize("name", ["auto"])
@pytest.mark.parametrize("features", [WITHOUT_LANGUAGE], indirect=True)
class TestTheDefaultModelWithoutLanguage(Contract):
    pass


@pytest.mark.parametrize("stage_b", harness.some(["ltr", "copy", "token"], 3))
def test_any_stage_b_goes_with_any_stage_c(stage_b, scenes, store):
    names = ["token", "segprop", "global-segprop"]
    harness.run(scenes / "photos.csv", store, names, segment_labels=stage_b)
    job = harness.taken_in("evaluate", scenes / "answers.csv", store, models=names)
    figures = evaluate(*job).to_json()["models"]
    assert min(figures[name]["map"] for name in names) > 0.6
    assert min(figures[name]["pixel_accuracy"] for name in names[:2]) > 0.3


def test_one_labelled_image_is_enough_to_train(features, run, scenes, whole, tmp_path):
    store = shutil.copytree(whole.store.location, tmp_path / "store")
    rows = [
        {**row, "image": scenes / row["image"]} for row in harness.read_rows(scenes / "few.csv")
    ]
    source = harness.write_rows(tmp_path / "one.csv", [rows[0], rows[1] | {"keywords": ""}])
    harness.amend(store, relocate.forget, str(scenes / "few.csv"))
    job = run(source, store)
    for name in MODELS_FOR[features]:
        assert job.snapshot.model(name).card.images == 1
        assert np.isfinite(harness.probabilities(job, name)).all()


def test_the_default_model_builds_only_what_it_needs(features, run, scenes, tmp_path):
    job = run(scenes / "few.csv", tmp_path, models=["auto"])
    assert bool(job.store.children("neighbours")) == (features == "classic")


def test_training_opens_no_mask_and_reads_no_meaning_into_names(scenes, tmp_path):
    opened = []
    watching = True
    sys.addaudithook(
        lambda event, args: watching and event == "open" and opened.append(str(args[0]))
    )
    try:
        named = harness.run(scenes / "answers.csv", tmp_path / "named", MODELS)
    finally:
        watching = False
    assert any("images" in path for path in opened if path.startswith(str(scenes)))
    assert not [path for path in opened if str(scenes / "masks") in path or "classes.txt" in path]

    rows = harness.read_rows(scenes / "answers.csv")
    for i, row in enumerate(rows):
        row["image"] = shutil.copy(scenes / row["image"], tmp_path / f"{7 * i % len(rows)}.jpg")
        del row["mask"]
    renamed = harness.run(
        harness.write_rows(tmp_path / "t.csv", rows), tmp_path / "renamed", ["auto"]
    )
    np.testing.assert_array_equal(*(harness.probabilities(job, "auto") for job in (named, renamed)))
