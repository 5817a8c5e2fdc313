"""`auto` on the words that only a collection's owner knows, and how true its own figures are.

Parts: [accuracy[=COLLECTION]] [curve] [answers] [ablation]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

import bench
from annotate_dask.annotators.auto import joint_vectors
from annotate_dask.annotators.base import Inputs
from annotate_dask.images.identity import picture_id
from annotate_dask.models.auto.mixture import Evidence
from annotate_dask.models.keyword_metrics import KeywordFigures
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.thresholds import thresholds
from bench import print_table
from trials import NAMINGS, Trial

COLLECTIONS = ("tiles", "leaves", "coco", "coco numbers", "aerial", "corel5k")
PRECISION, N_DRAWS, LARGEST_FALL = 0.8, 3, 0.05


class Learned:
    """A model of a collection's training keywords, or of some of them, and its test pictures."""

    def __init__(self, flows, collection, choose=dict):
        name, *naming = collection.split()
        self.trial = trial = Trial(flows, name)
        words = sorted(set().union(*trial.truth.values()))
        names = {w: NAMINGS[naming[0] if naming else "names"](n, w) for n, w in enumerate(words)}
        self.truth = {image: {names[w] for w in own} for image, own in trial.truth.items()}
        self.train = choose({image: self.truth[image] for image in trial.train})
        trial.learn("train", self.train, blank_keywords="none")
        self.collection = trial.open()
        self.model = self.collection.snapshot.model()
        self.test, self.test_truth = self.described(trial.test)

    def described(self, images):
        """The batch of some images, and which of the model's words each has."""
        by_picture = {picture_id(Path(image).read_bytes()): image for image in images}
        batch, words = (
            bench.described(self.trial.name).batch(by_picture),
            self.model.card.vocabulary,
        )
        own = (self.truth[by_picture[picture]] for picture in batch.pictures)
        return batch, np.array([[word in given for word in words] for given in own])

    def map_of(self, scores):
        return KeywordFigures.of(scores, self.test_truth).summary()["map"]

    def figures(self):
        """The test's mAP, the baselines' mAP, the reported mAP, and precision and recall."""
        probabilities = expit(self.model.trained.log_odds(Inputs(self.test)))
        given = probabilities >= thresholds(self.collection, self.model, PRECISION)
        right = (given & self.test_truth).sum()
        return [
            *map(self.map_of, (probabilities, self.logistic_regression(), self.siglip())),
            self.model.card.mean_average_precision,
            right / max(given.sum(), 1),
            right / self.test_truth.sum(),
        ]

    def logistic_regression(self):
        batch, truth = self.described(self.train)
        centre = joint_vectors(batch).mean(axis=0)
        train, test = (normalize(joint_vectors(own) - centre) for own in (batch, self.test))
        regression = OneVsRestClassifier(LogisticRegression(C=100, max_iter=1000))
        return regression.fit(train, truth).predict_proba(test)

    def siglip(self):
        """SigLIP as its authors use it: the whole picture against a sentence."""
        texts = [f"this is a photo of {word}." for word in self.model.card.vocabulary]
        return (
            self.test.language_vectors() @ self.test.backbones.text_encoder().plain_vectors(texts).T
        )


def accuracy(flows, only=None):
    rows = [[name, *Learned(flows, name).figures()] for name in ([only] if only else COLLECTIONS)]
    headings = "auto", "Logistic regression", "SigLIP", "Reported", "Precision", "Recall"
    print_table("Test mAP", ["Collection", *headings], rows)


def with_examples(n, seed):
    """Draw images until each word has n, and add n without any word."""

    def choose(keywords):
        images, chosen = np.random.default_rng(seed).permutation(list(keywords)).tolist(), []
        for word in [*sorted(set().union(*keywords.values())), None]:
            having = [i for i in images if word in (keywords[i] or [None])]
            missing = max(n - len(set(chosen).intersection(having)), 0)
            chosen += [image for image in having if image not in chosen][:missing]
        return {image: keywords[image] for image in chosen}

    return choose


def curve(flows):
    rows = []
    for name in COLLECTIONS[:2]:
        for n in (2, 5, 10, 20):
            draws = [Learned(flows, name, with_examples(n, s)).figures() for s in range(N_DRAWS)]
            own, regression, siglip = np.array([figures[:3] for figures in draws]).T
            rows.append([name, n, bench.spread(own), bench.spread(regression), siglip.mean()])
    headings = "Collection", "Examples", "auto", "Logistic regression", "SigLIP"
    print_table(f"Test mAP, {N_DRAWS} draws", headings, rows)


