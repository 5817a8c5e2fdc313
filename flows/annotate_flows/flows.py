"""The order of the stages in `run`, `train`, `tag`, `evaluate` and `restore`.

`settings` maps names of `annotate_dask.Settings` to values. `scheduler` is the address of a Dask
cluster; without one, a flow starts `workers` local workers, by default one for each core.
"""

from contextlib import nullcontext
from typing import Any, Literal

from prefect import flow

from annotate_dask.evaluation.results import Evaluation
from annotate_dask.pipeline import (
    evaluating,
    labelling,
    restoring,
    tagging,
)
from annotate_dask.pipeline.change import Change
from annotate_dask.pipeline.job import Job
from annotate_dask.pipeline.outputs import TagOptions, check_output_file
from annotate_flows.artifacts import report
from annotate_flows.stages import learn, mending_damage, on_cluster, stage, take_in, update_index
from annotate_storage import Store
from annotate_storage.schema import Run


@flow(name="annotate-run", persist_result=False)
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
    job = Job("run", source, store, models=models or (), features=features, settings=settings)
    if rebuild_codebooks:
        job.check_rebuilding()
    with job.locked(), on_cluster(job, workers, scheduler):
        mending_damage(job, lambda: learn(job, rebuild_codebooks=rebuild_codebooks, verify=verify))
    report(job)
    return job.run


@flow(name="annotate-train", persist_result=False)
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
    job = Job("train", source, store, models=models or (), features=features, settings=settings)
    with job.locked(), on_cluster(job, workers, scheduler):
        mending_damage(job, lambda: learn(job))
    report(job)
    return job.run


@flow(name="annotate-tag", persist_result=False)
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
) -> tagging.Tags:
    """Predict for `source` without learning from it, and add it to the index if `index`."""
    job = Job("tag", source, store, models=[model] if model else (), settings=settings)
    options = TagOptions(top, precision, out, regions, overlays, index)
    options.check(job)
    with job.locked() if index else nullcontext(), on_cluster(job, workers, scheduler):
        tags = mending_damage(job, lambda: _tag(job, options))
    report(job)
    return tags


@flow(name="annotate-evaluate", persist_result=False)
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
    job = Job("evaluate", source, store, models=models or (), settings=settings)
    job.check_answers()
    if report_file:
        check_output_file(report_file, ".html")
    with on_cluster(job, workers, scheduler):
        evaluation = mending_damage(job, lambda: _evaluate(job))
    if report_file:
        from annotate_dask.evaluation.report import write_report

        stage("report", write_report)(evaluation, report_file)
    report(job, evaluation)
    return evaluation


@flow(name="annotate-restore", persist_result=False)
def restore(
    store: str, version: str, workers: int | None = None, scheduler: str | None = None
) -> Run:
    """Put a kept model version in service, and bring the index into line with it."""
    change = Change("restore", Store.open(store))
    with change.locked():
        restoring.restore(change, version)
        with on_cluster(change, workers, scheduler):
            update_index(change)
            stage("publish", Change.publish)(change)
    return change.run


def _tag(job: Job, options: TagOptions) -> tagging.Tags:
    take_in(job)
    tags = stage("tag", tagging.tag)(job, options)
    if options.index:
        labelling.record_source(job, indexed=True)
        update_index(job)
        stage("publish", Job.publish)(job)
    return tags


def _evaluate(job: Job) -> Evaluation:
    take_in(job)
    return stage("evaluate", evaluating.evaluate)(job)
