"""Running a picture network: one picture at a time on a core, and in batches on a GPU."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from toolz import groupby, partition_all

from annotate_dask.features.onnx.session import has_cuda, open_session
from annotate_dask.numerics.arrays import Float32s, Pixels


class Runner:
    """Runs a picture network's ONNX graph, on CUDA if that is present.

    On a CPU, each call gets one picture. The int8 products there use one scale for their whole
    input, so the pictures of a batch would change each other's results.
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
        """Run the network on RGB pictures, and return each picture's outputs, in order.

        The graph in a backbone's record takes either a batch (n, height, width, 3) or a single
        picture (height, width, 3). Its declared input tells which.
        """
        if len(self._session.get_inputs()[0].shape) == 3:  # The stored graph has no batch axis.
            return [self._session.run(None, {"picture": picture}) for picture in pictures]
        found: dict[int, Sequence[Float32s]] = {}
        for alike in groupby(lambda row: pictures[row].shape, range(len(pictures))).values():
            for rows in partition_all(len(alike) if self.takes_batches else 1, alike):
                outputs = self._session.run(
                    None, {"picture": np.stack([pictures[r] for r in rows])}
                )
                found |= zip(rows, zip(*outputs, strict=True), strict=True)
        return [found[row] for row in range(len(pictures))]
