"""Reading the tables that the labelling tool Label Studio exports.

Their columns are named after the project's own input controls, so those that hold keywords have to
be recognised by their content. Images are named by their addresses on Label Studio's server.
"""

import logging
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from annotate_dask.errors import InputError
from annotate_dask.images.formats import has_image_suffix
from annotate_dask.io import files
from annotate_dask.sources.tables.list_cells import LABEL_KEY, label_keys
from annotate_dask.sources.tables.table import Cell, Table, column_key, find_columns

logger = logging.getLogger(__name__)

_SIGNATURE = {"annotationid", "annotator"}
_BOOKKEEPING = _SIGNATURE | {
    *("", "id", "createdat", "updatedat", "leadtime", "agreement", "history"),
    *("prediction", "predictions", "name", "path"),
}
_LABELS_AS_TEXT = re.compile(rf"""['"](?:{LABEL_KEY.pattern})['"]\s*:""")
_UPLOAD = re.compile(r"/data/upload/(?:\d+/)?((?:[0-9a-f]{8}-)?([^/]+))")
_LOCAL_FILE = re.compile(r"/data/local-files/?\?d=(.+)")


def is_task(record: Any) -> bool:
    """Return whether a JSON record is a task, as in Label Studio's full JSON export."""
    return (
        isinstance(record, Mapping)
        and isinstance(record.get("data"), Mapping)
        and not record.keys().isdisjoint({"annotations", "predictions"})
    )


def task_record(task: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a Label Studio task to a table row: its image, and the labels people submitted.

    Drafts, cancelled annotations and predictions are left out. Where several people have outlined
    the same things, only the shapes of the ground truth or of the last annotation are kept.
    """
    data = task["data"]
    images = [data[name] for name in data if find_columns([name], "image") and name != "name"]
    images += [value for value in data.values() if has_image_suffix(str(value))]
    submitted = [one for one in task.get("annotations") or () if not one.get("was_cancelled")]
    best = max(reversed(submitted), key=lambda one: bool(one.get("ground_truth")), default=None)
    values = [
        part["value"] | {key: part.get(key) for key in ("original_width", "original_height")}
        if annotation is best
        else {key: part["value"][key] for key in keys}
        for annotation in submitted
        for part in annotation["result"]
        if (keys := label_keys(part.get("value", {})))  # Relations, ratings and captions have none.
    ]
    original = {"path": data["path"]} if "path" in data else {}
    return {"image": next(iter(images), None), "keywords": values, **original}


def has_a_row_for_each_annotation(table: Table) -> bool:
    """Return whether a table is Label Studio's, with a row for each person's work on an image."""
    return _SIGNATURE.issubset(map(column_key, table.header))


def with_controls_as_keywords(table: Table) -> Table:
    """Rename each of Label Studio's columns of choices or labelled shapes to "keywords".

    A table without such columns is returned as it is.
    """
    roles = [column for role in ("image", "mask", "origin") for column in table.columns(role)]
    keys = list(map(column_key, table.header))
    others = [c for c, key in enumerate(keys) if c not in roles and key not in _BOOKKEEPING]
    controls = [c for c in others if any(_holds_labels(row[c]) for row in table.rows.values())]
    named = table.columns("keywords")
    if has_a_row_for_each_annotation(table):
        controls += [c for c in others if keys[c] in ("choice", "choices")]
        # A single choice is written as bare text, just like the data that came with the task.
        unknown = [column for column in others if column not in controls + named]
        names = " and ".join(repr(table.header[column]) for column in unknown)
        if not controls + named:
            if len(unknown) > 1:
                raise InputError(f"{names} could each hold keywords: name those that do 'keywords'")
            if not unknown:  # Its numbers must not pass for 0/1 columns.
                return Table(["image"], {n: [image] for n, image in table.numbered("image")})
            controls = unknown
        elif unknown:
            logger.warning("Not reading %s. If it holds keywords, name it 'keywords'.", names)
    if not controls:
        return table
    header = ["keywords" if c in controls + named else name for c, name in enumerate(table.header)]
    rows = {
        number: [_choice(cell) if c in controls else cell for c, cell in enumerate(row)]
        for number, row in table.rows.items()
    }
    return Table(header, rows)


def original_paths(table: Table) -> dict[str, str]:
    """Map Label Studio's address of each local image to the full path in the column "path".

    The tasks that we export carry that column. The result is empty for a table without it.
    """
    if "path" not in table.header:
        return {}
    paths = (row[table.header.index("path")] for row in table.rows.values())
    return {
        address: path
        for column in table.columns("image")
        for address, path in zip((row[column] for row in table.rows.values()), paths, strict=False)
        if isinstance(address, str) and isinstance(path, str) and _LOCAL_FILE.fullmatch(address)
    }


def file_names(addresses: list[str], folder: str, originals: Mapping[str, str]) -> list[str]:
    """Convert addresses on Label Studio's server to the images' paths. Other names stay as given.

    Relative paths start at `folder`. `originals` are the table's `original_paths`.
    """
    paths = {address: _file_name(address, folder, originals.get(address)) for address in addresses}
    uploads: dict[str, str] = {}
    for address in filter(_UPLOAD.fullmatch, paths):
        if (other := uploads.setdefault(paths[address], address)) != address:
            raise InputError(
                f"{other} and {address} could each be {paths[address]}: "
                "name Label Studio's folder of uploads with --set image_folder=FOLDER"
            )
    return [paths[address] for address in addresses]


def _file_name(address: str, folder: str, original: str | None) -> str:
    if upload := _UPLOAD.fullmatch(address):
        places = [address, unquote(upload[1]), unquote(upload[2])]
    elif local := _LOCAL_FILE.fullmatch(address):
        path = unquote(local[1], errors="surrogateescape").replace("\\", "/")
        places = [posixpath.join("/", path), path, *_within(folder, path), path]
        places = [original, *places] if original else places
    else:
        return address
    found = (place for place in places[:-1] if files.is_there(files.resolve(folder, place)))
    return files.to_url(next(found, places[-1]))


def _within(folder: str, path: str) -> Iterator[str]:
    """Yield each way to read `path` as relative to `folder`, by dropping the folders they share.

    An address starts at Label Studio's document root, which has to lie above the photos' folder.
    """
    folder = folder.replace("\\", "/").rstrip("/")
    names = path.split("/")
    for depth in range(1, len(names)):
        if folder.endswith("/" + "/".join(names[:depth])):
            yield "/".join(names[depth:])


def _holds_labels(cell: Cell) -> bool:
    if isinstance(cell, str):
        return cell.startswith(("[", "{")) and bool(_LABELS_AS_TEXT.search(cell))
    items = cell if isinstance(cell, list) else [cell]
    return any(isinstance(item, Mapping) and label_keys(item) for item in items)


def _choice(cell: Cell) -> Cell:
    """Wrap a single choice in a list, so that it is not split at its commas or semicolons."""
    return [cell] if isinstance(cell, str) and not cell.startswith(("[", "{")) else cell
