"""The notes that a run adds to its summary about problems with the vocabulary."""

from __future__ import annotations

from itertools import compress

from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.pipeline import summary
from annotate_dask.pipeline.work import Work
from annotate_dask.review.group_problems import group_problems
from annotate_dask.review.word_proposals import propose
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.placement import unplaced_reasons
from annotate_dask.snapshot.snapshot import Snapshot

#: With more words than this, comparing them all with one another is left to `annotate words`.
MOST_WORDS = 5000
MOST_PROPOSALS = 3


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
            f"{summary.some(names)}. If you want boxes, draw each in about five pictures on the "
            "web page."
        )


def note_untidy_words(work: Work, snapshot: Snapshot) -> None:
    """Note the words that seem to exclude each other, to be duplicates, or not to be visible."""
    proposals = propose(snapshot, quick=True) if len(snapshot.catalogue.words) <= MOST_WORDS else []
    advice = []
    for proposal in proposals:
        if proposal.words:
            advice.append(
                f"No picture has two of these words: {summary.some(proposal.words)}. If they never "
                "go together, you can have at most one of them suggested for each picture."
            )
        elif proposal.into:
            advice.append(f'"{proposal.keyword}" and "{proposal.into}" may be the same word.')
        else:
            advice.append(f'"{proposal.keyword}" may not be something that a picture shows.')
    if advice:
        where = "See Vocabulary on the web page, or `annotate words`."
        work.note(" ".join([*advice[:MOST_PROPOSALS], where]))
