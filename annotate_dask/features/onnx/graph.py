"""Writing a transformer as an ONNX graph, straight from its safetensors file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper
from safetensors import SafetensorError, safe_open

from annotate_dask.errors import InputError
from annotate_dask.features.onnx.session import Precision
from annotate_dask.numerics.arrays import Float32s

#: The domain of ONNX Runtime's fused operators.
FUSED = "com.microsoft"
# The largest quantised weight.
# Without VNNI, x86 adds pairs of uint8 × int8 products in 16 bits, and 2 × 255 × 64 just fits.
_WEIGHT_LIMIT = 64


class Affine(NamedTuple):
    """The weight and bias of one layer, in PyTorch's layout."""

    weight: Float32s
    bias: Float32s


@dataclass(frozen=True)
class Tensors:
    """A reader of the tensors in a safetensors file.

    The file is mapped anew for each read, because an open mapping keeps all that was read in
    memory.
    """

    path: Path

    def shape(self, name: str) -> list[int]:
        with self._slice(name) as tensor:
            return list(tensor.get_shape())

    def read(self, name: str, rows: slice = slice(None)) -> Float32s:
        with self._slice(name) as tensor:
            return np.asarray(tensor[rows], np.float32)

    @contextmanager
    def _slice(self, name: str) -> Iterator[Any]:
        try:
            with safe_open(self.path, "np") as file:
                if name not in file.keys():  # noqa: SIM118
                    raise InputError(f"{self.path}: has no tensor {name!r}")
                yield file.get_slice(name)
        except (SafetensorError, TypeError) as error:
            raise InputError(f"{self.path}: cannot be read ({error})") from error


class Graph:
    """A builder of ONNX graphs, with the layers that transformers share.

    Methods add nodes, and take and return the names of values in the graph. An array that is passed
    in place of a name becomes a constant.
    """

    def __init__(self, tensors: Tensors, precision: Precision, epsilon: float) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self.tensors, self.precision, self.epsilon = tensors, precision, epsilon

    def to_bytes(
        self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> bytes:
        """Serialise the nodes so far as an ONNX model with these inputs and outputs."""
        graph = helper.make_graph(self.nodes, type(self).__name__, inputs, outputs)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        model = helper.make_model(graph, ir_version=8, opset_imports=opsets)
        # The constants are added last, because each of the helpers above would copy them.
        model.graph.initializer.extend(self.constants)
        return model.SerializeToString()

    def node(self, operator: str, *inputs: ArrayLike, output: str = "", **attributes: Any) -> str:
        """Add a node for an ONNX operator, and return the name of its output."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def node_with_outputs(self, operator: str, *inputs: ArrayLike, n_outputs: int) -> list[str]:
        """Add a node for an ONNX operator that has several outputs, and return their names."""
        first = self.node(operator, *inputs)
        self.nodes[-1].output.extend(f"{first}_{index}" for index in range(1, n_outputs))
        return list(self.nodes[-1].output)

    def constant(self, value: ArrayLike) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def linear(self, tokens: str, layer: Affine) -> str:
        """Add a linear layer. In int8, the weights of each output channel get their own scale."""
        if self.precision == "float32":
            return self.node("Add", self.node("MatMul", tokens, layer.weight.T), layer.bias)
        steps = np.maximum(np.abs(layer.weight).max(axis=1), 1e-20) / _WEIGHT_LIMIT
        levels = np.rint(layer.weight / steps[:, None]).astype(np.int8).T
        return self.node(
            "DynamicQuantizeMatMul", tokens, levels, steps, "", layer.bias, domain=FUSED
        )

    def for_each(self, token: Float32s, *, like: str) -> str:
        """Repeat a token of shape (1, 1, width) for each picture in the batch `like`."""
        shape = self.node("Concat", self.node("Shape", like, end=1), [1, 1], axis=0)
        return self.node("Expand", token, shape)

    def layer_norm(self, tokens: str, layer: Affine, output: str = "") -> str:
        return self.node("LayerNormalization", tokens, *layer, epsilon=self.epsilon, output=output)

    def affine(self, name: str) -> Affine:
        """Read the weight and bias of the layer called `name` from the safetensors file."""
        return Affine(self.tensors.read(f"{name}.weight"), self.tensors.read(f"{name}.bias"))
