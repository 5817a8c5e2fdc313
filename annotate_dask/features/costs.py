"""What a backbone will cost in download, time and disk space, known without fetching its weights.

`benchmarks/dry_run_check.py` checks the figures of the default networks. Those of another network
are scaled by the size of its weights, and are rough, as are those of the `classic` features.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from annotate_dask.features import hub_download, registry
from annotate_dask.features.converted import is_converted
from annotate_dask.features.dinov2.weights import DINOV2
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.features.siglip2.weights import SIGLIP2, TOKENIZER
from annotate_dask.features.weights import CONFIG, TENSORS, Family, OtherArchitecture, as_folder

#: The work and the space that a picture takes whatever the backbones, for its preview and segments.
SHARED_BLOCKS, SHARED_BYTES = 1.8, 18_500
#: How many times as long a network takes in float32 or in PyTorch.
_WITHOUT_INT8 = 2.4
#: How long a measurement of the machine takes.
PROBE_SECONDS = 1.5
_USUAL_PYTHON_RATE = 5000


class Cost(NamedTuple):
    """The costs of one backbone.

    Attributes
    ----------
    blocks : the work of describing a picture, in the unit that `blocks_per_second` measures.
    picture_bytes : the space that a picture's descriptors take in the store.
    stored_bytes : the space that the backbone itself takes there.
    preparing_seconds : how long it takes to put it there, where `slowness` is 1.
    download_bytes : what remains to be downloaded, or None if that is not known.
    cache_bytes : the space that the converted weights will take in this machine's cache.
    """

    blocks: float
    picture_bytes: float
    stored_bytes: float
    preparing_seconds: float
    download_bytes: int | None = 0
    cache_bytes: float = 0


_USUAL = {
    "dinov2": Cost(8.7, 45_000, 19.6e6, 1.3, cache_bytes=23e6),
    "siglip2": Cost(16.0, 10_500, 361e6, 11.0, cache_bytes=385e6),
    "classic": Cost(5.5, 35_000, 0.5e6, 15.0),
}
_FAMILIES: dict[str, Family[Any]] = {"dinov2": DINOV2, "siglip2": SIGLIP2}
_DEFAULT_FILES = {
    "dinov2": {TENSORS: 88_249_960},
    "siglip2": {TENSORS: 1_500_800_904, TOKENIZER: 4_241_003},
}
#: The share of SigLIP's work that each value of `describing` leaves.
_LANGUAGE_SHARES = {"thorough": 1.0, "balanced": 0.64, "fast": 0.48}
#: The share of the time for preparing that remains if the weights have been converted before.
_IF_CONVERTED = 0.35


def cost_of(kind: str, settings: FeatureSettings) -> Cost:
    """Estimate the costs of the backbone of this kind that the settings name."""
    cost = _USUAL[kind]
    if registry.KINDS[kind].has_codebooks:
        return cost
    family, files, model = _FAMILIES[kind], _DEFAULT_FILES[kind], getattr(settings, f"{kind}_model")
    size, is_int8 = 1.0, getattr(settings, f"{kind}_precision") != "float32"
    download: int | None = None
    if model == family.default_model:
        revision = family.default_revision
        download = sum(
            n for file, n in files.items() if not hub_download.cached(model, file, revision)
        )
        if is_converted(revision):
            seconds = _IF_CONVERTED * cost.preparing_seconds
            cost = cost._replace(preparing_seconds=seconds, cache_bytes=0)
    elif folder := _local_folder(model):
        if n_bytes := sum(path.stat().st_size for path in folder.glob("*.safetensors")):
            size, download = n_bytes / files[TENSORS], 0
        try:
            family.read_config(folder / CONFIG)
        except OtherArchitecture:  # The store then holds its weights as they are.
            is_int8, cost = False, cost._replace(stored_bytes=files[TENSORS], cache_bytes=0)
    if kind == "dinov2":
        work = patches = settings.n_patches / FeatureSettings.model_validate({}).n_patches
    else:
        work, patches = _LANGUAGE_SHARES[settings.describing if is_int8 else "thorough"], 1
    return Cost(
        cost.blocks * work * size * (1 if is_int8 else _WITHOUT_INT8),
        cost.picture_bytes * patches * size**0.5,  # A network's size goes with its width squared.
        cost.stored_bytes * size,
        cost.preparing_seconds * size,
        download,
        cost.cache_bytes * size,
    )


def unknown_networks(features: str) -> list[str]:
    """List the networks in a value of `--features` that this machine has never heard of."""
    names = [features] if as_folder(features) else features.split("+")
    return [name for name in names if "/" in name and not _local_folder(name)]


def blocks_per_second(n_cores: int) -> float:
    """Measure how often this many cores together can run one block of a transformer.

    The block has random weights, and the sizes and the int8 products of the default networks.
    """
    from onnx import TensorProto
    from onnx.helper import make_tensor_value_info as declare

    from annotate_dask.features.onnx.graph import FUSED, Affine, Graph, Tensors
    from annotate_dask.features.onnx.session import open_session

    graph, random, width = Graph(Tensors(Path()), "int8", 0), np.random.default_rng(0), 768

    def linear(tokens: str, n_in: int, n_out: int) -> str:
        weight = (random.random((n_out, n_in), np.float32) - 0.5) / width**0.5
        return graph.linear(tokens, Affine(weight, weight[:, 0]))

    roles = [linear("tokens", width, width) for _ in "qkv"]
    attended = graph.node("MultiHeadAttention", *roles, num_heads=12, domain=FUSED)
    hidden = linear(linear(attended, width, width), width, 4 * width)
    output = linear(graph.node("FastGelu", hidden, domain=FUSED), 4 * width, width)
    ends = ([declare(name, TensorProto.FLOAT, None)] for name in ("tokens", output))
    session = open_session(graph.to_bytes(*ends))
    inputs = {"tokens": random.random((1, 196, width), np.float32)}

    with ThreadPoolExecutor(n_cores) as threads:
        return sum(threads.map(_rate, [lambda: session.run(None, inputs)] * n_cores))


def slowness() -> float:
    """Measure how many times as long Python takes here as where the costs were measured."""
    return _USUAL_PYTHON_RATE / _rate(lambda: sorted({str(n): n for n in range(2000)}))


def _rate(function: Callable[[], object]) -> float:
    """Count the calls that fit in a second. It is the clock's time, so other programs count too."""
    function()
    start, n_calls = time.perf_counter(), 0
    while not n_calls or time.perf_counter() - start < PROBE_SECONDS:
        function()
        n_calls += 1
    return n_calls / (time.perf_counter() - start)


def _local_folder(model: str) -> Path | None:
    config = None if as_folder(model) else hub_download.cached(model, CONFIG, None)
    return config.parent if config else as_folder(model)
