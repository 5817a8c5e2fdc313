"""Kang and Jin's Table 2: on their own blobs, and on blobs computed from the Corel5k photos."""

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

import bench
from annotate_dask import RSTM, RelevanceModel, TranslationModel
from annotate_dask.models.keyword_metrics import count_top_words
from bench import DATA

PAPER = {"translation": (63, 21.1, 18.4), "relevance": (76, 26.6, 23.0), "rstm": (86, 33.7, 21.4)}
ESTIMATORS = {
    "translation": TranslationModel(),
    "translation-backward": TranslationModel("backward"),
    "relevance": RelevanceModel(),
    "rstm": RSTM(),
    "rstm, λ = 50,000": RSTM(50_000),
}


def print_counts(title, counts, chosen):
    """The paper's means fit those over the words that any of its three models retrieves."""
    retrieved = np.any([counts[name].hits > 0 for name in PAPER], axis=0)
    n_words = np.count_nonzero(counts["rstm"].true)
    bench.print_table(
        title,
        [
            *("Model", "Paper: N+ / R / P", "N+"),
            *(f"{m}, {retrieved.sum()} retrieved words" for m in "RP"),
            *(f"{m}, all {n_words} words" for m in "RP"),
            "Chosen",
        ],
        [
            [
                name,
                " / ".join(map(str, PAPER.get(name, "–"))),
                own.n_plus,
                *own.means(retrieved)[1::-1],
                *own.means()[1::-1],
                ", ".join(f"{key} {value:g}" for key, value in chosen[name].items()),
            ]
            for name, own in counts.items()
        ],
    )


def on_the_papers_blobs():
    train, test = (
        bench.read_rows(DATA / f"corel5k-blobs/{name}.csv") for name in ("train", "test")
    )
    blobs, words = (
        MultiLabelBinarizer().fit_transform(
            [list(filter(None, row[column].split(separator))) for row in train + test]
        )
        for column, separator in (("blobs", " "), ("keywords", ";"))
    )
    n, counts, chosen = len(train), {}, {}
    seen = words[:n].any(axis=0)
    for name, model in ESTIMATORS.items():
        scores = np.full(words[n:].shape, -np.inf)
        scores[:, seen] = model.fit(blobs[:n], words[:n, seen]).predict_proba(blobs[n:])
        counts[name] = count_top_words(scores, words[n:] > 0)
        settings = "regularization_", "n_iter_", "word_smoothing_", "blob_smoothing_"
        chosen[name] = {key[:-1]: getattr(model, key) for key in settings if hasattr(model, key)}
    print_counts("The paper's blobs", counts, chosen)


def on_our_blobs():
    models = list(ESTIMATORS)[:4]
    with bench.flows() as flows:
        flows.train(DATA / "corel5k/train.csv", "corel5k-classic", models, vocabulary=[])
        results = flows.evaluate(DATA / "corel5k/test.csv", "corel5k-classic", models).results
    counts = {result.card.name: result.keywords.counts for result in results}
    print_counts("Our blobs", counts, {result.card.name: result.card.chosen for result in results})


if __name__ == "__main__":
    on_the_papers_blobs()
    on_our_blobs()
