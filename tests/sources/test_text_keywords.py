"""Keywords in a text file beside an image, and the labels of YOLO datasets."""

import fsspec
import pytest

from annotate_dask.errors import InputError
from annotate_dask.io.files import read_bytes
from annotate_dask.sources.listing import read_source
from annotate_dask.sources.text_keywords import text_labels, text_stamp

BOXES = "0 0.2 0.4 0.25 0.4\n1 0.5 0.8 1.0 0.4\n0 0.1 0.1 0.1 0.1\n"
LINES, YAML = "boat\nlake\nsky\n", "nc: 3\nnames: ['boat', 'lake', 'sky']\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def keywords(source):
    (entry,) = read_source(str(source), keywords_from=["txt"]).entries
    return [w for url in entry.keyword_files for w in text_labels(url, read_bytes(url)).keywords]


@pytest.mark.parametrize(
    ("data", "separator", "encoding", "words"),
    [
        (b"boat, lake;sky\r\nBoat\n\n", None, None, ["boat", "lake", "sky"]),
        (b"Paris, France; boat", ";", None, ["Paris, France", "boat"]),
        ("лодка".encode("cp1251"), None, "cp1251", ["лодка"]),
        (b"2019\n4 8 15 16 23 42", None, None, ["2019", "4 8 15 16 23 42"]),
        (b"", None, None, []),
    ],
)
def test_plain_keywords(tmp_path, data, separator, encoding, words):
    assert list(text_labels(str(tmp_path / "a.txt"), data, separator, encoding).keywords) == words


@pytest.mark.parametrize(
    ("image", "label", "classes"),
    [
        ("a.jpg", "a.txt", {"classes.txt": LINES}),
        ("obj_train_data/a.jpg", "obj_train_data/a.txt", {"obj.names": LINES, "voc.names": "x"}),
        ("train/a.jpg", "train/a.txt", {"train/_darknet.labels": LINES}),
        ("images/a.jpg", "labels/a.txt", {"classes.txt": LINES, "data.yaml": YAML}),
        ("images/a.b.jpg", "labels/a.b.txt", {"labels/classes.txt": LINES, "classes.txt": "x"}),
        ("train/images/a.jpg", "train/labels/a.txt", {"data.yaml": YAML}),
        ("images/val/x/y/a.png", "labels/val/x/y/a.txt", {"boats.yml": YAML, "hyp.yaml": "lr: 1"}),
        ("JPEGImages/a.jpg", "labels/a.txt", {"boats.names": LINES}),
    ],
)
def test_the_layouts_of_datasets(tmp_path, image, label, classes):
    write(tmp_path, {image: "", label: BOXES, **classes})
    for source in (tmp_path, (tmp_path / image).parent, tmp_path / image):
        assert keywords(source) == ["boat", "lake"]


def test_an_image_may_have_no_labels(tmp_path):
    write(tmp_path, {"images/a.jpg": "", "labels/b.txt": BOXES, "classes.txt": LINES})
    assert keywords(tmp_path) == []


def test_a_dataset_may_be_in_an_object_store():
    files = {"images/a.jpg": "", "labels/a.txt": BOXES, "data.yaml": YAML}
    fsspec.filesystem("memory").pipe({f"/yolo/{k}": text.encode() for k, text in files.items()})
    assert keywords("memory://yolo/images") == ["boat", "lake"]


@pytest.mark.parametrize(
    "labels",
    [
        "1 0.1 0.1 0.9 0.1 0.5 0.9",
        "\ufeff1\t0.5  0.5 1e-05 .5 \r\n\r\n",
        "1.0 -0.01 0.5 1.02 0.5 0.93",
        "1 0.5 0.5 0.2 0.2 0.4 0.4 2 0.6 0.6 2",
        "1 0,5 0,5 0,2 0,2",
        "1 120 40 200 90",
    ],
)
def test_the_forms_of_a_label(tmp_path, labels):
    write(tmp_path, {"a.jpg": "", "a.txt": labels, "classes.txt": LINES})
    assert keywords(tmp_path) == ["lake"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("classes.txt", "\ufeffParis, France \r\n空\r\n\r\n", ["Paris, France", "空"]),
        ("classes.txt", "0: boat\n1: open sea", ["boat", "open sea"]),
        ("classes.txt", "1 euro\n2 euro", ["1 euro", "2 euro"]),
        ("data.yaml", "names:\n  1: no  # a sign\n  0: 007\n", ["007", "no"]),
        ("data.yaml", "names:\n- boat\n- open sea\n", ["boat", "open sea"]),
    ],
)
def test_the_forms_of_a_class_list(tmp_path, name, text, words):
    write(tmp_path, {"a.jpg": "", "a.txt": BOXES, name: text})
    assert keywords(tmp_path) == words


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "names of their classes are not found: put classes.txt"),
        ({"classes.txt": "boat\n\nsky"}, r"line 2 has class 1, which .*classes.txt does not name"),
        ({"classes.txt": "lake\nboat", "data.yaml": YAML}, "data.yaml name different classes"),
        ({"data.yaml": "names: [boat"}, "data.yaml: not valid YAML"),
        ({"classes.txt": LINES, "a.txt": BOXES + "1 0.5"}, "line 4 is neither a box nor a polygon"),
    ],
)
def test_labels_that_cannot_be_named(tmp_path, files, message):
    write(tmp_path / "set/train", {"a.jpg": "", "a.txt": BOXES, **files})
    with pytest.raises(InputError, match=message):
        keywords(tmp_path)


def test_the_stamp_follows_the_settings_and_the_class_list(tmp_path):
    write(tmp_path, {"labels/a.txt": BOXES})
    url = str(tmp_path / "labels/a.txt")
    stamps = [text_stamp(url, *rest) for rest in [("1",), ("2",), ("1", ";"), ("1", None, "utf-8")]]
    for change in [{"data.yaml": YAML}, {"data.yaml": "names: [x]"}, {"labels/classes.txt": LINES}]:
        write(tmp_path, change)
        stamps.append(text_stamp(url, "1"))
    assert len(set(stamps)) == len(stamps)
    write(tmp_path, {"labels/b.txt": BOXES})
    assert text_stamp(url, "1") == stamps[-1]
