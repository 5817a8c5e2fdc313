"""SigLIP's two towers as ONNX graphs.

pictures  in   picture  uint8 (n, side, side, 3), RGB
          out           float32 (n, 1 + n_patches, width): the picture's, and then each patch's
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
from annotate_dask.features.siglip2.weights import Tower

#: A bound on how far GELU's output dips below zero.
_GELU_DIP = np.float32(0.2)


class _Tower(Graph):
    """The encoder layers of both towers. Between methods, tokens are (n, n_tokens, width)."""

    prefix: str

    def __init__(self, tensors: Tensors, tower: Tower, precision: Precision) -> None:
        super().__init__(tensors, precision, tower.layer_norm_epsilon)
        self.tower = tower
        self.positions = self.tensors.read(f"{self.prefix}.embeddings.position_embedding.weight")

    def encoder(self, tokens: str, last_norm: str) -> str:
        tokens = self.node("Add", tokens, self.positions[None])
        for index in range(self.tower.n_blocks):
            name = f"{self.prefix}.encoder.layers.{index}"
            roles = (self.affine(f"{name}.self_attn.{role}_proj") for role in "qkv")
            normalised = self.layer_norm(tokens, self.affine(f"{name}.layer_norm1"))
            attended = self.attention(*self.linears(normalised, *roles))
            (update,) = self.linears(attended, self.affine(f"{name}.self_attn.out_proj"))
            tokens = self.with_mlp(self.node("Add", tokens, update), name, "layer_norm2")
        return self.layer_norm(tokens, self.affine(f"{self.prefix}.{last_norm}"))

    def attention(self, *projections: Any) -> str:
        return self.node(
            "MultiHeadAttention", *projections, num_heads=self.tower.n_heads, domain=FUSED
        )

    def with_mlp(self, tokens: str, name: str, norm: str) -> str:
        normalised = self.layer_norm(tokens, self.affine(f"{name}.{norm}"))
        (hidden,) = self.linears(normalised, self.affine(f"{name}.mlp.fc1"))
        hidden = self.node("FastGelu", hidden, domain=FUSED)
        (update,) = self.linears(hidden, self.affine(f"{name}.mlp.fc2"), after_gelu=True)
        return self.node("Add", tokens, update)

    def linears(self, tokens: str, *layers: Affine, after_gelu: bool = False) -> list[str]:
        """Add linear `layers` that all read `tokens`, and return their outputs.

        In int8, each token is first divided by its own largest value, because a few tokens are far
        larger than the rest.
        """
        if self.precision == "float32":
            return [self.linear(tokens, layer) for layer in layers]
        sizes = self.node(
            "ReduceMax", tokens if after_gelu else self.node("Abs", tokens), axes=[-1]
        )
        sizes = self.node("Add", sizes, _GELU_DIP if after_gelu else np.float32(1e-6))
        levelled = self.node("Div", tokens, sizes)
        products = (self.linear(levelled, Affine(weight, 0 * bias)) for weight, bias in layers)
        return [
            self.node("Add", self.node("Mul", product, sizes), layer.bias)
            for product, layer in zip(products, layers, strict=True)
        ]


class PictureTower(_Tower):
    """Builds the ONNX graph of SigLIP's vision transformer."""

    prefix = "vision_model"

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
        tokens = self.node("Reshape", grid, [0, -1, self.tower.width])
        vectors = self.head(self.encoder(tokens, "post_layernorm"), "vision_model.head")
        return self.to_bytes(
            [declare("picture", TensorProto.UINT8, ["n", self.side, self.side, 3])],
            [declare(vectors, TensorProto.FLOAT, ["n", None, None])],
        )

    def head(self, tokens: str, name: str) -> str:
        """Add the attention-pooling head, which gives the picture's vector and then each patch's.

        Each patch's value passes through the same layers as the pooled value, so that it too can be
        compared with texts.
        """
        joint = (
            self.tensors.read(f"{name}.attention.in_proj_{part}") for part in ("weight", "bias")
        )
        query, *others = map(Affine, *(np.split(part, 3) for part in joint))
        keys, values = self.linears(tokens, *others)
        probe = self.tensors.read(f"{name}.probe") @ query.weight.T + query.bias
        pooled = self.attention(self.for_each(probe, like=tokens), keys, values)
        both = self.node("Concat", pooled, values, axis=1)
        (projected,) = self.linears(both, self.affine(f"{name}.attention.out_proj"))
        return self.with_mlp(projected, name, "layernorm")


class TextTower(_Tower):
    """Builds the ONNX graph of SigLIP's text transformer, without its table of token embeddings."""

    prefix = "text_model"

    def model(self) -> bytes:
        last = self.node(
            "Slice", self.encoder("tokens", "final_layer_norm"), [-1], [2**31 - 1], [1]
        )
        (vector,) = self.linears(last, self.affine("text_model.head"))
        return self.to_bytes(
            [declare("tokens", TensorProto.FLOAT, list(self.positions.shape))],
            [declare(self.node("Squeeze", vector, [0]), TensorProto.FLOAT, [1, None])],
        )
