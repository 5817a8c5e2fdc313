"""Tables as other programs write them: lists in cells, Label Studio's exports and ExifTool's."""

import csv
import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import harness
from annotate_dask.errors import InputError
from annotate_dask.sources.base import Listing
from annotate_dask.sources.listing import read_source
from annotate_dask.sources.tables import source
from annotate_dask.sources.tables.list_cells import list_items
from annotate_storage.schema import FROM_LIST, FROM_PARTIAL_LIST

BOTH = ("boat", "open sea")
CATEGORIES = (
    '<Categories><Category Assigned="0">Animals<Category Assigned="1">Dog</Category></Category>'
    "</Categories>"
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="list.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        entries = read_source(str(tmp_path / name), **options).entries
        return {
            entry.url.removeprefix(f"{tmp_path.as_posix()}/"): entry.keywords for entry in entries
        }

    return read


def table(*rows, delimiter=","):
    text = io.StringIO()
    cells = ([c if isinstance(c, str | int) else json.dumps(c) for c in row] for row in rows)
    csv.writer(text, delimiter=delimiter).writerows(cells)
    return text.getvalue()


def box(*labels, shape="rectangle"):
    return {"x": 5, "y": 9.5, f"{shape}labels": list(labels), "original_width": 64}


CELLS = {
    BOTH: [
        "[boat, open sea]",
        "[ boat,open sea, ]",
        "[boat; open sea]",
        "[boat,\nopen sea]",
        "[[boat], [open sea]]",
        "[boat, NULL, 'open sea']",
        "[‘boat’, “open sea”]",
        "(boat, open sea)",
        '{boat,"open sea"}',
        "['boat' 'open sea']",
        "['boat'\n 'open sea']",
        "[['boat']\n ['open sea']]",
        "[u'boat', b'open sea', nan, None]",
        "('boat', 'open sea')",
        "{'boat', 'open sea'}",
        "[np.str_('boat'), np.str_('open sea')]",
        "array(['boat', 'open sea'], dtype='<U8')",
        'c("boat", "open sea")',
        '["boat", null, NaN, "open\\u0020sea"]',
        "[{'name': 'boat'}\n {'name': 'open sea'} {'name': 'sky', 'score': 0.9}]",
        '[{"label": "boat"}, {"tag": "open sea"}]',
        '{"choices": ["boat", "open sea"]}',
        "{'choices': array(['boat', 'open sea'], dtype=object)}",
        '{"choices":\xa0["boat",\xa0"open sea"]}',
        '{"text": ["boat", "open sea"]}',
        '["boat", {"choices": ["open sea"]}]',
        json.dumps([box("boat"), {"x": 1, "text": ["a note"]}, box("open sea", shape="polygon")]),
        json.dumps([{"rle": [255] * 50_000, "brushlabels": list(BOTH)}]),
    ],
    (): ["[]", "[ ]", "{}", "()", "set()", "character(0)", "[nan]", "['']"],
    ("lake",): ["[lake]", "{lake}", "('lake',)"],
    ("Paris, France", "sky"): ["[Paris, France; sky]", '{"Paris, France",sky}'],
    ("Ann's dog", "Bo's cat"): ["[Ann's dog, Bo's cat]", "[\"Ann's dog\" 'Bo\\'s cat']"],
    ("Animals|Dog", "AC/DC"): [
        "[Animals|Dog, AC/DC]",
        '["Animals|Dog", "AC\\/DC"]',
        '[{"taxonomy": [["Animals", "Dog"], ["AC/DC"]]}]',
    ],
    ("7", "12"): ["[7, 12]", "[ 7 12]"],
    ("007", "1.50"): ["[007, 1.50]", '["007", 1.50]'],
    ("(untitled)",): ["(untitled)"],
    ("[draft]", "[old]"): ["[draft];[old]"],
    ("[draft] boat",): ["[draft] boat"],
}


@pytest.mark.parametrize(
    ("cell", "keywords"),
    [pytest.param(cell, words, id=cell[:40]) for words, cells in CELLS.items() for cell in cells],
)
def test_a_list_in_a_cell_gives_its_items(read, cell, keywords):
    assert read(table(["image", "labels"], ["a.jpg", cell])) == {"a.jpg": keywords}


@pytest.mark.parametrize("cell", ["[boat, open sea]", "['boat', 'open sea']", "{boat,open sea}"])
@pytest.mark.parametrize("layout", ["image,tags\na.jpg,{}", "tags,image,by\n{},a.jpg,"])
def test_a_list_may_lack_the_quotes_of_csv(read, layout, cell):
    assert read(layout.format(cell)) == {"a.jpg": BOTH}


def test_the_separator_setting_splits_only_unquoted_items(read):
    content = "image,tags\na.jpg,[boat lake]\nb.jpg,['open sea']"
    assert read(content, keyword_separator=" ") == {"a.jpg": ("boat", "lake"), "b.jpg": BOTH[1:]}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("['boat', 'la", "cut short"),
        ('[{"x": 5, "rectanglelabels": ["boat"]', "cut short"),
        (str(np.array(["boat"] * 2000)), "'...' stands for"),
        ('{"boat": 1, "lake": 0}', "the key 'boat' has no 'keyword'"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:12],
)
def test_a_damaged_list_is_refused_by_its_row(read, cell, message):
    with pytest.raises(InputError, match=rf"list\.csv: row 2: .*{message}"):
        read(table(["image", "labels"], ["a.jpg", cell]))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text("ab é,;'\"\\[]{}().:\n", min_size=1, max_size=30), max_size=8))
