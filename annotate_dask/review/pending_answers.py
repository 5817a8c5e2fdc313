"""Count the answers that the model has not been trained on yet."""

import pandas as pd

from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.decisions import DECISIONS, DRAWN_SHAPES, WORD_EDITS
from annotate_storage.journal import arrival_times
from annotate_storage.runs import latest_runs
from annotate_storage.tables import among, joined


def count_untrained(snapshot: Snapshot) -> int:
    """Count the decisions, shapes and word edits that would change the model at its next training.

    These are the ones that arrived after the last successful `run` or `train` started.
    """
    store, model = snapshot.store, snapshot.default_model
    runs = (run for run in latest_runs(store) if run.command in ("run", "train") and not run.error)
    since = next((pd.Timestamp(run.started).value for run in runs), 0)
    journals = (journal.latest(store) for journal in (DECISIONS, DRAWN_SHAPES, WORD_EDITS))
    new, drawn, edits = (rows[arrival_times(rows) > since] for rows in journals)
    new = joined(new, drawn)
    withdrawn = new[new.present.isna()]
    count = len(new) - len(withdrawn) + int(edits.aspect.isin(["merged", "search_only"]).sum())
    if model and len(withdrawn):
        # Only what the model may have learned has to be unlearned.
        was_seen = model.scores.held_out.has(withdrawn.picture)
        words = snapshot.words(model)
        pairs = zip(withdrawn.key, withdrawn.keyword, strict=True)
        today = [(key, *words.vocabulary.lineage_today(key, keyword))[-1] for key, keyword in pairs]
        corrected = [w for w, own in zip(words.ids, model.card.words, strict=False) if own.answers]
        count += int((was_seen & among(today, words.ids) | among(today, corrected)).sum())
    return count
