"""Merging tokens within an ONNX graph, and the setting `describing` that chooses how much."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from onnx.helper import make_tensor_value_info as declare
from safetensors.numpy import load_file, save_file
from skimage import data

import tiny_networks
from annotate_dask.features.dinov2.picture_encoder import Dinov2Features
from annotate_dask.features.onnx.graph import Graph
from annotate_dask.features.onnx.session import open_session
from annotate_dask.features.onnx.token_merging import TokenMerger
from annotate_dask.features.siglip2.picture_encoder import Siglip2Features
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.settings import Settings


def merge(tokens, *n_kept):
    """The merged tokens, their sizes, and the token of each patch."""
    graph, merged = Graph(None, "int8", 0), "tokens"
    merger = TokenMerger(graph, len(tokens))
    for n in n_kept:
        merged = merger.merge(merged, n)
    outputs = [declare(name, TensorProto.FLOAT, None) for name in (merged, merger.log_sizes)]
    outputs.append(declare(merger.token_of_patch, TensorProto.INT64, None))
    session = open_session(graph.to_bytes([declare("tokens", TensorProto.FLOAT, None)], outputs))
    (merged,), (log_sizes,), owners = session.run(None, {"tokens": np.float32([tokens])})
    return merged, np.exp(log_sizes), owners


@pytest.mark.parametrize("n_kept", [(4,), (12, 7, 4)])
def test_clusters_become_their_means_and_a_lone_token_stays(n_kept):
    random = np.random.default_rng(0)
    kinds = random.permutation(np.repeat(range(4), [10, 6, 3, 1]))
    tokens = 10 * np.eye(4)[kinds] + random.normal(0, 0.05, (20, 4))
    merged, sizes, owners = merge(tokens, *n_kept)
    means = np.array([tokens[kinds == kind].mean(axis=0) for kind in range(4)])
    assert_allclose(merged[owners], means[kinds], atol=0.01)
    assert_allclose(sizes[owners], np.bincount(kinds)[kinds], rtol=1e-5)


def test_equal_tokens_leave_no_group_empty():
    merged, sizes, _ = merge(np.ones((9, 3)), 4)
    assert_allclose(merged, 1, rtol=1e-5)
    assert sizes.sum() == pytest.approx(9)


@pytest.mark.parametrize("describing", ["balanced", "fast"])
def test_merging_only_equal_patches_changes_nothing(tmp_path, describing):
    """This holds only if a merged token counts in attention for all of its patches."""
    settings = tiny_networks.write(tmp_path, siglip2=tiny_networks.Sizes(depth=12, side=14))
    tensors = load_file(file := tmp_path / "siglip2/model.safetensors")
    tensors["vision_model.embeddings.position_embedding.weight"] *= 0
    save_file(tensors, file)
    random = np.random.default_rng(0)
    colours = random.integers(0, 256, (20, 3), np.uint8)
    kinds = np.where(random.random((14, 14)) < 0.7, 0, random.integers(0, 20, (14, 14)))
    picture = colours[kinds.repeat(8, axis=0).repeat(8, axis=1)]
    found, expected = (
        Siglip2Features.prepare(None, Settings(**settings, **own)).embed([picture])[0]
        for own in ({"describing": describing}, {"siglip2_precision": "float32"})
    )
    for ours, exact in zip(found, expected, strict=True):
        assert (unit_rows(ours) * unit_rows(exact)).sum(axis=-1).min() > 0.99


def test_the_fast_setting_has_fewer_patches(tiny):
    settings = Settings(**tiny | {"dinov2_patches": 100}, describing="fast")
    (tokens,) = Dinov2Features.prepare(None, settings).embed([data.astronaut()])
    assert tokens.patches.shape[:2] == (6, 6)


def test_only_the_thorough_setting_segments_at_full_size(tiny):
    picture = np.zeros((213, 319, 3), np.uint8)
    picture[:, 101:], picture[151:] = 255, (255, 0, 0)
    thorough, balanced = (
        Dinov2Features.prepare(None, Settings(**tiny, describing=own)).segment(picture).segment_map
        for own in ("thorough", "balanced")
    )
    assert balanced.shape == thorough.shape == (213, 319)
    assert_array_equal(balanced[:-1:2, :-1:2], balanced[1::2, 1::2])
    inside = [50, 50, 200], [200, 50, 150]
    assert len(set(balanced[inside])) == 3
    assert not np.array_equal(thorough[:-1:2, :-1:2], thorough[1::2, 1::2])
