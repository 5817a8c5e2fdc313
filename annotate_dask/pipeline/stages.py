"""The order of the stages, and the amount of work that each declares to the executor."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from annotate_dask.cluster.events import Notice
from annotate_dask.errors import InputError
from annotate_dask.evaluation.results import Evaluation
from annotate_dask.export.tag_outputs import TagOptions
from annotate_dask.pipeline import (
    carry_answers,
    compare,
    describe,
    early_results,
    evaluate,
    index,
    prepare_features,
    quality_check,
    record_source,
    relocate,
    repair,
    rewrite_shards,
    train,
    word_advice,
)
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan, scan_source
from annotate_dask.pipeline.summary import some
from annotate_dask.pipeline.tag import Tags, tag_images
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.photo_copies import discard_copies
from annotate_storage.store import Damaged

T = TypeVar("T")


def take_in(work: Work, request: Request, then: Callable[[Work, Request, Snapshot, Scan], T]) -> T:
    """Scan the source, compute its descriptors, and call `then`, which runs the other stages.

    If a stage meets a damaged record, it is repaired and the stages start again. They skip
    whatever the store has already.
    """
    request, of_sample = _publish_sample(work, request)
    request, scan = _scan(work, request)
    snapshot, repaired = request.base, set()
    if snapshot.manifest.is_model:  # It has its features, and can store no descriptors.
        discard_copies()
        return then(work, request, snapshot, scan)
    if request.asked.rebuild_codebooks or str(request.feature_set) != snapshot.manifest.feature_set:
        work.executor.declare(len(scan.files), Effort.HEAVY)
    while True:
        try:
            snapshot = work.stage(
                "prepare", prepare_features.prepare_features, work, request, snapshot, scan
            )
            describe.declare_work(work, snapshot, scan)
            with _counted_as_one(work, snapshot, scan):
                for part in early_results.early_parts(request, snapshot, scan, of_sample):
                    so_far = work.run.described, work.executor.progress.seconds
                    if not early_results.is_worth_it(part, len(scan.files), *so_far):
                        break
                    _publish_early(work, request, snapshot, part, len(scan.files))
                snapshot, scan = _describe(work, request, snapshot, scan)
            work.cluster.everywhere(discard_copies)
            return then(work, request, snapshot, scan)
        except Damaged as damage:
            if (record := repair.damaged_record(damage)) in repaired:
                raise
            repaired.add(record)
            work.executor.declare(len(scan.files), Effort.HEAVY)
            snapshot = work.stage("mend", repair.repair, work, request, snapshot, scan, damage)


def learn(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> Snapshot:
    """Record the source, train the models that are due, and publish the new snapshot."""
    if request.asked.verify:
        work.executor.declare(len(snapshot.catalogue.pictures), Effort.HEAVY)
        work.stage("verify", repair.verify, work, snapshot)
    snapshot = record_source.record_source(work, request, snapshot, scan)
    replaced = work.stage("follow decisions", carry_answers.carry_decisions, request.base, snapshot)
    if replaced:
        work.note(
            "These files now show another picture, or another part of it, so your earlier answers "
            f"on them no longer apply: {some(replaced)}."
        )
    size = request.settings.shard_size
    snapshot = work.stage("merge shards", rewrite_shards.merge_small_shards, work, snapshot, size)
    snapshot = work.stage("compare pictures", compare.compare_pictures, work, snapshot)
    snapshot = _train(work, request, snapshot)
    if work.run.trained:
        gc.collect()  # The workers keep a training's data until nothing here refers to it.
        work.cluster.release_memory()
        word_advice.note_untidy_words(work, snapshot)
        word_advice.note_unplaced_words(work, snapshot)
        work.cluster.empty_caches()
        work.cluster.release_memory()
    word_advice.note_group_problems(work, snapshot)
    prepare_features.note_outgrown_codebooks(work, snapshot)
    quality_check.note_unserved(work, snapshot)
    return publish(work, request.base, snapshot)


def tag(
    work: Work, request: Request, snapshot: Snapshot, scan: Scan, *, options: TagOptions
) -> Tags:
    """Tag the source's images, and publish them in the index if the request says so."""
    tags = work.stage("tag", tag_images, work, request, snapshot, scan, options)
    if request.policy.publishes:
        snapshot = record_source.record_source(work, request, snapshot, scan)
        snapshot = work.stage("compare pictures", compare.compare_pictures, work, snapshot)
        publish(work, request.base, snapshot)
    return tags


