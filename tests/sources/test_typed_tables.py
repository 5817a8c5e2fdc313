"""Workbooks, Parquet, JSON Lines and COCO files."""

import io
import json
import tracemalloc

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from annotate_dask.errors import InputError
from annotate_dask.sources.listing import read_source

EXPECTED = {"day/a.jpg": ("sky", "café"), "b.jpg": ("open sea",), "c.jpg": ()}
ROWS = [["image", "keywords"], ["day/a.jpg", "sky;café"], ["b.jpg", "open sea"], ["c.jpg", None]]
RECORDS = [{"image": image, "keywords": list(words)} for image, words in EXPECTED.items()]
TICKS = [
    ["File", "sky", "open sea", "café"],
    ["day\\a.jpg", 1, False, 1.0],
    ["b.jpg", 0, True, None],
    ["c.jpg", 0, False, 0.0],
]
COCO = {
    "images": [{"id": i, "file_name": image} for i, image in enumerate(EXPECTED)],
    "categories": [{"id": 7 * i, "name": n} for i, n in enumerate(["sky", "café", "open sea"])],
    "annotations": [
        {"image_id": image, "category_id": category}
        for image, category in [(0, 0), (1, 14), (0, 7), (0, 0)]
    ],
}


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(rows):
    return pd.DataFrame(rows[1:], columns=rows[0]).to_parquet()


def lines(records, end="\n"):
    return "".join(json.dumps(record, ensure_ascii=False) + end for record in records)


FORMS = {
    "clean.xlsx": workbook(Photos=ROWS),
    "untidy.XLSX": workbook(
        Notes=[["nothing here"]],
        Photos=[["Photos"], [], [None, " File Name ", "TAGS"], [], *([None, *r] for r in ROWS[1:])],
    ),
    "ticks.xlsx": workbook(Photos=TICKS),
    "text.parquet": parquet(ROWS),
    "ticks.parquet": parquet(TICKS),
    "lists.parquet": pd.DataFrame(
        [r | {"vector": [0.5], "jpeg": b"1"} for r in RECORDS]
    ).to_parquet(),
    "index.parquet": pd.DataFrame(RECORDS).set_index("image").to_parquet(),
    "lists.jsonl": lines(RECORDS).encode(),
    "windows.jsonl": lines(RECORDS, "\r\n\r\n").encode("utf-16"),
    "text.ndjson": lines({"file": image, "tags": cell} for image, cell in ROWS[1:]).encode(),
    "mixed.jsonl": lines(
        [dict(zip(*ROWS[:2], strict=True)), RECORDS[1], {"image": "c.jpg"}]
    ).encode(),
    "list.json": json.dumps(RECORDS).encode(),
    "list.jsonl": json.dumps(RECORDS, indent=1).encode(),
    "lines.json": lines(RECORDS).encode(),
    "padded.json": json.dumps(RECORDS).replace("sky", "sky\\u0000").encode(),
    "coco.json": json.dumps(COCO).encode("utf-8-sig"),
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "b.jpg").touch()

    def read(name, content, **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        entries = read_source(str(tmp_path / name), **options).entries
        return {
            entry.url.removeprefix(f"{tmp_path.as_posix()}/"): entry.keywords for entry in entries
        }

    return read


@pytest.mark.parametrize("name", FORMS)
def test_each_form_reads_like_the_clean_table(read, name):
    assert list(read(name, FORMS[name]).items()) == list(EXPECTED.items())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"image,keywords", "not an XLSX workbook"),
        ("a.xlsx", workbook(A=[["colour"]]), "no column is named 'image'"),
        ("a.xlsx", workbook(A=ROWS, B=ROWS), "'A' and 'B' list images.*--set sheet="),
        ("a.xlsx", workbook(A=[["Title"], *ROWS, [None, "sky"]]), "row 6 names no image"),
        ("a.parquet", parquet(ROWS)[:-9], "not a Parquet file"),
        ("a.parquet", parquet([["colour"], ["red"]]), "no column is named 'image'"),
        ("a.jsonl", lines(RECORDS) + '{"image": \n', "line 4 is not JSON"),
        ("a.jsonl", '"a.jpg"', "row 1 is not like"),
        ("a.jsonl", '{"image": ["a.jpg"]}', "row 1 has a list or an object as its image"),
        ("a.json", " ", "holds no images"),
        ("a.jsonl", "", "holds no images"),
        ("a.json", "[" * 100_000, "cannot be read as JSON"),
        ("a.json", '{"a.jpg": ["sky"]}', "not in COCO's layout: 'images' is missing"),
        ("a.json", json.dumps(COCO | {"categories": []}), "annotation 1 names the category 0"),
        ("far/a.json", json.dumps(COCO), "day/a.jpg is not beside it.*--set image_folder="),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_refusal_names_the_file_and_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=f"^[^\n]*{name}: .*{message}[^\n]*$"):
        read(name, content)


