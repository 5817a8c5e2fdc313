"""Writing SigLIP's text encoder into a store, so that searching the store needs no download."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.features.converted import converted
from annotate_dask.features.onnx.graph import Tensors
from annotate_dask.features.siglip2.graphs import TextTower
from annotate_dask.features.siglip2.text_encoder import Siglip2TextEncoder
from annotate_dask.features.siglip2.weights import TOKENIZER, Architecture
from annotate_dask.features.text_encoder import USUAL_TEXTS
from annotate_dask.features.weights import Weights
from annotate_dask.numerics.arrays import Float32s, directions_in_bytes
from annotate_storage.records import Record

TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
TOKENS_AT_ONCE = 8192


def write_text_tower(record: Record, weights: Weights[Architecture]) -> None:
    """Store the text tower's graph, token embeddings and tokenizer, unless they are there.

    The large table of token embeddings stays outside the graph, so that it can be read by row.
    """
    if record.is_complete():
        return
    tensors = Tensors(weights.tensors_file)
    n_tokens, width = tensors.shape(TOKEN_TABLE)

    def write(
        name: str, convert: Callable[[], Any], dtype: type, shape: tuple[int, ...] = (-1,)
    ) -> None:
        array = converted(convert, weights.revision, "texts", name, dtype=dtype).reshape(shape)
        record.write_array(name, array, quick=True)

    def by_token(function: Callable[[Float32s], NDArray[Any]]) -> NDArray[Any]:
        starts = range(0, n_tokens, TOKENS_AT_ONCE)
        parts = (slice(start, min(start + TOKENS_AT_ONCE, n_tokens)) for start in starts)
        return np.concatenate([function(tensors.read(TOKEN_TABLE, rows)) for rows in parts])

    write("graph", lambda: TextTower(tensors, weights.architecture.text, "int8").model(), np.uint8)
    write("tokens", lambda: by_token(directions_in_bytes), np.int8, (n_tokens, width))
    write("steps", lambda: by_token(lambda rows: np.abs(rows).max(axis=1) / 127), np.float32)
    record.write_array("tokenizer", np.fromfile(weights.folder / TOKENIZER, np.uint8), quick=True)
    encoder = cache(lambda: Siglip2TextEncoder(record))
    write("usual", lambda: encoder().plain_vectors(USUAL_TEXTS).mean(axis=0), np.float32)
    write("nonsense", lambda: encoder().encode_nonsense(), np.float32)
    record.complete({"arrays": ["graph", "tokens", "steps", "tokenizer", "usual", "nonsense"]})
