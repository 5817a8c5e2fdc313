"""Count the answers that the model has not been trained on yet."""

import pandas as pd

from annotate_dask.labels.table import without_echoes
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.decisions import CHECKS, DECISIONS, DRAWN_SHAPES, WORD_EDITS
from annotate_storage.journal import Journal, arrival_times
from annotate_storage.runs import latest_runs
from annotate_storage.tables import among, joined


def count_untrained(snapshot: Snapshot) -> int:
    """Count the decisions, shapes and word edits that would change the model at its next training.

    These are the ones that differ from what stood when the last successful `run` or `train`
    started. What was done and then undone therefore does not count.
    """
    store = snapshot.store
    runs = (run for run in latest_runs(store) if run.command in ("run", "train") and not run.error)
    since = next((pd.Timestamp(run.started).value for run in runs), 0)

    def learned_from(journal: Journal, rows: pd.DataFrame) -> pd.DataFrame:
        has_value = rows[journal.values[0]].notna()
        if journal is WORD_EDITS:
            return rows[has_value & rows.aspect.isin(["merged", "search_only"])]
        if journal is DECISIONS:
            return without_echoes(rows[has_value], CHECKS.latest(store))
        # Deleting a shape says something only if a source has given it.
        return (
            rows
            if has_value.all()
            else rows[has_value | among(rows["id"], snapshot.catalogue.shapes["id"])]
        )

    count = 0
    for journal in (DECISIONS, DRAWN_SHAPES, WORD_EDITS):
        rows, about = journal.rows(store), journal.subject[0]
        if (is_new := arrival_times(rows) > since).any():
            is_touched = among(rows[about], rows[about][is_new])
            states = journal.settle(rows[is_touched & ~is_new]), journal.settle(rows[is_touched])
            both = joined(*(learned_from(journal, state) for state in states))
            changed = both.drop_duplicates([*journal.subject, "key", *journal.values], keep=False)
            count += len(changed.drop_duplicates(list(journal.subject)))
    return count
