"""The order of the stages in `run`, `train`, `tag` and `evaluate`.

`settings` maps names of `annotate_dask.Settings` to values. `scheduler` is the address of a Dask
cluster; without one, a flow starts `workers` local workers, by default one for each core.
"""

from typing import Any, Literal

from prefect import flow

from annotate_dask.evaluation.results import Evaluation
from annotate_dask.pipeline import evaluating, labelling, learning, tagging
from annotate_dask.pipeline.job import Job
from annotate_dask.pipeline.outputs import TagOptions, check_output_file
from annotate_flows.artifacts import report
from annotate_flows.stages import on_cluster, stage, take_in, update_index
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
) -> Run:
    """Take in what is new, learn from the images with keywords, tag all, and update the index."""
    job = Job("run", source, store, models=models or (), features=features, settings=settings)
    with on_cluster(job, workers, scheduler):
        _learn(job, indexed=True, again=False)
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
    with on_cluster(job, workers, scheduler):
        _learn(job, indexed=False, again=True)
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
    with on_cluster(job, workers, scheduler):
        take_in(job)
        tags = stage("tag", tagging.tag)(job, options)
        if index:
            labelling.record_source(job, indexed=True)
            update_index(job)
        stage("publish", Job.publish)(job)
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
        take_in(job)
        evaluation = stage("evaluate", evaluating.evaluate)(job)
    if report_file:
        from annotate_dask.evaluation.report import write_report

        stage("report", write_report)(evaluation, report_file)
    report(job, evaluation)
    return evaluation


def _learn(job: Job, *, indexed: bool, again: bool) -> None:
    take_in(job)
    labelling.record_source(job, indexed=indexed)
    if learner := learning.start_learning(job):
        for name in job.models:
            if again or not learner.is_current(name):
                stage(f"train {name}", learning.Learner.train)(learner, name)
    update_index(job)
    stage("publish", Job.publish)(job)
    report(job)
