"""The stores of format 2 answer as they did, and their next run loses nothing."""

import pandas as pd
import pytest

import harness
from annotate_storage import Store
from annotate_storage.decisions import CHECKS, DECISIONS
from annotate_storage.model_versions import all_cards
from released import corrections, questions
from released.archive import SIZES, STORES_OF_2, read_only, recorded, unpack
from released.matching import TOLERANCE, assert_matches

ANSWERS = recorded("answers", 2)
#: A new picture's patches and a text's tokens are rounded, and not alike on all processors.
TOLERANCES = {"models": 0.03, "language": 0.03}


@pytest.fixture
def root(tmp_path):
    return unpack(tmp_path, 2)


@pytest.mark.parametrize("topic", questions.OF_FORMAT_2)
def test_a_store_answers_as_it_did(root, topic):
    ask, name = questions.OF_FORMAT_2[topic]
    with read_only(root / name):
        found = ask(root, name)
    expected = ANSWERS[topic]
    if topic == "commands":
        found, expected = map(corrections.without_revised_words, (found, expected))
    assert_matches(found, expected, TOLERANCES.get(topic, TOLERANCE))


@pytest.mark.parametrize("name", STORES_OF_2)
def test_the_next_run_describes_nothing_and_keeps_what_people_said(root, name):
    found = questions.of_next_run(root, name)
    assert found["described"] == found["removed"] == 0
    assert_matches(found, ANSWERS[f"next run of {name}"])


@pytest.mark.parametrize("name", STORES_OF_2)
def test_the_next_run_trains_only_a_model_whose_method_has_changed(root, name):
    store, (source, features) = Store.open(root / name), STORES_OF_2[name]
    trained_at = pd.Timestamp(all_cards(store)[-1].created).value
    for journal in (DECISIONS, CHECKS):
        journal.drop(store, lambda rows: rows.time > trained_at)
    done = harness.run(root / source, root / name, models=(), features=features, **SIZES)
    retrained = [version.split("-")[0] for version in done.run.trained]
    assert retrained == ["auto"] * ("dinov2" in features)
    assert done.run.held_back == []


def test_the_suggestions_can_be_taken_out_of_the_sidecars(root):
    found = questions.of_sidecars_after(root, "--remove", name="language")
    assert_matches(found, ANSWERS["removal"])
