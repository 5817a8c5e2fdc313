"""Every way to ask for regions goes through one `Predictor`, and so gives the same answer."""

import base64
import io
import json
import pickle
import shutil
import warnings
from typing import NamedTuple

import httpx
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from typer.testing import CliRunner

import harness
import servers
from annotate_app import launching
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.pipeline import evaluate
from annotate_dask.pipeline.executor import MOST_IN_PROCESS, Effort
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.predictor import Predictor
from annotate_dask.snapshot.status import status

KEYWORDS = {"boat": "Built|boat", "house": "Built|house", "sea": "sea", "sand": "sand"}


class Found(NamedTuple):
    """A mask for each keyword, and the keyword, box and score of each separate object."""

    masks: dict[str, np.ndarray]
    objects: list[tuple]


@pytest.fixture(scope="module", params=["with a background", "without a background"])
def learned(request, scenes, tiny, tmp_path_factory):
    """A store of five words. The default model labels patches, and SegProp labels every pixel."""
    folder = tmp_path_factory.mktemp("learned")
    rows = [row for row in harness.read_rows(scenes / "photos.csv") if row["keywords"]][:30]
    rows = [
        {
            "image": scenes / row["image"],
            "keywords": ";".join(k for word, k in KEYWORDS.items() if word in row["keywords"]),
        }
        for row in rows
    ]
    table, store = harness.write_rows(folder / "photos.csv", rows), folder / "store"
    if request.param == "with a background":
        with harness.placing_every_word():
            harness.run(table, store, (), features=None, keywording="complete", **tiny)
    else:
        harness.run(table, store, ["segprop"], keywording="complete")
    return store


@pytest.fixture
def store(learned, tmp_path):
    return shutil.copytree(learned, tmp_path / "store")


@pytest.fixture
def photo(scenes, store, tmp_path):
    """A photo of a boat at sea, alone in its folder. The store has it, without any label."""
    rows = harness.read_rows(scenes / "answers.csv")
    row = next(row for row in rows if {"boat", "sea"} <= set(row["keywords"].split(";")))
    (tmp_path / "new").mkdir()
    shutil.copy(scenes / row["image"], photo := tmp_path / "new/photo.jpg")
    harness.tag(photo.parent, store)
    return photo


@pytest.fixture(autouse=True)
def _tag_in_this_process(monkeypatch):
    """The command would otherwise start Prefect and a cluster, even for one photo."""
    monkeypatch.setitem(MOST_IN_PROCESS, Effort.HEAVY, 1)
    monkeypatch.setattr(launching, "start_prefect", lambda **_: pytest.fail("Prefect was started"))


def answer(store, photo, said):
    collection = harness.collection(store)
    picture = collection.picture_named(str(photo))
    decide(collection, [Answer(picture, keyword, present) for keyword, present in said.items()])
    return picture


def from_tag(store, photo):
    maps, out = store.parent / "maps", store.parent / "tags.jsonl"
    arguments = ["tag", photo.parent, "--store", store, "--regions", maps, "--boxes", "--out", out]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    tagged = json.loads(out.read_text())
    with Image.open(tagged["regions"]) as file:
        label_map = np.asarray(file)
    classes = enumerate((maps / "classes.txt").read_text().splitlines(), start=1)
    objects = [(box["keyword"], box["box"], box["score"]) for box in tagged["boxes"]]
    return Found({word: label_map == number for number, word in classes}, objects)


def from_library(store, photo, keywords=None):
    regions = Library(store).regions(photo, keywords=keywords)
    objects = [(word, box, score) for word, score, *box in regions.boxes().to_numpy().tolist()]
    return Found({word: regions.mask(word) for word in regions.vocabulary}, objects)


def from_api(response):
    layout, masks = response.raise_for_status().json(), {}
    for word, url in layout["masks"].items():
        with Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as png:
            masks[word] = np.asarray(png)[..., -1] > 0
    return Found(masks, [(box["keyword"], box["box"], box["score"]) for box in layout["boxes"]])


