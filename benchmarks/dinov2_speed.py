"""Time DINOv2 as shipped against transformers on PyTorch, on the same cores and input size.

    python -m benchmarks.dinov2_speed [--threads 1] [--rounds 7]

Needs the `parity` extra, and MSRC-21 under ANNOTATE_DATA. Every contender starts from decoded
photos and resizes them the same way. They take turns, so that other work on the machine slows
them alike, and each is given its median round. One thread is timed by the processor time that it
gets, and several by the wall clock, which needs an idle machine.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from annotate_dask.features.dinov2.graph import PIXEL_DEVIATION, PIXEL_MEAN, Precision, build_graph
from annotate_dask.features.dinov2.network import Network, resize_to_patches
from annotate_dask.features.dinov2.weights import Weights, locate_weights

Photos = list[NDArray[np.uint8]]
Describe = Callable[[Photos], object]

N_PHOTOS = 8
PHOTO_SIZE = (320, 213)


def load_photos() -> Photos:
    """Photos of one size, so that PyTorch can also take them as a batch."""
    folder = Path(os.environ.get("ANNOTATE_DATA", "../shared/data")) / "msrc21" / "images"
    photos = []
    for path in sorted(folder.glob("*.jpg")):
        with Image.open(path) as image:
            if image.size == PHOTO_SIZE:
                photos.append(np.asarray(image.convert("RGB")))
        if len(photos) == N_PHOTOS:
            return photos
    raise SystemExit(f"{folder}: MSRC-21's photos are not there; set ANNOTATE_DATA")


def with_onnx_runtime(weights: Weights, precision: Precision, threads: int) -> Describe:
    network = Network(build_graph(weights, precision), threads)
    return lambda photos: [network.embed(photo) for photo in photos]


def with_transformers(weights: Weights, dtype: torch.dtype, batch_size: int) -> Describe:
    model = transformers.Dinov2Model.from_pretrained(weights.folder).to(dtype).eval()

    @torch.inference_mode()
    def describe(photos: Photos) -> object:
        pictures = np.stack([resize_to_patches(photo) for photo in photos])
        pixels = torch.from_numpy((pictures - PIXEL_MEAN) / PIXEL_DEVIATION)
        pixels = pixels.permute(0, 3, 1, 2).to(dtype).contiguous()
        return [model(batch).last_hidden_state for batch in pixels.split(batch_size)]

    return describe


def images_per_second(describe: Describe, photos: Photos, clock: Callable[[], float]) -> float:
    start = clock()
    describe(photos)
    return len(photos) / (clock() - start)


def has_vnni() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        return "unknown"
    return "yes" if "vnni" in cpuinfo.read_text() else "no"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    weights, photos = locate_weights(), load_photos()
    contenders = {
        "ours, int8": (with_onnx_runtime(weights, "int8", options.threads), photos),
        "ours, float32": (with_onnx_runtime(weights, "float32", options.threads), photos),
        "transformers, fp32, one at a time": (with_transformers(weights, torch.float32, 1), photos),
        "transformers, fp32, in a batch": (
            with_transformers(weights, torch.float32, N_PHOTOS),
            photos,
        ),
        # Without processor support, bf16 takes seconds an image.
        "transformers, bf16": (with_transformers(weights, torch.bfloat16, 1), photos[:1]),
    }
    clock = time.process_time if options.threads == 1 else time.perf_counter
    rounds = [
        {name: images_per_second(*contender, clock) for name, contender in contenders.items()}
        for _ in range(1 + options.rounds)
    ][1:]  # The first round warms up.
    speeds = {name: statistics.median(speeds[name] for speeds in rounds) for name in contenders}

    height, width, _ = resize_to_patches(photos[0]).shape
    print(f"Input {width}×{height}; threads: {options.threads}; VNNI: {has_vnni()}\n")
    print("| DINOv2-small | Images a second | Ours in int8 is faster by |\n| --- | --- | --- |")
    for name, speed in speeds.items():
        print(f"| {name} | {speed:.2f} | {speeds['ours, int8'] / speed:.2f}× |")


if __name__ == "__main__":
    main()