def test_the_options_that_messages_offer(read):
    assert read("a.xlsx", workbook(A=ROWS[:2], B=ROWS), sheet="B") == EXPECTED
    assert read("far/a.json", json.dumps(COCO), image_folder="..") == EXPECTED


def test_cocos_own_folders(read, tmp_path):
    (tmp_path / "val2017").mkdir()
    (tmp_path / "val2017/c.jpg").touch()
    assert "val2017/c.jpg" in read("annotations/instances_val2017.json", json.dumps(COCO))


def test_a_lists_items_are_whole_and_predictions_are_left_out(read):
    keywords = ["Paris, France", "a;b", 2024, {"keyword": "sky", "score": 0.9}]
    content = lines([{"image": "a.jpg", "keywords": keywords}])
    assert read("a.jsonl", content) == {"a.jpg": ("Paris, France", "a;b", "2024")}


def test_typed_items_are_not_parsed_as_text(read):
    keywords = ["[draft]", "NA", "['a', 'b']"]
    content = pd.DataFrame({"image": ["a.jpg"], "tags": [keywords]}).to_parquet()
    assert read("a.parquet", content) == {"a.jpg": tuple(keywords)}


@pytest.mark.parametrize(
    "cell", [[b"caf\xc3\xa9", None], b"caf\xc3\xa9", [["café"]], {"name": "café"}], ids=str
)
def test_parquets_bytes_and_nested_types_give_their_text(read, cell):
    content = pd.DataFrame({"image": ["a.jpg"], "tags": [cell]}).to_parquet()
    assert read("a.parquet", content) == {"a.jpg": ("café",)}


@pytest.mark.parametrize("far", ["format", "names", "other sheet"])
def test_a_workbook_takes_memory_only_for_what_it_holds(read, far):
    n_rows, last_column = 400, 16_384
    book = openpyxl.Workbook()
    sheet, other = book.active, book.create_sheet()
    sheet.append(["image", "keywords"])
    for row in range(2, n_rows + 2):
        sheet.append([f"{row}.jpg", "sky"])
    for row in range(2, n_rows + 2):
        if far == "other sheet":
            other.cell(row, last_column, "note")
        else:
            sheet.cell(row, last_column).number_format = "0.0"
    if far == "names":
        for column in range(3, last_column + 1):
            sheet.cell(1, column, column)
    book.save(file := io.BytesIO())
    tracemalloc.start()
    try:
        found = read("a.xlsx", file.getvalue())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == {f"{row}.jpg": ("sky",) for row in range(2, n_rows + 2)}
    assert peak < 25 * 2**20  # A pointer for each cell would take 50 MiB.


def test_bytes_in_parquet_are_decoded_only_where_they_are_keywords(tmp_path):
    uuids = pa.array([b"\xff" * 16], pa.binary(16))
    columns = {"image": ["a.jpg"], "id": uuids, "keywords": [["café".encode("cp1252")]]}
    pq.write_table(pa.table(columns), path := str(tmp_path / "list.parquet"))
    with pytest.raises(InputError, match=r"list\.parquet: not UTF-8 text"):
        read_source(path)
    assert read_source(path, encoding="cp1252").entries[0].keywords == ("café",)
