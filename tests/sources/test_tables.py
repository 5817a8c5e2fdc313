import csv
import io

import fsspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotate_dask.errors import InputError
from annotate_dask.keywords import normalise
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.listing import read_source

CLEAN = "image,keywords\nday/a.jpg,sky;café\nb.jpg,open sea\nc.jpg,\n"
EXPECTED = {"day/a.jpg": ("sky", "café"), "b.jpg": ("open sea",), "c.jpg": ()}
FORMS = {
    "clean": CLEAN,
    "semicolons": 'image;keywords\nday/a.jpg;"sky;café"\nb.jpg;open sea\nc.jpg;\n',
    "semicolons unquoted": CLEAN.replace(",", ";"),
    "commas unquoted": CLEAN.replace(";", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": '"Summer" 2024; by Ann, mostly\n\n' + CLEAN,
    "title like a header": "Photos,\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "row of sums": CLEAN + "Total,2\n",
    "delimiter hint": "sep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "short row": CLEAN.replace("c.jpg,", "c.jpg"),
    "padding": ' Image , KEYWORDS \n day/a.jpg , "sky ; café;"\nb.jpg,open sea\0\nc.jpg, \n',
    "usual names": CLEAN.replace("image,keywords", "File Name,tags"),
    "other columns": "id,Label,Tags,path\n1,red,sky;café,day/a.jpg\n2,,open sea,b.jpg\n3,,,c.jpg",
    "repeated header": CLEAN.replace("b.jpg", "image,keywords\nb.jpg"),
    "backslashes": CLEAN.replace("day/", ".\\day\\"),
    "comma lists": CLEAN.replace("sky;café", '"sky, café"'),
    "bar lists": CLEAN.replace(";", "|"),
    "lines in a cell": CLEAN.replace("sky;café", '"sky\ncafé"'),
    "python lists": "image,keywords\nday/a.jpg,\"['sky', 'café']\"\nb.jpg,['open sea']\nc.jpg,[]",
    "missing value": CLEAN.replace("c.jpg,", "c.jpg,NA"),
    "row per keyword": "image,keyword\nday/a.jpg,sky\nb.jpg,open sea\nday/a.jpg,café\nc.jpg,",
    "repeats": CLEAN + "./day/a.jpg,SKY;cafe\u0301\n",
    "numbered columns": "image,tag 1,tag 2\nday/a.jpg,sky,café\nb.jpg,,open sea\nc.jpg,,",
    "0/1 columns": "id,image,sky,open sea,café\n0,day/a.jpg,1,0,1\n1,b.jpg,0,1,0\n2,c.jpg,0,0,0",
    "ticks": "image,sky,open sea,café,by\nday/a.jpg,x,FALSE,1e0,Ann\nb.jpg,,TRUE,0.0,Bo\nc.jpg",
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        table = tmp_path / "photos.csv"
        table.write_bytes(content.encode() if isinstance(content, str) else content)
        entries = read_source(str(table), **options).entries
        return {
            entry.url.removeprefix(f"{tmp_path.as_posix()}/"): entry.keywords for entry in entries
        }

    return read


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_each_form_reads_like_the_clean_table(read, content):
    assert list(read(content).items()) == list(EXPECTED.items())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the table is empty"),
        ("image,keywords\n", "holds no images"),
        ("a.jpg,photo\nb.jpg,sky\n", "no column is named 'image'.*a.jpg,photo"),
        (CLEAN.encode("utf-16-le"), "--set encoding="),
        (CLEAN.replace("é", "e").encode("utf-16-le"), "--set encoding="),
        (CLEAN.encode("cp1252"), "not UTF-8 text.*--set encoding=cp1252"),
        (b"\xef\xbb\xbf" + CLEAN.encode("cp1252"), "starts as UTF-8 text, but"),
        ("image,Image\na.jpg,b.jpg\n", "'image' and 'Image' could each be"),
        ("Title\nimage,keywords\na.jpg,sky\n,sea\n", "row 4 names no image"),
        ('image,keywords\na.jpg,"sky\nb.jpg,sea\n', "row 2 has a stray quote"),
        ("keywords,image\nsky,sea,a.jpg\n", "row 2 has 3 cells and the header 2"),
        ("image,sky\na.jpg,1\nb.jpg,0\nc.jpg,Maybe\n", "row 4 has 'Maybe' in the 0/1 column 'sky'"),
        ("image,mask\na.jpg,1.png\na.jpg,2.png\n", "row 3 gives a.jpg a second mask"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"^[^\n]*photos.csv: .*{message}[^\n]*$"):
        read(content)


@pytest.mark.parametrize(
    ("rows", "outcomes"),
    [
        ("b\tx, y\na\tx;y", {";,": ("x", "y"), ";": ("x, y",)}),
        ("b\tx, y|z", {"|,": ("x", "y", "z"), "|": ("x, y", "z")}),
        ("b\tx, y\nb\tz", {",": ("x", "y", "z"), ";": ("x, y", "z")}),
    ],
)
def test_the_options_that_a_message_offers_settle_the_doubt(read, rows, outcomes):
    content = "image\tkeywords\n" + rows
    with pytest.raises(InputError, match="row 2: 'x, y' could be one keyword or several") as error:
        read(content)
    for separator, keywords in outcomes.items():
        assert f"--set keyword_separator='{separator}'" in str(error.value)
        assert read(content, keyword_separator=separator)["b"] == keywords


def test_a_comma_between_semicolons_belongs_to_the_keyword(read):
    content = 'image,keywords\na.jpg,sky;sea\nb.jpg,"Paris, France"\n'
    assert read(content)["b.jpg"] == ("Paris, France",)


def test_keywords_may_be_missing_or_separated_by_spaces(read):
    assert read("image\na, b.jpg\n") == {"a, b.jpg": ()}
    assert read("image,tags\na.jpg,x y", keyword_separator=" ") == {"a.jpg": ("x", "y")}


def test_another_encoding_must_be_named(read):
    content = "image,keywords\na.jpg,небо\n".encode("cp1251")
    assert read(content, encoding="cp1251") == {"a.jpg": ("небо",)}
    with pytest.raises(InputError, match="--set encoding="):
        read(content)
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=f"cannot be read with encoding={wrong}"):
            read(content, encoding=wrong)


@pytest.mark.parametrize("marked", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_counts_before_the_setting(read, marked):
    assert read(CLEAN.encode(marked), encoding="cp1251") == EXPECTED


def test_paths_are_relative_to_the_table(tmp_path, monkeypatch):
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/t.TSV").write_text("image\tmask\n..\\a.jpg\tm/a.png\n/else/b.jpg\t\n")
    monkeypatch.chdir(tmp_path)
    source = read_source("lists/t.TSV")
    assert source.location == f"{tmp_path.as_posix()}/lists/t.TSV"
    assert source.classes == f"{tmp_path.as_posix()}/lists/classes.txt"
    assert source.entries == [
        Entry(
            "..\\a.jpg", f"{tmp_path.as_posix()}/a.jpg", (), f"{tmp_path.as_posix()}/lists/m/a.png"
        ),
        Entry("/else/b.jpg", "/else/b.jpg", (), None),
    ]


def read_from_memory(content):
    fsspec.filesystem("memory").pipe("/tables/t.csv", content)
    return read_source("memory://tables/t.csv")


words = st.text("abÉéß空 '\"$", max_size=6).map("w{}s".format)
names = st.text('abé,;|" *', max_size=6).map("p{}.jpg".format)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    truth=st.dictionaries(names, st.lists(words, max_size=3, unique_by=normalise), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    separator=st.sampled_from([";", "; ", ",", ", ", "|", None]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from([[], ["Images"], ["Exported", "1 May"]]),
    order=st.sampled_from([1, -1]),
)
def test_what_is_written_is_read(
    truth, delimiter, separator, quoting, newline, encoding, title, order
):
    rows = [["File", "Tags"]]
    for name, keywords in truth.items():
        cells = [separator.join(keywords)] if separator else keywords or [""]
        rows += [[name, cell] for cell in cells]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=newline)
    writer.writerows([title, *(row[::order] for row in rows)])
    entries = read_from_memory(text.getvalue().encode(encoding)).entries
    assert [(entry.image, list(entry.keywords)) for entry in entries] == list(truth.items())


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    header=st.sampled_from([b"", b"image,keywords\n", b"image;sky;mask\n"]),
    body=st.lists(st.sampled_from([bytes([b]) for b in b",;|\t\"'[]\n\r\\/.a01 \0\x81\xe9\xff"])),
)
def test_any_bytes_give_entries_or_one_line(header, body):
    try:
        outcome = read_from_memory(header + b"".join(body)).entries
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith("memory://tables/t.csv: ")
        assert len(outcome.splitlines()) == 1
    else:
        assert len({entry.url for entry in outcome}) == len(outcome) > 0
        assert all(word == word.strip() != "" for entry in outcome for word in entry.keywords)