def test_what_python_and_numpy_print_is_read(words):
    array = np.array(words, dtype=object)
    for text in (json.dumps(words), str(words), str(tuple(words)), str(array)):
        assert list_items(text) == words


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"[]{}()'\",:\\ a1*", "c(", "...", "'a'", '"taxonomy"'])))
def test_any_cell_gives_keywords_text_or_a_message(pieces):
    try:
        items = list_items("[" + "".join(pieces))
    except InputError:
        return
    assert items is None or all(isinstance(item, str) for item in items)


def test_a_column_that_is_not_read_is_mentioned(read, caplog):
    assert read("image,tags,label\na.jpg,sky,red\n") == {"a.jpg": ("sky",)}
    assert not caplog.text
    read("image,tags,label\na.jpg,sky,\nb.jpg,,dog\n")
    assert "from 'tags' and not from 'label'" in caplog.text


def label_studio_rows(**controls):
    """Two annotations, with the columns that every export has."""
    return [
        {"annotation_id": n, "annotator": 1, "id": n, "image": image, "lead_time": 1}
        | {name: cells[n - 1] for name, cells in controls.items()}
        for n, image in enumerate(["a.jpg", "b.jpg"], start=1)
    ]


@pytest.mark.parametrize("name", ["list.csv", "list.tsv", "list.json"])
@pytest.mark.parametrize(
    "controls",
    [
        {"choice": [{"choices": list(BOTH)}, "Paris, France"]},
        {"things": [{"choices": list(BOTH)}, "Paris, France"], "camera": ["X100", "X100"]},
        {"label": [[box("boat"), box("open sea"), box("boat")], [box("Paris, France")]]},
        {"choice": ["boat", "Paris, France"], "regions": [[box("open sea", shape="brush")], ""]},
        {"place": [[box("boat")], "Paris, France"], "keywords": ["open sea", ""]},
    ],
    ids="+".join,
)
def test_label_studios_tables(read, tmp_path, controls, name):
    (tmp_path / "a.jpg").touch()
    rows = label_studio_rows(**controls)
    if name.endswith(".json"):
        content = json.dumps(rows)
    else:
        delimiter = "," if name.endswith(".csv") else "\t"
        content = table(list(rows[0]), *(row.values() for row in rows), delimiter=delimiter)
    assert read(content, name) == {"a.jpg": BOTH, "b.jpg": ("Paris, France",)}


