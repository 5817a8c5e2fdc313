"""SigLIP's two towers as ONNX graphs.

pictures  in   picture  uint8 (1, side, side, 3), RGB
          out           float32 (1, 1 + n_patches, width): the picture's, and then each patch's
texts     in   tokens   float32 (length, width), the rows of the token table
          out           float32 (1, width)
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import TensorProto
from onnx.helper import make_tensor_value_info as declare

from annotate_dask.features.onnx.graph import FUSED, Affine, Graph, Tensors
from annotate_dask.features.onnx.session import Precision
from annotate_dask.features.onnx.token_merging import TokenMerger
from annotate_dask.features.settings import Describing
from annotate_dask.features.siglip2.weights import Tower

#: A bound on how far GELU's output dips below zero.
_GELU_DIP = np.float32(0.2)
#: For each value of the setting `describing`, the share of a picture's tokens that is kept from
#: each share of the tower's depth on. Merging earlier saves more time, but loses much more.
KEPT_TOKENS: dict[Describing, dict[float, float]] = {
    "thorough": {},
    "balanced": {3 / 12: 150 / 196, 6 / 12: 102 / 196, 8 / 12: 72 / 196},
    "fast": {1 / 12: 144 / 196, 3 / 12: 102 / 196, 6 / 12: 60 / 196, 8 / 12: 42 / 196},
}
#: A tower with fewer patches has none to spare.
_FEWEST_PATCHES_TO_MERGE = 196


class _Tower(Graph):
    """The encoder layers of both towers. Between methods, tokens are (1, n_tokens, width)."""

    prefix: str
    #: Whether all int8 layers scale each token by itself. If not, only those that most need it do.
    scales_every_layer = True

    def __init__(self, tensors: Tensors, tower: Tower, precision: Precision) -> None:
        super().__init__(tensors, precision, tower.layer_norm_epsilon)
        self.tower = tower
        self.positions = self.tensors.read(f"{self.prefix}.embeddings.position_embedding.weight")

    def block_names(self) -> list[str]:
        return [f"{self.prefix}.encoder.layers.{index}" for index in range(self.tower.n_blocks)]

    def with_attention(self, tokens: str, name: str, log_sizes: str | None = None) -> str:
        roles = (self.affine(f"{name}.self_attn.{role}_proj") for role in "qkv")
        joint = Affine(*map(np.concatenate, zip(*roles, strict=True)))
        normalised = self.layer_norm(tokens, self.affine(f"{name}.layer_norm1"))
        queries, keys, values = self.heads(self.block_linear(normalised, joint), 3)
        attended = self.attention(queries, keys, values, log_sizes)
        update = self.block_linear(attended, self.affine(f"{name}.self_attn.out_proj"))
        return self.node("Add", tokens, update)

    def heads(self, joint: str, n_roles: int) -> list[str]:
        """Split projections that lie side by side into arrays (1, n_heads, n_tokens, depth)."""
        shape = [-1, n_roles, self.tower.n_heads, self.tower.width // self.tower.n_heads]
        by_role = self.node("Transpose", self.node("Reshape", joint, shape), perm=[1, 2, 0, 3])
        return self.node_with_outputs("Split", by_role, n_outputs=n_roles)

    def attention(self, queries: Any, keys: str, values: str, log_sizes: str | None) -> str:
        """Add attention, in which a merged token counts for all the patches that it stands for."""
        scale = (self.tower.width // self.tower.n_heads) ** -0.5
        scores = self.node("FusedMatMul", queries, keys, transB=1, alpha=scale, domain=FUSED)
        if log_sizes:
            scores = self.node("Add", scores, log_sizes)
        mixed = self.node("MatMul", self.node("Softmax", scores), values)
        mixed = self.node("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.node("Reshape", mixed, [1, -1, self.tower.width])

    def with_mlp(self, tokens: str, name: str, norm: str) -> str:
        normalised = self.layer_norm(tokens, self.affine(f"{name}.{norm}"))
        hidden = self.block_linear(normalised, self.affine(f"{name}.mlp.fc1"))
        hidden = self.node("FastGelu", hidden, domain=FUSED)
        update = self.scaled_linear(hidden, self.affine(f"{name}.mlp.fc2"), after_gelu=True)
        # ONNX Runtime would fuse an Add with the next layer norm, into a far slower operator.
        return self.node("Sum", tokens, update)

    def block_linear(self, tokens: str, layer: Affine) -> str:
        return (self.scaled_linear if self.scales_every_layer else self.linear)(tokens, layer)

    def scaled_linear(self, tokens: str, layer: Affine, *, after_gelu: bool = False) -> str:
        """Add a linear layer that, in int8, first divides each token by its own largest value.

        A few tokens are far larger than the rest, and would otherwise use up the range.
        """
        if self.precision == "float32":
            return self.linear(tokens, layer)
        sizes = self.node(
            "ReduceMax", tokens if after_gelu else self.node("Abs", tokens), axes=[-1]
        )
        sizes = self.node("Add", sizes, _GELU_DIP if after_gelu else np.float32(1e-6))
        product = self.linear(self.node("Div", tokens, sizes), Affine(layer.weight, 0 * layer.bias))
        return self.node("Add", self.node("Mul", product, sizes), layer.bias)


class PictureTower(_Tower):
    """Builds the ONNX graph of SigLIP's vision transformer."""

    prefix = "vision_model"

    def __init__(
        self, tensors: Tensors, tower: Tower, precision: Precision, describing: Describing
    ) -> None:
        super().__init__(tensors, tower, precision)
        n_patches = len(self.positions)
        may_merge = precision == "int8" and n_patches >= _FEWEST_PATCHES_TO_MERGE
        #: The number of tokens that are kept in some of the blocks, by their index.
        self.n_kept = {
            round(depth * tower.n_blocks): round(share * n_patches)
            for depth, share in KEPT_TOKENS[describing if may_merge else "thorough"].items()
        }
        # Beside the error of merging, that of the cheaper layers hardly counts.
        self.scales_every_layer = not self.n_kept

    @property
    def side(self) -> int:
        """The side in pixels of the square pictures that the tower takes."""
        patch = self.tensors.read("vision_model.embeddings.patch_embedding.weight").shape[-1]
        return math.isqrt(len(self.positions)) * patch

    def model(self) -> bytes:
        planes = self.node(
            "Cast", self.node("Transpose", "picture", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT
        )
        planes = self.node("Sub", planes, np.full((1, 1, 1, 1), 127.5, np.float32))
        kernel, bias = self.affine("vision_model.embeddings.patch_embedding")
        grid = self.node("Conv", planes, kernel / 127.5, bias, strides=list(kernel.shape[2:]))
        grid = self.node("Transpose", grid, perm=[0, 2, 3, 1])
        tokens = self.node("Reshape", grid, [1, -1, self.tower.width])
        tokens = self.node("Add", tokens, self.positions[None])

        merger = TokenMerger(self, len(self.positions))
        for index, name in enumerate(self.block_names()):
            tokens = self.with_attention(tokens, name, merger.log_sizes)
            if index in self.n_kept:
                tokens = merger.merge(tokens, self.n_kept[index])
            tokens = self.with_mlp(tokens, name, "layer_norm2")
        tokens = self.layer_norm(tokens, self.affine("vision_model.post_layernorm"))
        vectors = self.head(tokens, "vision_model.head", merger.log_sizes)
        rows = self.node("Concat", [0], self.node("Add", merger.token_of_patch, 1), axis=0)
        vectors = self.node("Gather", vectors, rows, axis=1)
        return self.to_bytes(
            [declare("picture", TensorProto.UINT8, [1, self.side, self.side, 3])],
            [declare(vectors, TensorProto.FLOAT, [1, None, None])],
        )

    def head(self, tokens: str, name: str, log_sizes: str | None) -> str:
        """Add the attention-pooling head, which gives the picture's vector and then each token's.

        Each token's value passes through the same layers as the pooled value, so that it too can be
        compared with texts.
        """
        joint = (
            self.tensors.read(f"{name}.attention.in_proj_{part}") for part in ("weight", "bias")
        )
        query, key, value = map(Affine, *(np.split(part, 3) for part in joint))
        probe = self.tensors.read(f"{name}.probe") @ query.weight.T + query.bias
        probe = probe.reshape(1, self.tower.n_heads, 1, -1)
        keys, values = self.scaled_linear(tokens, key), self.scaled_linear(tokens, value)
        (head_keys,), (head_values,) = self.heads(keys, 1), self.heads(values, 1)
        pooled = self.attention(probe, head_keys, head_values, log_sizes)
        both = self.node("Concat", pooled, values, axis=1)
        projected = self.scaled_linear(both, self.affine(f"{name}.attention.out_proj"))
        return self.with_mlp(projected, name, "layernorm")


class TextTower(_Tower):
    """Builds the ONNX graph of SigLIP's text transformer, without its table of token embeddings."""

    prefix = "text_model"

    def model(self) -> bytes:
        tokens = self.node("Add", "tokens", self.positions[None])
        for name in self.block_names():
            tokens = self.with_mlp(self.with_attention(tokens, name), name, "layer_norm2")
        last = self.node("Slice", tokens, [-1], [2**31 - 1], [1])
        last = self.layer_norm(last, self.affine("text_model.final_layer_norm"))
        vector = self.scaled_linear(last, self.affine("text_model.head"))
        return self.to_bytes(
            [declare("tokens", TensorProto.FLOAT, list(self.positions.shape))],
            [declare(self.node("Squeeze", vector, [0]), TensorProto.FLOAT, [1, None])],
        )
