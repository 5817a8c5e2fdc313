"""The commands that compute, each from checking its arguments to publishing its result.

The Prefect flows, the command line, the web page and `Library` all call these functions, and
differ only in the `Executor` that they pass. The flows of the same names document the arguments.

Each function imports its stages late, because that is slow and can overlap the engines' start.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from annotate_dask.pipeline.executor import Effort, Executor
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.pipeline.work import Work, begin
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.lock import writing
from annotate_storage.schema import Run

if TYPE_CHECKING:
    from annotate_dask.evaluation.results import Evaluation
    from annotate_dask.pipeline.tag import Tags


def run(executor: Executor, source: str, store: str, **options: Any) -> Run:
    """Take in a source's new images, then train, tag and index.

    The `options` are fields of `CommandArguments`.
    """
    return _learn(executor, CommandArguments("run", source, store, **options))


def train(executor: Executor, source: str, store: str, **options: Any) -> Run:
    """Train new versions of some models. The `options` are fields of `CommandArguments`."""
    return _learn(executor, CommandArguments("train", source, store, **options))


def tag(
    executor: Executor,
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
    boxes: bool = False,
) -> Tags:
    """Give keywords to the images of `source`, without learning from them."""
    from annotate_dask.export.tag_outputs import TagOptions
    from annotate_dask.pipeline.tag import check_options

    if Store.open(store).manifest().is_model:
        # An exported model has no index, and is meant to work without Prefect and Dask.
        executor, index = Executor(executor.progress), False
    asked = CommandArguments(
        "tag", source, store, [model] if model else None, None, settings, index=index
    )
    options = TagOptions(top, precision, out, regions, overlays, boxes)
    with begin(asked, executor, partial(check_options, options)) as (work, request):
        executor.declare(len(request.listing.entries), Effort.HEAVY)
        from annotate_dask.pipeline import stages

        return stages.take_in(work, request, partial(stages.tag, options=options))


def evaluate(
    executor: Executor,
    source: str,
    store: str,
    models: list[str] | None = None,
    report_file: str | None = None,
    settings: dict[str, Any] | None = None,
    split: str | None = None,
) -> Evaluation:
    """Measure `models` against the keywords, masks and boxes of `source`, or of one `split`."""
    from annotate_dask.export.overwrite_guard import check_replaceable

    if report_file:
        check_replaceable(report_file, ".html")
    asked = CommandArguments("evaluate", source, store, models, None, settings, split=split)
    with begin(asked, executor) as (work, request):
        executor.declare(len(request.listing.entries), Effort.HEAVY)
        from annotate_dask.pipeline import stages

        evaluation = stages.take_in(work, request, stages.evaluate_source)
        work.figures = evaluation.table()
        if report_file:
            from annotate_dask.evaluation.report import write_report

            work.stage("report", write_report, evaluation, report_file)
    return evaluation


def restore(executor: Executor, store: str, version: str) -> Run:
    """Make a stored model version the one that the store predicts with."""
    from annotate_dask.pipeline.restore import restore_version

    return _amend(executor, "restore", store, partial(restore_version, version=version))


def move_source(executor: Executor, store: str, old: str, new: str) -> Run:
    """Record that a source, or a folder with several, has moved."""
    from annotate_dask.pipeline import relocate

    return _amend(executor, "sources", store, partial(relocate.move, old=old, new=new))


def forget_source(executor: Executor, store: str, source: str) -> Run:
    """Take a source, or a folder within one, out of the store."""
    from annotate_dask.pipeline import relocate

    return _amend(executor, "sources", store, partial(relocate.forget, typed=source))


def erase(executor: Executor, store: str) -> Run:
    """Rebuild the parts of the store that still hold data of photos that have left it."""
    from annotate_dask.pipeline.erase import erase_traces

    with Work(Store.open(store), "clean", executor=executor).locked() as work:
        erase_traces(work)
    return work.run


def _learn(executor: Executor, asked: CommandArguments) -> Run:
    with begin(asked, executor) as (work, request):
        if executor.is_undecided:
            executor.declare(request.count_new_files(), Effort.HEAVY)
        from annotate_dask.pipeline import stages

        stages.take_in(work, request, stages.learn)
    return work.run


def _amend(
    executor: Executor, command: str, store: str, change: Callable[[Snapshot], Snapshot]
) -> Run:
    """Apply `change` to the store's snapshot, and publish the result with a matching index."""
    Snapshot.open(store).require_store()
    work = Work(Store.open(store), command, executor=executor)
    # A change that is refused is no failed run, so it is tried before `locked` would record one.
    with writing(work.store, command):
        before = Snapshot(work.store)
        after = change(before)
        with work.locked(), executor.running(work):
            executor.declare(len(after.catalogue.pictures), Effort.LIGHT)
            from annotate_dask.pipeline import stages

            stages.publish(work, before, after)
    return work.run
