"""`auto` with language, beside SigLIP's own ranking.

python benchmarks/language_tables.py [coco] [captions] [curve] [corel5k] [constants]

The parents and German words in `coco_words.csv` are model-labelled.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import bench
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.models.auto.text_matches import matches
from annotate_dask.models.keyword_metrics import KeywordFigures
from annotate_dask.search.ranking import Ranking
from auto_tables import KEYWORD_FIGURES, at_precision
from bench import DATA, WORK, print_table
from trials import Trial

with Path(__file__).with_name("coco_words.csv").open(encoding="utf-8") as file:
    WORDS = {row["word"]: row for row in csv.DictReader(file)}
NAMINGS = {
    "As they are": lambda word: word,
    "With parents": lambda word: f"{WORDS[word]['parent']}|{word}",
    "In German": lambda word: WORDS[word]["german"],
    "As numbers": lambda word: f"item {list(WORDS).index(word)}",
    "Each with another's name": lambda word: list(WORDS)[list(WORDS).index(word) - 41],
}
CURVE_SEEDS = 3


def coco_rows(split):
    return bench.read_rows(DATA / f"coco-sample/{split}.csv")


def on_coco(flows, rows, naming=str):
    """Train on `rows`. Whatever word they lack is named."""

    def table(name, own):
        renamed = (";".join(map(naming, filter(None, row["keywords"].split(";")))) for row in own)
        return bench.write_rows(
            WORK / name, [row | {"keywords": k} for row, k in zip(own, renamed, strict=True)]
        )

    settings = {"words": list(map(naming, WORDS)), "keyword_separator": ";"}
    store = Trial(flows, "coco").name
    flows.train(table("coco.csv", rows), store, ["auto"], **settings)
    test = table("coco-test.csv", coco_rows("test"))
    return flows.evaluate(test, store, ["auto"], keyword_separator=";")


def encoder_of(batch):
    return batch.backbones.text_encoder()


def peer(evaluation):
    """SigLIP as its authors use it: the whole picture against a sentence."""
    result, batch = evaluation.results[0], evaluation.batch
    texts = [f"this is a photo of {word}." for word in result.card.vocabulary]
    scores = batch.language_vectors() @ encoder_of(batch).plain_vectors(texts).T
    return KeywordFigures.of(scores, result.truth).summary()


def coco(flows):
    examples = coco_rows("train")
    bare, rows = [row | {"keywords": ""} for row in examples], []
    for name, naming in NAMINGS.items():
        row = [name]
        for own in (examples, bare) if len(rows) < 3 else (examples,):
            evaluation = on_coco(flows, own, naming)
            row += [evaluation.results[0].figures()["map"], *at_precision(evaluation, 0.8)[:2]]
        rows.append([*row, *([peer(evaluation)["map"]] if naming("cow") in ("cow", "Kuh") else [])])
    headings = ["mAP", "precision", "recall"]
    print_table(
        "coco-sample", ["Words", *headings, "Alone: mAP", *headings[1:], "SigLIP's mAP"], rows
    )


def captions(flows):
    """Through the search box, in a store that has learned the words from the training photos."""
    rows = [*coco_rows("train"), *(row | {"keywords": ""} for row in coco_rows("test"))]
    trial = Trial(flows, "coco")
    flows.run(bench.write_rows(WORK / "coco.csv", rows), trial.name, ["auto"])
    collection, ranks = trial.open(), []
    batch = collection.snapshot.batch(collection.files["picture"].to_pylist())
    pictures = dict(
        zip(*(collection.files[n].to_pylist() for n in ("url", "picture")), strict=True)
    )
    for row in coco_rows("captions"):
        right = pictures[str(row["image"])]
        ours = [hit.picture for hit in Ranking(collection, row["caption"]).hits(len(pictures))]
        cosines = batch.language_vectors() @ encoder_of(batch).plain_vectors([row["caption"]])[0]
        theirs = [batch.pictures[i] for i in np.argsort(-cosines)]
        ranks.append([[*own, right].index(right) for own in (ours, theirs)])
    print_table(
        f"{len(ranks)} captions among {len(pictures)} photos",
        ["Ranking", "First", "In the first five"],
        zip(
            ("search", "SigLIP"),
            *(np.mean(np.array(ranks) < n, axis=0) for n in (1, 5)),
            strict=True,
        ),
    )


def draw_examples(rows, n, seed):
    """For each word, rarest first, random images until it has n. They bring all their keywords."""
    rows = [rows[i] for i in np.random.default_rng(seed).permutation(len(rows))]
    words = [set(row["keywords"].split(";")) - {""} for row in rows]
    having = {
        w: [i for i, own in enumerate(words) if w in own] for w in sorted(set().union(*words))
    }
    chosen = set()
    for images in sorted(having.values(), key=len):
        missing = max(0, n - len(chosen.intersection(images)))
        chosen.update([i for i in images if i not in chosen][:missing])
    return [rows[i] for i in sorted(chosen)]


def curve(flows):
    everyone, rows = coco_rows("train"), []
    for n in (1, 2, 5, 10):
        draws = [draw_examples(everyone, n, seed) for seed in range(CURVE_SEEDS)]
        by_naming = (
            [on_coco(flows, own, NAMINGS[name]).results[0].figures()["map"] for own in draws]
            for name in ("As they are", "As numbers")
        )
        rows.append([n, f"{np.mean(list(map(len, draws))):.0f}", *map(bench.spread, by_naming)])
    print_table(
        "coco-sample: mAP by examples a word", ["Examples", "Images", "Names", "Numbers"], rows
    )


def corel5k(flows):
    store = f"corel5k-{DEFAULT_FEATURES}"
    flows.train(DATA / "corel5k/train.csv", store, ["auto"])
    evaluation = flows.evaluate(DATA / "corel5k/test.csv", store, ["auto"])
    figures = {"auto": evaluation.results[0].figures(), "SigLIP": peer(evaluation)}
    rows = [[name, *map(own.get, KEYWORD_FIGURES.values())] for name, own in figures.items()]
    print_table("corel5k", ["Model", *KEYWORD_FIGURES], rows)
    print_table(
        "At precision 0.8", ["Precision", "Recall", "Words"], [at_precision(evaluation, 0.8)]
    )
    print(f"\nWorkers peaked at {flows.peak_gib():.2f} GiB.")


def training_matches(collection):
    batch, examples, words = bench.training_set(f"{collection}-{DEFAULT_FEATURES}")
    names = encoder_of(batch).vectors(words)
    of_pictures = batch.language_vectors() @ names.T / batch.constants.language.unit
    stored = batch.language_vectors(), batch.column("language_regions")
    return examples, matches(*stored, names, batch.constants.language), of_pictures


def constants(_):
    rows = []
    for collection in ("coco", "msrc21"):
        examples, *both = training_matches(collection)
        for name, values in zip(("BY_NAME", "BY_PICTURE"), both, strict=True):
            line = LogisticRegression(C=1e4).fit(
                values.reshape(-1, 1), examples.labels.dense()[0].ravel()
            )
            rows.append(
                [collection, name, f"{line.coef_.item():.2f}", f"{line.intercept_.item():.2f}"]
            )
    print_table("Log-odds", ["Collection", "Line", "Slope", "Intercept"], rows)


if __name__ == "__main__":
    tables = {one.__name__: one for one in (coco, captions, curve, corel5k, constants)}
    with bench.flows() as flows:
        for name in sys.argv[1:] or tables:
            tables[name](flows)
