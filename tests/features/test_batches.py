"""What a GPU is given: run on the processor, and with CUDA where there is some."""

import numpy as np
import pytest

from annotate_dask.features.onnx.graph import in_float32
from annotate_dask.features.onnx.runner import Runner
from annotate_dask.features.onnx.session import has_cuda
from annotate_dask.features.registry import feature_set
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.settings import Settings

SHAPES = {"dinov2": [(28, 42), (42, 28), (28, 42), (14, 1400)], "siglip2": [(56, 56)] * 3}


@pytest.fixture(params=SHAPES)
def kind(request):
    return request.param


@pytest.fixture
def pictures(kind):
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=(*shape, 3), dtype=np.uint8) for shape in SHAPES[kind]]


def graph_of(kind, tiny, precision):
    settings = Settings(**tiny, dinov2_precision=precision, siglip2_precision=precision)
    return feature_set(kind).prepare(Sharded([]), settings).graph.tobytes()


def least_cosine(first, second):
    return np.vecdot(unit_rows(first), unit_rows(second)).min()


def test_a_stored_int8_graph_takes_batches_in_float32(kind, tiny, pictures):
    graph = graph_of(kind, tiny, "int8")
    runner = Runner(in_float32(graph), cuda=False)
    alone = runner.run(pictures)
    runner.takes_batches = True
    stored = Runner(graph, cuda=False).run(pictures)
    for outputs in zip(runner.run(pictures), alone, stored, strict=True):
        for batched, single, rounded in zip(*outputs, strict=True):
            np.testing.assert_allclose(batched, single, atol=1e-4)
            assert least_cosine(batched, rounded) > 0.99
            assert not np.allclose(batched, rounded, atol=1e-4)


@pytest.mark.skipif(not has_cuda(), reason="needs onnxruntime-gpu and a GPU")
@pytest.mark.parametrize(("precision", "least"), [("float32", 0.9999), ("int8", 0.99)])
def test_cuda_agrees_with_the_processor_and_with_itself(kind, tiny, pictures, precision, least):
    graph = graph_of(kind, tiny, precision)
    gpu, core = Runner(graph), Runner(graph, cuda=False)
    assert gpu.is_on_cuda
    for outputs in zip(gpu.run(pictures), gpu.run(pictures), core.run(pictures), strict=True):
        for first, second, expected in zip(*outputs, strict=True):
            np.testing.assert_array_equal(first, second)
            assert least_cosine(first, expected) > least
