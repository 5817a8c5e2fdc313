"""The public flows. Each runs the function of the same name in `annotate_dask.pipeline.commands`.

`settings` maps names of `annotate_dask.Settings` to values. `scheduler` is the address of a Dask
cluster. Without one, a flow that has enough to do starts `workers` local workers, by default one
for each core.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

from annotate_dask.cluster.display import StandardError
from annotate_dask.cluster.progress import Progress
from annotate_dask.evaluation.results import Evaluation
from annotate_dask.pipeline import commands
from annotate_dask.pipeline.executor import Executor
from annotate_dask.pipeline.tag import Tags
from annotate_flows.artifacts import report
from annotate_flows.decorator import flow
from annotate_flows.engines import start_engines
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
    """Read the new images, learn from those with keywords, tag all, and update the search index."""
    with _executor(workers, scheduler) as executor:
        return commands.run(
            executor,
            source,
            store,
            models=models,
            features=features,
            settings=settings,
            rebuild_codebooks=rebuild_codebooks,
            verify=verify,
        )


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
    with _executor(workers, scheduler) as executor:
        return commands.train(
            executor, source, store, models=models, features=features, settings=settings
        )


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
) -> Tags:
    """Predict for `source` without learning from it, and add it to the index if `index`."""
    with _executor(workers, scheduler) as executor:
        return commands.tag(
            executor,
            source,
            store,
            model,
            top,
            precision,
            out,
            regions,
            overlays,
            index,
            settings,
            boxes,
        )


@flow("annotate-evaluate")
def evaluate(
    source: str,
    store: str,
    models: list[str] | None = None,
    report_file: str | None = None,
    settings: dict[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    split: str | None = None,
) -> Evaluation:
    """Score `models` against the labels of `source`, or of one `split`. Nothing is published."""
    with _executor(workers, scheduler) as executor:
        return commands.evaluate(executor, source, store, models, report_file, settings, split)


@flow("annotate-restore")
def restore(
    store: str, version: str, workers: int | None = None, scheduler: str | None = None
) -> Run:
    """Make a stored model version the one that predicts, and update the search index to match."""
    with _executor(workers, scheduler) as executor:
        return commands.restore(executor, store, version)


@flow("annotate-move-source")
def move_source(
    store: str, old: str, new: str, workers: int | None = None, scheduler: str | None = None
) -> Run:
    """Tell the store that a source, or a folder with several, has moved."""
    with _executor(workers, scheduler) as executor:
        return commands.move_source(executor, store, old, new)


@flow("annotate-forget-source")
def forget_source(
    store: str, source: str, workers: int | None = None, scheduler: str | None = None
) -> Run:
    """Take a source, or a folder within one, out of the store. No photo is touched."""
    with _executor(workers, scheduler) as executor:
        return commands.forget_source(executor, store, source)


@flow("annotate-erase")
def erase(store: str, workers: int | None = None, scheduler: str | None = None) -> Run:
    """Rebuild all that holds data of photos that have left the store. It is a step of `clean`."""
    with _executor(workers, scheduler) as executor:
        return commands.erase(executor, store)


@contextmanager
def _executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Give the executor for a flow's command, and report on the command once it has succeeded."""
    engines = partial(start_engines, workers=workers, scheduler=scheduler)
    executor = Executor(Progress(StandardError()), engines, always=bool(scheduler))
    yield executor
    if executor.work:
        report(executor.work)
