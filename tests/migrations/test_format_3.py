"""The stores of format 3 answer as they did, and their next run loses nothing."""

import numpy as np
import pyarrow as pa
import pytest

import harness
from annotate_dask.snapshot.snapshot import Snapshot
from released import questions_3
from released.archive import MIXED_SOURCES, SIZES, STORES_OF_3, read_only, recorded, unpack
from released.matching import TOLERANCE, assert_matches

ANSWERS = recorded("answers", 3)
#: A new picture's patches and a text's tokens are rounded, and not alike on all processors.
TOLERANCES = dict.fromkeys(("models", "language", "taught models", "other networks"), 0.03)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One copy for all the tests that only read."""
    return unpack(tmp_path_factory.mktemp("format-3"), 3)


@pytest.fixture
def root(tmp_path):
    return unpack(tmp_path, 3)


@pytest.mark.parametrize("topic", questions_3.OF_FORMAT_3)
def test_a_store_answers_as_it_did(shared, topic):
    ask, name = questions_3.OF_FORMAT_3[topic]
    if name == "other-networks":
        pytest.importorskip("transformers")
    with read_only(shared / name):
        found = ask(shared, name)
    assert_matches(found, ANSWERS[topic], TOLERANCES.get(topic, TOLERANCE))


@pytest.mark.parametrize("name", STORES_OF_3)
def test_a_store_has_all_that_people_said(shared, name):
    with read_only(shared / name):
        found = questions_3.of_peoples_work(shared, name)
    assert_matches(found, ANSWERS[f"people's work in {name}"])


@pytest.mark.parametrize("topic", questions_3.CHANGING)
def test_the_files_beside_a_store_are_still_understood(root, topic):
    assert_matches(questions_3.CHANGING[topic](root), ANSWERS[topic])


def test_the_sketch_estimates_the_language_vectors(shared):
    """Search reads a sketch only in a large store, so no recorded answer depends on it."""
    snapshot = Snapshot.open(shared / "mixed")
    pictures = pa.chunked_array([list(snapshot.catalogue.readable.picture)])
    vectors = snapshot.vector_index.vectors("language", pictures)
    assert all(part.sketch for part in vectors.parts)
    direction = vectors[:1][0] - vectors[:].mean(axis=0)
    exact = vectors @ direction
    assert np.abs(vectors.estimates(direction) - exact).mean() < 0.5 * exact.std()


def next_run(root, name, source):
    """Nothing here looks at the model, which a later release may train anew and otherwise."""
    return harness.run(root / source, root / name, ["auto"], features=None, **SIZES).run


@pytest.mark.parametrize("name", sorted(STORES_OF_3.keys() - {"mixed"}))
def test_the_next_run_describes_nothing_and_keeps_what_people_said(root, name):
    run = next_run(root, name, STORES_OF_3[name][0])
    assert run.described == run.removed == 0
    assert_matches(questions_3.of_peoples_work(root, name), ANSWERS[f"people's work in {name}"])


def test_the_next_run_of_every_kind_of_source_finds_it_unchanged(root):
    finished = MIXED_SOURCES[:-1]
    runs = {source: next_run(root, "mixed", source) for source in finished}
    assert {(run.described, run.removed) for run in runs.values()} == {(0, 0)}
    assert [file.image for file in runs["trip"].skipped] == ["huge.png"]
    assert runs["trip"].passed_over == {".pdf": 1, "excluded": 2}
    assert_matches(questions_3.of_peoples_work(root, "mixed"), ANSWERS["people's work in mixed"])


def test_an_interrupted_run_is_finished_from_what_it_left(root):
    run = next_run(root, "mixed", MIXED_SOURCES[-1])
    assert (run.images, run.labelled) == (2, 2)
    assert run.described == 0
    assert not any(root.glob("mixed/scans/*"))
