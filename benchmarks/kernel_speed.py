"""Each kernel of ours against the library function that it replaces, on one thread."""

import cv2
import numpy as np
from skimage import segmentation
from sklearn.metrics.pairwise import additive_chi2_kernel
from threadpoolctl import threadpool_limits

import bench
from annotate_dask.features.classic.local import GRID_STEP
from annotate_dask.features.classic.sift import CELL, root_sift
from annotate_dask.features.segmentation import felzenszwalb
from annotate_dask.images.decode import decode
from annotate_dask.neighbours.descriptors import Descriptor, Descriptors


def compare(name, theirs, ours, inputs):
    ms = bench.take_turns((theirs, ours), inputs)
    return [name, *(f"{own:.1f}" for own in ms), f"{ms[0] / ms[1]:.1f}×"]


def main():
    rows = bench.read_rows(bench.DATA / "msrc21/train.csv")[::10]
    photos = [decode(row["image"].read_bytes()).rgb for row in rows]
    ys, xs = np.mgrid[2:200:GRID_STEP, 2:200:GRID_STEP].reshape(2, -1)
    points = [
        cv2.KeyPoint(float(x), float(y), 2 * CELL / 3, 0) for y, x in zip(ys, xs, strict=True)
    ]
    counts = np.random.default_rng(0).poisson(0.3, (300, 3000))
    bags = Descriptors.from_counts((Descriptor("bag", 3000, "chi2"),), np.empty((300, 0)), counts)
    dense, pairs = bags.histograms.toarray(), np.tile(np.arange(300, dtype=np.int32), (300, 1))
    bench.print_table(
        "Kernels",
        ["Kernel", "Library, ms", "Ours, ms", "Ratio"],
        [
            compare(
                "Felzenszwalb, a 320 × 213 photo (scikit-image)",
                lambda rgb: segmentation.felzenszwalb(rgb, 150, 0.8, 680),
                lambda rgb: felzenszwalb(rgb, 150, 0.8, 680),
                photos,
            ),
            compare(
                f"SIFT at {len(points):,} points (OpenCV)",
                lambda grey: np.sqrt(cv2.SIFT_create().compute(grey, points)[1]),
                lambda grey: root_sift(grey.astype(np.float32), ys, xs),
                [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in photos],
            ),
            compare(
                "χ² of 90,000 pairs of 3,000 bins, a quarter filled (scikit-learn)",
                lambda _: additive_chi2_kernel(dense),
                lambda _: bags.distances_to(bags, pairs),
                range(3),
            ),
        ],
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        main()
