"""Saying what a run has gained: how many suggestions there are now, and how good they are."""

from __future__ import annotations

import gc

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.memory import return_freed_memory
from annotate_dask.export.results import Results, chosen_files
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.models.partial_labels import ABSENT
from annotate_dask.pipeline.summary import count
from annotate_dask.snapshot.predictor import people_labels
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import precision_basis
from annotate_dask.sources.tables.table import SUGGESTED
from annotate_storage import Store
from annotate_storage.schema import Run

#: In a larger collection, the suggestions are counted in a random sample of this many files.
MOST_COUNTED = 2000
#: A word needs more examples while its average precision is unknown, or is under this.
WEAK = 0.5


def gains(run: Run, store: Store) -> str | None:
    """Return sentences on the store's suggestions, or None if this run has not changed them."""
    has_learned = set(run.trained) - set(run.held_back)
    if run.command not in ("run", "train") or not (has_learned or run.described):
        return None
    gc.collect()  # The run's own tables would add to those that are read here.
    return_freed_memory()
    with Snapshot.reading(store.location, run.command) as snapshot:
        if not (model := snapshot.default_model) or not snapshot.manifest.index:
            return None
        said = [_suggestions(snapshot)]
    n_weak = sum(w.examples > 0 and (w.average_precision or 0) < WEAK for w in model.card.words)
    if n_weak and has_learned:
        said.append(f"{count(n_weak, 'word')} need{'s' * (n_weak == 1)} more examples.")
    return " ".join(said)


def _suggestions(snapshot: Snapshot) -> str:
    """Count the suggestions that an export of sidecars would write.

    Those that go against a complete keyword list are counted apart, since they are probably wrong.
    """
    urls = chosen_files(snapshot, None).url
    only = urls.sample(MOST_COUNTED, random_state=0).tolist() if len(urls) > MOST_COUNTED else None
    results = Results(snapshot, Choice(), only=only, bare_parents=False)
    new, doubtful = _count_by_file(results)
    totals = [int(own.sum()) for own in (new, new > 0, doubtful)]
    if only:
        totals = [int(float(f"{n * len(urls) / len(new):.2g}")) for n in totals]
    (n_new, n_photos, n_doubtful), about = totals, "About " * bool(only)
    said = f"{about}{count(n_new, 'suggestion')} for {count(n_photos, 'photo')}; "
    if not n_new:
        said = "No further keyword is sure enough to be suggested yet."
    elif precision_basis(snapshot) == "unknown":
        said += "a spot check will tell how many are right."
    else:
        said += f"about {_in_words(snapshot.settings.precision)} should be right."
    if n_doubtful:
        said += (
            f" Exports also have {about.lower()}{count(n_doubtful, 'doubtful suggestion')}, for "
            "photos whose keyword lists count as complete."
        )
    return said


def _count_by_file(results: Results) -> NDArray[np.int64]:
    """Count each file's suggestions. The second row has those that its complete list lacks."""
    files = list(results)
    rows, pictures = pd.factorize(pd.Series([one.place.picture for one in files], dtype=str))
    states = people_labels(results.snapshot.labels(), pictures, results.words).states()
    counts = np.zeros((2, len(files)), np.int64)
    for number, (file, row) in enumerate(zip(files, rows, strict=True)):
        own = [n for n, word in results.keywords_by_word(file).items() if word.origin == SUGGESTED]
        counts[:, number] = np.bincount(states[row, own] == ABSENT, minlength=2)
    return counts


def _in_words(share: float) -> str:
    percent = round(100 * share)
    return f"{percent} in 100" if percent % 10 else f"{percent // 10} in 10"
