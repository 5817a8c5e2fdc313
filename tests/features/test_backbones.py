"""A backbone's record owns its constants, and no other package knows which networks there are."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from annotate_app.notebook import Library
from annotate_dask.export.model import write_model
from annotate_dask.features.backbones import Backbone, Backbones
from annotate_dask.features.dinov2.picture_encoder import Dinov2Features
from annotate_dask.features.dinov2.weights import DINOV2
from annotate_dask.features.fitted_constants import SIGLIP2_BASE
from annotate_dask.features.siglip2.picture_encoder import Siglip2Features
from annotate_dask.features.siglip2.weights import SIGLIP2
from annotate_dask.models.constants import Line
from annotate_dask.settings import Settings
from annotate_storage import Store
from annotate_storage.feature_list import FeatureList
from annotate_storage.records import Record
from annotate_storage.schema import Manifest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def done(scenes, tiny, tmp_path_factory):
    store = tmp_path_factory.mktemp("backbones")
    return harness.run(scenes / "few.csv", store, (), features=None, **tiny)


def copy_with_facts(done, folder, change):
    """Copy the store, and let `change` edit the facts of each backbone's record."""
    store = Store.open(shutil.copytree(done.store.location, folder))
    for backbone in Backbones(store, done.manifest.features):
        record = Record(store, backbone.record.path)
        change(record.facts)
        record.complete(record.facts)
    return store


def text_scores(store):
    return Library(store.location).search("a red coat", limit=99).score.to_numpy()


def test_no_module_outside_features_names_a_network():
    naming = [
        path.relative_to(ROOT).as_posix()
        for folder in ("annotate_dask", "storage", "flows", "app")
        for path in (ROOT / folder).rglob("*.py")
        if re.search("dino|siglip", path.read_text(encoding="utf-8"), re.IGNORECASE)
    ]
    assert "annotate_dask/features/registry.py" in naming
    assert [path for path in naming if not path.startswith("annotate_dask/features/")] == []


def test_the_manifest_stores_its_feature_list_as_text():
    manifest = Manifest(features="first-12+second-34")
    assert manifest.features == FeatureList(("first-12", "second-34"))
    assert manifest.features.by_kind == {"first": "first-12", "second": "second-34"}
    assert manifest.model_dump()["features"] == "first-12+second-34"


@pytest.mark.parametrize("in_a_folder", [False, True])
def test_the_default_weights_need_no_notice(in_a_folder, tmp_path):
    folder = harness.real_weights(DINOV2).folder
    settings = Settings(dinov2_model=str(folder)) if in_a_folder else Settings()
    backbone = Backbone(Store.at(tmp_path), "dinov2-default")
    backbone.save(Dinov2Features.prepare(None, settings), None, n_pictures=1)
    assert backbone.unfitted_notice() is None


def test_the_default_language_weights_are_known_on_the_hub_and_in_a_folder():
    on_the_hub = harness.real_weights(SIGLIP2)
    in_a_folder = SIGLIP2.locate(str(on_the_hub.folder))
    assert SIGLIP2_BASE.fitted_to == (on_the_hub.revision, in_a_folder.revision)


def test_a_search_uses_the_stored_constants(done, tmp_path):
    def score_all_alike(facts):
        if language := facts["constants"].get("language"):
            language["by_picture"] = [0, 0]

    assert np.ptp(text_scores(done.store)) > 0
    changed = copy_with_facts(done, tmp_path / "store", score_all_alike)
    np.testing.assert_allclose(text_scores(changed), 0.5)


def test_a_record_without_constants_answers_as_before(done, tmp_path):
    old = copy_with_facts(done, tmp_path / "store", lambda facts: facts.pop("constants"))
    np.testing.assert_array_equal(text_scores(old), text_scores(done.store))


def test_an_exported_model_takes_the_stored_constants_along(done, tmp_path, monkeypatch):
    refitted = SIGLIP2_BASE.language.model_copy(update={"by_name": Line(9, 9)})
    later_defaults = SIGLIP2_BASE.model_copy(update={"language": refitted})
    monkeypatch.setattr(Siglip2Features, "constants", later_defaults)
    write_model(done.snapshot, done.snapshot.model(), str(tmp_path / "model"))
    exported = Backbones(Store.open(tmp_path / "model"), done.manifest.features)
    assert exported.constants.language == SIGLIP2_BASE.language
