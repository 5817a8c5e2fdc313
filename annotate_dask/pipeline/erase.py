"""Rebuilding the parts of a store that hold traces of photos which have left it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.annotators import word_texts
from annotate_dask.errors import InputError
from annotate_dask.keywords import last_name
from annotate_dask.metadata.keyword_list import entries_on
from annotate_dask.migrations.awaited_language import awaits_language
from annotate_dask.pipeline import compare, index, rewrite_shards, train
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.traces import Traces, find_traces
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import catalogue, runs
from annotate_storage.decisions import DRAWN_SHAPES, JOURNALS, WORD_EDITS
from annotate_storage.schema import WORDS, Run
from annotate_storage.shards import Shard
from annotate_storage.tables import among, frame


def erase_traces(work: Work) -> None:
    """Publish a state of the store that has nothing of the photos that have left it.

    The records that held their `Traces` are then unused, and `clean` can free them.
    """
    snapshot = Snapshot(work.store)
    traces = find_traces(snapshot)
    with work.executor.running(work):
        work.executor.declare(len(snapshot.catalogue.pictures), Effort.LIGHT)
        _drop_answers(snapshot, traces)
        snapshot = work.stage("erase", _without_traces, work, snapshot, traces)
        if traces.in_models:
            snapshot = _learn_again(work, snapshot)
        for name in traces.shards:
            Shard(work.store, name).mark_as_erased()
        work.run.removed = len(traces.pictures)
        # An older store says this only in the notes of its runs, which are about to be erased.
        work.publish(
            snapshot.replace(awaits_language=awaits_language(work.store, snapshot.manifest))
        )


def require_keywords_intact(snapshot: Snapshot) -> None:
    """Raise `InputError` if the photos that stay have lost most of their keywords.

    A run then keeps the last good model in service. Erasing would put a worse one in its place, and
    would drop people's changes of the words that seem to have gone.
    """
    if snapshot.manifest.expects_loss or not (model := snapshot.default_model):
        return
    trained = model.scores.held_out
    staying = trained.pictures[among(trained.pictures, snapshot.catalogue.readable.picture)]
    had = sum(int((part.read("labels") > 0).sum()) for part in trained[staying].by_record())
    labels = snapshot.labels_with_ignored().rows
    has = int((labels.present & among(labels.picture, staying)).sum())
    if has < had / 2:
        raise InputError(
            f"nothing was erased, because the photos that stay have lost most of their keywords "
            f"({has:,}, down from {had:,}), and erasing would replace the model that knows them. "
            "Bring the keywords back and run again, or accept the loss with `annotate train`"
        )


def erase_mentions(snapshot: Snapshot) -> None:
    """Remove the names of departed files from the records of past runs, and delete old drafts."""
    store, files = snapshot.store, snapshot.catalogue.files
    still_skipped, sources = set(files.image[files.picture.isna()]), snapshot.sources.locations
    for run in list(runs.latest_runs(store)):
        # Notes and errors are free text that may name files. Only the reason of a failure that is
        # still current is worth keeping.
        is_over = run.id < (snapshot.manifest.last_run or "") or run.source not in sources
        anonymous = {
            "source": run.source if run.source in sources else "",
            "skipped": [one for one in run.skipped if one.image in still_skipped],
            "notes": [],
            "error": run.error and ("its reason has been erased" if is_over else run.error),
        }
        if (erased := Run.model_validate(run.model_dump() | anonymous)) != run:
            runs.write_run(store, erased)
    # A writer that was killed leaves the hidden draft of the file that it was writing.
    for folder in (catalogue.PARTS, runs.FOLDER) if store.is_local else ():
        for draft in Path(store.url(folder)).glob(".*"):
            draft.unlink()


def erase_texts(snapshot: Snapshot) -> None:
    """Delete the stored vectors of the texts that no word has any more."""
    if snapshot.backbones.has_language:
        vocabulary = snapshot.labels().vocabulary
        texts = (text for w in vocabulary.ids for text in vocabulary.texts(vocabulary.name_of(w)))
        word_texts.keep_only(snapshot.backbones, texts)


def _drop_answers(snapshot: Snapshot, traces: Traces) -> None:
    """Delete the answers and changes of the words being erased, and departed pictures' shapes.

    Answers on other words stay, in case the pictures come back. They name a picture only by a hash.
    """
    DRAWN_SHAPES.drop(snapshot.store, lambda rows: among(rows.picture, list(traces.drawn_on)))
    for journal in JOURNALS:
        journal.drop(snapshot.store, lambda rows: _is_of_an_erased_word(rows, traces))
    # The history may have a merge into such a word that has since been undone.
    words = snapshot.catalogue.words
    erased = words["id"][_is_of_an_erased_word(words, traces)].tolist()
    WORD_EDITS.drop(
        snapshot.store, lambda rows: (rows.aspect == "merged") & rows.value.isin(erased)
    )


def _is_of_an_erased_word(rows: pd.DataFrame, traces: Traces) -> NDArray[np.bool_]:
    return np.array([last_name(keyword) in traces.words for keyword in rows.keyword], bool)


def _without_traces(work: Work, snapshot: Snapshot, traces: Traces) -> Snapshot:
    old = snapshot.catalogue
    staying = old.replace(
        pictures=old.pictures[~among(old.pictures.picture, list(traces.pictures))],
        given=old.given[among(old.given.picture, old.readable.picture)],
        shapes=old.shapes[among(old.shapes.picture, old.readable.picture)],
        words=old.words[~_is_of_an_erased_word(old.words, traces)],
    )
    sources = {}
    for source, facts in snapshot.sources.items():
        in_use = staying.given.keyword[staying.given.source == source].unique()
        entries = entries_on(facts.keyword_list, in_use)
        sources[source] = facts.model_copy(update={"keyword_list": entries})
    snapshot = snapshot.replace(staying, sources=sources)
    # This gives the remaining words today's parents, since their old ones may have gone.
    words = frame(WORDS, snapshot.labels().vocabulary.rows())
    snapshot = snapshot.replace(staying.replace(words=words))
    return rewrite_shards.rewrite_shards(
        work, snapshot, traces.shards, snapshot.settings.shard_size
    )


def _learn_again(work: Work, snapshot: Snapshot) -> Snapshot:
    """Rebuild the models and indexes from scratch.

    A warm start would keep what the models had learned from the erased photos.
    """
    names, last_trained = list(snapshot.manifest.models), snapshot.manifest.last_trained
    snapshot = snapshot.replace(
        likeness=None, vectors=None, index=None, models={}, newest={}, expects_loss=False
    )
    if len(snapshot.catalogue.readable):
        snapshot = work.stage("compare pictures", compare.compare_pictures, work, snapshot)
        snapshot = train.train_again(work, snapshot, names)
    trained = [name for name in last_trained if name in snapshot.manifest.models]
    snapshot = snapshot.replace(last_trained=trained)
    work.stage("score", index.score, work, snapshot)
    return work.stage("index", index.build_index, work, snapshot)