def test_label_studios_single_choices(read, caplog):
    def saved(**controls):
        return pd.DataFrame(label_studio_rows(**controls)).to_csv(index=False)

    weather, camera = ["sun", "rain"], ["X100", "X100"]
    assert read(saved()) == {"a.jpg": (), "b.jpg": ()}
    assert read(saved(weather=weather)) == {"a.jpg": ("sun",), "b.jpg": ("rain",)}
    with pytest.raises(InputError, match="'weather' and 'camera' could each hold keywords"):
        read(saved(weather=weather, camera=camera))
    assert read(saved(choice=weather, camera=camera))["a.jpg"] == ("sun",)
    assert "Not reading 'camera'" in caplog.text


def test_label_studios_tasks_give_what_people_submitted(read, tmp_path):
    def result(*values):
        return {"result": [{"origin": "prediction", "score": 0.5, "value": v} for v in values]}

    (tmp_path / "a.jpg").touch()
    submitted = result({"choices": ["boat"]}, {"rating": 3}, {"text": ["Nice"]}, box("open sea"))
    submitted["result"].append({"type": "relation", "labels": ["near"]})
    skipped = result(box("car")) | {"was_cancelled": True}
    tasks = [
        {"data": {"image": "/data/upload/3/0a1b2c3d-a.jpg"}, "annotations": [submitted, skipped]},
        {"data": {"scan": "b.jpg"}, "annotations": [], "predictions": [result(box("car"))]},
    ]
    assert read(json.dumps(tasks), "tasks.json") == {"a.jpg": BOTH, "b.jpg": ()}
    with pytest.raises(InputError, match="row 1 is not like a task"):
        read(json.dumps([{"data": {}, "annotations": [1]}]), "tasks.json")


