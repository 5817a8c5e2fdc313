"""Both networks as shipped, against transformers in float32, on the same core and photos.

Needs PyTorch. Every contender starts from decoded photos, and has one thread. They take turns, and
each is given the processor time of its median round.

The peak is that of one large matrix product, in ONNX Runtime's int8 and in NumPy's float32.
"""

import time

import cv2
import numpy as np
import torch
import transformers
from onnx import TensorProto
from onnx.helper import make_tensor_value_info as declare
from PIL import Image
from threadpoolctl import threadpool_limits

import bench
from annotate_dask.features.dinov2.graph import PIXEL_DEVIATION, PIXEL_MEAN
from annotate_dask.features.dinov2.weights import DINOV2, PATCH_SIDE
from annotate_dask.features.onnx.graph import Affine, Graph
from annotate_dask.features.onnx.session import open_session
from annotate_dask.features.patch_features import patch_grid, resize_to_patches
from annotate_dask.features.registry import feature_set
from annotate_dask.features.siglip2.graphs import KEPT_TOKENS
from annotate_dask.features.siglip2.weights import SIGLIP2
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.settings import Settings

ROUNDS, N_PHOTOS, SIDE = 4, 8, 1536
#: Of one size, so that PyTorch can also take them as a batch.
PHOTO_SIZE = 640, 480
N_PATCHES = Settings().n_patches


def load_photos():
    paths = (row["image"] for row in bench.read_rows(bench.DATA / "coco-sample/train.csv"))
    photos = (Image.open(path).convert("RGB").resize(PHOTO_SIZE) for path in paths)
    return [np.asarray(next(photos)) for _ in range(N_PHOTOS)]


def one_by_one(function):
    return lambda photos: list(map(function, photos))


def ours(describing, *, whole=True):
    settings = Settings(describing=describing)
    dinov2, siglip2 = (feature_set(k).prepare(Sharded([]), settings) for k in ("dinov2", "siglip2"))

    def describe(rgb):
        if not whole:
            return dinov2.embed([rgb]), siglip2.embed([rgb])
        segmented = [dinov2.segment(rgb)]
        return dinov2.descriptors(segmented), siglip2.descriptors(segmented)

    return one_by_one(describe)


def with_transformers():
    dinov2 = transformers.Dinov2Model.from_pretrained(DINOV2.locate().folder).eval()
    siglip2 = transformers.SiglipVisionModel.from_pretrained(SIGLIP2.locate().folder).eval()

    @torch.inference_mode()
    def describe(photos):
        squares = [Image.fromarray(rgb).resize((224, 224), Image.BILINEAR) for rgb in photos]
        grids = [resize_to_patches(rgb, N_PATCHES, PATCH_SIDE) for rgb in photos]
        inputs = {
            dinov2: (np.stack(grids) - PIXEL_MEAN) / PIXEL_DEVIATION,
            siglip2: np.stack(squares).astype(np.float32) / 127.5 - 1,
        }
        for model, pixels in inputs.items():
            model(torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous())

    return describe


def large_products():
    square, graph = np.ones((SIDE, SIDE), np.float32), Graph(None, "int8", 0)
    names = "tokens", graph.linear("tokens", Affine(square, square[0]))
    session = open_session(graph.to_bytes(*([declare(n, TensorProto.FLOAT, None)] for n in names)))
    return {
        "int8": one_by_one(lambda _: session.run(None, {"tokens": square})),
        "float32": one_by_one(lambda _: square @ square),
    }


def operations():
    """In one photo's matrix products by default: those with weights, and those of attention."""
    n = 1 + np.prod(patch_grid(*PHOTO_SIZE, N_PATCHES))
    with_weights, attention = 12 * 24 * n * 384**2, 12 * 4 * n**2 * 384
    n, shares = 196, {round(12 * depth): share for depth, share in KEPT_TOKENS["balanced"].items()}
    for block in range(12):  # Tokens are merged between a block's attention and its MLP.
        with_weights, attention = with_weights + 8 * n * 768**2, attention + 4 * n**2 * 768
        n = round(196 * shares[block]) if block in shares else n
        with_weights += 16 * n * 768**2
    return with_weights + 22 * n * 768**2, attention


if __name__ == "__main__":
    cv2.setNumThreads(1)
    threadpool_limits({"libscipy_openblas": 1})
    torch.set_num_threads(1)
    contenders = {
        "Ours: all of describing": ours("balanced"),
        "Ours: the networks alone": ours("balanced", whole=False),
        "Ours: all of describing, thorough": ours("thorough"),
        "Ours: all of describing, fast": ours("fast"),
        "transformers, in a batch": with_transformers(),
    }
    everything, photos = contenders | large_products(), load_photos()
    seconds = {name: [] for name in everything}
    for _ in range(1 + ROUNDS):
        for name, describe in everything.items():
            start = time.process_time()
            describe(photos)
            seconds[name].append((time.process_time() - start) / N_PHOTOS)
    each = {name: np.median(own[1:]) for name, own in seconds.items()}  # The first warms up.
    baselines = [name for name in contenders if name.startswith("transformers")]
    rows = [
        [name, f"{1 / each[name]:.1f}", *(f"{each[b] / each[name]:.2f}×" for b in baselines)]
        for name in contenders
    ]
    bench.print_table(bench.processor(), ["", "Photos a second on a core", *baselines], rows)
    peaks = [2 * SIDE**3 / each[precision] for precision in ("int8", "float32")]
    least = sum(n / peak for n, peak in zip(operations(), peaks, strict=True))
    print(f"\nA core's peak: {peaks[0] / 1e9:.0f} and {peaks[1] / 1e9:.0f} G/s.")
    print(f"The networks reach {least / each['Ours: the networks alone']:.0%} of it.")
