"""Masks, boxes, arrays and the model itself, on their way out of a store."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import yaml
from lxml import etree
from PIL import ExifTags, Image

import harness
import servers
from annotate_app.notebook import Library
from annotate_dask.pipeline import evaluate


@pytest.fixture(scope="module")
def things(scenes, tiny, tmp_path_factory):
    """A store of two words, whose photos include copies: exact, smaller, moved, and on its side."""
    folder = tmp_path_factory.mktemp("things")
    rows = [row for row in harness.read_rows(scenes / "photos.csv") if row["keywords"]][:36]
    rows = [
        {"image": scenes / row["image"], **{w: int(w in row["keywords"]) for w in ("boat", "sand")}}
        for row in rows
    ]
    first, second, third, fourth = [row for row in rows if row["boat"]][:4]
    shutil.copy(first["image"], folder / "exact.jpg")
    with Image.open(second["image"]) as image:
        image.resize((160, 120)).save(folder / "small.jpg", quality=60)
    with Image.open(third["image"]) as image:
        (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
        image.rotate(90, expand=True).save(folder / "turned.png", exif=exif)
    with Image.open(fourth["image"]) as image:
        image.crop((12, 0, 320, 231)).resize(image.size).save(folder / "moved.jpg", quality=95)
    rows += [first | {"image": folder / "exact.jpg", "sand": 1 - first["sand"]}]
    rows += [third | {"image": folder / "turned.png"}]
    rows += [{"image": folder / name} for name in ("small.jpg", "moved.jpg")]
    table = harness.write_rows(folder / "things.csv", rows)
    with harness.placing_every_word():
        harness.run(table, folder / "store", (), features=None, **tiny | {"working_size": 320})
    harness.tag(harness.write_rows(folder / "some.csv", rows[-9:]), folder / "store")
    return folder


def test_regions_have_a_background_and_go_by_what_people_have_said(things, tmp_path):
    options = {"regions": str(tmp_path / "maps"), "boxes": True, "index": False}
    rows, shares = harness.read_rows(things / "things.csv")[16:36], []
    tagged = harness.tag(harness.write_rows(tmp_path / "t.csv", rows), things / "store", **options)
    for row, image in zip(rows, tagged, strict=True):
        with Image.open(image.regions) as file:
            labels = np.asarray(file)
        drawn = {word for n, word in enumerate(["boat", "sand"], start=1) if (labels == n).any()}
        assert {box["keyword"] for box in image.boxes} <= drawn
        assert drawn <= {word for word in ("boat", "sand") if row[word] == "1"}
        shares.append(np.mean(labels == 0))
    assert sum(0 < share < 1 for share in shares) > 8


def test_evaluate_takes_no_word_for_the_class_background(things, tmp_path):
    photo = next(
        r for r in harness.read_rows(things / "things.csv") if r["boat"] == r["sand"] == "0"
    )
    Image.new("L", (320, 240), 2).save(tmp_path / "mask.png")
    (tmp_path / "classes.txt").write_text("boat\nBackground\n")
    table = harness.write_rows(tmp_path / "t.csv", [{"image": photo["image"], "mask": "mask.png"}])
    figures = evaluate.evaluate(*harness.taken_in("evaluate", table, things / "store")).to_json()
    assert figures["models"]["auto"]["background_iou"] == 1


def test_yolo_voc_and_coco_have_the_same_boxes_on_upright_images(things, annotate):
    def export(name, out):
        some = "--store", things / "store", "--source", things / "some.csv"
        return annotate("export", *some, "--format", name, "--out", out)

    for name, out in (("yolo", "y"), ("voc", "v"), ("coco-dataset", "c"), ("yolo", "y")):
        assert export(name, out)[0] == 0
    splits = [json.loads(file.read_text()) for file in Path("c/annotations").iterdir()]
    coco = {key: [one for own in splits for one in own[key]] for key in ("images", "annotations")}
    words = yaml.safe_load(Path("y/data.yaml").read_text())["names"]
    assert len(splits) == 2
    assert {(one["origin"], one["score"] < 1) for one in coco["annotations"]} == {
        ("suggested", True)
    }
    n_boxes = 0
    for image in coco["images"]:
        stem, size = Path(image["file_name"]).stem, (image["width"], image["height"])
        expected = [
            [words[a["category_id"] - 1], *a["bbox"]]
            for a in coco["annotations"]
            if a["image_id"] == image["id"]
        ]
        with Image.open(next(Path("y/images").glob(f"*/{stem}.jpg"))) as photo:
            assert (photo.size, photo.getexif().get(ExifTags.Base.Orientation, 1)) == (size, 1)
        in_yolo = []
        (labels,) = Path("y/labels").glob(f"*/{stem}.txt")
        for word, *numbers in map(str.split, labels.read_text().splitlines()):
            centre, sides = np.float64(numbers).reshape(2, 2) * size
            in_yolo.append([words[int(word)], *np.rint([*centre - sides / 2, *sides])])
        in_voc = [
            [one.findtext("name"), x - 1, y - 1, right - x + 1, bottom - y + 1]
            for one in etree.parse(f"v/Annotations/{stem}.xml").findall("object")
            for x, y, right, bottom in [[int(side.text) for side in one.find("bndbox")]]
        ]
        assert in_yolo == in_voc == expected
        n_boxes += len(expected)
    assert n_boxes > 5

    next(Path("y/labels").glob("*/turned.txt")).write_text("corrected by hand")
    status, _, error = export("yolo", "y")
    assert (status, "turned.txt is not as an export left it" in error) == (2, True)


def test_arrays_are_the_same_in_parquet_and_the_library(things, annotate):
    library = Library(things / "store")
    for name in ("embeddings", "scores"):
        annotate(
            "export", "--store", things / "store", "--format", name, "--out", f"{name}.parquet"
        )
    vectors, scores = (
        pd.read_parquet(f"{n}.parquet").set_index("path") for n in ("embeddings", "scores")
    )
    pd.testing.assert_frame_equal(library.scores(), scores.drop(columns="image"), check_like=True)
    for kind in ("embedding", "descriptor", "language"):
        np.testing.assert_array_equal(
            library.embeddings(kind).loc[vectors.index], np.stack(vectors[kind])
        )
    like = library.search(like=(small := str(things / "small.jpg")), limit=2).path.tolist()
    cosines = library.embeddings() @ library.embeddings().loc[small]
    assert cosines.nlargest(2).index.tolist() == like

    many = library.tag_many([small, things / "moved.jpg"], top="all")
    assert many.query("number == 0").score.tolist() == pytest.approx(
        library.tag(small, top="all").score.tolist(), abs=1e-4
    )
    assert many.query("number == 1").set_index("keyword").score.to_dict() == pytest.approx(
        library.scores().loc[str(things / "moved.jpg")].to_dict(), abs=1e-3
    )
    regions = library.regions(things / "exact.jpg", keywords=["boat"])
    assert set(regions.boxes().keyword) == {"boat"}
    assert (regions.probabilities("boat") > 0.5).mean() == pytest.approx(
        regions.mask("boat").mean(), abs=0.01
    )


def test_duplicates_are_grouped_with_their_conflicts_and_collapse_in_search(things, annotate):
    groups = json.loads(annotate("duplicates", "--store", things / "store", "--json")[1])
    planted = {
        Path(path).stem: group for group in groups for path in group["paths"] if str(things) in path
    }
    kinds = {name: (group["kind"], len(group["images"])) for name, group in planted.items()}
    assert kinds == {
        "exact": ("exact", 2),
        "small": ("resized", 2),
        "turned": ("resized", 2),
        "moved": ("burst", 2),
    }
    assert planted["small"]["images"][1] == str(things / "small.jpg")
    assert len(groups) < 7
    assert [list(group["conflicts"]) for group in planted.values()] == [["sand"], [], [], []]
    hits = Library(things / "store").search("boat", limit=99, collapse=True).path
    assert [hits.isin(group["paths"]).sum() for group in groups] == [1] * len(groups)
    assert len(hits) == 40 - sum(len(group["paths"]) - 1 for group in groups)


def test_an_exported_model_answers_as_its_store_did(things, annotate, tmp_path):
    store, photos = shutil.copytree(things / "store", tmp_path / "store"), tmp_path / "photos"
    photos.mkdir()
    for name in ("small.jpg", "moved.jpg"):
        shutil.copy(things / name, photos)
    Library(store).rename_word("boat", "ship")
    options = {"top": "all", "boxes": True, "regions": "before"}
    expected = harness.tag(photos, store, index=False, **options)
    for _ in range(2):
        assert annotate("export", "--store", store, "--format", "model", "--out", "model")[0] == 0
    assert (
        "would be overwritten"
        in annotate("export", "--store", store, "--format", "model", "--out", store)[2]
    )
    shutil.rmtree(store)
    files = {file: file.read_bytes() for file in Path("model").rglob("*") if file.is_file()}
    assert not [
        f for f, data in files.items() if str(things.parent).encode() in data or "preview" in str(f)
    ]

    (photos / "broken.jpg").write_text("no picture")
    program = (
        "import sys, atexit; from annotate_app.cli import main;"
        "atexit.register(lambda: print({'prefect', 'dask', 'distributed'} & set(sys.modules)));"
        "main()"
    )
    command = "tag photos --store model --top all --boxes --regions after --out tags.jsonl"
    done = subprocess.run(
        [sys.executable, "-c", program, *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    assert (done.stdout, "Skipped broken.jpg" in done.stderr) == ("set()\n", True)
    for line, image in zip(Path("tags.jsonl").read_text().splitlines(), expected, strict=True):
        found = json.loads(line)
        assert {k["keyword"]: k["score"] for k in found["keywords"]} == pytest.approx(
            dict(zip(image.keywords, image.scores, strict=True)), abs=1e-4
        )
        assert [box["box"] for box in found["boxes"]] == [box["box"] for box in image.boxes]
        assert Path(found["regions"]).read_bytes() == Path(image.regions).read_bytes()
    with servers.serving(tmp_path / "model") as server:
        answer = httpx.post(
            f"{server.url}/api/tag", content=(photos / "small.jpg").read_bytes(), timeout=120
        )
        assert "ship" in answer.json()["regions"]
    for command in ("run photos", "search ship", "words --search-only ship", "export --format csv"):
        assert "is an exported model" in annotate(*command.split(), "--store", "model")[2]
    assert files == {file: file.read_bytes() for file in Path("model").rglob("*") if file.is_file()}


def test_a_model_that_compares_with_its_training_images_travels_too(trained, scenes, annotate):
    annotate("export", "--store", trained, "--format", "model", "--out", "model")
    photo = scenes / "images/003.jpg"
    pd.testing.assert_frame_equal(
        *(Library(own).tag(photo, top="all") for own in ("model", trained))
    )
    assert not list(Path("model").rglob("preview"))
