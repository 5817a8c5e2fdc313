"""What it means that a source does not give a word."""

import shutil

import pytest

import harness
from annotate_dask.models.partial_labels import ABSENT, DENIED, PRESENT, UNKNOWN, UNLISTED
from annotate_dask.pipeline.record_source import record_source
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.review.teach import Answer, decide
from annotate_dask.snapshot.collection import Collection

SIGNS = {PRESENT: "1", DENIED: "0", ABSENT: "-", UNLISTED: "?", UNKNOWN: " "}
SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:subject><rdf:Bag><rdf:li>{}</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


@pytest.fixture
def take(scenes, tmp_path):
    """Three photos: a's sidecar has `cow`, b's `car`, and c has none."""
    (photos := tmp_path / "photos").mkdir()
    for name, image in zip("abc", sorted((scenes / "images").iterdir()), strict=False):
        shutil.copy(image, photos / f"{name}.jpg")
    for name, word in (("a", "cow"), ("b", "car")):
        (photos / f"{name}.jpg.xmp").write_text(SIDECAR.format(word))

    def record(work, request, snapshot, scan):
        return work.publish(record_source(work, request, snapshot, scan))

    def take(table=None, **settings):
        source = photos / "t.csv" if table else photos
        if table:
            source.write_text(table.replace(" ", "\n"))
        store, settings = str(tmp_path / "store"), harness.SMALL | settings
        return harness.carry_out(
            CommandArguments("run", str(source), store, None, "classic", settings), record
        )

    return take


def said(snapshot, words=("cow", "car")):
    pictures = snapshot.catalogue.files.sort_values("image").picture.unique()
    states = snapshot.labels().matrix(pictures, words).states()
    return ["".join(map(SIGNS.get, row)) for row in states]


def test_metadata_is_partial_unless_its_source_is_told_otherwise(take):
    assert said(take()) == ["1?", "?1", "  "]
    assert said(take(blank_keywords="none")) == ["1?", "?1", "--"]
    assert said(take(keywording="complete")) == ["1-", "-1", "--"]
    assert said(take()) == ["1-", "-1", "--"]
    assert said(take(keywording=None, blank_keywords=None)) == ["1?", "?1", "  "]


def test_a_table_is_complete_and_a_zero_is_always_absent(take):
    lists = "image,keywords a.jpg,cow b.jpg,car c.jpg,"
    assert said(take(lists)) == ["1-", "-1", "  "]
    assert said(take("image,cow,car a.jpg,1,0 b.jpg,0,1 c.jpg,0,0")) == ["10", "01", "00"]
    gaps = "image,cow,car a.jpg,1, b.jpg,0,1 c.jpg,,0"
    assert said(take(gaps)) == ["1-", "01", " 0"]
    assert said(take(gaps, keywording="partial")) == ["1?", "01", " 0"]
    assert said(take("image,cow,car a.jpg,1,0 b.jpg,0,1 c.jpg,,")) == ["10", "01", "  "]


def test_a_table_says_nothing_of_other_sources_words_and_a_no_counts_beside_a_list(take):
    take()
    snapshot = take("image,dog a.jpg,0 b.jpg,0 c.jpg,1")
    assert said(snapshot, ["cow", "car", "dog"]) == ["1?0", "?10", "??1"]
    first = snapshot.catalogue.files.sort_values("image").picture.iloc[0]
    decide(Collection(snapshot), [Answer(first, "car", False), Answer(first, "new", True)])
    assert said(snapshot, ["cow", "car", "new"]) == ["101", "?1?", "???"]
