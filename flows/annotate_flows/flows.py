"""The flows.

`settings` maps names of `annotate_dask.Settings` to values. `scheduler` is the address of a Dask
cluster; without one, a flow starts `workers` local workers, by default one for each core.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from annotate_dask.evaluation.results import Evaluation
from annotate_dask.export.overwrite_guard import check_replaceable
from annotate_dask.export.tag_outputs import TagOptions
from annotate_dask.pipeline import erase as erasing
from annotate_dask.pipeline import relocate
from annotate_dask.pipeline import restore as restoring
from annotate_dask.pipeline import run as stages
from annotate_dask.pipeline import tag as tagging
from annotate_dask.pipeline.idling import finish_if_idle
from annotate_dask.pipeline.request import Asked
from annotate_dask.pipeline.work import Work, begin
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_flows.artifacts import report
from annotate_flows.decorator import flow
from annotate_flows.engines import on_engines
from annotate_storage import Store
from annotate_storage.lock import writing
from annotate_storage.schema import Run


@flow("annotate-run")
def run(
    source: str,
    store: str,
    models: list[str] | None = None,
    features: str | None = None,
    settings: dict[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    rebuild_codebooks: bool = False,
    verify: bool = False,
) -> Run:
    """Take in what is new, learn from the images with keywords, tag all, and update the index."""
    asked = Asked("run", source, store, models, features, settings, rebuild_codebooks, verify)
    return _learn(asked, workers, scheduler)


@flow("annotate-train")
def train(
    source: str,
    store: str,
    models: list[str] | None = None,
    features: str | None = None,
    settings: dict[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Run:
    """Train new versions of `models`. An index that exists is brought up to date with them."""
    return _learn(Asked("train", source, store, models, features, settings), workers, scheduler)


@flow("annotate-tag")
def tag(
    source: str,
    store: str,
    model: str | None = None,
    top: int | Literal["all"] | None = None,
    precision: float | None = None,
    out: str | None = None,
    regions: str | None = None,
    overlays: str | None = None,
    index: bool = True,
    settings: dict[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    boxes: bool = False,
) -> tagging.Tags:
    """Predict for `source` without learning from it, and add it to the index if `index`."""
    asked = Asked("tag", source, store, [model] if model else None, None, settings, index=index)
    options = TagOptions(top, precision, out, regions, overlays, boxes)
    with (
        begin(asked, partial(tagging.check_options, options)) as (work, request),
        on_engines(work, workers, scheduler, request.source),
    ):
        tags = stages.take_in(work, request, partial(stages.tag, options=options))
    report(work)
    return tags


@flow("annotate-evaluate")
def evaluate(
    source: str,
    store: str,
    models: list[str] | None = None,
    report_file: str | None = None,
    settings: dict[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Score `models` against the keywords and masks of `source`. Nothing is published."""
    if report_file:
        check_replaceable(report_file, ".html")
    asked = Asked("evaluate", source, store, models, None, settings)
    with begin(asked) as (work, request):
        with on_engines(work, workers, scheduler, request.source):
            evaluation = stages.take_in(work, request, stages.evaluate)
        if report_file:
            from annotate_dask.evaluation.report import write_report

            work.stage("report", write_report, evaluation, report_file)
    report(work, evaluation)
    return evaluation


@flow("annotate-restore")
def restore(
    store: str, version: str, workers: int | None = None, scheduler: str | None = None
) -> Run:
    """Put a kept model version in service, and bring the index into line with it."""
    return _amend("restore", store, partial(restoring.restore, version=version), workers, scheduler)


@flow("annotate-move-source")
def move_source(
    store: str, old: str, new: str, workers: int | None = None, scheduler: str | None = None
) -> Run:
    """Tell the store that a source, or a folder with several, has moved."""
    return _amend("sources", store, partial(relocate.move, old=old, new=new), workers, scheduler)


@flow("annotate-forget-source")
def forget_source(
    store: str, source: str, workers: int | None = None, scheduler: str | None = None
) -> Run:
    """Take a source, or a folder within one, out of the store. No photo is touched."""
    return _amend("sources", store, partial(relocate.forget, typed=source), workers, scheduler)


@flow("annotate-erase")
def erase(store: str, workers: int | None = None, scheduler: str | None = None) -> Run:
    """Rebuild what holds traces of photos that have left the store. It is a part of `clean`."""
    with Work(Store.open(store), "clean").locked() as work, on_engines(work, workers, scheduler):
        erasing.erase(work)
    return work.run


def _learn(asked: Asked, workers: int | None, scheduler: str | None) -> Run:
    with begin(asked) as (work, request):
        if scheduler or not finish_if_idle(work, request):
            with on_engines(work, workers, scheduler, request.source):
                stages.take_in(work, request, stages.learn)
    report(work)
    return work.run


def _amend(
    command: str,
    store: str,
    change: Callable[[Snapshot], Snapshot],
    workers: int | None,
    scheduler: str | None,
) -> Run:
    work = Work(Store.open(store), command)
    with writing(work.store, command):
        before = Snapshot(work.store)
        after = change(before)
        with work.locked(), on_engines(work, workers, scheduler):
            stages.publish(work, before, after)
    return work.run
