"""The network that weighs a patch's cues for a word: fitting it, and what each cue is worth.

python benchmarks/region_cues.py [fit] [ablation]

`fit` writes annotate_dask/models/regions/cue_network.json. Both read only training images and their
masks. The cues of a picture come from prototypes that have not seen it, and never include the word.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.special import expit

import bench
from annotate_dask.annotators.pictures import patches_of
from annotate_dask.images.identity import picture_id
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.regions import patch_model
from annotate_dask.models.regions.drawn_words import on_grid
from annotate_dask.models.regions.foreground import fit_foreground, foreground_sums
from annotate_dask.models.regions.locator import BACKDROPS, LEAST_PROBABILITY
from annotate_dask.models.regions.patch_model import Cues, Words, backdrops_unlike, with_background
from annotate_dask.models.regions.patch_space import PatchSpace
from annotate_dask.models.regions.perceptron import fit_perceptron
from annotate_dask.models.regions.prototypes import fit_patch_model
from annotate_dask.numerics.sharded import Sharded
from bench import print_table
from trials import STUFF, Trial

#: The most words that compete for a patch in training.
N_WORDS = 6
#: A class counts by its number of patches to this power, and the background by this factor more.
BALANCE, BACKGROUND_WEIGHT = -0.3, 1.6
#: These cues are the same for many patches, so the network could memorise pictures by them. They
#: get noise of this share of their deviation.
NOISE = dict.fromkeys(("peak", "area", "scarcity", "reach"), 0.5) | {
    "coverage": 0.3,
    "best_reach": 0.3,
}
PROBABILITY = Cues._fields.index("probability")


class Scored(NamedTuple):
    """A held-out picture: its cues, their words' probabilities and truth, and each class's cover.

    Class n is the word n - 1, and 0 is the background.
    """

    cues: np.ndarray
    classes: np.ndarray
    probabilities: np.ndarray
    is_true: np.ndarray
    covers: dict


class Pictures:
    """A collection's training pictures, with a model's out-of-fold probabilities of their words."""

    def __init__(self, flows, collection, naming=lambda _, word: word):
        trial = Trial(flows, collection)
        tables = [trial.folder / name for name in ("train.csv", "all.csv", "outlined.csv")]
        rows = [row for table in tables if table.exists() for row in bench.read_rows(table)]
        urls = {str(r["image"]): r["mask"] for r in rows if r.get("mask", Path()).is_file()}
        self.words = sorted(set().union(*trial.train.values()))
        names = {word: naming(number, word) for number, word in enumerate(self.words)}
        lists = {image: {names[word] for word in own} for image, own in trial.train.items()}
        trial.learn("train", lists, blank_keywords="none")
        snapshot = trial.open().snapshot
        by_picture = {picture_id(Path(image).read_bytes()): image for image in trial.train}
        model, batch = snapshot.model(), snapshot.batch(by_picture)
        images, annotator = [by_picture[p] for p in batch.pictures], model.trained.annotator
        columns = list(map(snapshot.words(model).find, names.values()))
        self.probabilities = expit(model.log_odds(batch))[:, columns]
        self.names, self.trusts = annotator.names_as_vectors()[columns], annotator.trusts()[columns]
        self.backdrops = batch.backbones.text_encoder(keep=False).vectors(BACKDROPS)
        self.patches, self.constants = patches_of(batch), batch.constants
        self.truth = np.array([[w in trial.train[image] for w in self.words] for image in images])
        classes = (trial.folder / "classes.txt").read_text().splitlines()
        values = np.array([-1, *(self.words.index(c) + 1 if c in names else 0 for c in classes)])
        self.masks = [
            values[np.asarray(Image.open(urls[i]))] if i in urls else None for i in images
        ]

    def scored(self, folds, *, named=True, language=True, only=None, examples=True, outlines=False):
        """Score the pictures with masks in some of three folds, by models of the other pictures."""
        kept = np.flatnonzero([word in (only or self.words) for word in self.words])
        constants = (
            self.constants if language else self.constants.model_copy(update={"language": None})
        )
        patches = self.patches if language else [replace(p, regions=None) for p in self.patches]
        names, backdrops = self.names[kept, : None if language else 0], self.backdrops
        trusts = np.float32(self.trusts[kept] * named * language)
        if not language:
            backdrops = names[:0]
        elif named:
            backdrops = backdrops_unlike(backdrops, names, constants.language)
        space, found = PatchSpace.fit(Sharded([patches[:256]])), []
        renumbered = np.zeros(len(self.words) + 2, int)
        renumbered[kept + 1], renumbered[-1] = np.arange(len(kept)) + 1, -1
        has_mask = np.flatnonzero([mask is not None for mask in self.masks])
        for fold in folds:
            held_out = has_mask if fold is None else has_mask[fold::3]
            rows = np.setdiff1d(np.arange(len(patches)), held_out)
            labels = Labels.from_indicators(self.truth[rows][:, kept].astype(int) * examples)
            given, own = Examples(labels, rows.astype(np.uint64), rows), [patches[n] for n in rows]
            data = (lambda some, own=own: [own[n] for n in some], given, own[:64], given[:64])
            words = Words.unseen(names, trusts, space.width)
            parts = (Sharded([one]) for one in data)
            model, _ = fit_patch_model(*parts, space, words, backdrops, constants)
            models = [model]
            if outlines:
                views = ((space.view(patches[n], constants), self.masks[n]) for n in rows[fold::2])
                sums = foreground_sums((view, on_grid(mask > 0, view)) for view, mask in views)
                models.append(replace(model, foreground=fit_foreground(*sums)))
            for n in held_out:
                view, mask = space.view(patches[n], constants), renumbered[self.masks[n]]
                covers = {c: on_grid(mask == c, view) for c in np.unique(mask) if c >= 0}
                chances, truth = self.probabilities[n, kept].clip(1e-3), self.truth[n, kept]
                some = np.flatnonzero((chances > 0.1) | truth)
                some = some[np.argsort(-chances[some])]
                cues = (one.cues(view, model.words[some], chances[some]) for one in models)
                facts = some + 1, chances[some], truth[some], covers
                found += [Scored(one.astype(np.float16), *facts) for one in cues]
        return found


def settings(flows):
    """Return by name the held-out pictures of many kinds of store, and each kind's weight."""
    coco, msrc = Pictures(flows, "coco"), Pictures(flows, "msrc21")
    numbers = Pictures(flows, "coco", lambda number, _: f"item {number}")
    both = coco.scored(range(3), outlines=True)
    objects = [word for word in msrc.words if word not in {*STUFF, "building", "tree"}]
    unnamed = numbers.scored(range(3), outlines=True)
    return {
        "coco": (both[::2], 3),
        "coco, outlines": (both[1::2], 2),
        "coco, numbers": (unnamed[::2], 3),
        "coco, numbers and outlines": (unnamed[1::2], 1),
        "coco, no language": (numbers.scored([0], language=False), 0.7),
        "coco, no examples": (coco.scored([1], examples=False), 0.7),
        "msrc21": (msrc.scored([0, 2]), 1.5),
        "msrc21, numbers": (msrc.scored([1], named=False), 1),
        "msrc21, no language": (msrc.scored([2], language=False), 0.5),
        "msrc21, no examples": (msrc.scored([1], examples=False), 0.3),
        "msrc21, few words": (msrc.scored([2], only=objects[::2]), 0.5),
        "msrc21, few numbers": (msrc.scored([0], named=False, only=objects[1::2]), 0.5),
        "leaves": (Pictures(flows, "leaves").scored([None]), 0.4),
        "tiles": (Pictures(flows, "tiles").scored([None]), 0.4),
    }


