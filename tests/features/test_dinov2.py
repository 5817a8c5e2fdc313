import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.stats import entropy
from skimage import data

from annotate_dask.errors import InputError
from annotate_dask.features.dinov2.graph import build_graph
from annotate_dask.features.dinov2.picture_encoder import Dinov2Features
from annotate_dask.features.dinov2.weights import DINOV2
from annotate_dask.features.patch_features import PATCH_STEP, patch_grid, resize_to_patches
from annotate_dask.features.segment_vectors import segment_vectors
from annotate_dask.numerics.arrays import coarse_directions, directions_in_bytes, unit_rows
from annotate_dask.settings import Settings
from harness import real_weights

CONFIG = {
    "model_type": "dinov2",
    "patch_size": 14,
    "hidden_act": "gelu",
    "hidden_size": 384,
    "num_hidden_layers": 12,
    "num_attention_heads": 6,
    "layer_norm_eps": 1e-6,
}


@pytest.fixture(scope="module")
def weights():
    return real_weights(DINOV2)


@pytest.fixture(scope="module")
def networks(weights):
    return {name: prepared(dinov2_precision=name) for name in ("int8", "float32")}


@pytest.fixture
def folder(tmp_path):
    """A folder with the right files, but none of the network's tensors."""
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    save_file({"other": np.zeros(3, np.float32)}, tmp_path / "model.safetensors")
    return tmp_path


def prepared(**settings):
    return Dinov2Features.prepare(None, Settings(**settings))


def embed(encoder, photo, n_patches=320):
    return encoder.run_graph([resize_to_patches(photo, n_patches, 14)])[0]