#: How a person might choose what to answer: each gives the order of the pictures, from their
#: probabilities, their true labels and random numbers. Those at infinity are never answered.
WAYS = {
    "No to the likeliest": lambda p, true, lots: np.where(true, np.inf, -p),
    "Yes at random": lambda p, true, lots: np.where(true, lots, np.inf),
    "Yes to the least likely": lambda p, true, lots: np.where(true, p, np.inf),
    "The least certain": lambda p, true, lots: np.abs(p - 0.5),
    "The likeliest": lambda p, true, lots: -p,
}


def answered(flows, collection, way, seed):
    """Give each word 1 to 10 right answers. Returns its changes of F1, at once and once trained."""
    trial, rng = Trial(flows, collection), np.random.default_rng(seed)
    keywords = trial.train | {image: set() for image in trial.test}
    trial.learn("run", keywords)

    def state():
        opened = trial.open()
        words, urls = opened.words(), opened.files["url"].to_pylist()
        rows = np.flatnonzero([url in trial.test for url in urls])
        scores = expit([opened.word_scores(word).log_odds[rows] for word in words.ids])
        truth = np.array([[name in trial.truth[urls[r]] for r in rows] for name in words.names])
        given = scores >= thresholds(opened, opened.model, PRECISION)[:, None]
        return opened.files["picture"].take(rows).to_pylist(), words.names, scores, truth, given

    pictures, names, scores, truth, before = state()
    is_open, said = np.ones_like(truth), []
    for word in (words := np.flatnonzero(truth.sum(axis=1) > 2)):
        order = WAYS[way](scores[word], truth[word], rng.random(len(pictures)))
        asked = np.argsort(order)[: min(rng.integers(1, 11), np.isfinite(order).sum() - 1)]
        is_open[word, asked] = False
        said += [Answer(pictures[row], names[word], bool(truth[word, row])) for row in asked]
    decide(trial.open(), said)
    at_once = state()[-1]
    trial.learn("run", keywords)
    words = words[(truth & is_open)[words].any(axis=1)]

    def f1(given):
        both, either = (
            (own & is_open).sum(axis=1)[words] for own in (given & truth, given | truth)
        )
        return 2 * both / (both + either)

    return np.column_stack([f1(at_once), f1(state()[-1])]) - f1(before)[:, None]


def answers(flows):
    changes = {
        way: np.vstack([answered(flows, name, way, seed) for name in ("coco", "msrc21", "aerial")])
        for seed, way in enumerate(WAYS)
    }
    changes["All"] = np.vstack(list(changes.values()))
    rows = [
        [way, len(own), *(own < -LARGEST_FALL).mean(axis=0), *own.mean(axis=0)]
        for way, own in changes.items()
    ]
    headings = "Falls, at once", "Falls, once trained", "Mean change, at once", "once trained"
    print_table("F1 on the unanswered pictures", ["Answers", "Cases", *headings], rows)


def ablation(flows):
    """The test's mAP with some weights of the evidence set to 0. The others stay as fitted."""
    variants = {
        "auto": (),
        "without the whole picture": ("picture",),
        "without the patches": ("patches",),
        "without the regions": ("regions",),
        "without the name's surroundings": ("name_in_picture", "name_in_scene", "other_names"),
        "without the name": ("name", "name_in_picture", "name_in_scene", "other_names"),
    }
    columns = []
    for name in COLLECTIONS[:4]:
        learned = Learned(flows, name)
        model = learned.model.trained.annotator
        masks = (~np.isin(Evidence._fields, kinds) for kinds in variants.values())
        models = (replace(model, weights=model.weights * mask) for mask in masks)
        columns.append([learned.map_of(own.log_scores(Inputs(learned.test))) for own in models])
    print_table("Test mAP", ["Variant", *COLLECTIONS[:4]], zip(variants, *columns, strict=True))


if __name__ == "__main__":
    parts = {one.__name__: one for one in (accuracy, curve, answers, ablation)}
    with bench.flows() as flows:
        for name, *arguments in (word.split("=") for word in sys.argv[1:] or parts):
            parts[name](flows, *arguments)
