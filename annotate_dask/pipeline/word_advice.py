"""The notes that a run adds to its summary about problems with the vocabulary."""

from __future__ import annotations

from itertools import compress

from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.pipeline import summary
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.work import Work
from annotate_dask.review.group_problems import group_problems
from annotate_dask.review.word_proposals import propose
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.placement import unplaced_reasons
from annotate_dask.snapshot.snapshot import Snapshot

#: With more words than this, comparing them all with one another is left to `annotate words`.
MOST_WORDS = 5000


def note_label_problems(work: Work, examples: TrainingSet) -> None:
    """Note the keywords that `vocabulary` leaves out, and those that every labelled image has."""
    rows = examples.table.learned_rows
    if (left_out := rows.word[rows.present].nunique() - len(examples.words)) > 0:
        work.note(
            f"{left_out} keywords are not in the store's vocabulary setting and were not learned; "
            "`--set vocabulary=` lifts that."
        )
    is_everywhere = (examples.labels.counts()[1] == 0) & ~examples.taught
    if is_everywhere.any() and not examples.is_partial:
        some = ", ".join(list(compress(examples.words.names, is_everywhere))[:5])
        work.note(
            f"Every image with keywords has {some}, so all others will too. "
            "Give keywords to some images that show something else."
        )


def note_group_problems(work: Work, snapshot: Snapshot) -> None:
    """Note the labels that break a group of exclusive words, and its words that do not exist."""
    for problem in group_problems(snapshot):
        work.note(problem)


def note_unplaced_words(work: Work, snapshot: Snapshot, model: ModelVersion | None = None) -> None:
    """Note the words that get no boxes, because the model cannot tell where they are."""
    words = snapshot.words(model or snapshot.default_model)
    if names := [words.names[number] for number in unplaced_reasons(snapshot, model)]:
        work.note(
            "We cannot tell where in a picture these words are, so they get no boxes: "
            f"{summary.some(names)}. Draw each in about five pictures, in `annotate serve`."
        )


def note_untidy_words(work: Work, snapshot: Snapshot) -> None:
    """Note the words that seem to exclude each other, to be duplicates, or not to be visible."""
    proposals = propose(snapshot, quick=True) if len(snapshot.catalogue.words) <= MOST_WORDS else []
    command = f"annotate {command_line('words', '--store', work.store.location)}"
    if groups := [summary.some(p.words) for p in proposals if p.words]:
        work.note(
            f"No picture has two of these words: {groups[0]}. If that is a rule, the suggestions "
            f"can follow it. See: {command}"
        )
    if some := [
        f"{p.keyword} and {p.into}" if p.into else p.keyword for p in proposals if not p.words
    ]:
        work.note(
            "Some words seem to be one word, or not to be seen in pictures "
            f"({'; '.join(some[:3])}). To tidy them: {command}"
        )
