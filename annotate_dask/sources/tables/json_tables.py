"""Tables whose cells have types: JSON Lines, and JSON in COCO's layout or as a list."""

import io
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from annotate_dask.errors import InputError
from annotate_dask.sources.tables.label_studio import is_task, task_record
from annotate_dask.sources.tables.table import Cell, Table, as_text, find_columns


def read_json_lines(text: str) -> Table:
    """Read a table that has one JSON object on each line."""
    if text.lstrip().startswith("["):  # The two suffixes are often confused.
        return read_json(text)
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    return table_of_records((n, _parse(line.strip(), n)) for n, line in lines if line.strip())


def read_json(text: str) -> Table:
    """Read a COCO file, a list of rows, or a list of Label Studio's tasks."""
    if re.match(r"\s*(\{[^\r\n]*\}\s*[\r\n]\s*\{|$)", text):  # a row on each line, if any
        return read_json_lines(text)
    content = _parse(text, 1, is_coco=text.lstrip().startswith("{"))
    try:
        records = content if isinstance(content, list) else _coco_records(content)
    except KeyError as error:
        raise InputError(f"not in COCO's layout: {error} is missing") from None
    except (TypeError, AttributeError):
        raise InputError("not in COCO's layout: images, annotations and categories") from None
    return table_of_records(enumerate(records, start=1))


def _coco_records(content: Any) -> list[dict[str, Any]]:
    """Return a row for each image, with the objects that are annotated in it."""
    names = {category["id"]: category["name"] for category in content.get("categories", ())}
    records = {
        image["id"]: {"image": image["file_name"], "keywords": [image.get("keywords")]}
        | ({"split": image["split"]} if "split" in image else {})
        for image in content["images"]
    }
    images = {
        image["id"]: image | {"is_as_shown": _is_as_shown(image, content.get("info"))}
        for image in content["images"]
    }
    if len(records) < len(content["images"]):
        raise InputError("two images have the same id")
    for number, annotation in enumerate(content.get("annotations", ()), start=1):
        for part in annotation.get("segments_info", [annotation]):  # panoptic files have several
            image, category = annotation["image_id"], part["category_id"]
            if image not in records or category not in names:
                what = f"category {category!r}" if image in records else f"image {image!r}"
                raise InputError(f"annotation {number} names the {what}, which is not listed")
            label = {key: part.get(key) for key in ("origin", "bbox", "segmentation", "iscrowd")}
            is_predicted = not label["origin"] and part.get("score") not in (None, 1)
            records[image]["keywords"].append(
                label
                | {"keyword": names[category], "image": images[image], "is_predicted": is_predicted}
            )
    return list(records.values())


def _is_as_shown(image: Mapping[str, Any], info: Any) -> bool | None:
    """Return what a COCO file tells of `Annotation.is_as_shown` for one of its images."""
    # Label Studio states the size that a photo is stored with, even where it has shown it turned.
    if isinstance(info, Mapping) and info.get("contributor") == "Label Studio":
        return True
    # Our own exports name the orientation of a photo that they describe as it is stored.
    return False if image.get("orientation") in range(2, 9) else None


def _parse(text: str, first_line: int, is_coco: bool = False) -> Any:
    try:
        # As text, the keyword 1.50 keeps its last digit. COCO's shapes are smaller as numbers.
        return json.loads(text, parse_float=float if is_coco else str)
    except json.JSONDecodeError as error:
        raise InputError(f"line {first_line + error.lineno - 1} is not JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"line {first_line} cannot be read as JSON: {error}") from None


def table_of_records(numbered: Iterable[tuple[int, Any]]) -> Table:
    """Build a table from the number and the mapping of each row."""
    records = dict(numbered)
    for number, record in records.items():
        if not isinstance(record, Mapping):
            raise InputError(f'row {number} is not like {{"image": …, "keywords": […]}}')
        if is_task(record):
            try:
                records[number] = task_record(record)
            except (KeyError, TypeError, AttributeError):
                raise InputError(f"row {number} is not like a task of Label Studio's") from None
    header = list(dict.fromkeys(name for record in records.values() for name in record))
    if records and not find_columns(header, "image"):
        raise InputError(f"no column is named 'image' (the first are {header[:5]})")
    rows = {n: [_cell(record.get(name)) for name in header] for n, record in records.items()}
    return Table.of(header, rows)


def _cell(value: Any) -> Cell:
    if isinstance(value, list | Mapping):
        return value
    return "" if value is None else as_text(value)
