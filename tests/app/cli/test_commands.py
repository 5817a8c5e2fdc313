"""The commands that need no cluster: questions to a store, and every refusal of bad input."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
from PIL import Image

from annotate_dask import Settings
from annotate_storage.schema import MANIFEST


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run nowhere --store new", "nowhere: no such file or folder"),
        ("run words.csv --store new", "words.csv"),
        ("run {photos} --store new --model best", "unknown model 'best'"),
        ("run {photos} --store new --features sharp", "unknown feature set 'sharp'"),
        ("run {photos} --store new --set blob=3", "unknown setting 'blob': did you mean blobs?"),
        ("run {photos} --store new --set blobs=many", "setting blobs='many'"),
        ("run {photos} --store new --set blobs", "write KEY=VALUE"),
        ("run {photos} --store new --config words.csv", "words.csv: "),
        ("run {photos} --store new --config none.toml", "none.toml: no such file"),
        ("run {photos} --store new --set dinov2_model=./none", "config.json"),
        ("run {photos} --store newer", "has format 99"),
        ("run {photos} --store .", "not a store"),
        ("train {images} --store new", "has no keywords to learn from"),
        ("train {photos} --store new --vocabulary words.csv", "none of the vocabulary's words"),
        ("run {photos} --store new --set vocabulary=['skyy']", "none of the vocabulary's words"),
        ("tag {photos} --store new", "there is no store at new"),
        ("tag {photos} --store {store} --model token", "has no token model"),
        ("tag {photos} --store {store} --model tagprop --regions out", "has no regions"),
        ("tag {photos} --store {store} --top 0", "--top 0"),
        ("tag {photos} --store {store} --top some", "--top some"),
        ("tag {photos} --store {store} --precision 90", "between 0 and 1"),
        ("tag {photos} --store {store} --out tags.xml", "must end in .jsonl or .csv"),
        ("tag {photos} --store {store} --out words.csv/tags.csv", "not a folder"),
        ("evaluate {images} --store {store}", "no keywords or masks"),
        ("search baot --store {store}", "the nearest known: boat"),
        ("search sea --store {store} --limt 3", "no such option: --limt"),
        ("search --store {store}", "the query is empty"),
        ("search --store {store} --like words.csv", "words.csv: "),
        ("explain none.jpg sea --store {store}", "none.jpg: no such file"),
        ("status --store newer", "has format 99"),
        ("demo {scenes}", "would overwrite"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(command, cause, annotate, scenes, trained, tmp_path):
    (tmp_path / "words.csv").write_text("colour,keywords\nred,cow\n")
    (tmp_path / "newer").mkdir()
    (tmp_path / "newer" / MANIFEST).write_text('{"format": 99}')
    names = {"photos": scenes / "photos.csv", "images": scenes / "images", "scenes": scenes}
    code, out, err = annotate(*(part.format(**names, store=trained) for part in command.split()))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not (tmp_path / "new").exists()


def test_search_prints_a_ranking_and_draws_it(annotate, trained, tmp_path):
    arguments = "search", "sea", "-boat", "--store", trained, "--limit", 4
    hits = json.loads(annotate(*arguments, "--json")[1])
    code, out, _ = annotate(*arguments, "--sheet", "hits.jpg")
    assert (code, len(hits)) == (0, 4)
    assert out.splitlines() == [f"{hit['score']:.3f}  {hit['image']}" for hit in hits]
    with Image.open(tmp_path / "hits.jpg") as sheet:
        assert sheet.width > 4 * 200


def test_status(annotate, trained):
    facts = json.loads(annotate("status", "--store", trained, "--json")[1])
    assert (facts["images"], facts["labelled"], facts["last_run"]["described"]) == (96, 64, 96)
    assert (len(facts["vocabulary"]), facts["skipped"], facts["default_model"]) == (
        10,
        [],
        "segprop",
    )
    rows = [line.split() for line in annotate("status", "--store", trained)[1].splitlines()]
    for word in facts["words"]:
        assert [
            word["keyword"],
            str(word["examples"]),
            f"{100 * word['average_precision']:.0f}",
            f"{100 * word['chance']:.0f}",
        ] in rows


def test_explain_and_audit(annotate, trained, tmp_path):
    image = json.loads(annotate("search", "sea", "--store", trained, "--json")[1])[0]["path"]
    code, out, _ = annotate("explain", image, "sea", "--store", trained, "--out", "why.png")
    assert (code, len(out.splitlines())) == (0, 9)
    assert "% of the picture" in out
    assert (tmp_path / "why.png").stat().st_size > 10_000
    arguments = "audit", "--store", trained, "--model", "tagprop"
    doubts = json.loads(annotate(*arguments, "--json")[1])
    _, *rows, unchecked = annotate(*arguments)[1].splitlines()
    assert len(rows) == len(doubts)
    assert unchecked.startswith("Not checked for wrong keywords")


def test_the_listed_settings_are_a_valid_file_of_the_defaults(annotate):
    listed = tomllib.loads(annotate("settings")[1])
    assert len(listed) > 15
    assert Settings.parse(listed).model_dump() == Settings().model_dump()


def test_a_terminal_that_lacks_a_character_gets_its_code():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-m", "annotate_app", "settings"]
    assert rb"The weight \u03bb" in subprocess.check_output(command, env=environment)


@pytest.mark.parametrize("command", ["--help", "search sea --store {}", "status --store {}"])
def test_quick_commands_import_no_heavy_library(command, trained):
    arguments = [part.format(trained) for part in command.split()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "annotate_app", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    # Each of these would add a twentieth or more to the time that the command takes.
    assert not imported & {"scipy.sparse._base", "scipy.special._ufuncs", "PIL", "lxml", "filelock"}
    assert "zarr" not in imported
    assert not imported & {"prefect", "dask", "distributed", "sklearn", "numba", "torch"}
