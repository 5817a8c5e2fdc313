"""Making the catalogue's rows for the boxes, outlines and masks of a scanned source."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from annotate_dask.io.files import file_stamp, naming, remembering
from annotate_dask.keywords import human_keywords
from annotate_dask.labels.shapes import Kind, Shape
from annotate_dask.labels.source_shapes import entry_shapes, is_drawn_as_stored, mask_shapes
from annotate_dask.pipeline.carry_answers import carried_geometry, find_edit
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.summary import count, some
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.datasets.masks import read_classes
from annotate_dask.sources.entries import Entries, Entry
from annotate_storage.schema import SHAPES
from annotate_storage.tables import as_table, each_of, frame, rows_of


class _Row(NamedTuple):
    """A row of the table `schema.SHAPES`."""

    source: str
    picture: str
    image: str
    id: str
    keyword: str
    kind: Kind
    geometry: str
    complete: bool
    stamp: str


def source_shapes(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> pd.DataFrame:
    """Return the source's rows of the table `schema.SHAPES`.

    While a file says the same of an image, its stored shapes stay. They then turn with the photo,
    although the file still describes it as it was.
    """
    reader = _Reader(request, snapshot, scan)
    rows = frame(SHAPES, reader.rows())
    for reason, images in reader.problems.items():
        names = some(list(dict.fromkeys(images)))
        work.note(f"Left out {count(len(images), 'shape')} ({reason}), in {names}.")
    return rows


class _Reader:
    """Makes one source's rows, and reuses the stored ones of each image whose stamp is the same."""

    def __init__(self, request: Request, snapshot: Snapshot, scan: Scan) -> None:
        self._request, self._snapshot, self._scan = request, snapshot, scan
        self._class_list = scan.listing.classes if request.settings.learn_masks else None
        self._classes: Sequence[str] = ()
        stored = snapshot.catalogue.shapes
        self._stored = as_table(stored := stored[stored.source == request.source_id])
        self._stored_rows = stored.groupby("image").indices
        firsts = stored.drop_duplicates("image")
        self._names = dict(zip(firsts.picture + firsts.stamp, firsts.image, strict=True))
        #: For each reason to leave a shape out, the image of each such shape.
        self.problems: dict[str, list[str]] = defaultdict(list)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        pictures: list[str] = []
        entries = Entries(self._entries_with_shapes(pictures))
        places = self._snapshot.catalogue.places(pictures).set_index("picture")
        sizes = list(map(tuple, places.loc[pictures, ["height", "width"]].to_numpy().tolist()))
        as_stored = is_drawn_as_stored(entries, sizes)
        for entry, picture, size in zip(entries, pictures, sizes, strict=True):
            yield from self._rows_of(entry, picture, size, as_stored)

    def _entries_with_shapes(self, pictures: list[str]) -> Iterator[Entry]:
        """Yield the entries that have or had shapes, and add their pictures' ids to `pictures`."""
        ids = each_of(as_table(self._scan.files)["picture"])
        for entry, picture in zip(self._scan.listing.entries, ids, strict=True):
            has_some = entry.annotations or (entry.mask and self._class_list)
            if picture is not None and (has_some or entry.image in self._stored_rows):
                pictures.append(picture)
                yield entry

    def _rows_of(
        self, entry: Entry, picture: str, size: tuple[int, int], as_stored: bool
    ) -> list[_Row]:
        if self._scan.listing.is_passed_over(entry.url):
            return self._stored_of(entry.image)
        stamp = self._stamp(entry)
        # The file may have been renamed since its photo was turned.
        old = self._stored_of(self._names.get(picture + stamp, entry.image))
        if old and old[0].stamp == stamp:
            if old[0].picture == picture:
                return [row._replace(image=entry.image) for row in old]
            if edit := find_edit(self._snapshot, old[0].picture, picture, entry.url):
                moved = (carried_geometry(row.kind, row.geometry, edit) for row in old)
                return [
                    row._replace(picture=picture, geometry=geometry)
                    for row, geometry in zip(old, moved, strict=True)
                ]
        file = self._request.source_id, picture, entry.image
        return [
            _Row(*file, s.id, s.keyword, s.kind, s.geometry(), s.is_complete, stamp)
            for s in self._shapes(entry, size, as_stored)
            if human_keywords([s.keyword])
        ]

    def _stored_of(self, image: str) -> list[_Row]:
        numbers = self._stored_rows.get(image)
        return [] if numbers is None else list(map(_Row._make, rows_of(self._stored.take(numbers))))

    def _shapes(self, entry: Entry, size: tuple[int, int], as_stored: bool) -> list[Shape]:
        def note(reason: str) -> None:
            self.problems[reason].append(entry.image)

        shapes = entry_shapes(entry, size, as_stored, note)
        if entry.mask and self._class_list:
            boxed = {shape.keyword for shape in shapes}
            shapes += [s for s in mask_shapes(entry, size, self._classes) if s.keyword not in boxed]
        is_partial = self._request.settings.keywording == "partial"
        return [replace(shape, is_complete=False) for shape in shapes] if is_partial else shapes

    def _stamp(self, entry: Entry) -> str:
        """Hash all that the source says of an image's shapes, but nothing of the photo itself."""
        said: list[object] = [entry.annotations, self._request.settings.keywording]
        if entry.mask and self._class_list:
            self._classes = self._classes or read_classes(self._class_list)
            with naming(entry.mask), remembering(entry.listed):
                said += [file_stamp(entry.mask), self._classes, entry.keywords]
        return hashlib.blake2b(repr(said).encode(), digest_size=8).hexdigest()
