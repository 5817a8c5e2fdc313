"""The machine's cache of converted weights."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file, save_file

from annotate_dask.features import converted
from annotate_dask.features.dinov2.picture_encoder import Dinov2Features
from annotate_dask.features.onnx.graph import Graph
from annotate_dask.features.siglip2.picture_encoder import Siglip2Features
from annotate_dask.settings import Settings
from annotate_storage import Store
from annotate_storage.local_cache import VARIABLE
from annotate_storage.records import Record


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache" / converted.FOLDER


@pytest.fixture
def prepare(tiny, tmp_path_factory):
    def prepare(**settings):
        """The bytes of all that a new store gets of the two networks."""
        settings = Settings(**tiny | settings)
        dinov2, siglip2 = (
            kind.prepare(None, settings) for kind in (Dinov2Features, Siglip2Features)
        )
        record = Record(Store.at(tmp_path_factory.mktemp("store")), "text")
        siglip2.write_text_encoder(record)
        arrays = dinov2.graph, siglip2.graph, *map(record.read, record.facts["arrays"])
        return [array.tobytes() for array in arrays]

    return prepare


def test_a_second_store_converts_nothing(prepare):
    first = prepare()
    with patch.object(Graph, "to_bytes", side_effect=AssertionError):
        assert prepare() == first


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + b"?"])
def test_damaged_copies_are_made_again(prepare, cache, damage):
    first = prepare()
    for path in cache.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert prepare() == first


def test_a_cache_that_cannot_be_written_does_no_harm(prepare, cache):
    first = prepare()
    shutil.rmtree(cache)
    cache.write_text("A file is in the way.")
    assert prepare() == first


def test_other_weights_or_settings_get_no_old_copy(prepare, tiny, tmp_path):
    folder = shutil.copytree(tiny["dinov2_model"], tmp_path / "weights")
    first = prepare(dinov2_model=str(folder))[0]
    assert prepare(dinov2_model=str(folder), dinov2_precision="float32")[0] != first
    tensors = load_file(folder / "model.safetensors")
    save_file(
        tensors | {"layernorm.bias": tensors["layernorm.bias"] + 1}, folder / "model.safetensors"
    )
    assert prepare(dinov2_model=str(folder))[0] != first


def test_runs_side_by_side_all_get_the_whole_result():
    content = bytes(range(256)) * 4096
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda _: converted.converted(lambda: content, "1"), range(32)))
    assert all(array.tobytes() == content for array in found)
    assert_array_equal(converted.converted(pytest.fail, "1"), found[0])
