"""`auto`'s regions and boxes, learned from keywords alone.

python benchmarks/region_tables.py [whole] [few] [taught] [ablation]

`whole` also draws each collection's best, middling and worst results, into ANNOTATE_BENCH.
`ablation` learns from two thirds of the training images, and is scored on the rest.
"""

import itertools
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

import bench
from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs, resize_labels
from annotate_dask.evaluation.region_metrics import confusion, pixel_figures
from annotate_dask.images.identity import picture_id
from annotate_dask.labels.shapes import Box
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.models.partial_labels import DENIED, PRESENT
from annotate_dask.models.regions import locator, masks_and_boxes
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.predictor import Predictor
from bench import WORK, print_table
from trials import NAMINGS, STUFF, Trial

FIGURES = {
    "Pixels": "pixel_accuracy",
    "Classes": "class_accuracy",
    "mIoU": "miou",
    "Background IoU": "background_iou",
}


class Masks:
    """Images with their masks, in which n is the model's word n, and the last value all else."""

    def __init__(self, trial, images, names=None):
        tables = (table for table in trial.folder.glob("*.csv") if table.stem != "captions")
        urls = {
            str(r["image"]): r["mask"] for t in tables for r in bench.read_rows(t) if r.get("mask")
        }
        by_picture = {picture_id(Path(image).read_bytes()): image for image in images}
        self.collection = trial.open()
        snapshot, self.model = self.collection.snapshot, self.collection.snapshot.model()
        snapshot = snapshot.replace(
            snapshot.catalogue.with_finished_shards(snapshot.manifest.features)
        )
        self.batch, self.words = snapshot.batch(by_picture), snapshot.words(self.model)
        self.rest, names = len(self.words) + 1, names or {}
        classes = [names.get(c, c) for c in (trial.folder / "classes.txt").read_text().splitlines()]
        self.has_background = "background" in classes or len(self.words) < 20
        values = np.array(
            [0, *(self.words.find(c) + 1 if self.words.has(c) else self.rest for c in classes)]
        )
        self.masks = [
            values[np.asarray(Image.open(urls[by_picture[p]]))] for p in self.batch.pictures
        ]
        self.truth = np.array([np.isin(np.arange(1, self.rest), mask) for mask in self.masks])

    def locate(self, *, known=False):
        inputs = Inputs(self.batch)
        predictor = Predictor.of(self.collection, self.model, Choice(precision=0.8))
        labels = np.where(self.truth, PRESENT, DENIED) if known else None
        return list(
            predictor.locate(inputs, predictor.predict(inputs).probabilities, labels=labels)
        )

    def counts(self, found):
        """A confusion matrix for each image."""
        background = self.rest * self.has_background
        pairs = zip(self.masks, found, strict=True)
        return [
            confusion(m, np.where(f.label_map, f.label_map, background), self.rest)
            for m, f in pairs
        ]

    def figures(self, found):
        figures = pixel_figures(sum(self.counts(found)), self.rest * self.has_background)
        return list(map(figures.get, FIGURES.values()))

    def box_share(self, found):
        """Of the photos whose surest box for a true word fits that word's true region's box."""
        hits = []
        for mask, truth, own in zip(self.masks, self.truth, found, strict=True):
            objects = own.shapes(np.flatnonzero(truth), by_object=True)
            if best := max(objects, key=lambda shape: shape.score, default=None):
                hits.append(box_iou(best.box, Box.around(mask == best.word + 1)) > 0.5)
        return sum(hits) / self.truth.any(axis=1).sum()

    def draw(self, found, path):
        merits = [pixel_figures(counts).get("miou", np.nan) for counts in self.counts(found)]
        ranked = [row for row in np.argsort(merits)[::-1] if self.truth[row].any()]
        middle, tiles = len(ranked) // 2, []
        for row in (*ranked[:8], *ranked[middle - 4 : middle + 4], *ranked[-8:]):
            (preview,) = self.batch[[row]].previews()
            labels = resize_labels(found[row].label_map, preview.shape[1::-1])
            overlay = np.asarray(drawing.overlay(preview, labels, self.words.names))
            tiles.append(drawing.Tile(overlay, [f"mIoU {100 * merits[row]:.0f}"]))
        drawing.contact_sheet(tiles, "The best, middling and worst").save(path)


def box_iou(first, second):
    (start, size), (other_start, other_size) = (np.reshape(box, (2, 2)) for box in (first, second))
    shared = np.minimum(start + size, other_start + other_size) - np.maximum(start, other_start)
    shared = shared.clip(0).prod()
    return shared / (size.prod() + other_size.prod() - shared)


