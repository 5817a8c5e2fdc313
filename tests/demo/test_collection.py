from collections import Counter

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from annotate_dask.demo import collection, draw_collection
from annotate_dask.images.decode import decode
from annotate_dask.io.files import read_bytes
from annotate_dask.sources.datasets.masks import read_classes, read_mask
from annotate_dask.sources.listing import read_source


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    draw_collection(folder)
    return folder


def test_every_word_has_examples_and_counterexamples(folder):
    photos = read_source(f"{folder}/photos.csv").entries
    assert [entry.image for entry in read_source(str(folder)).entries] == [e.image for e in photos]
    assert (len(photos), sum(bool(entry.keywords) for entry in photos)) == (96, 64)
    counts = Counter(word for entry in photos for word in entry.keywords)
    assert set(counts) == set(read_classes(f"{folder}/classes.txt"))
    assert all(10 <= count <= 54 for count in counts.values())
    answered = [entry.image for entry in read_source(f"{folder}/answers.csv").entries]
    assert answered == [entry.image for entry in photos if not entry.keywords]


def test_masks_match_the_keywords_and_colour_predicts_them(folder):
    answers = read_source(f"{folder}/answers.csv")
    classes, colours, labels = read_classes(answers.classes), [], []
    for entry in answers.entries:
        mask = read_mask(entry.mask, size=(320, 240), n_classes=len(classes))
        assert {classes[n - 1] for n in np.unique(mask) if n} == set(entry.keywords)
        colours.append(decode(read_bytes(entry.url)).rgb[::16, ::16].reshape(-1, 3))
        labels.append(mask[::16, ::16].ravel())
    model = KNeighborsClassifier().fit(np.vstack(colours[::2]), np.hstack(labels[::2]))
    assert model.score(np.vstack(colours[1::2]), np.hstack(labels[1::2])) > 0.8


@pytest.mark.parametrize("seed", [0, 1])
def test_the_seed_decides_the_pictures(folder, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(collection, "N_IMAGES", 2)
    draw_collection(tmp_path, seed)
    same = (tmp_path / "images/002.jpg").read_bytes() == (folder / "images/002.jpg").read_bytes()
    assert same == (seed == 0)
