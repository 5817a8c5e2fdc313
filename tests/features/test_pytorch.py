"""The second runtime: the default networks as in ONNX Runtime, and networks of other families."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from skimage import data

import harness
from annotate_app.notebook import Library
from annotate_dask.errors import InputError
from annotate_dask.export.model import write_model
from annotate_dask.features import registry
from annotate_dask.features.backbones import Backbone
from annotate_dask.features.pytorch import checkpoint
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.settings import Settings
from annotate_dask.snapshot.status import status
from annotate_storage import Store

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from annotate_dask.features.pytorch.runner import Runner  # noqa: E402
from other_networks import VIT, write_network  # noqa: E402

PHOTOS = [data.chelsea(), data.astronaut()[:, 100:400], data.chelsea()[::-1]]


def encoder_of(folder, kind="dinov2", **settings):
    settings = Settings(**{f"{kind}_model": str(folder)}, dinov2_patches=24, **settings)
    registry.check_settings(kind, settings)
    return registry.feature_set_for(kind, settings).prepare(None, settings)


def runner_of(encoder, folder, may_use_half=False):
    weights = Backbone(Store.at(folder / "store"), "any").weights_record
    encoder.write_weights(weights)
    return Runner(encoder.tower(weights), "cpu", may_use_half=may_use_half)


@pytest.mark.parametrize("kind", registry.NETWORK_KINDS)
def test_both_runtimes_give_the_same_tokens(kind, tiny, tmp_path):
    encoder = encoder_of(tiny[f"{kind}_model"], kind, **{f"{kind}_precision": "float32"})
    runner = runner_of(encoder, tmp_path)
    runner._batch_size = 2  # The first and the last photo then go together, as on a GPU.
    found = runner(list(map(encoder.network_input, PHOTOS)))
    for tokens, expected in zip(found, encoder.embed(PHOTOS), strict=True):
        np.testing.assert_allclose(tokens.whole[[0, -1]], expected.whole[[0, -1]], atol=2e-3)
        np.testing.assert_allclose(tokens.patches, expected.patches, atol=2e-3)


@pytest.mark.parametrize(
    ("family", "shape", "n_others"),
    [
        ("dinov2_with_registers", (4, 6, 32), 5),
        ("vit", (4, 6, 32), 1),
        ("resnet", (3, 4, 24), None),
    ],
)
def test_a_patch_token_is_the_networks_own_for_that_place(family, shape, n_others, tmp_path):
    folder = write_network(family, tmp_path, max_shard_size="40kB")
    (folder / "preprocessor_config.json").write_text('{"image_mean": 0.25, "image_std": [1, 2, 4]}')
    encoder = encoder_of(folder)
    picture = encoder.network_input(data.chelsea())
    (tokens,) = runner_of(encoder, tmp_path)([picture])

    pixels = torch.tensor((picture / 255 - 0.25) / [1, 2, 4]).float().permute(2, 0, 1)[None]
    options = {"interpolate_pos_encoding": True} if family == "vit" else {}
    with torch.inference_mode():
        model = transformers.AutoModel.from_pretrained(folder)
        output = model(pixels, **options).last_hidden_state[0].numpy()
    expected = output[n_others:].reshape(shape) if n_others else output.transpose(1, 2, 0)
    assert tokens.patches.shape == shape
    np.testing.assert_allclose(tokens.patches, expected, atol=1e-4)
    subject = output[0] if n_others else expected.mean(axis=(0, 1))
    np.testing.assert_allclose(tokens.whole[-1], subject, atol=1e-4)


@pytest.mark.parametrize(("gain", "dtype"), [(1, torch.float16), (1e6, torch.float32)])
def test_half_precision_is_used_unless_it_overflows(gain, dtype, tiny, tmp_path):
    folder = shutil.copytree(tiny["dinov2_model"], tmp_path / "weights")
    tensors = load_file(folder / "model.safetensors")
    tensors["encoder.layer.0.layer_scale1.lambda1"] *= gain
    save_file(tensors, folder / "model.safetensors")
    encoder = encoder_of(folder, dinov2_precision="float32")
    runner = runner_of(encoder, tmp_path, may_use_half=True)
    (tokens,), (expected,) = runner([encoder.network_input(PHOTOS[0])]), encoder.embed(PHOTOS[:1])
    assert runner.dtype == dtype
    assert np.vecdot(unit_rows(tokens.patches), unit_rows(expected.patches)).min() > 0.999


def with_own_code(folder):
    (folder / "evil.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    code = {"AutoConfig": "evil.Config", "AutoModel": "evil.Model"}
    (folder / "config.json").write_text(json.dumps(VIT | {"model_type": "evil", "auto_map": code}))


def without_a_tensor(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["layernorm.bias"]
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("family", "spoil", "message"),
    [
        ("vit", with_own_code, "own code is never run"),
        ("vit", lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "hold code"),
        ("vit", without_a_tensor, "lack the tensor 'layernorm.bias'"),
        ("vit", lambda f: (f / "model.safetensors").write_text("cut short"), "cannot be loaded"),
        ("vit", lambda f: (f / "config.json").write_text('{"model_type": "bert"}'), "pictures"),
        ("vit_mae", lambda _: None, "partly random"),
    ],
)
def test_a_network_that_cannot_be_used_is_refused(family, spoil, message, tmp_path):
    spoil(folder := write_network(family, tmp_path))
    with pytest.raises(InputError, match=message):
        encoder_of(folder)
    assert not (folder / "ran").exists()


@pytest.fixture(scope="module")
def done(scenes, tmp_path_factory):
    """A store on two other networks, whose folders are gone."""
    folder = tmp_path_factory.mktemp("other-networks")
    clip, vit = (write_network(family, folder / "weights") for family in ("clip", "vit"))
    done = harness.run(
        scenes / "few.csv", folder / "store", (), features=f"{clip}+{vit}", dinov2_patches=24
    )
    shutil.rmtree(folder / "weights")
    return done


def test_other_networks_go_from_photos_to_regions_and_free_text(done, scenes, tmp_path):
    assert [backbone.model for backbone in done.snapshot.backbones] == ["vit", "clip"]
    library = Library(done.store.location)
    assert status(done.snapshot)["other_networks"] == ["vit", "clip"]
    assert np.ptp(library.search("a red coat", limit=99).score.to_numpy()) > 0
    word = library.tag(scenes / "flat.png", top=1).keyword[0]
    assert set(library.regions(scenes / "flat.png", keywords=[word]).areas().keyword) <= {word}
    write_model(done.snapshot, done.snapshot.model(), str(tmp_path / "model"))
    assert Library(tmp_path / "model").tag(scenes / "flat.png", top=1).keyword[0] == word


def test_other_networks_get_their_constants_from_the_collection(done):
    found, default = done.snapshot.backbones.constants, harness.CONSTANTS
    assert found.language.unit != default.language.unit
    assert found.regions.match_temperature != default.regions.match_temperature
    assert found.similarity.series_distance != default.similarity.series_distance
    notices = [note for note in done.run.notes if "estimated from this collection" in note]
    assert len(notices) == 2


def test_without_pytorch_a_store_answers_for_its_own_words(done, scenes, tmp_path):
    library = Library(shutil.copytree(done.store.location, tmp_path / "laptop"))
    with patch.object(checkpoint, "find_spec", return_value=None):
        assert len(library.search(done.snapshot.model().card.vocabulary[0], limit=99))
        again = harness.run(scenes / "few.csv", tmp_path / "laptop", (), features=None, seed=1)
        assert again.run.trained
        with pytest.raises(InputError, match="clip needs PyTorch to read other words"):
            library.search("a red coat")
        with pytest.raises(InputError, match="vit needs PyTorch to describe new pictures"):
            library.tag(scenes / "flat.png")