def whole(flows):
    rows = []
    for collection in ("coco", "msrc21", "siftflow"):
        trial = Trial(flows, collection)
        trial.learn("train", trial.train)
        figures = (
            flows.evaluate(trial.folder / "test.csv", trial.name, ["auto"]).results[0].figures()
        )
        masks = Masks(trial, trial.test)
        found, known = masks.locate(), masks.locate(known=True)
        rows.append(
            [collection, "the model's", *map(figures.get, FIGURES.values()), masks.box_share(found)]
        )
        rows.append(["", "the true ones", *masks.figures(known), masks.box_share(known)])
        masks.draw(found, WORK / f"{collection}-regions.png")
    trial = Trial(flows, "coco")
    trial.learn(
        "train", dict.fromkeys(trial.train, ()), words=sorted(set().union(*trial.truth.values()))
    )
    masks = Masks(trial, trial.test)
    rows.append(
        [
            "coco, words alone",
            "the model's",
            *masks.figures(found := masks.locate()),
            masks.box_share(found),
        ]
    )
    print_table("Regions", ["Collection", "Keywords", *FIGURES, "Best box"], rows)


def word_ious(counts):
    return (
        counts.diagonal()[1:-1]
        / (counts[1:].sum(axis=0) + counts.sum(axis=1) - counts.diagonal())[1:-1]
    )


def few(flows):
    rows = []
    for label, naming in NAMINGS.items():
        trial, names = (
            Trial(flows, "msrc21"),
            {w: naming(n, w) for n, w in enumerate(["car", "cow", "sheep"])},
        )
        ticks = [
            {"image": i} | {n: int(w in own) for w, n in names.items()}
            for i, own in trial.train.items()
        ]
        flows.train(
            bench.write_rows(WORK / "trial.csv", ticks, ["image", *names.values()]),
            trial.name,
            ["auto"],
        )
        masks = Masks(trial, trial.test, names)
        ious = word_ious(sum(masks.counts(masks.locate())))
        rows.append([label, *ious, ious.mean()])
    print_table("msrc21, three 0/1 columns: IoU", ["Words", *names, "Mean"], rows)


def taught(flows):
    """Each word in turn is a store's only one. It is scored on all test images."""
    rows = []
    for label, naming in NAMINGS.items():
        trial, rng, ious = Trial(flows, "msrc21"), np.random.default_rng(0), {}
        bare = dict.fromkeys(trial.train, ())
        trial.learn("run", bare)
        files = trial.open().files.to_pandas()
        for number, word in enumerate(sorted(set().union(*trial.train.values()) - STUFF)):
            having = files.picture[[word in trial.train[url] for url in files.url]]
            answers = [
                Answer(p, naming(number, word), True) for p in rng.choice(having, 10, replace=False)
            ]
            undo = decide(trial.open(), answers)
            trial.learn("train", bare, words=[naming(number, word)])
            masks = Masks(trial, trial.test, {word: naming(number, word)})
            (ious[word],) = word_ious(sum(masks.counts(masks.locate())))
            decide(trial.open(), undo)
        rows.append(
            [label, np.mean(list(ious.values())), f"{min(ious, key=ious.get)}", min(ious.values())]
        )
    print_table("msrc21, ten yes answers: IoU", ["Words", "Mean", "Worst word", "Its IoU"], rows)


def ablation(flows):
    all_cues = locator.Locator._cues

    def without(*cues):
        def other_cues(*arguments):
            found = all_cues(*arguments)
            return found._replace(**{cue: 0 * getattr(found, cue) for cue in cues})

        return patch.object(locator.Locator, "_cues", other_cues)

    variants = {"auto": without()}
    variants |= {f"without `{cue}`": without(cue) for cue in locator.Cues._fields[1:]}
    variants["without colours"] = patch.object(masks_and_boxes, "COLOUR_WEIGHT", 0)
    variants["without the guided filter"] = patch.object(masks_and_boxes, "EDGE_RADIUS", 0)
    columns = []
    for collection, naming in itertools.product(("coco", "msrc21"), NAMINGS.values()):
        trial = Trial(flows, collection)
        scored, words = list(trial.train)[::3], sorted(set().union(*trial.train.values()))
        names = {word: naming(number, word) for number, word in enumerate(words)}
        kept = {image: own for image, own in trial.train.items() if image not in scored}
        trial.learn("train", {image: {names[w] for w in own} for image, own in kept.items()})
        masks, column = Masks(trial, scored, names), []
        for variant in variants.values():
            with variant:
                column.append(masks.figures(masks.locate())[2])
        columns.append(column)
    headings = "`coco-sample`: names", "numbers", "MSRC-21: names", "numbers"
    rows = zip(variants, *columns, strict=True)
    print_table("mIoU on training images", ["Variant", *headings], rows)


if __name__ == "__main__":
    tables = {one.__name__: one for one in (whole, few, taught, ablation)}
    with bench.flows() as flows:
        for name in sys.argv[1:] or tables:
            tables[name](flows)
