"""The exports that make one file."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.export import arrays, coco, label_studio, tables
from annotate_dask.export.label_studio_files import LocalFiles
from annotate_dask.export.overwrite_guard import check_replaceable
from annotate_dask.export.results import Results, chosen_files
from annotate_dask.io.output_folders import writing
from annotate_dask.snapshot.snapshot import Snapshot


class Format(NamedTuple):
    suffix: str
    write: Callable[[Results, BinaryIO], None]


FORMATS = {
    "csv": Format(".csv", tables.write_csv),
    "jsonl": Format(".jsonl", tables.write_json_lines),
    "parquet": Format(".parquet", tables.write_parquet),
    "coco": Format(".json", coco.write_coco),
    "coco-objects": Format(".json", partial(coco.write_coco, by_object=True)),
}


def export_arrays(
    snapshot: Snapshot, name: str, out: str, model: str | None, source: str | None
) -> None:
    check_replaceable(out, ".parquet", sources=snapshot.sources.locations)
    with writing(out, chosen_files(snapshot, source).url.tolist()) as file:
        if name == "embeddings":
            arrays.write_embeddings(snapshot, source, file)
        else:
            arrays.write_scores(snapshot, model, source, file)


def export(results: Results, name: str, out: str | BinaryIO) -> None:
    """Write one of the `FORMATS` to a path or a stream."""
    suffix, write = FORMATS[name]
    if name.startswith("coco"):
        results.model.require_regions()
    if not isinstance(out, str):
        if name == "parquet":
            raise InputError("--format parquet needs --out FILE.parquet")
        write(results, out)
        return
    check_replaceable(out, suffix, sources=results.snapshot.sources.locations)
    with writing(out, results.files.url.tolist()) as file:
        write(results, file)


def export_tasks(results: Results, out: str | BinaryIO, image_url: str | None) -> list[str]:
    """Write Label Studio's tasks, and beside a file of them their labelling interface.

    `image_url` goes before each image's name. Returns the steps to take next, as lines of text.
    """
    served = results.files if image_url is None else results.files[:0]
    local = LocalFiles.of(served, out if isinstance(out, str) else None)
    images = local if image_url is None else image_url
    if not isinstance(out, str):
        label_studio.write_tasks(results, out, images)
        return list(local.steps("the tasks", "the .xml file that --out would write"))
    check_replaceable(out, ".json", sources=results.snapshot.sources.locations)
    interface = str(Path(out).with_suffix(".xml"))
    photos = results.files.url.tolist()
    with writing(interface, photos) as interface_file, writing(out, photos) as tasks_file:
        interface_file.write(label_studio.labelling_interface(results))
        label_studio.write_tasks(results, tasks_file, images)
    return list(local.steps(out, interface))
