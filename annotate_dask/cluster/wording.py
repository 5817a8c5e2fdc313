"""Saying in plain words what a command is doing, for the terminal, the log, `status` and the page.

The stages' own names stay in Prefect and in a run's record, where programs read them.
"""

from __future__ import annotations

from annotate_dask.cluster.events import Event, StageAdvanced, StageChanged, Waiting
from annotate_storage.progress import Step

DOWNLOAD = "download"
#: What each stage is called. The stages of the papers' models keep their names.
TITLES = {
    DOWNLOAD: "Downloading what is needed to analyse photos",
    "start the workers": "Getting ready",
    "look for changes": "Looking for new photos",
    "list": "Looking for photos",
    "scan": "Reading photos and their keywords",
    "prepare": "Getting ready to analyse photos",
    "describe": "Analysing photos",
    "merge shards": "Tidying up",
    "compare pictures": "Finding similar photos",
    "train auto": "Learning keywords",
    "read the words": "Learning what the words mean",
    "learn from patches": "Learning from details",
    "train auto's regions": "Learning which part of a photo shows each word",
    "learn the shapes": "Learning from drawn boxes",
    "tag": "Suggesting keywords",
    "index": "Updating the search",
    "verify": "Checking the store",
    "mend": "Repairing the store",
    "evaluate": "Measuring the results",
    "choose keywords": "Choosing keywords",
    "find regions": "Finding which part of a photo shows each word",
}


def title_of(stage: str) -> str:
    """Return what people are told that a stage does, such as "Analysing photos"."""
    if stage.startswith("prepare "):
        stage = "prepare"
    return TITLES.get(stage) or stage[:1].upper() + stage[1:]


def duration(seconds: float) -> str:
    """Return a rough length of time, such as "40 seconds", "5 minutes" or "2.5 hours"."""
    if seconds < 55:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    if seconds < 90 * 60:
        return f"{(minutes := round(seconds / 60))} minute{'s' * (minutes != 1)}"
    if seconds < 48 * 3600:
        return f"{round(seconds / 1800) / 2:g} hours"
    return f"{seconds / 86400:.0f} days"


def step_after(step: Step | None, event: Event) -> Step | None:
    """Return the state of a command after an `event`, given its state `step` before."""
    waiting = step.waiting if step else None
    match event:
        case StageChanged(str(stage)):
            return Step(stage=stage, text=title_of(stage), waiting=waiting)
        case StageAdvanced(stage, done=done, total=total):
            left = None if waiting else event.seconds_left
            text = title_of(stage) + _how_far(event)
            text += "" if left is None else f", about {duration(left)} left"
            counts = {"done": done, "total": total, "seconds_left": left}
            return Step.model_validate(counts | {"stage": stage, "text": text, "waiting": waiting})
        case Waiting(text):
            step = step or Step(stage="wait")
            no_estimate = step.text.partition(", about ")[0]
            return step.model_copy(
                update={"waiting": text, "seconds_left": None, "text": no_estimate}
            )
    return step


def _how_far(event: StageAdvanced) -> str:
    if event.stage == DOWNLOAD:
        return f": {event.done / 1e6:,.0f} of {event.total / 1e6:,.0f} MB"
    if event.step == event.stage:  # Only a stage's main step counts pictures.
        return f": {event.done:,} of {event.total:,}"
    # Most other steps are over in a moment, and their counts would only flicker.
    return f": {event.done / event.total:.0%} of this step" if event.seconds_left else ""
