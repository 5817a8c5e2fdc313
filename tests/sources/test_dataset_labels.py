"""Labels as public datasets give them: nested, numbered, with verdicts, in folders, as prompts."""

import json

import pytest

from annotate_dask.errors import InputError
from annotate_dask.labels.thesaurus import Thesaurus
from annotate_dask.sources.datasets.splits import SplitFolders
from annotate_dask.sources.listing import read_source
from annotate_dask.sources.text_keywords import text_labels
from tests.support import harness
from tests.support.packs import class_label, write_parquet


def from_csv(folder, text):
    (folder / "t.csv").write_text(text)
    return read_source(str(folder / "t.csv"))


def from_rows(folder, *rows, suffix=".jsonl"):
    rows = [{"file_name": f"{number}.jpg"} | row for number, row in enumerate(rows)]
    if suffix == ".csv":
        harness.write_rows(folder / "t.csv", rows)
    else:
        (folder / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_source(str(folder / f"t{suffix}")).entries


CREATE_ML = [{"label": "boat", "coordinates": {"x": 9, "y": 9, "width": 6, "height": 4}}]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize(
    ("row", "boxes"),
    [
        ({"annotations": CREATE_ML}, [(6, 7, 6, 4)]),
        ({"objects": {"bbox": [[20, 1, 9, 9]], "category": ["boat"]}}, [(20, 1, 9, 9)]),
        ({"objects": [{"box": [1, 1, 9, 9], "name": "boat", "area": 64}]}, [(1, 1, 8, 8)]),
        ({"objects": {"bbox": [[1, 1, 9, 9]], "label": ["boat"], "area": [81]}}, [(1, 1, 9, 9)]),
        (
            {"objects": {"bbox": [[5, 5, 9, 9]], "categories": ["boat"]}, "width": 9, "height": 9},
            [(5, 5, 4, 4)],
        ),
        ({"objects": {"bbox": [[1, 1, 9, 9]], "category": ["boat"]}}, []),
        ({"objects": {"bbox": [[0.5, 0.5, 0.2, 0.2]], "category": ["boat"]}}, []),
    ],
)
def test_nested_labels_give_keywords_and_unambiguous_boxes(tmp_path, caplog, suffix, row, boxes):
    (entry,) = from_rows(tmp_path, row, suffix=suffix)
    assert entry.keywords == ("boat",)
    assert [one.box for one in entry.annotations] == boxes
    assert ("Only the keywords in" in caplog.text) == (not boxes)


def test_a_column_of_that_name_without_objects_is_left_alone(tmp_path):
    (entry,) = from_rows(tmp_path, {"annotation": "see me", "object": 1}, suffix=".csv")
    assert entry.keywords == ("object",)


def test_a_models_detections_are_no_labels(tmp_path):
    (entry,) = from_rows(tmp_path, {"detections": {"label": ["boat"], "score": [0.9]}})
    assert entry.keywords == ()


NAMES = class_label("boat", "Paris, France")


@pytest.mark.parametrize(
    ("column", "feature", "cells"),
    [
        ("label", NAMES, [1, -1]),
        ("label", NAMES, [1.0, None]),
        ("fine_label", NAMES, [1, -1]),
        ("labels", {"feature": NAMES, "_type": "Sequence"}, [[1], []]),
        ("scenes", [NAMES], [[1], []]),
        (
            "objects",
            {"feature": {"category": NAMES}, "_type": "Sequence"},
            [{"category": [1]}, None],
        ),
        ("objects", {"feature": {"category": NAMES}, "_type": "List"}, [[{"category": 1}], []]),
    ],
)
def test_parquets_class_numbers_get_their_names(tmp_path, column, feature, cells):
    rows = [{"file_name": f"{number}.jpg", column: cell} for number, cell in enumerate(cells)]
    found = read_source(str(write_parquet(tmp_path / "t.parquet", rows, {column: feature})))
    assert [entry.keywords for entry in found.entries] == [("Paris, France",), ()]


def test_a_class_without_a_name_is_an_error(tmp_path):
    table = write_parquet(tmp_path / "t.parquet", [{"file": "a.jpg", "label": 2}], {"label": NAMES})
    with pytest.raises(InputError, match="has class 2, but the file names only 2 classes"):
        read_source(str(table))


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [("Confidence", "1", "0"), ("conf", "0.9", "0.0"), ("present", "", "no")],
)
def test_a_confidence_of_zero_means_absent(tmp_path, column, yes, no):
    rows = f"a.jpg,boat,{yes}\na.jpg,tree,{no}\na.jpg,sea,0.1\nb.jpg,boat,{no}\n"
    listing = from_csv(tmp_path, f"image,LabelName,{column}\n{rows}")
    assert [(e.keywords, e.zeros) for e in listing.entries] == [
        (("boat",), ("tree",)),
        ((), ("boat",)),
    ]
    assert listing.reads_metadata  # Words that nobody has checked are unknown.


def test_a_confidence_on_another_scale_changes_nothing(tmp_path):
    listing = from_csv(tmp_path, "image,label,confidence\na.jpg,boat,0\na.jpg,tree,5\n")
    assert listing.entries[0].keywords == ("boat", "tree")


