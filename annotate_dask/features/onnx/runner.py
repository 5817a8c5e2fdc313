"""Running a picture network: one picture at a time on a core, and in batches on a GPU."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from toolz import groupby, partition_all

from annotate_dask.features.onnx.session import has_cuda, open_session
from annotate_dask.numerics.arrays import Float32s, Pixels


class Runner:
    """Runs a picture network's ONNX graph, on CUDA if that is present.

    A processor gets one picture a call. Its int8 products have one scale for all their input, so
    the pictures of a batch would change each other's results.
    """

    def __init__(self, graph: bytes, *, cuda: bool = True) -> None:
        self.is_on_cuda = False
        if cuda and has_cuda():
            from annotate_dask.features.onnx.graph import in_float32

            self._session = open_session(in_float32(graph), cuda=True)
            self.is_on_cuda = "CUDAExecutionProvider" in self._session.get_providers()
        if not self.is_on_cuda:
            self._session = open_session(graph)
        self.takes_batches = self.is_on_cuda

    def run(self, pictures: Sequence[Pixels]) -> list[Sequence[Float32s]]:
        """Each picture's outputs."""
        if len(self._session.get_inputs()[0].shape) == 3:  # The graph has no batch axis.
            return [self._session.run(None, {"picture": picture}) for picture in pictures]
        found: dict[int, Sequence[Float32s]] = {}
        for alike in groupby(lambda row: pictures[row].shape, range(len(pictures))).values():
            for rows in partition_all(len(alike) if self.takes_batches else 1, alike):
                outputs = self._session.run(
                    None, {"picture": np.stack([pictures[r] for r in rows])}
                )
                found |= zip(rows, zip(*outputs, strict=True), strict=True)
        return [found[row] for row in range(len(pictures))]