class Table:
    """All patches of some settings, with `N_WORDS` words' cues and their true shares of each."""

    def __init__(self, settings):
        rows, weights = [], []
        for pictures, weight in settings:
            totals = np.zeros(1 + max(c for p in pictures for c in (*p.covers, *p.classes)))
            for number, cover in (item for one in pictures for item in one.covers.items()):
                totals[number] += cover.sum()
            by_class = (totals + 20) ** BALANCE
            by_class[0] *= BACKGROUND_WEIGHT * (totals[0] > 0)
            # People's keywords make a picture's words certain, as they are for every fourth here.
            own = [_rows(one, by_class, n % 4 == 0) for n, one in enumerate(pictures)]
            rows += (own := list(filter(None, own)))
            sizes = np.concatenate([targets.sum(axis=1) for _, _, targets in own], dtype=float)
            weights.append(weight * sizes / sizes.sum())
        self.cues, self.is_word, targets = map(np.concatenate, zip(*rows, strict=True))
        self.targets = targets / (targets.sum(axis=1, keepdims=True) + 1e-12)
        self.edges = np.cumsum(np.concatenate(weights))

    def draw(self, rng, n):
        """Return some patches' cues, their targets, and the function from logits to chances."""
        rows = np.searchsorted(self.edges, rng.random(n) * self.edges[-1])
        is_word = self.is_word[rows]

        def chances(logits):
            padded = np.full(is_word.shape, -99, np.float32)
            padded[is_word] = logits[:, 0]
            return with_background(padded)

        return self.cues[rows][is_word].astype(np.float32), is_word, self.targets[rows], chances

    def network(self, without=(), n_steps=5000):
        is_kept = np.float32([cue not in without for cue in Cues._fields])
        typical = self.draw(np.random.default_rng(0), 4096)[0]
        noise = typical.std(axis=0) * np.float32([NOISE.get(cue, 0) for cue in Cues._fields])

        def minibatch(rng):
            cues, is_word, targets, chances = self.draw(rng, 384)
            cues += noise * rng.standard_normal(cues.shape, np.float32)
            return cues * is_kept, lambda out: (chances(out) - targets)[:, 1:][is_word, None] / 384

        found = fit_perceptron(
            minibatch, typical * is_kept, (32, 1), n_steps=n_steps, weight_decay=1.5e-3
        )
        found.hidden[:-1] *= is_kept[:, None]
        return found

    def loss(self, network):
        cues, _, targets, chances = self.draw(np.random.default_rng(1), 60_000)
        return -np.mean(np.sum(targets * np.log(chances(network(cues)) + 1e-9), axis=1))


