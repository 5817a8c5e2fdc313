"""Counting pictures, estimating the time left, and saying both in plain words."""

import pytest

from annotate_dask.cluster import display
from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.events import StageAdvanced, StageChanged, Waiting
from annotate_dask.cluster.progress import Progress
from annotate_dask.cluster.ticks import counted
from annotate_dask.cluster.wording import duration, step_after


@pytest.fixture
def events():
    return []


@pytest.fixture
def progress(events):
    progress = Progress(events.append)
    with progress.stage("describe"):
        events.clear()
        yield progress


def test_a_task_in_this_process_reports_each_picture(progress, events):
    Cluster(progress).each("describe", lambda part: list(counted(part)), ["abc", "de"])
    assert sorted({event.done for event in events}) == [1, 2, 3, 4, 5]
    assert [event.done for event in events].count(5) == 1


def test_the_time_left_leaves_out_the_wait_for_the_first_picture(progress, events):
    for done, elapsed in [(0, 0), (1, 60), (2, 61), (11, 70)]:
        progress.update("describe", done, 111, elapsed)
    assert [event.seconds_left for event in events] == [None, None, None, 100]


def test_several_goes_count_as_one(progress, events):
    with progress.as_one("describe", 100):
        for done, total, elapsed in [(1, 10, 1), (10, 10, 10), (0, 90, 0), (10, 90, 10)]:
            progress.update("describe", done, total, elapsed)
    assert [(e.done, e.total) for e in events] == [(1, 100), (10, 100), (10, 100), (20, 100)]
    assert events[-1].seconds_left == 80


def test_a_quiet_stage_is_timed_but_not_shown(progress, events):
    with progress.quietly(), progress.stage("index"):
        progress.update("index", 1, 2, 0)
    assert events == []
    assert "index" in progress.seconds


def test_a_wait_takes_the_place_of_the_estimate():
    step = step_after(None, advanced := StageAdvanced("describe", "describe", 120, 4680, 912))
    assert str(step) == "Analysing photos: 120 of 4,680, about 15 minutes left"
    step = step_after(step, Waiting("Waiting for a worker"))
    assert step == step_after(step, advanced)
    assert str(step) == "Analysing photos: 120 of 4,680. Waiting for a worker"
    assert step_after(step_after(step, Waiting(None)), advanced).seconds_left == 912


def test_a_log_says_how_far_a_stage_is_and_names_a_wait_once(monkeypatch):
    monkeypatch.setattr(display, "SECONDS_BETWEEN_LINES", -1)
    log = display.LogLines((lines := []).append)
    log(StageChanged("download"))
    log(StageAdvanced("download", "download", 300_000_000, 1_500_000_000, 40))
    log(Waiting("Waiting for the store"))
    log(Waiting("Waiting for the store"))
    assert lines == [
        "  Downloading what is needed to analyse photos: 300 of 1,500 MB, about 40 seconds left",
        "Waiting for the store",
    ]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (1, "5 seconds"),
        (58, "1 minute"),
        (600, "10 minutes"),
        (9000, "2.5 hours"),
        (3e5, "3 days"),
    ],
)
def test_durations_are_rough(seconds, text):
    assert duration(seconds) == text
