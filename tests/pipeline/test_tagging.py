import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import harness
from annotate_dask.errors import InputError
from annotate_dask.evaluation.report import write_report
from annotate_dask.pipeline.evaluate import evaluate
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import status


def evaluation_of(source, store, *models):
    return evaluate(*harness.taken_in("evaluate", source, store, models=models))


def test_jsonl_and_csv_hold_the_same_keywords_in_the_sources_order(scenes, store, tmp_path):
    for name in ("tags.jsonl", "tags.csv"):
        harness.tag(scenes / "answers.csv", store, top="all", out=str(tmp_path / name))
    lines = [json.loads(line) for line in (tmp_path / "tags.jsonl").read_text().splitlines()]
    answers = harness.read_rows(scenes / "answers.csv")
    assert [line["image"] for line in lines] == [row["image"] for row in answers]
    vocabulary = status(Snapshot.open(store))["vocabulary"]
    assert all(sorted(k["keyword"] for k in line["keywords"]) == vocabulary for line in lines)
    assert harness.read_rows(tmp_path / "tags.csv") == [
        {"image": line["image"], "keyword": k["keyword"], "score": repr(k["score"])}
        for line in lines
        for k in line["keywords"]
    ]


def test_a_higher_precision_gives_fewer_and_better_words(scenes, store):
    truth = [set(row["keywords"].split(";")) for row in harness.read_rows(scenes / "answers.csv")]

    def right(**options):
        tags = harness.tag(scenes / "answers.csv", store, "tagprop", **options)
        return [
            word in own for image, own in zip(tags, truth, strict=True) for word in image.keywords
        ]

    strict, loose = right(precision=0.95), right(precision=0.4)
    assert 0 < len(strict) < len(loose)
    assert np.mean(strict) > max(0.85, np.mean(loose))
    assert len(right(top=3)) == 3 * len(truth)


def test_tagging_learns_nothing_and_indexes_unless_told_not_to(scenes, store, tmp_path):
    before = status(Snapshot.open(store))
    source = harness.write_rows(
        tmp_path / "t.csv", [{"image": scenes / "flat.png", "keywords": "new"}]
    )
    for index, added in ((False, 0), (True, 1)):
        harness.tag(source, store, index=index)
        after = status(Snapshot.open(store))
        assert after["indexed"] == before["indexed"] + added
        assert (after["labelled"], after["models"]) == (before["labelled"], before["models"])
    harness.tag(scenes / "photos.csv", store)
    assert status(Snapshot.open(store))["labelled"] == before["labelled"]


def test_label_maps_score_what_evaluate_reports(scenes, store, tmp_path):
    out = tmp_path / "out"
    tags = harness.tag(scenes / "answers.csv", store, regions=str(out), overlays=str(out))
    ours = np.array(["", *(out / "classes.txt").read_text().splitlines()])
    theirs = np.array(["-", *(scenes / "classes.txt").read_text().splitlines()])
    right = labelled = 0
    for image, row in zip(tags, harness.read_rows(scenes / "answers.csv"), strict=True):
        assert image.regions == str(out / f"{row['image']}.png")
        assert (out / f"{row['image']}.overlay.jpg").stat().st_size > 5000
        with Image.open(image.regions) as labels, Image.open(scenes / row["mask"]) as mask:
            assert labels.mode == "P"
            right += (ours[np.array(labels)] == theirs[np.array(mask)]).sum()
            labelled += np.count_nonzero(np.array(mask))
    figures = evaluation_of(scenes / "answers.csv", store).results[0].figures()
    assert figures["pixel_accuracy"] == pytest.approx(right / labelled)
    assert right / labelled > 0.7


def test_label_maps_stay_in_their_folder_and_apart_at_the_upright_size(scenes, store, tmp_path):
    (tmp_path / "lists").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (900, 500)).save(tmp_path / "a.jpg", exif=exif)
    shutil.copy(scenes / "flat.png", tmp_path / "lists/a.jpg")
    names = ["../a.jpg", "a.jpg", scenes / "flat.png"]
    source = harness.write_rows(tmp_path / "lists/t.csv", [{"image": name} for name in names])
    paths = [image.regions for image in harness.tag(source, store, regions=str(tmp_path / "out"))]
    assert set(paths) == set(map(str, (tmp_path / "out").rglob("*.png")))
    for path, size in zip(paths, [(500, 900), (64, 48), (64, 48)], strict=True):
        with Image.open(path) as labels:
            assert labels.size == size


