"""Following the printed steps for Label Studio, and reading its exports back."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest

import harness
from annotate_dask.export.label_studio import LocalFiles
from annotate_dask.sources.listing import read_source

FOLDERS = "home/Pictures", "disk/it's a trip/Pictures"
NAMES = "a & b+c.jpg", "day/é.jpg"


@pytest.fixture(scope="module")
def machine(scenes, trained, tmp_path_factory):
    """A folder with a store of three sources: the scenes, and two folders of one name."""
    top = tmp_path_factory.mktemp("machine")
    store = shutil.copytree(trained, top / "store")
    for folder in FOLDERS:
        (top / folder / "day").mkdir(parents=True)
        for name in NAMES:
            shutil.copy(scenes / "images/003.jpg", top / folder / name)
        harness.tag(top / folder, store)
    return top


def follow(steps):
    """Run the printed commands, with a stand-in that reports how Label Studio would be started."""
    steps = steps.partition("To review them")[2]  # A slow export reports its stages before that.
    lines = [line.strip() for line in steps.splitlines() if line.startswith("  ")]
    last = next(n for n, line in enumerate(lines) if line.startswith("label-studio "))
    script = ['label-studio() { echo "ARGUMENTS=$*"; env; }', *lines[: last + 1]]
    done = subprocess.run(["bash", "-ec", "\n".join(script)], capture_output=True, check=True)
    pairs = (line.partition("=") for line in done.stdout.decode().splitlines())
    variables = {name.removeprefix("LABEL_STUDIO_"): value for name, _, value in pairs}
    return variables, list(map(Path, lines[last + 1 :]))


@pytest.mark.parametrize("source", [*FOLDERS, None])
def test_the_steps_serve_the_photos_folders_alone(
    source, machine, scenes, export, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(machine / "home"))
    only = ["--source", machine / source] if source else []
    options = "--model", "tagprop", "--out", tmp_path / "tasks.json"
    steps = export(machine / "store", "label-studio", *only, *options).stderr
    follow(steps)
    variables, storages = follow(steps)
    assert "--internal-host 127.0.0.1" in variables["ARGUMENTS"]
    assert variables["DISABLE_SIGNUP_WITHOUT_LINK"] == "true"
    root = Path(variables["LOCAL_FILES_DOCUMENT_ROOT"])
    assert not (machine / "home").is_relative_to(root)
    # Label Studio refuses a storage that is not below its root.
    assert all(root in storage.parents for storage in storages)
    folders = {machine / source} if source else {scenes / "images", *map(machine.joinpath, FOLDERS)}
    assert {storage.resolve() for storage in storages} == folders
    for task in json.loads((tmp_path / "tasks.json").read_text()):
        (address,) = parse_qs(urlsplit(task["data"]["image"]).query)["d"]
        assert set(storages) & set((root / address).parents)
        assert (root / address).resolve() == Path(task["data"]["path"])


def test_a_table_of_photos_on_several_disks_gets_a_storage_for_each(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    urls = ["/home/me/a/1.jpg", "/home/me/b/c/2.jpg", "/mnt/x/3.jpg", "/mnt/x/y/4.jpg", "s3://b/5"]
    local = LocalFiles.of(pd.DataFrame({"source": "t.csv", "url": urls}), "/work/tasks.json")
    assert set(map(str, local.storages)) == {"/home/me/a", "/home/me/b/c", "/mnt/x"}
    assert local.root == Path("/work/.tasks-photos")
    assert local.address("s3://b/5") == "s3://b/5"


def write_export(tasks, path):
    """As Label Studio exports the tasks, once someone has chosen `sky` for each."""
    if path.name == "full.json":
        done = {"annotations": [{"result": [{"value": {"choices": ["sky"]}}]}]}
        path.write_text(json.dumps([task | done for task in tasks]))
        return
    rows = [
        task["data"] | {"annotation_id": 1, "annotator": 1, "keywords": "sky"} for task in tasks
    ]
    if path.suffix == ".csv":
        harness.write_rows(path, rows)
    else:
        path.write_text(json.dumps(rows))


@pytest.mark.parametrize("name", ["full.json", "min.json", "table.csv"])
def test_label_studios_exports_lead_back_to_the_photos(name, machine, export, tmp_path):
    def found(tasks, **options):
        write_export(tasks, tmp_path / name)
        entries = read_source(str(tmp_path / name), **options).entries
        return {entry.url: entry.keywords for entry in entries}

    photos = machine / FOLDERS[1]
    printed = export(machine / "store", "label-studio", "--source", photos, "--model", "tagprop")
    tasks = json.loads(printed.stdout)
    expected = {str(photos / own): ("sky",) for own in NAMES}
    assert found(tasks) == expected

    old = [{"data": {"image": f"/data/local-files/?d={url[1:]}"}} for url in expected]
    assert found(old) == expected

    moved = shutil.copytree(photos, tmp_path / "other machine/Pictures")
    for task in tasks:
        task["data"]["path"] = os.path.join(tmp_path, "gone", task["data"]["name"])
    for folder in (moved, moved.parent):
        assert set(found(tasks, image_folder=str(folder))) == {str(moved / own) for own in NAMES}
