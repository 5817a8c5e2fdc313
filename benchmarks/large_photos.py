"""The default run on a folder of 24-megapixel JPEGs, against the same pictures at 320 pixels.

The photos are MSRC-21's, enlarged, with grain that gives them a camera's file size. One set
also has a preview of 1616 × 1080 pixels in the Multi-Picture Format, as many cameras write it.
"""

import numpy as np
from PIL import Image

import bench
from annotate_dask.features.registry import DEFAULT_FEATURES
from bench import DATA, WORK

N_PHOTOS = 96
#: The size of each set's photos, and that of their embedded previews.
SIZES = {
    "24 megapixels": ((6000, 4000), None),
    "24 megapixels with a preview": ((6000, 4000), (1616, 1080)),
    "320 pixels": ((320, 213), None),
}


def folder_of(size, preview_size):
    folder = WORK / f"photos-{size[0]}{'-previews' * bool(preview_size)}"
    grain = np.random.default_rng(0).integers(0, 10, (*size[::-1], 1), np.uint8)
    for row in bench.read_rows(DATA / "msrc21/train.csv")[:N_PHOTOS]:
        path = folder / row["keywords"].partition(";")[0] / row["image"].name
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


def measure(flows, name, folder):
    run = flows.run(
        folder, bench.fresh(f"photos-{DEFAULT_FEATURES}"), ["auto"], keywords_from="folders"
    )
    megabytes = np.mean([path.stat().st_size for path in folder.rglob("*.jpg")]) / 1e6
    speed = run.described / (run.seconds["scan"] + run.seconds["describe"])
    return [name, f"{megabytes:.2f}", f"{speed:.1f}", f"{flows.peak_gib():.2f}"]


if __name__ == "__main__":
    folders = {name: folder_of(*sizes) for name, sizes in SIZES.items()}
    with bench.flows() as flows:
        measure(flows, "warming up", folders["320 pixels"])
        rows = [measure(flows, name, folder) for name, folder in folders.items()]
    headings = ["Photos", "MB a file", "Scanned and described a second", "Peak GiB a worker"]
    bench.print_table(f"{N_PHOTOS} JPEGs", headings, rows)
