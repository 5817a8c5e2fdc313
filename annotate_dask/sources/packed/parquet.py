"""Parquet files with a column of images' bytes, as Hugging Face, img2dataset and Spark write."""

from __future__ import annotations

import logging
import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, groupby, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.formats import has_image_suffix
from annotate_dask.io import files
from annotate_dask.io.members import PARQUET_SUFFIXES, Member
from annotate_dask.io.text import decode_text
from annotate_dask.sources.base import ListingOptions
from annotate_dask.sources.packed.pack import Pack, Sample, inner_name
from annotate_dask.sources.tables.parquet import is_image_struct, parquet_records
from annotate_dask.sources.tables.table import column_key, find_columns

logger = logging.getLogger(__name__)

#: A row group can be read only from its start, so one of more bytes than this is slow to use.
LARGE_ROW_GROUP = 256 << 20
#: How much is fetched at once: of images, and of the other columns, which lie between them.
_OF_IMAGES, _OF_LABELS = 8 << 20, 256 << 10
_ROWS_AT_ONCE = 16
_BINARY_TYPES = ("binary", "large_binary")
#: The names of a column of images, as patterns. Where a file has several, the earliest counts.
_IMAGE_NAMES = (
    "image|img|photo|picture|pixelvalues",
    "(image|img|file)(bytes|data|content|blob)|jpe?g|webp",
    "png|bytes|content|data|blob",
)


class ParquetPack(Pack):
    """A Parquet file in which each row has an image."""

    suffixes = PARQUET_SUFFIXES
    description = "a Parquet file"
    damage = (pa.ArrowException, OSError)

    def holds_images(self) -> bool:
        """Return whether the rows have their images in them, and do not name files that exist.

        Raises `UnreadableImage` if they have lists of images.
        """
        if self._column is None:
            return False
        groups = range(self._footer.num_row_groups)
        counts = [(chunk.statistics, chunk.num_values) for chunk in map(self._chunk, groups)]
        if counts and all(own and own.has_null_count and own.null_count == n for own, n in counts):
            return False
        if not (name := self._first_path()):
            return True
        # Beside the paths of files, bytes may be mere thumbnails, or no images at all.
        url = files.resolve(posixpath.dirname(files.to_path(self.url)), name)
        if not files.is_remote(name) and files.is_there(url):
            return False
        rows = range(min(_ROWS_AT_ONCE, self._footer.num_rows))
        return any(map(_is_an_image, self.read([Member(self.url, "", row) for row in rows])))

    def samples(self, options: ListingOptions) -> list[Sample]:
        if self._column is None:
            raise UnreadableImage("has no column of images")
        chunks = map(self._chunk, range(self._footer.num_row_groups))
        if any(chunk.total_compressed_size > LARGE_ROW_GROUP for chunk in chunks):
            logger.warning(
                "%s has very large row groups, which are slow to read. Write it with about 100 "
                "rows in each, as by to_parquet(row_group_size=100).",
                files.printable(files.to_path(self.url)),
            )
        with self.opened(_OF_LABELS * self.is_remote) as file:
            records = parquet_records(
                pq.ParquetFile(file, metadata=self._footer, pre_buffer=False),
                lambda data: decode_text(data, options.encoding),
            )
        return [
            Sample(Member(self.url, _name_in(record, self._column) or str(row), row), record)
            for row, record in enumerate(records)
        ]

    def size_of(self, member: Member) -> int:
        if (group := self._group_of(member)) is None:
            return 0
        chunk = self._chunk(group)
        return int(chunk.total_uncompressed_size // chunk.num_values)

    def read(self, members: Sequence[Member]) -> list[bytes]:
        images: list[bytes] = []
        with self.opened(_OF_IMAGES * self.is_remote) as file:
            table = pq.ParquetFile(
                file, metadata=self._footer, buffer_size=_OF_IMAGES, pre_buffer=False
            )
            for group, own in groupby(members, self._group_of):
                if group is None:
                    raise UnreadableImage("has changed since it was listed")
                rows = [member.start - self._starts[group] for member in own]
                wanted, cells = set(rows), islice(self._cells(table, group), rows[-1] + 1)
                found = {row: cell.as_py() for row, cell in enumerate(cells) if row in wanted}
                images += (found[row] or b"" for row in rows)
        return images

    def _cells(self, table: pq.ParquetFile, group: int) -> Iterator[Any]:
        for batch in table.iter_batches(_ROWS_AT_ONCE, [group], [self._column], use_threads=False):
            column = batch.column(0)
            yield from column.flatten()[0] if pa.types.is_struct(column.type) else column

    @cached_property
    def _footer(self) -> pq.FileMetaData:
        with self.opened(0) as file:
            return pq.read_metadata(file)

    @cached_property
    def _column(self) -> str | None:
        """The path of the column with the images' bytes, or None if there is none."""
        schema = self._footer.schema.to_arrow_schema()
        structs = [field.name for field in schema if is_image_struct(field.type)]
        plain = [field.name for field in schema if str(field.type).startswith(_BINARY_TYPES)]
        named = (
            name
            for pattern in _IMAGE_NAMES
            for name in (*structs, *plain)
            if re.fullmatch(pattern, column_key(name))
        )
        if name := next(named, None) or next(iter(structs), None):
            return f"{name}.bytes" if name in structs else name
        for field in schema:
            if re.fullmatch("images?", column_key(field.name)) and "binary" in str(field.type):
                raise UnreadableImage(
                    f"has lists in the column {field.name!r}: give one image a row"
                )
        return None

    @cached_property
    def _column_number(self) -> int:
        schema = self._footer.schema
        return [schema.column(at).path for at in range(len(schema))].index(self._column)

    @cached_property
    def _starts(self) -> list[int]:
        """The first row of each row group, and then the number of rows."""
        groups = map(self._footer.row_group, range(self._footer.num_row_groups))
        return [0, *accumulate(group.num_rows for group in groups)]

    def _group_of(self, member: Member) -> int | None:
        is_there = self._column and member.start < self._starts[-1]
        return bisect_right(self._starts, member.start) - 1 if is_there else None

    def _chunk(self, group: int) -> pq.ColumnChunkMetaData:
        return self._footer.row_group(group).column(self._column_number)

    def _first_path(self) -> str | None:
        """Return the first row's cell in a column of paths, if the file has such a column."""
        schema = self._footer.schema.to_arrow_schema()
        texts = [field.name for field in schema if str(field.type).endswith("string")]
        if not (columns := find_columns(texts, "image")) or not self._footer.num_rows:
            return None
        with self.opened(0) as file:
            table = pq.ParquetFile(file, metadata=self._footer, pre_buffer=False)
            first = next(table.iter_batches(1, columns=[texts[columns[0]]], use_threads=False))
            return str(first[0][0].as_py() or "")


def _is_an_image(data: bytes) -> bool:
    from annotate_dask.images.headers import open_image  # The decoders take time to import.

    with suppress(UnreadableImage), open_image(data):
        return True
    return False


def _name_in(record: dict[str, Any], column: str) -> str | None:
    """Return the name that a row's image had as a file, if the row gives it."""
    others = (cell for name, cell in record.items() if find_columns([name], "image"))
    for path in (record.get(column.removesuffix(".bytes")), *others):
        if isinstance(path, str) and has_image_suffix(path):
            # Only a relative path is the dataset's own. Any other tells where its maker had it.
            is_absolute = re.match(r"[/\\]|\w+:", path)
            return posixpath.basename(inner_name(path)) if is_absolute else inner_name(path)
    return None
