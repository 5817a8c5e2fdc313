"""Opening ONNX Runtime sessions, and choosing the number format for them."""

from __future__ import annotations

from typing import Literal

import onnxruntime

Precision = Literal["int8", "float32"]


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """Load an ONNX graph to run on one CPU core."""
    # A program may have imported ONNX Runtime before our `telemetry` module could turn this off.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def precision_for(asked: Precision | Literal["auto"]) -> Precision:
    """Resolve the precision `auto`, which is int8 for a graph."""
    return "int8" if asked == "auto" else asked
