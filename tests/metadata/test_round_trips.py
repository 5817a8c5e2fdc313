"""Up to 1,000 photos, each with its own random sequence of people's edits between our commands."""

import csv
import io
import random
from collections import Counter, defaultdict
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


def start_lives(folder, seed, now, ignored):
    """About a quarter of the photos are copies of the one before."""
    lives = []
    for number in range(PHOTOS_PER_FOLDER):
        rng = random.Random(f"{seed} {number}")
        original = lives[-1] if lives and not lives[-1].is_raw and rng.random() < 0.3 else None
        lives.append(Life(folder / f"{number:03}", rng, now, original, ignored))
    return lives


def peoples_keywords(table):
    """Each image's words in a CSV export, without the suggestions."""
    keywords = defaultdict(set)
    for row in csv.DictReader(io.StringIO(table)):
        if row["origin"] in ("human", "confirmed"):
            keywords[row["image"]].add(row["keyword"])
    return keywords


def report(faults):
    """The shortest history for each kind of fault."""
    shortest = dict(sorted(faults, key=lambda fault: -fault[1].count("\n")))
    counts = Counter(kind for kind, _ in faults)
    return "\n\n".join(f"{counts[kind]} photos, such as {text}" for kind, text in shortest.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_nothing_leaks_and_nothing_deleted_returns(seed, export, tmp_path):
    program("exiftool")
    rng, folder, store = random.Random(seed), tmp_path / "photos", tmp_path / "store"
    folder.mkdir()
    clock = (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in count())
    now = next(clock)
    ignore = ["People|*"] if seed in (2, 3) else []
    lives = start_lives(folder, seed, now, {"People", "Granny"} if ignore else set())
    naming = ["--sidecar-names", ("auto", "long")[seed % 2]]

    for command in commands(rng):
        now = next(clock)
        for life in lives:
            life.act(now)
        now = next(clock)
        if command == "run":
            done = harness.run(folder, store, sift_words=4, hue_words=4, ignore=ignore)
            files = done.files.set_index("image")
            labels = peoples_keywords(export(store, "csv").stdout)
            for life in lives:
                life.check_learned(labels[life.path.name])
                life.check_catalogued(*files.loc[life.path.name, ["taken", "picture"]])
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
    print({kind: n for kind, n in counts.items() if isinstance(kind, str)})
    for kind in ("copy", "stripped copy", "deletions"):
        assert counts[kind] >= PHOTOS_PER_FOLDER / 20, kind
    # The excuse for deletions that leave no evidence must stay an exception.
    assert counts["deletions without evidence"] <= 0.15 * counts["deletions"]