def test_one_bad_confidence_does_not_turn_the_zeros_into_keywords(tmp_path):
    with pytest.raises(InputError, match="row 4 has '#DIV/0!' in the column 'conf'"):
        from_csv(tmp_path, "image,label,conf\na.jpg,boat,0\na.jpg,tree,1\na.jpg,sea,#DIV/0!\n")


def test_roboflows_unlabelled_rows_say_nothing(tmp_path):
    listing = from_csv(
        tmp_path, "filename, Unlabeled, boat, tree\na.jpg, 0, 1, 0\nb.jpg, 1, 0, 0\n"
    )
    found = [(entry.keywords, entry.zeros, entry.all_ticked) for entry in listing.entries]
    assert found == [(("boat",), (), True), ((), (), False)]


def test_a_column_train_is_a_split_only_with_its_counterpart(tmp_path):
    found = from_csv(tmp_path, "image,boat,train,test\na.jpg,1,1,0\nb.jpg,1,0,1\n").entries
    assert [(e.keywords, e.split) for e in found] == [(("boat",), "train"), (("boat",), "test")]
    found = from_csv(tmp_path, "image,boat,train\na.jpg,0,1\n").entries
    assert [(e.keywords, e.split) for e in found] == [(("train",), None)]


@pytest.mark.parametrize(
    ("folders", "split", "others"),
    [
        ("train/boat val/boat", "train", ["boat"]),
        ("data/Validation/boat data/Training/boat data/notes", "val", ["data", "boat"]),
        ("boat/test boat/train", "test", ["boat"]),
        ("seg_train/seg_train/boat seg_test/seg_test/boat", "train", ["boat"]),
        ("train/train train/bus test/bus", "train", ["train"]),
        ("train/boat train/tree", "train", ["boat"]),
        ("train bus", None, ["train"]),
        ("train", None, ["train"]),
        ("Transport/Train/2019", None, ["Transport", "Train", "2019"]),
        ("Train-station Driving-test", None, ["Train-station"]),
    ],
)
def test_which_folders_are_splits(folders, split, others):
    assert SplitFolders(folders.split()).parts_of(f"{folders.split()[0]}/a.jpg") == (split, others)


@pytest.mark.parametrize("keywords_from", ["folders", "metadata"])
def test_a_folders_splits_are_no_keywords(tmp_path, keywords_from):
    for name in ("test/a.jpg", "train/boat/b.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    found = read_source(str(tmp_path), keywords_from=[keywords_from]).entries
    assert [entry.split for entry in found] == ["test", "train"]
    assert [entry.keywords for entry in found] == [(), ("boat",) * (keywords_from == "folders")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"((long hair)), (smile:1.2), bow \(weapon\)", ["long hair", "smile", "bow (weapon)"]),
        ("(red dress, [hat]:1.1), {sky}, <lora:x:0.8>", ["red dress", "hat", "sky"]),
        (
            "(bow (weapon):1.1), bow_(music), (16:9), f:2.8",
            ["bow (weapon)", "bow_(music)", "16:9", "f:2.8"],
        ),
        ("^_^, ;d, ;), :d, |_|, <|>_<|>", ["^_^", ";d", ";)", ":d", "¦_¦", "<¦>_<¦>"]),
        ("sky;sea, Animals|Dog\n(c) Anna", ["sky", "sea", "Animals|Dog", "(c) Anna"]),
        ("Sailing boat 1.5 20.0 60.25 70.0\nBoeing 747 1 2 3 4", ["Sailing boat", "Boeing 747"]),
        ("Car 0.0 0 -1.5 5 1 6 2 1 1 3 -0.6 1 4 -1\nDontCare" + " -1" * 14, ["Car"]),
        ("1 2 3 4 5 6 7 8 small-vehicle 0\n10,20,30,40,Route 66", ["small-vehicle", "Route 66"]),
        ("trip, 2019, 2020, 2021, 2022", ["trip", "2019", "2020", "2021", "2022"]),
    ],
)
def test_keywords_in_prompts_and_named_boxes(tmp_path, text, expected):
    assert list(text_labels(str(tmp_path / "a.txt"), text.encode()).keywords) == expected


def test_a_box_with_a_score_is_refused_and_a_separator_keeps_text_as_it_is(tmp_path):
    with pytest.raises(InputError, match="line 2 is a box with a score"):
        text_labels(str(tmp_path / "a.txt"), b"\nboat 0.9 10 20 30 40")
    assert text_labels(str(tmp_path / "a.txt"), b"(a), b;c", ";").keywords == ("(a), b", "c")


def test_a_name_with_underscores_joins_its_twin_with_spaces():
    keywords = ["long_hair", "Long hair", "bow_(weapon)", "bow (weapon)", "red_dress", "^_^", "^ ^"]
    words = [Thesaurus(keywords).words(keyword) for keyword in keywords[::2]]
    assert words == [("Long hair",), ("bow (weapon)",), ("red_dress",), ("^ ^",)]
    assert Thesaurus(keywords).words("^_^") == ("^_^",)
