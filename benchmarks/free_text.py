"""Whether a search's likely hits mean something: for nonsense, for real words, and for captions.

python benchmarks/free_text.py [nonsense] [words] [captions] [tuning]

Each table compares search with and without the cost that a vague text pays. `tuning` tries other
costs, on training photos and on other nonsense than the rest use.
"""

import random
import string
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import logit

import bench
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.models.auto.text_matches import picture_log_odds, vagueness
from annotate_dask.models.constants import Line
from annotate_dask.search.ranking import Ranking
from annotate_dask.search.scoring import RELEVANT
from annotate_dask.snapshot import free_text
from bench import DATA, print_table
from trials import Trial

WORDS = {row["word"]: row for row in bench.read_rows(Path(__file__).with_name("coco_words.csv"))}
COLLECTIONS = {"coco": "coco-sample", "leaves": "coffee-leaves"}
TUNING_SEED, TEST_SEED = 1, 2
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
ONSETS = "b bl br d dr f fl g gl gr k kl l m n p pl r s sk sn t tr v w z"
#: Things that the collections do not show. No setting was chosen on them.
ABSENT = (
    *("a volcano", "an igloo", "a submarine", "a dinosaur", "an octopus", "a trumpet", "a galaxy"),
    *("an astronaut on the moon", "a coral reef", "a pyramid in the desert", "fireworks"),
)
#: Texts that every photo of `coffee-leaves` matches. They must not be mistaken for nonsense.
OF_EVERY_LEAF = ("leaf", "a green leaf", "Blatt", "a plant")


def random_texts(seed, n):
    """Five kinds in turn: letters, one row of keys, made-up words, codes, and several of those."""
    rng = random.Random(seed)

    def one(kind):
        if kind == 4:
            return " ".join(one(rng.randrange(3)) for _ in range(rng.randint(2, 3)))
        if kind == 2:
            syllables = (
                rng.choice(ONSETS.split()) + rng.choice("aeiou") for _ in range(rng.randint(2, 3))
            )
            return "".join(syllables) + rng.choice(["", "p", "x", "nt", "sh", "m"])
        keys = (
            rng.choice(KEYBOARD)
            if kind == 1
            else string.ascii_lowercase + string.digits * (kind == 3)
        )
        return "".join(rng.choices(keys, k=rng.randint(4, 10)))

    return [one(i % 5) for i in range(n)]


@cache
def collection_of(name):
    """All photos of a collection, of which those for testing have no keywords."""
    with bench.flows() as flows:
        trial = Trial(flows, name)
        trial.learn("run", trial.train | dict.fromkeys(trial.test, ()))
    collection = trial.open()
    collection.language._vector = cache(collection.language._encode)
    return collection


@contextmanager
def searching(name, *, with_cost):
    collection = collection_of(name)
    collection.language.log_odds.cache_clear()
    with patch.object(free_text, "vagueness", vagueness if with_cost else lambda *_: 0):
        yield collection


def shares(name, texts, *, with_cost):
    with searching(name, with_cost=with_cost) as collection:
        return np.array([Ranking(collection, text).count for text in texts]) / len(collection.files)


def nonsense():
    rows = []
    for name, title in COLLECTIONS.items():
        kinds = {"50 strings of nonsense": random_texts(TEST_SEED, 50), "Absent things": ABSENT}
        for kind, texts in (
            kinds | ({"Any leaf": OF_EVERY_LEAF} if name == "leaves" else {})
        ).items():
            both = (shares(name, texts, with_cost=with_cost) for with_cost in (False, True))
            rows.append([title, kind, *(q for own in both for q in np.quantile(own, [0.5, 0.9]))])
    headings = ["Without: median", "90th percentile", "With: median", "90th percentile"]
    print_table("Likely hits, in percent of the photos", ["Collection", "Texts", *headings], rows)


def words():
    """The 80 words as free text: in German, or quoted with an article."""
    truth = {
        str(r["image"]): r["keywords"].split(";")
        for r in bench.read_rows(DATA / "coco-sample/test.csv")
    }
    namings = {"German": lambda w: f'"{WORDS[w]["german"]}"', "English": lambda w: f'"a {w}"'}
    rows = []
    for title, naming in namings.items():
        rows.append([title])
        for with_cost in (False, True):
            with searching("coco", with_cost=with_cost) as collection:
                found = {w: Ranking(collection, naming(w)).relevant_urls() for w in WORDS}
            are_right = [w in truth[url] for w in WORDS for url in found[w] if url in truth]
            n_wanted = sum(word in WORDS for own in truth.values() for word in own)
            rows[-1] += [np.mean(are_right), sum(are_right) / n_wanted]
    headings = ["Words", "Without: precision", "recall", "With: precision", "recall"]
    print_table("Likely hits among coco-sample's test photos", headings, rows)


def captions():
    rows = []
    for with_cost in (False, True):
        found = []
        with searching("coco", with_cost=with_cost) as collection:
            for row in bench.read_rows(DATA / "coco-sample/captions.csv"):
                hits = Ranking(collection, row["caption"]).hits(len(collection.files))
                own = [(n, hit) for n, hit in enumerate(hits) if hit.path == str(row["image"])]
                found.append([own[0][0] < 1, own[0][0] < 5, own[0][1].relevant] if own else [0] * 3)
        rows.append(["With" if with_cost else "Without", *np.mean(found, axis=0)])
    headings = ["Cost", "First", "In the first five", "A likely hit"]
    print_table(f"The own photo of {len(found)} captions", headings, rows)


def tuning():
    sets = {name: bench.training_set(f"{name}-{DEFAULT_FEATURES}") for name in COLLECTIONS}
    batch, examples, names = sets["coco"]
    encoder, truth = batch.backbones.text_encoder(), examples.labels.dense()[0] > 0
    noise = encoder.vectors(random_texts(TUNING_SEED, 150))
    real = [encoder.vectors(own) for own in (names, [WORDS[word]["german"] for word in names])]
    pictures = {name: own[0].language_vectors() for name, own in sets.items()}

    def likely(name, texts, cost):
        constants = batch.constants.language.model_copy(update={"vagueness_cost": cost})
        log_odds = [
            picture_log_odds(pictures[name] @ t, constants, vagueness(t, encoder.nonsense))
            for t in texts
        ]
        return np.transpose(log_odds) >= logit(RELEVANT)

    rows = []
    for slope, start in [(0, 0), *((s, f) for s in (2, 3, 4, 6) for f in (0.3, 0.4, 0.5))]:
        cost = Line(slope, -slope * start)
        hits = (likely(name, noise, cost).mean(axis=0) for name in COLLECTIONS)
        recalls = (likely("coco", own, cost)[truth].mean() for own in real)
        rows.append(
            [
                str(slope),
                str(start),
                *(q for own in hits for q in np.quantile(own, [0.5, 0.9])),
                *recalls,
            ]
        )
    headings = ["Nonsense on coco: median", "90th", "On leaves: median", "90th"]
    print_table("Costs", ["Slope", "From", *headings, "Recall: English", "German"], rows)


if __name__ == "__main__":
    tables = {one.__name__: one for one in (nonsense, words, captions, tuning)}
    for name in sys.argv[1:] or tables:
        tables[name]()
