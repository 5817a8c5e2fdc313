"""Parquet tables, including the names of classes that Hugging Face keeps in their metadata."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from annotate_dask.errors import InputError
from annotate_dask.io import limits
from annotate_dask.sources.tables.json_tables import table_of_records
from annotate_dask.sources.tables.nested_labels import may_hold_objects
from annotate_dask.sources.tables.series_and_splits import is_group_or_split
from annotate_dask.sources.tables.table import Table, find_columns, tick_in

_BYTES_PER_VALUE = 8


def read_parquet(data: bytes, decode: Callable[[bytes], str]) -> Table:
    """Read a Parquet file. `decode` is for keywords that a program has stored as bytes."""
    try:
        records = parquet_records(pq.ParquetFile(pa.BufferReader(data)), decode)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"not a Parquet file, or a damaged one ({error})") from error
    return table_of_records(enumerate(records, start=1))


def parquet_records(file: pq.ParquetFile, decode: Callable[[bytes], str]) -> list[dict[str, Any]]:
    """Read the rows without images' bytes and embeddings, which may be most of the file.

    An image of Hugging Face's gives its path, and the number of a class gives its name.
    """
    schema = file.schema_arrow
    features = _features(schema)
    with_classes = [name for name, own in features.items() if '"ClassLabel"' in json.dumps(own)]
    images = [field.name for field in schema if is_image_struct(field.type)]
    names = [
        field.name
        for field in schema
        if field.name not in images
        and (
            find_columns([field.name], "keywords")
            or may_hold_objects(field.name)
            or field.name in with_classes
            or not _is_bulky(field.type)
        )
    ]
    # An image in a column of labels is a mask.
    paths = [name for name in images if not find_columns([name], "keywords")]
    wanted = names + [f"{name}.path" for name in paths]
    limits.TABLE.check(_size_as_text(file.metadata, wanted))
    limits.require_memory(limits.ROW_BYTES * file.metadata.num_rows)
    columns = file.read(wanted, use_threads=False)
    records = columns.to_pylist() if columns.num_columns else [{} for _ in range(len(columns))]
    for record in records:
        record.update({name: (record[name] or {}).get("path") for name in paths if name in record})
        record.update({n: _named(record[n], features[n]) for n in with_classes if n in record})
    if any(_holds_bytes(kind) for kind in columns.schema.types):
        records = _with_bytes_decoded(records, decode)
    _keep_classes_whole(records, [name for name in with_classes if name in names], features)
    return records


def _size_as_text(metadata: pq.FileMetaData, columns: list[str]) -> int:
    """Estimate the size that some columns would have in a CSV file, which packs no repeats."""
    prefixes, size = tuple(f"{name}." for name in columns), 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if f"{chunk.path_in_schema}.".startswith(prefixes):
                size += max(chunk.total_uncompressed_size, _BYTES_PER_VALUE * chunk.num_values)
    return size


def is_image_struct(kind: pa.DataType) -> bool:
    """Return whether a column has Hugging Face's form of an image, with `bytes` and a `path`."""
    return pa.types.is_struct(kind) and {field.name for field in kind} - {"path"} == {"bytes"}


def _features(schema: pa.Schema) -> dict[str, Any]:
    """Return Hugging Face's description of each column, if the file has one."""
    with suppress(KeyError, TypeError, ValueError):
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    return {}


def _named(value: Any, feature: Any) -> Any:
    """Replace the numbers of classes in a cell by their names. -1 stands for no class."""
    if isinstance(feature, list):
        return _named(value, feature[0] if feature else None)
    if not isinstance(feature, dict):
        return value
    if "_type" in feature and "feature" in feature:  # a list of any kind
        return _named(value, feature["feature"])
    if isinstance(value, list):
        return [_named(item, feature) for item in value]
    if isinstance(value, dict):
        return {key: _named(item, feature.get(key)) for key, item in value.items()}
    # pandas turns the numbers into floats if one is missing.
    if feature.get("_type") != "ClassLabel" or not isinstance(value, int | float):
        return value
    if value >= len(names := feature.get("names") or ()):
        raise InputError(f"a row has class {value:g}, but the file names only {len(names)} classes")
    return names[int(value)] if value >= 0 else None


def _keep_classes_whole(
    records: list[dict[str, Any]], with_classes: list[str], features: dict[str, Any]
) -> None:
    """Make each class one keyword, even if its name has a comma, as ImageNet's do.

    If no column has the usual name for keywords, those of all columns of classes are collected.
    """
    columns = [name for name in with_classes if find_columns([name], "keywords")]
    for record in records:
        record.update({name: [record[name]] for name in columns})
    others = [
        name
        for name in with_classes
        if not (may_hold_objects(name) or is_group_or_split(name) or _is_yes_or_no(features[name]))
    ]
    if others and records and not find_columns(list(records[0]), "keywords"):
        for record in records:
            record["keywords"] = [record.pop(name) for name in others]


def _is_yes_or_no(feature: Any) -> bool:
    names = feature.get("names") if isinstance(feature, dict) else None
    return bool(names) and None not in map(tick_in, names or ())


def _is_bulky(kind: pa.DataType) -> bool:
    """Return whether a column holds bytes or nested values other than lists of text."""
    item = getattr(kind, "value_type", kind)
    if item in (pa.string(), pa.large_string()):
        return False
    return bool(pa.types.is_nested(kind)) or _holds_bytes(kind)


def _holds_bytes(kind: pa.DataType) -> bool:
    """Return whether a type has bytes of any width at any depth, which its name shows."""
    return "binary" in str(kind)


def _with_bytes_decoded(value: Any, decode: Callable[[bytes], str]) -> Any:
    if isinstance(value, list):
        return [_with_bytes_decoded(item, decode) for item in value]
    if isinstance(value, dict):
        return {key: _with_bytes_decoded(item, decode) for key, item in value.items()}
    return decode(value) if isinstance(value, bytes) else value
