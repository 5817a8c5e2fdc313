"""Describing with CUDA against one core of the same machine, and how far the two agree.

    python benchmarks/gpu_speed.py [DINOV2_FOLDER SIGLIP_FOLDER]

It needs `onnxruntime-gpu`. The photos are scikit-image's, in the shapes that cameras give.
"""

import sys
import time
from itertools import cycle, islice
from unittest.mock import patch

import cv2
import numpy as np
from skimage import data
from threadpoolctl import threadpool_limits

from annotate_dask.features.describer import PICTURES_PER_BATCH
from annotate_dask.features.onnx import runner
from annotate_dask.features.registry import feature_set
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.settings import Settings

SIZES, ROUNDS = [(640, 480), (640, 427), (480, 640), (640, 480)], 3


class Networks:
    def __init__(self, precision, *, cuda):
        folders = dict(zip(("dinov2_model", "siglip2_model"), sys.argv[1:], strict=False))
        settings = Settings(dinov2_precision=precision, siglip2_precision=precision, **folders)
        self.dinov2, self.siglip2 = (
            feature_set(kind).prepare(Sharded([]), settings) for kind in ("dinov2", "siglip2")
        )
        with patch.object(runner, "has_cuda", lambda: cuda):
            assert self.dinov2._network.is_on_cuda == self.siglip2._runner.is_on_cuda == cuda

    def embed(self, photos):
        tokens = self.dinov2._network.embed_all(photos, self.dinov2.n_patches)
        return [own.patches for own in tokens] + self.siglip2.embed(photos)

    def embed_singly(self, photos):
        return [self.embed([photo]) for photo in photos]

    def describe(self, photos):
        segmented = list(map(self.dinov2.segment, photos))
        return self.dinov2.descriptors(segmented), self.siglip2.descriptors(segmented)


def photos_a_second(function, photos):
    seconds = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        function(photos)
        seconds.append(time.perf_counter() - start)
    return len(photos) / np.median(seconds[1:])  # The first warms up.


def least_cosine(first, second, photos):
    pairs = zip(first.embed(photos), second.embed(photos), strict=True)
    return min(np.vecdot(unit_rows(a), unit_rows(b)).min() for a, b in pairs)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    threadpool_limits(1)
    drawn = map(cv2.resize, cycle([data.chelsea(), data.astronaut(), data.coffee()]), cycle(SIZES))
    photos = list(islice(drawn, PICTURES_PER_BATCH))
    made = {
        (p, cuda): Networks(p, cuda=cuda) for p in ("int8", "float32") for cuda in (False, True)
    }
    core, gpu = made["int8", False], made["float32", True]
    contenders = {
        "The networks, one at a time": (core.embed_singly, gpu.embed_singly),
        "The networks, in batches": (core.embed, gpu.embed),
        "All of describing": (core.describe, gpu.describe),
    }
    for name, both in contenders.items():
        slow, fast = (photos_a_second(function, photos) for function in both)
        print(f"{name}: {fast:.1f} photos a second against {slow:.1f}, {fast / slow:.1f}×")
    for precision in ("float32", "int8"):
        cosine = least_cosine(made[precision, True], made[precision, False], photos)
        print(
            f"A store in {precision}: the least cosine of any patch with the core's is {cosine:.5f}"
        )
