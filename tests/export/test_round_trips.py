"""Up to 1,000 photos, each with its own random sequence of people's edits between our commands."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

import harness
from photo_programs.lives import EDITORS, Life
from servers import program

SEEDS, PHOTOS_PER_FOLDER = (range(5), 200) if harness.THOROUGH else ([3], 100)
OPTIONS = {
    "export": [],
    "embed": ["--embed"],
    "remove": ["--remove"],
    "embed remove": ["--embed", "--remove"],
}


def commands(rng):
    """The last two show whether refusals have lasted, and what has come to count as a keyword."""
    middle = ["run", "export", "embed", rng.choice(["remove", "embed remove"])]
    rng.shuffle(middle)
    return ["run", rng.choice(["export", "embed"]), *middle, rng.choice(["export", "embed"]), "run"]


def report(faults):
    """The shortest history for each kind of fault."""
    shortest = dict(sorted(faults, key=lambda fault: -fault[1].count("\n")))
    counts = Counter(kind for kind, _ in faults)
    return "\n\n".join(f"{counts[kind]} photos, such as {text}" for kind, text in shortest.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_no_suggestion_turns_human_and_no_refusal_returns(seed, export, tmp_path):
    program("exiftool")
    rng, folder, store = random.Random(seed), tmp_path / "photos", tmp_path / "store"
    folder.mkdir()
    clock = (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in count())
    now = next(clock)
    lives = [
        Life(folder / f"{number:03}", random.Random(f"{seed} {number}"), now)
        for number in range(PHOTOS_PER_FOLDER)
    ]
    naming = ["--sidecar-names", ("auto", "long")[seed % 2]]

    for command in commands(rng):
        now = next(clock)
        for life in lives:
            life.act(now)
        now = next(clock)
        if command == "run":
            labels = harness.learned(harness.run(folder, store, sift_words=4, hue_words=4))
            for life in lives:
                life.check_learned(labels.get(life.path.name, set()))
        else:
            top = [] if "remove" in command else ["--top", rng.randint(2, 4)]
            messages = export(store, "xmp", *OPTIONS[command], *naming, *top).stderr
            for life in lives:
                life.check_written(command, messages, now)

    if faults := [fault for life in lives for fault in life.faults]:
        pytest.fail(report(faults), pytrace=False)
    counts = sum((life.counts for life in lives), Counter())
    assert all(counts["refused", type(editor)] >= PHOTOS_PER_FOLDER / 40 for editor in EDITORS), (
        counts
    )
    # Where a photo's files disagree and nothing shows which is right, the person's word is kept.
    assert counts["deleted keyword returned"] <= 0.015 * PHOTOS_PER_FOLDER
