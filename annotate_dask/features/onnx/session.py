"""Opening ONNX Runtime sessions, and choosing the device and the number format for them."""

from __future__ import annotations

from typing import Literal

import onnxruntime

Precision = Literal["int8", "float32"]


def open_session(graph: bytes, *, cuda: bool = False) -> onnxruntime.InferenceSession:
    """Load an ONNX graph to run on one CPU core, or on CUDA if that is asked for and present."""
    # A program may have imported ONNX Runtime before our `telemetry` module could turn this off.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = ["CPUExecutionProvider"]
    if cuda and has_cuda():
        # CUDA's libraries, where pip has installed them, are not on the loader's path.
        onnxruntime.preload_dlls()
        providers.insert(0, "CUDAExecutionProvider")
    return onnxruntime.InferenceSession(graph, options, providers=providers)


def has_cuda() -> bool:
    """Tell whether the installed ONNX Runtime was built with CUDA support."""
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


def precision_for(asked: Precision | Literal["auto"]) -> Precision:
    """Resolve the precision `auto`: float32 with CUDA, which has no int8 product, or else int8."""
    return asked if asked != "auto" else "float32" if has_cuda() else "int8"