def evaluate_source(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> Evaluation:
    """Measure the request's models on the source. Nothing is published."""
    return work.stage("evaluate", evaluate.evaluate, work, request, snapshot, scan)


def publish(work: Work, before: Snapshot, snapshot: Snapshot) -> Snapshot:
    """Score new pictures, update the search index, and make the snapshot current."""
    work.stage("score", index.score, work, snapshot)
    snapshot = work.stage("index", index.build_index, work, snapshot)
    # People may have answered more questions on the old pictures during this run.
    carry_answers.carry_decisions(before, snapshot)
    return work.stage("publish", work.publish, snapshot)


def _train(work: Work, request: Request, snapshot: Snapshot) -> Snapshot:
    snapshot = quality_check.without_unfounded_models(work, snapshot)
    learner = train.start_learning(work, request, snapshot)
    if learner is None:
        return snapshot
    if request.asked.eager and learner.due and work.run.described:
        _publish_untrained(work, request, snapshot)
    for name in learner.due:
        work.executor.declare(len(snapshot.catalogue.pictures), learner.effort_of(name))
    return learner.train_due()


def _publish_untrained(work: Work, request: Request, snapshot: Snapshot) -> None:
    """Make the last pictures searchable before the training, unless that costs an early model."""
    keeps_models = work.store.manifest().models == snapshot.manifest.models
    if keeps_models and early_results.may_publish_early(request, snapshot):
        early = _early_run(work, work.run.images, work.run.images)
        with work.executor.progress.quietly():
            publish(early, request.base, snapshot.replace(last_run=early.run.id))


def _publish_sample(work: Work, request: Request) -> tuple[Request, pd.DataFrame | None]:
    """Publish a sample of a large first run, so that search works before the scan has ended.

    Returns the request, now based on the store with its features, and the published files.
    """
    if sample := early_results.early_sample(request):
        with suppress(InputError, Damaged):  # The full run repairs or reports it.
            scan = work.stage("scan", scan_source, work.with_new_run(), sample)
            base = work.stage(
                "prepare", prepare_features.prepare_features, work, sample, sample.base, scan
            )
            request = replace(request, base=base)
            part = next(early_results.early_parts(request, base, scan), scan)
            # The time left is that of the whole source, which is what a person wants to know.
            with work.executor.progress.as_one("describe", of := len(request.listing.entries)):
                _publish_early(work, request, base, part, of)
            return request, part.files
    return request, None


def _publish_early(work: Work, request: Request, snapshot: Snapshot, part: Scan, of: int) -> None:
    """Learn from a `part` of a source's files and publish it, recorded as a run of its own.

    `of` is the number of all the source's files. Of this work, the full run reuses only the shards
    of descriptors.
    """
    early = _early_run(work, len(part.files), of)
    notice = Notice(early.run.notes[0])
    with suppress(InputError):  # A part may lack keywords that the whole source has.
        learn(early, request, *_describe(early, request, snapshot, part))
        work.executor.progress.send(notice)
    work.run.described += early.run.described


def _describe(
    work: Work, request: Request, snapshot: Snapshot, scan: Scan
) -> tuple[Snapshot, Scan]:
    if request.asked.eager and early_results.may_publish_early(request, snapshot):
        _publish_instalments(work, request, snapshot, scan)
    return work.stage("describe", describe.describe, work, request, snapshot, scan)


def _publish_instalments(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> None:
    """Make most of the scan's pictures searchable bit by bit, as they get their descriptors.

    Each instalment adds to the one before, and keeps the model that is in service.
    """
    progress, published = work.executor.progress, Snapshot(work.store)
    has_published = published.manifest.last_run != request.base.manifest.last_run
    latest = published if has_published else snapshot
    instalments = early_results.Instalments(latest, scan, work.cluster.n_slots)
    with progress.stage("describe"):
        for part in instalments:
            early = _early_run(work, len(part.files), len(scan.files))
            with suppress(InputError):  # None of a part's pictures may be readable.
                latest, part = work.stage(
                    "describe", describe.describe, early, request, latest, part
                )
                instalments.note_described()
                with progress.quietly():
                    latest = record_source.record_source(early, request, latest, part)
                    latest = work.stage("compare pictures", compare.compare_pictures, early, latest)
                    latest = publish(early, request.base, latest)
            work.run.described += early.run.described


def _early_run(work: Work, n_files: int, of: int) -> Work:
    early = work.with_new_run()
    early.note(f"Early results: {n_files:,} of {of:,} photos can be searched.")
    return early


def _counted_as_one(work: Work, snapshot: Snapshot, scan: Scan) -> AbstractContextManager[None]:
    """Within this context, the count of described pictures goes on across early results."""
    return work.executor.progress.as_one("describe", describe.count_waiting(work, snapshot, scan))


def _scan(work: Work, request: Request) -> tuple[Request, Scan]:
    scan = work.stage("scan", scan_source, work, request)
    if not request.policy.publishes:
        return request, scan
    moved = relocate.follow_moves(work, request, scan)
    if moved is request.base:
        return request, scan
    # A source that has moved here brings its id and its settings.
    followed = Request.check(request.asked, moved)
    if followed.settings != request.settings:
        return followed, work.stage("scan", scan_source, work, followed)
    return followed, replace(scan, files=scan.files.assign(source=followed.source_id))
