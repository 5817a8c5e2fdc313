"""Scanning and describing 24-megapixel JPEGs, against the same pictures at 320 pixels.

The photos are MSRC-21's, enlarged, with grain that gives them a camera's file size. One set
also has a preview of 1616 × 1080 pixels in the Multi-Picture Format, as many cameras write it.
The sets take turns, and the time is the processor's, in this process and in the one that decodes.
"""

import numpy as np
import psutil
from PIL import Image

import bench
from annotate_dask.pipeline import describe, prepare_features, scan
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.pipeline.work import begin
from bench import DATA, WORK

N_PHOTOS, ROUNDS = 12, 4
#: The size of each set's photos, and that of their embedded previews.
SIZES = {
    "24 megapixels": ((6000, 4000), None),
    "24 megapixels with a preview": ((6000, 4000), (1616, 1080)),
    "320 pixels": ((320, 213), None),
}


def folder_of(size, preview_size):
    folder = WORK / f"photos-{size[0]}{'-previews' * bool(preview_size)}"
    grain = np.random.default_rng(0).integers(0, 10, (*size[::-1], 1), np.uint8)
    for row in bench.read_rows(DATA / "msrc21/train.csv")[::25][:N_PHOTOS]:
        path = folder / row["image"].name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with Image.open(row["image"]) as photo:
                pixels = np.asarray(photo.convert("RGB").resize(size))
            large = Image.fromarray(np.minimum(pixels, 245) + grain)
            if preview_size:
                preview = large.resize(preview_size, reducing_gap=1.5)
                large.save(path, "MPO", quality=95, save_all=True, append_images=[preview])
            else:
                large.save(path, quality=95)
    return folder


def processor_seconds():
    processes = psutil.Process(), *psutil.Process().children()
    own = sum(sum(process.cpu_times()[:2]) for process in processes)
    ended = psutil.Process().cpu_times()
    return own + ended.children_user + ended.children_system


def milliseconds_for_each(folder):
    """Nothing is published, so each call finds all photos new."""
    with begin(CommandArguments("run", folder, str(WORK / "large-photos"))) as (work, request):
        start = processor_seconds()
        found = scan.scan_source(work, request)
        snapshot = prepare_features.prepare_features(work, request, request.base, found)
        describe.describe_new(work, snapshot.manifest.features, found.files)
        seconds = processor_seconds() - start
        for name in ("shards", "descriptors"):
            work.store.remove(name)
    return 1000 * seconds / N_PHOTOS


if __name__ == "__main__":
    folders = [folder_of(*sizes) for sizes in SIZES.values()]
    bench.fresh("large-photos")
    milliseconds_for_each(folders[-1])  # This prepares the networks.
    each = np.median([list(map(milliseconds_for_each, folders)) for _ in range(ROUNDS)], axis=0)
    rows = [
        [
            name,
            f"{bench.bytes_in(folder) / N_PHOTOS / 1e6:.2f}",
            f"{ms:.0f}",
            f"{ms / each[-1]:.2f}×",
        ]
        for name, folder, ms in zip(SIZES, folders, each, strict=True)
    ]
    bench.print_table(bench.processor(), ["JPEGs", "MB a file", "ms a photo", "Time"], rows)
