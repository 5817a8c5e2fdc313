"""Why the Token Model is weak: the same model written apart, and each of its parts changed in turn.

It uses the MSRC-21 store that `paper_tables.py msrc21` leaves, and only scikit-learn to learn.
"""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

import bench
from annotate_dask.annotators.papers.quantiser import FEWEST_SEGMENTS_PER_CLUSTER
from annotate_dask.images.identity import picture_id
from annotate_dask.sources.datasets.masks import read_classes, read_mask

FOLDER = bench.DATA / "msrc21"


def pixels_by_segment(store, vocabulary):
    """The test images, and how many pixels of each word each of their segments has."""
    classes = read_classes(str(FOLDER / "classes.txt"))
    rows = bench.read_rows(FOLDER / "test.csv")
    masks = {picture_id(row["image"].read_bytes()): str(row["mask"]) for row in rows}
    test, counts = bench.described(store.location).batch(masks), []
    for place, segments in zip(test.places, test.segment_maps(), strict=True):
        mask = read_mask(masks[place.picture], size=segments.shape[::-1], n_classes=len(classes))
        counts.append(np.zeros((place.segments, len(classes) + 1)))
        np.add.at(counts[-1], (segments, mask), 1)
    return test, np.concatenate(counts)[:, [classes.index(word) + 1 for word in vocabulary]]


def count(tokens, labels):
    return np.eye(tokens.max() + 1)[tokens].T @ labels


def one_word_each(tokens, copies):
    rng, merits = np.random.default_rng(0), 0
    lots = 1 + rng.random(copies.shape)
    for _ in range(50):
        labels = np.eye(copies.shape[1])[((merits + lots) * copies).argmax(axis=1)]
        merits = count(tokens, labels)[tokens]
    return labels


if __name__ == "__main__":
    train, examples, vocabulary = bench.training_set("msrc21-classic")
    labels = examples.labels
    test, pixels = pixels_by_segment(train.store, vocabulary)
    copies = labels.dense()[0].repeat(train.n_rows("segment"), axis=0).astype(float)
    scaler = StandardScaler()
    x, queries = (
        scaler.fit_transform(train.token_features()),
        scaler.transform(test.token_features()),
    )
    codebook = KMeans(len(x) // FEWEST_SEGMENTS_PER_CLUSTER, random_state=0).fit(x)
    tokens, asked = codebook.labels_, codebook.predict(queries)
    scores = {
        "The Token Model": count(tokens, one_word_each(tokens, copies))[asked],
        "With Label Copy": count(tokens, copies)[asked],
        "And 50 neighbours for the token": KNeighborsRegressor(50).fit(x, copies).predict(queries),
    }
    rows = [
        [name, pixels[np.arange(len(own)), own.argmax(axis=1)].sum() / pixels.sum()]
        for name, own in scores.items()
    ]
    bench.print_table("MSRC-21, on the token features", ["Model", "Pixel acc."], rows)
