"""`auto` on keywords as people give them: thinned, taught, ticked, wrong and untidy.

Parts: [thinned[=COLLECTION]] [untagged] [regions] [taught] [ticked] [audit] [proposals]

All keywords are planted in training photos. `planted_words.csv` is model-labelled: `tuning` tries
its other set, by which the constants of the proposals were chosen.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.special import expit

import bench
from annotate_dask.models.calibration import spot_check_posterior
from annotate_dask.models.keyword_metrics import KeywordFigures, average_precision
from annotate_dask.review.audit import audit as find_doubts
from annotate_dask.review.teach import Answer, decide
from annotate_dask.review.word_proposals import propose
from annotate_dask.snapshot import thresholds
from bench import WORK, print_table
from trials import FOLDERS, NAMINGS, STUFF, Trial

PRECISION, N_CHECKS, N_LESSONS = 0.8, 40, 3


def precision_and_recall(suggested, truth):
    right = sum(len(suggested[image] & own) for image, own in truth.items())
    given = sum(len(suggested[image]) for image in truth)
    return right / max(given, 1), right / sum(map(len, truth.values()))


def pair(*shares):
    return " / ".join(f"{100 * share:.0f}" for share in shares)


def thin(keywords, how, seed=0):
    rng = np.random.default_rng(seed)
    words = sorted(set().union(*keywords.values()))
    rates = {"all": 1, "half": 0.5, "by word": rng.uniform(0.2, 0.9, len(words))}.get(how, 1)
    rates = dict(zip(words, np.broadcast_to(rates, len(words)), strict=True))
    kept = {i: [w for w in sorted(own) if rng.random() < rates[w]] for i, own in keywords.items()}
    return {i: set(rng.permutation(own)[: 1 if how == "one" else None]) for i, own in kept.items()}


def mean_average_precision(trial):
    collection = trial.open()
    words, urls = collection.words(), collection.files["url"].to_pylist()
    scores = np.column_stack([collection.word_scores(word).log_odds for word in words.ids])
    truth = np.array([[word in trial.truth[url] for word in words.names] for url in urls])
    return KeywordFigures.of(scores, truth).summary()["map"]


def spot_checks(trial):
    """The median outcome of checks of 100 answers, and how often their intervals hold the truth."""
    collection = trial.open()
    pairs, names = thresholds.open_pairs(collection, "", PRECISION), collection.words().names
    urls = dict(zip(*(collection.files[n].to_pylist() for n in ("picture", "url")), strict=True))
    cells = zip(pairs.pictures[pairs.rows], pairs.words, strict=True)
    truth = np.array([names[word] in trial.truth[urls[picture]] for picture, word in cells])
    floor = collection.model.trained.calibration.floor(PRECISION)
    n_true, rows = sum(len(trial.truth[urls[picture]]) for picture in pairs.pictures), []
    for seed in range(N_CHECKS):
        asked = spot_check_posterior.draw_questions(pairs.margins, 100, np.random.default_rng(seed))
        answers = np.zeros(len(truth), np.int8)
        answers[asked] = np.where(truth[asked], 1, -1)
        now = spot_check_posterior.Posterior(pairs.margins, answers, pairs.threshold).corrected(
            PRECISION, floor
        )
        right = truth[pairs.margins >= now.margin]
        actual = right.mean(), right.sum() / truth.sum()
        holds = (e.low <= x <= e.high for e, x in zip(now[1:], actual, strict=True))
        rows.append([right.mean(), right.sum() / n_true, abs(right.mean() - PRECISION), *holds])
    precision, recall, off, *_ = np.median(rows, axis=0)
    return pair(precision, recall), pair(off), pair(*np.mean(rows, axis=0)[3:])


def thinned(flows, only=None):
    for collection in [only] if only else FOLDERS:
        trial, rows = Trial(flows, collection), []
        for how in ("all", "one", "half", "by word"):
            trial.learn("train", thin(trial.train, how), keywording="partial")
            if not trial.open().index:
                flows.tag(trial.folder / "test.csv", trial.name)
            figures = precision_and_recall(trial.suggested(), trial.test)
            rows.append([how, *figures, mean_average_precision(trial), *spot_checks(trial)])
        checked = "After a check", "Points off", "Intervals hold"
        print_table(collection, ["Keywords", "Precision", "Recall", "mAP", *checked], rows)


def untagged(flows):
    """The test photos lie in the store without keywords, as in a library that is partly tagged."""
    rows = []
    for collection in ("msrc21", "coco", "leaves", "tiles"):
        trial = Trial(flows, collection)
        trial.learn("run", trial.train | dict.fromkeys(trial.test, ()), keywording="partial")
        rows.append([collection, pair(*precision_and_recall(trial.suggested(), trial.test))])
        trial.learn("train", trial.train, keywording="partial")
        flows.tag(trial.folder / "test.csv", trial.name)
        rows[-1].append(pair(*precision_and_recall(trial.suggested(), trial.test)))
    print_table("Precision / recall", ["Collection", "There while training", "Added later"], rows)


def regions(flows):
    trial, rows = Trial(flows, "msrc21"), []
    for how in ("one", "half"):
        for keywording in ("complete", "partial"):
            trial.learn("train", thin(trial.train, how), keywording=keywording)
            result = flows.evaluate(trial.folder / "test.csv", trial.name, ["auto"]).results[0]
            quality = result.card.mean_average_precision
            rows.append(
                [
                    how,
                    keywording,
                    result.figures()["pixel_accuracy"],
                    quality,
                    result.figures()["map"],
                ]
            )
    print_table("msrc21", ["Keywords", "Read as", "Pixels", "Quality in status", "Test mAP"], rows)


def lesson(flows, seed, naming, others):
    """All object words get six yes answers at once. Each is learned without regard to the rest."""
    trial, rng = Trial(flows, "msrc21"), np.random.default_rng(seed)
    objects = sorted(set().union(*trial.truth.values()) - STUFF)
    listed = {image: own & STUFF if others else set() for image, own in trial.truth.items()}
    trial.learn("run", listed, keywording=others)
    files, names = trial.open().files.to_pandas(), {w: naming(i, w) for i, w in enumerate(objects)}
    truth = {w: np.array([w in trial.truth[url] for url in files.url]) for w in objects}
    chosen = {w: rng.choice(files.picture[truth[w]], 6, replace=False) for w in objects}
    decide(trial.open(), [Answer(p, names[w], True) for w in objects for p in chosen[w]])

    def qualities():
        collection = trial.open()
        files, words = collection.files.to_pandas(), collection.words()
        for w in objects:
            rest = ~files.picture.isin(chosen[w]).to_numpy()
            scores = expit(collection.word_scores(words.ids[words.find(names[w])]).log_odds)
            yield average_precision(
                scores[rest], files.url.map(lambda u, w=w: w in trial.truth[u]).to_numpy()[rest]
            )

    in_review = np.array(list(qualities()))
    trial.learn("run", listed, keywording=others)
    trained, urls = (
        np.array(list(qualities())),
        {w: set(files.url[files.picture.isin(chosen[w])]) for w in objects},
    )
    wanted = {
        i: {names[w] for w in own - STUFF if i not in urls[w]} for i, own in trial.truth.items()
    }
    suggested = {image: own - STUFF for image, own in trial.suggested().items()}
    return (
        *precision_and_recall(suggested, wanted),
        in_review.mean(),
        trained.mean(),
        (in_review - trained).max(),
    )


def taught(flows):
    rows = [
        [
            name,
            others or "none",
            *np.mean([lesson(flows, seed, naming, others) for seed in range(N_LESSONS)], axis=0),
        ]
        for name, naming in NAMINGS.items()
        for others in (None, "complete")
    ]
    headings = "Precision", "Recall", "mAP in review", "mAP after the run", "Worst fall of a word"
    print_table("msrc21: six yes answers a word", ["Words", "Other keywords", *headings], rows)


def ticked(flows):
    rows = []
    for collection, words in (
        ("msrc21", {"cow", "sheep", "car"}),
        ("coco", {"dog", "car", "chair"}),
    ):
        trial = Trial(flows, collection)
        ticks = [{"image": i} | {w: int(w in own) for w in words} for i, own in trial.train.items()]
        flows.train(
            bench.write_rows(WORK / "trial.csv", ticks, ["image", *sorted(words)]),
            trial.name,
            ["auto"],
        )
        flows.tag(trial.folder / "test.csv", trial.name)
        truth = {image: own & words for image, own in trial.test.items()}
        zeros = np.mean([not own & words for own in trial.train.values()])
        rows.append([collection, zeros, *precision_and_recall(trial.suggested(), truth)])
    print_table("Three 0/1 columns", ["Collection", "Rows of zeros", "Precision", "Recall"], rows)


def audit(flows):
    rows = []
    for collection in ("msrc21", "siftflow"):
        trial, rng = Trial(flows, collection), np.random.default_rng(1)
        keywords, planted = thin(trial.train, "half"), set()
        words = sorted(set().union(*keywords.values()))
        for image in rng.choice(list(keywords), 20, replace=False):
            wrong = rng.choice([word for word in words if word not in trial.truth[image]])
            keywords[image].add(wrong), planted.add((image, wrong))
        trial.learn("train", keywords, keywording="partial")
        doubts = [d for d in find_doubts(trial.open().snapshot, limit=40) if d.problem == "wrong"]
        found = [(doubt.path, doubt.keyword) in planted for doubt in doubts[:20]]
        rows.append([collection, len(found), sum(found)])
    print_table("audit, with 20 wrong keywords", ["Collection", "Called wrong", "Planted"], rows)


def plant(keywords, planted):
    """A variant takes a third of its word's photos, a year three discs, and a name 20 people."""
    rng, images = np.random.default_rng(0), np.array(list(keywords))
    discs = np.array([Path(image).parent.name for image in images])
    keywords = {image: set(own) for image, own in keywords.items()}
    for _, kind, new, word in (row.values() for row in planted):
        having = [image for image in images if word in keywords[image]]
        if kind == "year":
            chosen = images[np.isin(discs, rng.choice(np.unique(discs), 3))]
        elif kind == "workflow":
            chosen = rng.choice(images, rng.integers(20, 200), replace=False)
        else:
            chosen = rng.choice(having, 20 if kind == "name" else len(having) // 3, replace=False)
        for image in chosen:
            keywords[image] = keywords[image] - ({word} if kind != "name" else set()) | {new}
    return keywords


def proposals(flows, which="test"):
    with Path(__file__).with_name("planted_words.csv").open(encoding="utf-8") as file:
        planted = [row for row in csv.DictReader(file) if row["set"] == which]
    trial = Trial(flows, "corel5k")
    trial.learn("train", plant(trial.train, planted), keywording="partial")
    made = {frozenset(filter(None, (p.keyword, p.into))): p for p in propose(trial.open().snapshot)}
    invisible = ("year", "workflow", "name")
    wanted = {
        frozenset([row["planted"], *([] if row["kind"] in invisible else [row["word"]])]): row[
            "kind"
        ]
        for row in planted
    }
    found = Counter(kind for words, kind in wanted.items() if words in made)
    rows = [[kind, n, found[kind]] for kind, n in Counter(wanted.values()).items()]
    print_table("corel5k: planted words", ["Kind", "Planted", "Found"], rows)
    new = {row["planted"] for row in planted}
    lists = {
        "Missed": [words for words in wanted if words not in made],
        "Wrong, of planted words": [words for words in made if words & new and words not in wanted],
        "Others": [words for words in made if not words & new],
    }
    for title, own in lists.items():
        print(f"\n{title} ({len(own)}):", ", ".join(" = ".join(sorted(words)) for words in own))


def tuning(flows):
    proposals(flows, "tuning")


if __name__ == "__main__":
    parts = thinned, untagged, regions, taught, ticked, audit, proposals
    usual = {one.__name__: one for one in parts}
    with bench.flows() as flows:
        for name, *arguments in (word.split("=") for word in sys.argv[1:] or usual):
            (usual | {"tuning": tuning})[name](flows, *arguments)
