"""`auto`'s regions and boxes, learned from keywords alone and from a few drawn examples.

python benchmarks/region_tables.py [keywords] [outlines] [boxes] [few] [taught] [cues]

`keywords` and `outlines` also draw each collection's best, middling and worst results, into
ANNOTATE_BENCH. `cues` is the ablation of the cues.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import numpy as np
from PIL import Image

import bench
from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs, resize_labels
from annotate_dask.evaluation.region_metrics import confusion, pixel_figures
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.images.identity import picture_id
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.models.regions.patch_model import Cues, PatchModel
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.placement import unplaced_words
from annotate_dask.snapshot.predictor import Predictor
from annotate_dask.snapshot.snapshot import Snapshot
from bench import DATA, WORK, print_table
from trials import NAMINGS, STUFF, Trial, with_descriptors_of

FIGURES = {
    "Pixels": "pixel_accuracy",
    "Classes": "class_accuracy",
    "mIoU": "miou",
    "Background IoU": "background_iou",
}
N_OUTLINED = 5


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

    def locate(self):
        inputs = Inputs(self.batch)
        predictor = Predictor.of(self.collection, self.model, Choice(precision=0.8))
        return list(predictor.locate(inputs, predictor.predict(inputs).probabilities, labels=None))

    def counts(self, found):
        """A confusion matrix for each image."""
        background = self.rest * self.has_background
        pairs = zip(self.masks, found, strict=True)
        return [
            confusion(m, np.where(f.label_map, f.label_map, background), self.rest)
            for m, f in pairs
        ]

    def figures(self, found):
        """`FIGURES` as `evaluate` gives them, and then the mIoU without the background."""
        counts = sum(self.counts(found))
        figures = pixel_figures(counts, self.rest * self.has_background)
        occurs = counts[1:-1].any(axis=1)
        return [*map(figures.get, FIGURES.values()), word_ious(counts)[occurs].mean()]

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


def word_ious(counts):
    joint = counts[1:].sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
    return counts.diagonal()[1:-1] / np.maximum(joint[1:-1], 1)


def renamed(trial, naming):
    """Train on the training keywords under other names, and return those by the true ones."""
    words = sorted(set().union(*trial.train.values()))
    names = {word: NAMINGS[naming](number, word) for number, word in enumerate(words)}
    lists = {image: {names[word] for word in own} for image, own in trial.train.items()}
    trial.learn("train", lists, blank_keywords="none")
    return names


def scored(trial, title, names=None):
    """Return a row of figures on the test images, and draw their sheet."""
    masks = Masks(trial, trial.test, names)
    found = masks.locate()
    masks.draw(found, WORK / f"regions-{title.replace(', ', '-')}.png")
    return [title, *masks.figures(found), len(unplaced_words(masks.collection.snapshot))]


HEADINGS = ["Collection", *FIGURES, "mIoU without background", "Words not placed"]


def keywords(flows, only=("leaves", "tiles", "coco", "coco numbers", "msrc21", "siftflow")):
    rows = []
    for collection, naming, *_ in (f"{one} names".split() for one in only):
        trial = Trial(flows, collection)
        rows.append(scored(trial, f"{collection}, {naming}", renamed(trial, naming)))
    print_table("Regions from keywords alone", HEADINGS, rows)


def with_few_masks(rows):
    """Keep the masks of the first images of each word, the rarest words first."""
    words = [set(filter(None, row["keywords"].split(";"))) for row in rows]
    frequencies, kept = Counter(word for own in words for word in own), set()
    for word in sorted(frequencies, key=lambda word: (frequencies[word], word)):
        having = [n for n, own in enumerate(words) if word in own]
        lacking = N_OUTLINED - len(kept.intersection(having))
        kept.update([n for n in having if n not in kept][: max(lacking, 0)])
    return [row | ({} if n in kept else {"mask": ""}) for n, row in enumerate(rows)]


def learn_outlines(trial):
    if not (table := trial.folder / "outlined.csv").exists():
        few_masks = with_few_masks(bench.read_rows(trial.folder / "train.csv"))
        table = WORK / "outlined/outlined.csv"
        bench.write_rows(table, few_masks, ["image", "keywords", "mask"])
        shutil.copy(trial.folder / "classes.txt", table.parent)
    trial.flows.train(table, trial.name, ["auto"], learn_masks=True, blank_keywords="none")


def outlines(flows, only=("leaves", "tiles", "coco")):
    rows = []
    for collection in only:
        learn_outlines(trial := Trial(flows, collection))
        rows.append(scored(trial, f"{collection}, outlined"))
    print_table(f"Regions from {N_OUTLINED} outlines a word", HEADINGS, rows)


def boxes(flows):
    """The store gets the first images of `train` with their boxes, or all with only keywords."""
    source, rows = DATA / "blood-cells", []
    folder = shutil.copytree(source, WORK / "blood-cells", dirs_exist_ok=True)
    names = (source / "ImageSets/Main/train.txt").read_text().split()
    if not (described := WORK / f"blood-{DEFAULT_FEATURES}").exists():
        flows.train(source, described.name, ["auto"])
    for n_boxed in (0, 5, 20):
        table = folder / "ImageSets/Main/boxed.txt"
        table.write_text("\n".join(names[:n_boxed]))
        if not n_boxed:
            table = bench.write_rows(WORK / "blood.csv", [_listed(folder, name) for name in names])
        flows.train(table, store := with_descriptors_of(described), ["auto"])
        result = flows.evaluate(folder / "ImageSets/Main/val.txt", store, ["auto"]).results[0]
        snapshot = Snapshot.open(WORK / store)
        unplaced = map(snapshot.words(snapshot.model()).name_of, unplaced_words(snapshot))
        by_word = dict(sorted(result.boxes.items()))
        means = map(result.figures().get, ("box_f1", "box_ap"))
        rows.append([n_boxed, *(own.f1 for own in by_word.values()), *means, ", ".join(unplaced)])
    headings = ["Boxed images", *by_word, "Mean F1", "Mean AP", "Not placed"]
    print_table("blood-cells: F1 of the boxes at IoU 0.5", headings, rows)


def _listed(folder, name):
    objects = ElementTree.parse(folder / f"Annotations/{name}.xml").findall("object/name")
    words = sorted({one.text for one in objects})
    return {"image": folder / f"JPEGImages/{name}.jpg", "keywords": ";".join(words)}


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


def cues(flows):
    columns = {}
    for title in ("coco names", "coco numbers", "coco outlines", "tiles outlines"):
        collection, how = title.split()
        trial = Trial(flows, collection)
        names = learn_outlines(trial) if how == "outlines" else renamed(trial, how)
        columns[title] = without_each_cue(Masks(trial, trial.test, names))
    rows = zip(["Nothing", *Cues._fields[1:]], *columns.values(), strict=True)
    print_table("mIoU without one cue", ["Left out", *columns], list(map(list, rows)))


def without_each_cue(masks):
    """Return the words' mIoU with all cues, and with each in turn replaced by its mean."""
    gather, means = PatchModel.cues, []

    def miou(**replaced):
        def own_cues(model, view, words, probabilities):
            found = gather(model, view, words, probabilities)
            means.extend(list(map(np.mean, found)) for _ in range(len(words)))
            return found._replace(**replaced)

        with patch.object(PatchModel, "cues", own_cues):
            return masks.figures(masks.locate())[-1]

    with_all, usual = miou(), Cues(*np.mean(means, axis=0))
    return [with_all, *(miou(**{cue: getattr(usual, cue)}) for cue in Cues._fields[1:])]


if __name__ == "__main__":
    tables = {one.__name__: one for one in (keywords, outlines, boxes, few, taught, cues)}
    with bench.flows() as flows:
        for name in sys.argv[1:] or tables:
            tables[name](flows)
