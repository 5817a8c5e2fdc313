"""The notes that a run adds to its summary about problems with the vocabulary."""

from __future__ import annotations

from itertools import compress

from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.work import Work
from annotate_dask.review.word_proposals import propose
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


def note_untidy_words(work: Work, snapshot: Snapshot) -> None:
    """Note the words that seem to be duplicates, or not to be visible in pictures."""
    if len(snapshot.catalogue.words) <= MOST_WORDS and (proposals := propose(snapshot, quick=True)):
        some = [f"{p.keyword} and {p.into}" if p.into else p.keyword for p in proposals[:3]]
        work.note(
            f"Some words seem to be one word, or not to be seen in pictures ({'; '.join(some)}). "
            f"To tidy them: annotate {command_line('words', '--store', work.store.location)}"
        )
