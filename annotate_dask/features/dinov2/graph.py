"""DINOv2 as an ONNX graph.

in   picture       uint8 (n, 14 * rows, 14 * cols, 3), RGB
out  class_tokens  float32 (n, 4, width), of the last four blocks
     patches       float32 (n, rows * cols, width), of the last block
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from annotate_dask.features.dinov2.weights import PATCH_SIDE, Architecture
from annotate_dask.features.onnx.graph import FUSED, Affine, Graph, Tensors
from annotate_dask.features.onnx.session import Precision
from annotate_dask.features.weights import Weights

N_CLASS_TOKENS = 4
PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
PIXEL_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)


def build_graph(weights: Weights[Architecture], precision: Precision) -> bytes:
    """Build DINOv2 as a self-contained ONNX model, for pictures of any number of patches."""
    return _Dinov2(weights.architecture, Tensors(weights.tensors_file), precision).model()


class _Dinov2(Graph):
    """The vision transformer. Between methods, tokens have the shape (n, 1 + n_patches, width)."""

    def __init__(self, architecture: Architecture, tensors: Tensors, precision: Precision) -> None:
        super().__init__(tensors, precision, architecture.layer_norm_epsilon)
        self.architecture = architecture

    def model(self) -> bytes:
        tokens = self.embeddings("picture")
        class_tokens = []
        for index in range(self.architecture.n_blocks):
            tokens = self.block(tokens, f"encoder.layer.{index}")
            if index >= self.architecture.n_blocks - N_CLASS_TOKENS:
                class_tokens.append(self.node("Gather", tokens, [0], axis=1))
        patches = self.node("Slice", tokens, [1], [2**31 - 1], [1])
        final = self.affine("layernorm")
        self.layer_norm(self.node("Concat", *class_tokens, axis=1), final, output="class_tokens")
        self.layer_norm(patches, final, output="patches")

        declare, width = helper.make_tensor_value_info, self.architecture.width
        inputs = [declare("picture", TensorProto.UINT8, ["n", "height", "width", 3])]
        outputs = [
            declare("class_tokens", TensorProto.FLOAT, ["n", len(class_tokens), width]),
            declare("patches", TensorProto.FLOAT, ["n", "n_patches", width]),
        ]
        return self.to_bytes(inputs, outputs)

    def embeddings(self, picture: str) -> str:
        planes = self.node("Transpose", picture, perm=[0, 3, 1, 2])
        planes = self.node("Cast", planes, to=TensorProto.FLOAT)
        planes = self.node("Sub", planes, PIXEL_MEAN.reshape(1, 3, 1, 1))
        kernel, bias = self.affine("embeddings.patch_embeddings.projection")
        kernel = kernel / PIXEL_DEVIATION.reshape(1, 3, 1, 1)
        grid = self.node("Conv", planes, kernel, bias, strides=[PATCH_SIDE, PATCH_SIDE])
        grid = self.node("Transpose", grid, perm=[0, 2, 3, 1])

        positions = self.tensors.read("embeddings.position_embeddings")
        grid = self.node("Add", grid, self.interpolate(positions[0, 1:], like=grid))
        patches = self.node("Reshape", grid, [0, -1, self.architecture.width])
        class_token = self.tensors.read("embeddings.cls_token") + positions[:, :1]
        return self.node("Concat", self.for_each(class_token, like=patches), patches, axis=1)

    def interpolate(self, positions: NDArray[np.float32], like: str) -> str:
        """Resize the square grid of position embeddings to (rows, cols, width), bicubically.

        ONNX's Resize operator would take a sixth of the network's time. It is linear and separable,
        so an identity matrix is resized instead, and the embeddings are multiplied by the result.
        """
        side = math.isqrt(len(positions))
        identity = np.eye(side, dtype=np.float32)[None, None]

        def resampler(axis: int) -> str:
            length = self.node("Shape", like, start=axis, end=axis + 1)
            sizes = self.node("Concat", [1, 1], length, [side], axis=0)
            return self.node("Resize", identity, "", "", sizes, mode="cubic")

        rows = self.node("MatMul", resampler(1), positions.reshape(side, -1))
        rows = self.node("Reshape", rows, [-1, side, self.architecture.width])
        return self.node("MatMul", resampler(2), rows)

    def block(self, tokens: str, name: str) -> str:
        names = [f"{name}.attention.attention.{role}" for role in ("query", "key", "value")]
        projections = self.normalised_linear(tokens, f"{name}.norm1", *names)
        attended = self.node(
            "MultiHeadAttention", *projections, num_heads=self.architecture.n_heads, domain=FUSED
        )
        tokens = self.residual(
            tokens, attended, f"{name}.attention.output.dense", f"{name}.layer_scale1"
        )
        (hidden,) = self.normalised_linear(tokens, f"{name}.norm2", f"{name}.mlp.fc1")
        # The tanh form of GELU is quicker, and its error is far below that of rounding to int8.
        hidden = self.node("FastGelu" if self.precision == "int8" else "Gelu", hidden, domain=FUSED)
        return self.residual(tokens, hidden, f"{name}.mlp.fc2", f"{name}.layer_scale2")

    def normalised_linear(self, tokens: str, norm: str, *layers: str) -> list[str]:
        """Add a layer norm and the linear `layers` that read it, and return their outputs."""
        gain, shift = self.affine(norm)
        # A few channels have large gains, which would use up the int8 range of either factor.
        # Activations and weights each take the square root (SmoothQuant: Xiao et al., 2023).
        share: NDArray[np.float32] = np.sqrt(np.maximum(np.abs(gain), 1e-6))
        tokens = self.layer_norm(tokens, Affine(gain / share, np.zeros_like(shift)))
        return [
            self.linear(tokens, Affine(weight * share, bias + weight @ shift))
            for weight, bias in map(self.affine, layers)
        ]

    def residual(self, tokens: str, branch: str, layer: str, layer_scale: str) -> str:
        """Add a branch's last linear layer to the tokens, with its layer scale folded in."""
        weight, bias = self.affine(layer)
        scale = self.tensors.read(f"{layer_scale}.lambda1")
        update = self.linear(branch, Affine(weight * scale[:, None], bias * scale))
        return self.node("Add", tokens, update)