def _rows(picture, by_class, is_known):
    columns = np.flatnonzero(picture.is_true if is_known else picture.probabilities > 0.1)[:N_WORDS]
    if not len(columns):
        return None
    cues = np.zeros((len(picture.cues), N_WORDS, len(Cues._fields)), np.float16)
    cues[:, : len(columns)] = picture.cues[:, columns]
    cues[..., PROBABILITY] *= not is_known
    targets, classes = (
        np.zeros((len(cues), N_WORDS + 1), np.float32),
        list(picture.classes[columns]),
    )
    for number, cover in picture.covers.items():
        column = classes.index(number) + 1 if number in classes else 0
        targets[:, column] += cover * by_class[number if column else 0]
    return cues, np.tile(np.arange(N_WORDS) < len(columns), (len(cues), 1)), targets


def patch_miou(network, pictures):
    """The mIoU of the words, if each patch is given wholly to its likeliest one."""
    shared, true, given = np.zeros((3, 256))
    for one in pictures:
        is_likely = one.probabilities > LEAST_PROBABILITY
        cues = one.cues[:, is_likely].astype(np.float32)
        chances = with_background(network(cues.reshape(-1, cues.shape[2])).reshape(cues.shape[:2]))
        found = np.append(0, one.classes[is_likely])[chances.argmax(axis=1)]
        for number, cover in one.covers.items():
            shared[number] += cover[found == number].sum()
            true[number] += cover.sum()
            given += np.bincount(found, cover, 256)
    return float(np.mean((shared / (true + given - shared + 1e-9))[1:][true[1:] > 0]))


def fit(by_name):
    network = Table(by_name.values()).network()
    layers = (
        f'"{name}": [\n'
        + ",\n".join(map(json.dumps, layer.astype(float).round(4).tolist()))
        + "\n]"
        for name, layer in vars(network).items()
    )
    path = Path(patch_model.__file__).with_name("cue_network.json")
    path.write_text("{" + ",\n".join(layers) + "}\n")
    rows = ([name, patch_miou(network, pictures)] for name, (pictures, _) in by_name.items())
    print_table("mIoU of whole patches, on the network's own data", ["Store", "mIoU"], rows)


#: Cues that are computed from one another can stand in for each other, and are left out together.
GROUPS = [
    ("response", "peak"),
    ("contrast", "neighbours", "token", "area"),
    ("affinity",),
    ("match",),
    ("backdrop", "trusted_backdrop"),
    ("subject", "novelty"),
    ("foreground", "near_foreground"),
    ("probability",),
    ("scarcity",),
    ("reach", "coverage", "best_reach"),
]


def ablation(by_name):
    """Each network learns from half of the pictures, and is scored on the other half."""
    seen, unseen = ([(own[n::2], weight) for own, weight in by_name.values()] for n in (0, 1))
    training, scoring, rows = Table(seen), Table(unseen), []
    shown = ["coco", "coco, outlines", "coco, numbers", "msrc21"]
    for without in [(), *GROUPS]:
        network = training.network(without, n_steps=1500)
        mious = (patch_miou(network, by_name[name][0][1::2]) for name in shown)
        title = ", ".join(f"`{cue}`" for cue in without) or "None"
        rows.append([title, f"{scoring.loss(network):.3f}", *mious])
    print_table("Cues left out", ["Left out", "Cross-entropy", *shown], rows)


if __name__ == "__main__":
    with bench.flows() as flows:
        by_name = settings(flows)
    for step in sys.argv[1:] or ["ablation"]:
        {"fit": fit, "ablation": ablation}[step](by_name)