def test_outputs_never_overwrite_the_users_files(scenes, store):
    for table in ("answers.csv", "photos.csv", "few.csv"):
        with pytest.raises(InputError, match=f"{table} would be overwritten"):
            harness.tag(scenes / "answers.csv", store, out=str(scenes / table))
    (store.parent / "classes.txt").write_text("mine\n")
    with pytest.raises(InputError, match=r"classes\.txt would be overwritten"):
        harness.tag(scenes / "answers.csv", store, regions=str(store.parent))


def test_a_later_scan_leaves_out_what_tag_drew(scenes, store, tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    shutil.copy(scenes / "flat.png", folder)
    harness.tag(folder, store, regions=str(folder / "out/maps"), overlays=str(folder / "out"))
    harness.tag(folder, store, overlays=str(folder))
    assert [image.image for image in harness.tag(folder, store)] == ["flat.png"]


def test_users_text_stays_text_in_spreadsheets_and_reports(scenes, store, tmp_path):
    hostile = "=<script>alert(1)</script>"
    rows = harness.read_rows(scenes / "answers.csv")[:4]
    for i, row in enumerate(rows):
        row["image"] = shutil.copy(scenes / row["image"], tmp_path / f"@<img src=x>{i}.jpg").name
        row["keywords"] += f";{hostile}"
        del row["mask"]
    source = harness.write_rows(tmp_path / "t.csv", [*rows, {"image": "gone.jpg"}])
    harness.run(source, store, ["segprop"])
    harness.tag(source, store, top="all", out=str(tmp_path / "out.csv"))
    cells = {cell for row in harness.read_rows(tmp_path / "out.csv") for cell in row.values()}
    assert {f"'{hostile}", "'@<img src=x>0.jpg"} <= cells
    write_report(evaluation_of(source, store), str(tmp_path / "report.html"))
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<li>gone.jpg: no such file" in page
    assert "<img src=x" not in page


def test_the_report_has_every_part_and_loads_nothing(scenes, store, tmp_path):
    evaluation = evaluation_of(scenes / "answers.csv", store, "segprop", "tagprop")
    write_report(evaluation, str(tmp_path / "report.html"))
    page = (tmp_path / "report.html").read_text()
    assert all(f"<td>{cell}</td>" in page for row in evaluation.table()[1:] for cell in row[1:])
    parts = [
        "Precision and recall",
        "Confusion",
        "descriptor weights",
        "Best examples",
        "Worst examples",
    ]
    assert [page.count(part) for part in parts] == [1, 1, 2, 2, 2]
    assert page.count("src=") == page.count('src="data:') == 17
    assert re.findall("<dt>(.*?)</dt>", page) == evaluation.table()[0][1:]
    assert page.count("They are not typical") == 4


def test_evaluate_warns_of_images_that_were_trained_on(scenes, store):
    assert evaluation_of(scenes / "answers.csv", store).run.notes == []
    evaluation = evaluation_of(scenes / "few.csv", store)
    assert len(evaluation.also_trained_on) == 19
    assert "19 of these 20 images were also trained on" in evaluation.run.notes[1]
    assert evaluation.run.notes[0].endswith("count in no keyword figure: only once")


@pytest.mark.parametrize(
    ("size", "value", "cause"), [((32, 24), 1, "the mask is 32×24"), ((64, 48), 99, "value 99")]
)
def test_a_bad_mask_is_an_error_that_names_it(size, value, cause, scenes, store, tmp_path):
    shutil.copy(scenes / "classes.txt", tmp_path)
    Image.new("L", size, value).save(tmp_path / "bad.png")
    row = {"image": scenes / "flat.png", "keywords": "sky", "mask": "bad.png"}
    with pytest.raises(InputError, match=rf"bad\.png: .*{cause}"):
        evaluation_of(harness.write_rows(tmp_path / "t.csv", [row]), store)
