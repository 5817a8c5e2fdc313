"""Writing SigLIP's text encoder into a store, so that searching the store needs no download."""

from __future__ import annotations

import numpy as np

from annotate_dask.features.onnx.graph import Tensors
from annotate_dask.features.siglip2.graphs import TextTower
from annotate_dask.features.siglip2.text_encoder import Siglip2TextEncoder
from annotate_dask.features.siglip2.weights import TOKENIZER, Architecture
from annotate_dask.features.text_encoder import USUAL_TEXTS
from annotate_dask.features.weights import Weights
from annotate_dask.numerics.arrays import directions_in_bytes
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
    graph = TextTower(tensors, weights.architecture.text, "int8").model()
    record.write_array("graph", np.frombuffer(graph, np.uint8), quick=True)
    del graph  # Free its memory for the table of tokens.
    _write_tokens(record, tensors)
    record.write_array("tokenizer", np.fromfile(weights.folder / TOKENIZER, np.uint8), quick=True)
    encoder = Siglip2TextEncoder(record)
    record.write_array("usual", encoder.plain_vectors(USUAL_TEXTS).mean(axis=0))
    record.write_array("nonsense", encoder.encode_nonsense())
    record.complete({"arrays": ["graph", "tokens", "steps", "tokenizer", "usual", "nonsense"]})


def _write_tokens(record: Record, tensors: Tensors) -> None:
    shape = tensors.shape(TOKEN_TABLE)
    tokens, steps = np.empty(shape, np.int8), np.empty(shape[0], np.float32)
    for start in range(0, len(tokens), TOKENS_AT_ONCE):
        rows = slice(start, min(start + TOKENS_AT_ONCE, len(tokens)))
        part = tensors.read(TOKEN_TABLE, rows)
        tokens[rows], steps[rows] = directions_in_bytes(part), np.abs(part).max(axis=1) / 127
    record.write_array("tokens", tokens, quick=True)
    record.write_array("steps", steps, quick=True)
