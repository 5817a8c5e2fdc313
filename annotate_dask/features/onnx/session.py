"""Running a graph on one core or, if asked and present, on CUDA."""

from __future__ import annotations

from typing import Literal

import onnxruntime

Precision = Literal["int8", "float32"]


def open_session(graph: bytes, *, cuda: bool = False) -> onnxruntime.InferenceSession:
    # For a program that imported ONNX Runtime before us, and so before `telemetry` could act.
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
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


def precision_for(asked: Precision | Literal["auto"]) -> Precision:
    """`auto` is float32 on a GPU, whose provider lacks the int8 product, and int8 elsewhere."""
    return asked if asked != "auto" else "float32" if has_cuda() else "int8"
