"""Running a picture network's ONNX graph on one core."""

from __future__ import annotations

from collections.abc import Sequence

from annotate_dask.features.onnx.session import open_session
from annotate_dask.numerics.arrays import Float32s, Pixels


class Runner:
    """Runs a picture network's ONNX graph, on one picture at a time.

    The int8 products use one scale for their whole input, so the pictures of a batch would change
    each other's results.
    """

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)

    def run(self, pictures: Sequence[Pixels]) -> list[Sequence[Float32s]]:
        """Run the network on RGB pictures, and return each picture's outputs, in order.

        The graph in a backbone's record takes either a batch (n, height, width, 3) or a single
        picture (height, width, 3). Its declared input tells which.
        """
        if len(self._session.get_inputs()[0].shape) == 3:
            return [self._session.run(None, {"picture": picture}) for picture in pictures]
        batches = (self._session.run(None, {"picture": picture[None]}) for picture in pictures)
        return [[output[0] for output in outputs] for outputs in batches]