def test_label_studios_addresses_lead_to_files(read, tmp_path):
    (tmp_path / "0a1b2c3d-kept.jpg").touch()
    (tmp_path / "full path.jpg").touch()
    addresses = {
        "/data/upload/1/0a1b2c3d-kept.jpg": "0a1b2c3d-kept.jpg",
        "/data/upload/1/0a1b2c3d-caf%C3%A9.jpg": "café.jpg",
        "/data/local-files/?d=day%201/a.jpg": "day 1/a.jpg",
        f"/data/local-files/?d={str(tmp_path)[1:]}/full%20path.jpg": "full path.jpg",
    }
    assert list(read("\n".join(["image", *addresses]))) == list(addresses.values())
    with pytest.raises(InputError, match=r"could each be a\.jpg.*--set image_folder="):
        read("image\n/data/upload/1/00000000-a.jpg\n/data/upload/1/11111111-a.jpg")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("exiftool"):
        pytest.skip("needs ExifTool")
    folder = tmp_path_factory.mktemp("library")
    written = {
        "iptc.jpg": ["IPTC:Keywords=boat", "IPTC:Keywords=1.50"],
        "xmp.png": ["Subject=dog", "Subject=sky", "XMP-pdf:Keywords=dog, sky"],
        "windows.jpg": ["XPKeywords=Paris, France;sky", "XPSubject=A caption"],
        "nested.jpg": ["Subject=Dog", "Subject=AC/DC", "HierarchicalSubject=Animals|Dog"],
        "digikam.jpg": ["TagsList=Animals/Cat", "TagsList=AC/DC", "Subject=AC/DC"],
        "ours.jpg": ["HierarchicalSubject=annotate-dask|sky", "Subject=sky", "Subject=lake"],
        "joined.jpg": ["Subject=boat,lake"],
        "acdsee.jpg": [f"XMP-acdsee:Categories={CATEGORIES}"],
        "label.jpg": ["Label=Red"],
        "sidecar.jpg": ["Subject=old"],
        "sidecar.xmp": ["Subject=new"],
    }
    commands = []
    for name, tags in written.items():
        if not name.endswith(".xmp"):
            Image.new("RGB", (8, 8)).save(folder / name)
        commands += [*(f"-{tag}" for tag in tags), name, "-execute"]
    common = ["-common_args", "-q", "-overwrite_original"]
    subprocess.run(["exiftool", *commands[:-1], *common], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(
    "options",
    ["-csv", "-csv -G0:1 -a -f", "-csv -csvDelim ; -sep ;", "-json", "-json -G", "-json -g1 -l"],
)
def test_exiftools_listings(read, library, options, tmp_path):
    command = ["exiftool", "-q", *options.split(), "."]
    listing = subprocess.run(command, cwd=library, check=True, capture_output=True).stdout
    name = "list." + options.split()[0][1:]
    found = read(listing, name, image_folder=str(library))
    assert read_source(str(tmp_path / name), image_folder=str(library)).reads_metadata
    expected = {
        "iptc.jpg": {"boat", "1.50"},
        "xmp.png": {"dog", "sky"},
        "windows.jpg": {"Paris, France", "sky"},
        "nested.jpg": {"Animals|Dog", "AC/DC"},
        "digikam.jpg": {"Animals|Cat", "AC/DC"},
        "ours.jpg": {"lake"},
        "joined.jpg": {"boat", "lake"},
        "acdsee.jpg": {"Animals|Dog"},
        "label.jpg": set(),
        "sidecar.jpg": {"new"},
    }
    assert {url.removeprefix(f"{library}/"): set(words) for url, words in found.items()} == expected


@pytest.mark.parametrize("image", ["SourceFile", "SOURCE FILE", "FileName"])
@pytest.mark.parametrize("mark", [", ", ";", "|"])
def test_exiftools_fields_add_up(read, image, mark):
    both = mark.join(BOTH)
    rows = [["a.jpg", both, ""], ["b.png", "", both], ["c.jpg", *BOTH]]
    assert set(read(table([image, "Keywords", "Subject"], *rows)).values()) == {BOTH}


def test_a_listing_is_partial_like_its_photos(scenes, tmp_path, monkeypatch):
    rows = harness.read_rows(scenes / "few.csv")[:6]
    rows = [{"SourceFile": scenes / row["image"], "Subject": row["keywords"]} for row in rows]
    listing, store = harness.write_rows(tmp_path / "list.csv", rows), tmp_path / "store"

    def origins(**settings):
        return set(harness.run(listing, store, (), **settings).catalogue.given.origin)

    with monkeypatch.context() as last_release:
        last_release.setattr(source, "Listing", lambda *facts, **_: Listing(*facts))
        assert origins() == {FROM_LIST}
    assert origins() == {FROM_PARTIAL_LIST}
    assert origins(keywording="complete") == {FROM_LIST}


def test_exiftools_other_rows_and_columns_give_no_keywords(read, caplog):
    content = "SourceFile,FileName,FileType,XResolution,Label\na.jpg,a.jpg,JPEG,1,Red\nb.pdf,b.pdf"
    assert read(content) == {"a.jpg": ()}
    assert "not an image: b.pdf" in caplog.text
    assert read("SourceFile,Subject\nday/a.nef.xmp,sky") == {"day/a.nef": ("sky",)}
    assert read("SourceFile,Keywords\na.jpg,boat,open sea") == {"a.jpg": BOTH}
    assert read("SourceFile,tags,subject\na.jpg,sky,A title") == {"a.jpg": ("sky",)}


def test_a_comma_in_exiftools_json_is_a_keywords_own_beside_lists(read, tmp_path):
    (tmp_path / "a.jpg").touch()
    records = [{"SourceFile": "a.jpg", "Subject": "Paris, France"}]
    with pytest.raises(InputError, match="row 1: 'Paris, France' could be one keyword or several"):
        read(json.dumps(records), "list.json")
    records.append({"SourceFile": "b.jpg", "Keywords": BOTH})
    assert read(json.dumps(records), "list.json") == {"a.jpg": ("Paris, France",), "b.jpg": BOTH}
