"""The demo's files: pictures, a table with some of their keywords, and the answers for the rest."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from annotate_dask.demo.canvas import WORDS
from annotate_dask.demo.scenes import draw_scene
from annotate_dask.drawing.label_maps import label_map_png
from annotate_dask.sources.folder_walk import OUTPUT_MARK

N_IMAGES = 96


def draw_collection(folder: Path, seed: int = 0) -> None:
    """Write the demo's pictures into ``images/``, and their keywords into ``photos.csv``.

    Every third picture is listed without keywords. Its true keywords go into ``answers.csv`` and
    its label map into ``masks/``, whose words ``classes.txt`` lists.
    """
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "masks" / OUTPUT_MARK).touch()
    photos, answers = [["image", "keywords"]], [["image", "keywords", "mask"]]
    for number in range(1, N_IMAGES + 1):
        rgb, labels = draw_scene(np.random.default_rng([seed, number]))
        image, mask = f"images/{number:03}.jpg", f"masks/{number:03}.png"
        keywords = ";".join(WORDS[label - 1] for label in np.unique(labels[labels > 0]))
        Image.fromarray(rgb).save(folder / image, quality=92, subsampling=0)
        if number % 3:
            photos.append([image, keywords])
        else:
            photos.append([image, ""])
            answers.append([image, keywords, mask])
            (folder / mask).write_bytes(label_map_png(labels, WORDS))
    for name, rows in [("photos.csv", photos), ("answers.csv", answers)]:
        with open(folder / name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
    (folder / "classes.txt").write_text("\n".join(WORDS) + "\n", encoding="utf-8")