def cosines(a, b):
    return (a * b).sum(axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def reference_tokens(model, picture):
    import torch

    pixels = (picture / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        pixels = torch.from_numpy(pixels).float().permute(2, 0, 1)[None]
        output = model(pixels, output_hidden_states=True)
        class_tokens = torch.cat([model.layernorm(h[:, 0]) for h in output.hidden_states[-4:]])
    patches = output.last_hidden_state[0, 1:].reshape(len(picture) // 14, -1, class_tokens.shape[1])
    return class_tokens.numpy(), patches.numpy()


@pytest.mark.parametrize(
    "photo",
    [data.chelsea(), data.astronaut()[:, 100:400], data.coffee()[150:200]],
    ids=["landscape", "portrait", "panorama"],
)
def test_tokens_match_transformers(weights, networks, photo):
    pytest.importorskip("torch")
    model = pytest.importorskip("transformers").Dinov2Model.from_pretrained(weights.folder)
    class_tokens, patches = reference_tokens(model.eval(), resize_to_patches(photo, 320, 14))

    exact = embed(networks["float32"], photo)
    np.testing.assert_allclose(exact.whole, class_tokens, atol=0.01)
    assert cosines(exact.patches, patches).min() >= 0.999

    rounded = embed(networks["int8"], photo)
    assert cosines(rounded.whole, class_tokens).min() >= 0.98
    assert cosines(rounded.patches, patches).mean() >= 0.98


def test_another_size_in_a_local_folder_matches_transformers(tmp_path):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=48, num_hidden_layers=5, num_attention_heads=3, image_size=70, patch_size=14
    )
    model = transformers.Dinov2Model(config).eval()
    model.save_pretrained(tmp_path)

    encoder = prepared(dinov2_model=str(tmp_path), dinov2_precision="float32")
    tokens = embed(encoder, data.coffee(), 30)
    class_tokens, patches = reference_tokens(model, resize_to_patches(data.coffee(), 30, 14))
    np.testing.assert_allclose(tokens.whole, class_tokens, atol=1e-3)
    np.testing.assert_allclose(tokens.patches, patches, atol=1e-3)


def test_tokens_depend_on_the_picture_alone(weights, networks):
    alone = embed(replace(networks["int8"]), data.chelsea(), 60)
    for other in (data.coffee(), np.full((300, 451, 3), 255, np.uint8), data.astronaut()):
        embed(networks["int8"], other, 60)
        among_others = embed(networks["int8"], data.chelsea(), 60)
        np.testing.assert_array_equal(among_others.whole, alone.whole)
        np.testing.assert_array_equal(among_others.patches, alone.patches)


@pytest.mark.parametrize(
    ("shape", "grid"), [((1, 1), (6, 6)), ((1, 9000), (1, 36)), ((5000, 3), (36, 1))]
)
def test_odd_shapes(networks, shape, grid):
    tokens = embed(networks["int8"], np.zeros((*shape, 3), np.uint8), 36)
    assert tokens.whole.shape == (4, 384)
    assert tokens.patches.shape == (*grid, 384)
    assert np.isfinite(tokens.patches).all()


@pytest.mark.parametrize("aspect", [1, 4 / 3, 3 / 2, 16 / 9, 3, 10])
def test_grid_keeps_the_proportions_and_the_cost(aspect):
    rows, cols = patch_grid(900, round(900 * aspect), 320)
    assert rows * cols == pytest.approx(320, rel=0.07)
    assert cols / rows == pytest.approx(aspect, rel=0.12)
    assert patch_grid(round(900 * aspect), 900, 320) == (cols, rows)


def test_shrinking_is_antialiased():
    stripes = np.zeros((1000, 1000, 3), np.uint8)
    stripes[:, ::2] = 255
    assert resize_to_patches(stripes, 320, 14).std() < 5


def test_packed_patches_keep_their_direction(networks):
    patches = embed(networks["int8"], data.chelsea(), 60).patches
    packed = directions_in_bytes(patches.reshape(-1, 384))
    assert packed.dtype == np.int8
    assert cosines(unit_rows(packed), patches.reshape(-1, 384)).min() > 0.999
    assert not unit_rows(directions_in_bytes(np.zeros((2, 8), np.float32))).any()


def test_coarse_patches_keep_their_cosines_in_a_third_of_the_room(networks):
    patches = unit_rows(embed(networks["int8"], data.chelsea(), 60).patches.reshape(-1, 384))
    coarse = coarse_directions(patches, PATCH_STEP)
    assert np.abs(unit_rows(coarse) @ patches.T - 0.98 * patches @ patches.T).max() < 0.06
    assert entropy(np.unique(coarse, return_counts=True)[1], base=2) < 8 / 3


def test_a_segment_has_the_patches_that_it_covers():
    patches, halves = np.eye(4, dtype=np.int8), np.repeat([[0, 0, 0, 1]], 4, axis=0)
    expected = unit_rows(np.array([[2, 1, 2, 1], [0, 1, 0, 1]]))
    np.testing.assert_allclose(segment_vectors(patches, (2, 2), halves), expected, atol=1e-3)


def test_cached_weights_need_no_network(weights, monkeypatch):
    import huggingface_hub

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert DINOV2.locate() == weights
    assert weights.revision == DINOV2.default_revision


def test_no_weights_and_no_network(tmp_path):
    program = "from annotate_dask.features.dinov2.weights import DINOV2; DINOV2.locate()"
    # The port is ours and does not listen, so it refuses at once.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        result = subprocess.run(
            [sys.executable, "-c", program], env=os.environ | hub, capture_output=True, text=True
        )
    message = result.stderr.splitlines()[-1]
    assert "WeightsOutOfReach: facebook/dinov2-small" in message
    assert "--features classic" in message


def test_local_revision_follows_the_content(folder):
    before = DINOV2.locate(str(folder)).revision
    assert DINOV2.locate(str(folder), before).revision == before
    save_file({"other": np.ones(3, np.float32)}, folder / "model.safetensors")
    with pytest.raises(InputError, match=f"not {before}"):
        DINOV2.locate(str(folder), before)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "config.json: No such file"),
        ("model.safetensors", None, "model.safetensors: No such file"),
        ("config.json", "{", "not the configuration"),
        ("config.json", json.dumps(CONFIG | {"model_type": "vit"}), "only DINOv2"),
        ("config.json", json.dumps(CONFIG | {"use_swiglu_ffn": True}), "small, base and large"),
        ("config.json", json.dumps(CONFIG), "has no tensor"),
        ("model.safetensors", "cut short", "cannot be read"),
    ],
)
def test_bad_local_folder(folder, file, content, message):
    if content is None:
        (folder / file).unlink()
    else:
        (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        build_graph(DINOV2.locate(str(folder)), "int8")
