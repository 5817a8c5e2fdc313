"""Describing on a GPU, from JPEG files to stored descriptors, against plain transformers loops.

    python benchmarks/gpu_speed.py [--photos FOLDER] [--copies N] [--random-weights] [--large]

It needs the `torch` extra, a CUDA device and an idle machine. Every photo is used several times, in
copies that differ in one corner. With --random-weights, the networks have their real architectures,
which is enough for timing, and nothing is downloaded.

Ours is the stage `describe` of a run on a local cluster. It also cuts segments, and stores previews
and descriptors. The loops only compute both networks' outputs, on batches of 64 at the same number
of patches, and keep nothing. "Busy" is the share of time in which the card ran a kernel.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from annotate_dask.cluster.connection import connect
from annotate_dask.cluster.events import Notice
from annotate_dask.cluster.progress import Progress
from annotate_dask.features.pytorch.checkpoint import HALVES, IMAGENET
from annotate_dask.pipeline import describe, prepare_features
from annotate_dask.pipeline.executor import Engines, Executor, call_directly
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.pipeline.scan import scan_source
from annotate_dask.pipeline.work import begin

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

BATCH_SIZE, N_PLAIN = 64, 1280
#: The loops need one size for a batch: 315 patches in the proportions of most photos, and SigLIP's.
SIZES = (294, 210), (224, 224)
DINOV2 = {"small": (384, 12, 6), "large": (1024, 24, 16)}


def write_copies(photo, folder, n_copies):
    pixels = np.array(Image.open(photo).convert("RGB"))
    for number in range(n_copies):
        pixels[:8, :8] = [255 * (number & 1), 8 * (number // 2 % 32), 16 * (number // 64)]
        Image.fromarray(pixels).save(folder / f"{number}-{photo.stem}.jpg", quality=86)


def random_weights(folder, size):
    import transformers

    import tiny_networks

    # This leaves a small tokenizer and the constants, beside the weights that are written next.
    tiny_networks.write(folder)
    width, depth, n_heads = DINOV2[size]
    sizes = {"hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": n_heads}
    config = transformers.Dinov2Config(**sizes, image_size=518, patch_size=14)
    transformers.Dinov2Model(config).save_pretrained(folder / "dinov2")
    texts = {"vocab_size": tiny_networks.TOKENS, "num_hidden_layers": 1}
    config = transformers.SiglipConfig(text_config=texts)
    transformers.SiglipModel(config).save_pretrained(folder / "siglip2")
    return str(folder / "dinov2"), str(folder / "siglip2")


@contextmanager
def timed(name, n_photos):
    """Print a row with the photos a second within the context, and the card's busy share."""
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    with subprocess.Popen([*query, "-i", "0", "-lms", "200"], stdout=subprocess.PIPE) as watcher:
        start = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - start
            watcher.terminate()
        busy = np.mean(list(map(float, watcher.stdout.read().split())))
    print(f"| {name} | {n_photos / seconds:.0f} | {busy:.0f}% | {seconds:.1f} |", flush=True)


def ours(photos, store, networks, workers=None, timed=timed):
    """Describe half of the photos with cold workers, and the other half once they are warm."""
    settings = {"dinov2_model": networks[0], "siglip2_model": networks[1], "device": "cuda"}
    asked = CommandArguments("run", str(photos), str(store), None, "dinov2+siglip2", settings)
    progress = Progress(lambda event: isinstance(event, Notice) and print(event.text))
    with connect(workers, progress=progress) as cluster:
        engines = nullcontext(Engines(cluster, call_directly))
        with begin(asked, Executor(progress, lambda _: engines, always=True)) as (work, request):
            scan = scan_source(work, request)
            snapshot = prepare_features.prepare_features(work, request, request.base, scan)
            is_first = np.arange(len(scan.files)) % 2 == 0
            for name, half in (("with PyTorch's start", is_first), ("once started", ~is_first)):
                before = work.run.described
                with timed(f"Ours on {cluster.n_slots} cores, {name}", half.sum()):
                    describe.describe(work, request, snapshot, scan.only(half))
                assert work.run.described - before == half.sum()


def read_batch(paths):
    import torch

    photos = [Image.open(path).convert("RGB") for path in paths]
    batches = []
    for size, (mean, deviation) in zip(SIZES, (IMAGENET, HALVES), strict=True):
        pixels = np.stack([photo.resize(size, Image.Resampling.BICUBIC) for photo in photos])
        pixels = (pixels / np.float32(255) - np.float32(mean)) / np.float32(deviation)
        batches.append(torch.from_numpy(pixels).permute(0, 3, 1, 2))
    return batches


def plain_loops(paths, networks, n_cores):
    import torch
    import transformers

    classes = transformers.Dinov2Model, transformers.SiglipVisionModel
    for dtype in (torch.float32, torch.float16):
        models = [
            own.from_pretrained(name, dtype=dtype).cuda().eval()
            for own, name in zip(classes, networks, strict=True)
        ]
        for n_loaders, some in ((0, paths[:N_PLAIN]), (n_cores - 1, paths[: len(paths) // 2])):
            loader = partial(
                torch.utils.data.DataLoader,
                batch_size=BATCH_SIZE,
                num_workers=n_loaders,
                collate_fn=read_batch,
                pin_memory=bool(n_loaders),
            )
            how = f"with {n_loaders} loader processes" if n_loaders else "plain loop"
            name = f"transformers in {str(dtype).removeprefix('torch.')}, {how}"
            for context, own in (
                (nullcontext(), some[:BATCH_SIZE]),
                (timed(name, len(some)), some),
            ):
                with context, torch.inference_mode():
                    for batches in loader(own):
                        for model, pixels in zip(models, batches, strict=True):
                            model(pixels.cuda().to(dtype)).last_hidden_state.cpu()


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("--photos", type=Path, default="../shared/data/coco-sample")
    parser.add_argument("--copies", type=int, default=100)
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--large", action="store_true", help="DINOv2-large in place of small")
    return parser.parse_args()


def set_up(asked, folder):
    """Write the photos' copies into `folder`/photos, and return the two networks' names."""
    size = "large" if asked.large else "small"
    (folder / "photos").mkdir()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        weights = pool.submit(random_weights, folder, size) if asked.random_weights else None
        write = partial(write_copies, folder=folder / "photos", n_copies=asked.copies)
        list(pool.map(write, sorted(asked.photos.rglob("*.jpg"))))
    real = f"facebook/dinov2-{size}", "google/siglip2-base-patch16-224"
    return weights.result() if weights else real


if __name__ == "__main__":
    from dask.system import CPU_COUNT

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        networks = set_up(arguments(), folder)
        print("| | Photos a second | Busy | Seconds |\n| --- | --- | --- | --- |")
        ours(folder / "photos", folder / "store", networks)
        plain_loops(sorted((folder / "photos").iterdir()), networks, CPU_COUNT)