def from_export(export, store, photo):
    def annotations(name):
        coco = json.loads(export(store, name, "--source", photo.parent).stdout)
        words = {category["id"]: category["name"] for category in coco["categories"]}
        return [(words[one["category_id"]], one) for one in coco["annotations"]]

    # pycocotools calls NumPy in a way that NumPy 2 warns of.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        masks = {w: coco_mask.decode(one["segmentation"]) > 0 for w, one in annotations("coco")}
    return Found(masks, [(w, one["bbox"], one["score"]) for w, one in annotations("coco-objects")])


def assert_same(found, expected):
    objects, expected_objects = sorted(found.objects), sorted(expected.objects)
    assert [one[:2] for one in objects] == [one[:2] for one in expected_objects]
    scores = [one[2] for one in objects]
    assert scores == pytest.approx([one[2] for one in expected_objects], abs=1e-3)
    for word, _, _ in objects:
        np.testing.assert_array_equal(found.masks[word], expected.masks[word])


def test_tag_the_library_the_api_and_an_export_agree(store, photo, export):
    with servers.serving(store) as server:
        unlabelled = from_tag(store, photo)
        assert_same(from_library(store, photo), unlabelled)
        upload = httpx.post(f"{server.url}/api/tag", content=photo.read_bytes(), timeout=120)
        assert_same(from_api(upload), unlabelled)

        # Denying the parent also denies `boat`, which the photo shows, and `house`.
        picture = answer(store, photo, {"sea": True, "sand": True, "Built": False})
        labelled = from_tag(store, photo)
        assert labelled.objects
        assert {word for word, _, _ in labelled.objects} <= {"sea", "sand"}
        assert labelled.objects != unlabelled.objects
        assert_same(from_library(store, photo, ["sea", "sand"]), labelled)
        assert_same(from_export(export, store, photo), labelled)
        stored = httpx.get(f"{server.url}/api/pictures/{picture}/regions", timeout=120)
        assert_same(from_api(stored), labelled)


def test_labels_change_neither_the_keywords_of_tag_nor_the_figures_of_evaluate(
    store, photo, tmp_path
):
    with Image.open(photo) as image:
        Image.new("L", image.size, 1).save(tmp_path / "mask.png")
    (tmp_path / "classes.txt").write_text("sea\n")
    row = {"image": photo, "keywords": "sea", "mask": "mask.png"}
    table = harness.write_rows(tmp_path / "test.csv", [row])

    def keywords():
        (tagged,) = harness.tag(photo.parent, store, top="all", boxes=True)
        return tagged.to_json()["keywords"]

    def pixel_counts():
        evaluation = evaluate.evaluate(*harness.taken_in("evaluate", table, store))
        return evaluation.results[0].confusion.tolist()

    keywords_before, counts_before = keywords(), pixel_counts()
    for is_sea in (True, False):
        answer(store, photo, {"sea": is_sea, "sand": not is_sea, "Built": False})
        assert keywords() == keywords_before
        assert pixel_counts() == counts_before


def test_a_merged_word_leaves_the_whole_region_to_the_word_that_remains(store, photo, export):
    Library(store).merge_word("sand", "sea")
    answer(store, photo, {"sea": True, "Built": False})
    tagged = from_tag(store, photo)
    unplaced = status(harness.collection(store).snapshot)["unplaced"]
    assert tagged.masks["sea"].any()
    assert {word for word, _, _ in tagged.objects} == {"sea"} - unplaced.keys()
    assert_same(from_export(export, store, photo), tagged)


def test_a_word_that_is_ignored_since_the_training_is_never_chosen(learned):
    snapshot = harness.collection(learned).snapshot
    snapshot = snapshot.replace(settings=snapshot.manifest.settings | {"ignore": ["sand"]})
    predictor = Predictor.of(Collection(snapshot), snapshot.model(), Choice(top="all"))
    (chosen,) = predictor.choose_words(np.ones((1, len(predictor.names))))
    assert {predictor.names[word] for word in chosen} == {"boat", "Built", "house", "sea"}


def test_a_predictor_travels_without_the_models_parameters(learned):
    collection = harness.collection(learned)
    predictor = Predictor.of(collection, collection.snapshot.model())
    assert predictor.model.trained
    assert len(pickle.dumps(predictor)) < 2000
