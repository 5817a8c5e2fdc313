"""Merging a transformer's similar tokens as it runs, so that plain areas cost less to describe.

The idea is that of Bolya et al., "Token Merging: Your ViT But Faster" (ICLR 2023). They compare
tokens by the cosine of their keys. We use the distance between the tokens themselves, which keeps
SigLIP's output far closer to the unmerged one: a few very long tokens carry much of what it knows
of the picture, and by distance they are never merged with others.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from annotate_dask.features.onnx.graph import FUSED, Graph


class TokenMerger:
    """Adds the steps that merge tokens to a graph, and tracks which patches each token stands for.

    Attributes
    ----------
    token_of_patch : an array (n_patches,) with each patch's present token, or its name.
    log_sizes : the name of an array (1, n_tokens) with the logarithm of each token's number of
        patches, to be added to the scores of attention. It is None before the first merge.
    """

    def __init__(self, graph: Graph, n_patches: int) -> None:
        self._graph, self._n_tokens = graph, n_patches
        self._sizes: ArrayLike = np.ones((1, n_patches), np.float32)
        self.token_of_patch: ArrayLike = np.arange(n_patches)
        self.log_sizes: str | None = None

    def merge(self, tokens: str, n_kept: int) -> str:
        """Reduce tokens (1, n_tokens, width) to `n_kept`, each the mean of a group of them."""
        node = self._graph.node
        groups = self._groups(node("Squeeze", tokens, [0]), n_kept)
        members = node(
            "Cast", node("Equal", np.arange(n_kept)[:, None], groups), to=TensorProto.FLOAT
        )
        weights = node("Mul", members, self._sizes)
        sizes = node("ReduceSum", weights, [1])
        self._n_tokens, self._sizes = n_kept, node("Transpose", sizes)
        self.token_of_patch = node("Gather", groups, self.token_of_patch)
        self.log_sizes = node("Log", self._sizes)
        shares = node("Div", weights, sizes)
        means = node("MatMul", shares, tokens)
        # A mean is shorter than its tokens, and later blocks would change it by too large a share.
        wanted = node("MatMul", shares, self._lengths(tokens))
        return node("Mul", means, node("Div", wanted, self._lengths(means)))

    def _lengths(self, tokens: str) -> str:
        # ReduceL2 would take several times as long.
        return self._graph.node("Sqrt", self._graph.node("ReduceSumSquare", tokens, axes=[-1]))

    def _groups(self, tokens: str, n_kept: int) -> str:
        """Number the group of each of the tokens (n_tokens, width), from 0 to `n_kept` - 1.

        The tokens that would cost most to merge with any earlier one each begin a group, and every
        other token joins the nearest of them.
        """
        node = self._graph.node

        def with_transpose(value: str) -> str:
            return node("Add", value, node("Transpose", value))

        products = node("FusedMatMul", tokens, tokens, transB=1, alpha=-2.0, domain=FUSED)
        distances = node("Add", products, with_transpose(node("ReduceSumSquare", tokens, axes=[1])))
        # Of two equally distant pairs, that which stands for fewer patches is merged first.
        lightness = node("Pow", self._sizes, np.float32(-0.5))
        costs = node("Div", distances, with_transpose(lightness))
        unless_earlier = np.triu(np.full((self._n_tokens,) * 2, np.inf, np.float32))
        least_costs = node("ReduceMin", node("Add", costs, unless_earlier), axes=[1], keepdims=0)
        _, kept = self._graph.node_with_outputs("TopK", least_costs, [n_kept], n_outputs=2)
        nearest = node("ArgMin", node("Gather", distances, kept, axis=1), axis=1, keepdims=0)
        # Of two equal tokens that are both kept, each must stay in its own group.
        return node("ScatterElements", nearest, kept, np.arange(n_kept))
