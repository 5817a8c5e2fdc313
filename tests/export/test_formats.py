import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lxml import etree
from PIL import Image
from pycocotools.coco import COCO

import harness
from annotate_dask.errors import InputError
from annotate_dask.export.label_studio import brush_runs
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.listing import read_source

# pycocotools decodes through a NumPy interface that is on its way out.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
FILES = {"csv": "a.csv", "jsonl": "a.jsonl", "parquet": "a.parquet", "coco": "a.json"}


@pytest.fixture(scope="module")
def given(scenes):
    rows = harness.read_rows(scenes / "photos.csv")
    return {row["image"]: set(filter(None, row["keywords"].split(";"))) for row in rows}


def unpack_brush(runs):
    bits = io.StringIO("".join(f"{byte:08b}" for byte in runs))

    def take(n):
        return int(bits.read(n), 2)

    n_values, width, widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    values = bytearray()
    while len(values) < n_values:
        repeats, length = take(1), take(widths[take(2)]) + 1
        values += bytes([take(width)] * length if repeats else [take(width) for _ in range(length)])
    return np.frombuffer(values, np.uint8)[3::4] > 0


def test_the_tables_agree_and_keep_people_apart_from_the_model(trained, export, given, tmp_path):
    for name in ("csv", "jsonl", "parquet"):
        export(trained, name, "--top", 2, "--out", tmp_path / FILES[name])
    table = pd.read_parquet(tmp_path / "a.parquet")
    lines = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    for other in (
        pd.read_csv(tmp_path / "a.csv"),
        pd.json_normalize(lines, "keywords", ["image", "path"]),
    ):
        pd.testing.assert_frame_equal(other[table.columns], table, check_dtype=False)
    assert [line["image"] for line in lines] == list(given)
    assert export(trained, "csv", "--top", 2).stdout_bytes == (tmp_path / "a.csv").read_bytes()
    for image, rows in table.groupby("image"):
        assert set(rows.keyword[rows.origin == "human"]) == given[image]
        assert rows.keyword.is_unique
        assert given[image] or (len(rows), rows.score.is_monotonic_decreasing) == (2, True)


@pytest.mark.parametrize("name", FILES)
def test_an_export_read_as_a_source_has_only_peoples_keywords(
    name, trained, export, given, scenes, tmp_path
):
    for _ in range(2):
        export(trained, name, "--out", tmp_path / FILES[name], "--model", "rstm", "--top", 2)
    source = read_source(str(tmp_path / FILES[name]), image_folder=str(scenes))
    assert {entry.image: set(entry.keywords) for entry in source.entries} == given


@pytest.mark.parametrize("name", [*FILES, "label-studio"])
def test_other_files_are_not_overwritten(name, trained, export, tmp_path):
    mine = tmp_path / FILES.get(name, "a.json")
    mine.write_text(content := '{"image": "a.jpg", "keywords": ["sky"]}')
    with pytest.raises(InputError, match="would be overwritten"):
        export(trained, name, "--out", mine)
    assert mine.read_text() == content


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("pdf", "unknown format 'pdf'"),
        ("parquet", "needs --out"),
        ("csv --dry-run", "for --format xmp"),
        ("csv --top many", "--top many"),
        ("csv --source elsewhere", "not one of the store's sources"),
        ("coco --model tagprop", "has no regions"),
    ],
)
def test_bad_usage(arguments, cause, trained, export):
    with pytest.raises(InputError, match=cause):
        export(trained, *arguments.split())


def test_decisions_count_and_no_cell_is_a_formula(trained, export, decide, given):
    image = next(image for image, own in given.items() if not own)
    picture = Snapshot.open(trained).catalogue.files.set_index("image").picture[image]
    decide((picture, "=1+1", True), (picture, "SEA", True), (picture, "sky", False))
    table = pd.read_csv(io.BytesIO(export(trained, "csv", "--top", "all").stdout_bytes))
    origins = table[table.image == image].set_index("keyword").origin
    assert origins[origins != "suggested"].to_dict() == {"'=1+1": "confirmed", "sea": "confirmed"}
    assert set(origins.index) - {"'=1+1"} == set.union(*given.values()) - {"sky"}


def test_coco_and_label_studio_hold_the_regions_of_tag(scenes, store, export, given, tmp_path):
    images = [image for image, own in given.items() if not own][:3]
    table = harness.write_rows(tmp_path / "new.csv", [{"image": scenes / i} for i in images])
    tagged = harness.tag(table, store, regions=str(tmp_path / "maps"))
    for name in ("coco", "label-studio"):
        export(store, name, "--source", table, "--top", "all", "--out", tmp_path / f"{name}.json")
    coco = COCO(tmp_path / "coco.json")
    tasks = {t["data"]["name"]: t for t in json.loads((tmp_path / "label-studio.json").read_text())}
    view = etree.parse(tmp_path / "label-studio.xml")
    classes = ["", *(tmp_path / "maps/classes.txt").read_text().splitlines()]
    assert [category["name"] for category in coco.cats.values()] == classes[1:]
    for number, image in enumerate(tagged, start=1):
        labels = np.asarray(Image.open(image.regions))
        annotations = coco.imgToAnns[number]
        assert coco.imgs[number]["file_name"] == image.image
        assert (sum(a["category_id"] * coco.annToMask(a) for a in annotations) == labels).all()
        assert sum(annotation["area"] for annotation in annotations) == labels.size

        assert tasks[image.image]["data"]["image"] == (
            f"/data/local-files/?d=images/{Path(image.image).name}"
        )
        choices, *brushes = tasks[image.image]["predictions"][0]["result"]
        for part in (choices, *brushes):
            (control,) = view.xpath("//*[@name=$name][@toName='image']", name=part["from_name"])
            assert control.tag.lower() == part["type"]
            assert set(part["value"][part["type"]]) <= set(control.xpath("*/@value"))
        assert len(brushes) == len(annotations)
        for brush in brushes:
            mask = unpack_brush(brush["value"]["rle"])
            word = classes.index(brush["value"]["brushlabels"][0])
            shape = brush["original_height"], brush["original_width"]
            assert (mask.reshape(shape) == (labels == word)).all()


def test_a_brush_splits_runs_that_are_too_long():
    mask = np.arange(90_000).reshape(300, 300) >= 2**15
    assert (unpack_brush(brush_runs(mask)) == mask.ravel()).all()
