"""Carrying people's answers over to a photo that was rotated or retouched, and so has a new id."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.identity import orientation_showing
from annotate_dask.images.orientation import ORIENTATIONS, combined, inverse_orientation, oriented
from annotate_dask.io.isolation import isolated
from annotate_dask.labels.shapes import Kind, Shape
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.pictures import read_unless_video
from annotate_storage import Store
from annotate_storage.decisions import CHECKS, DECISIONS, DRAWN_SHAPES, copy_answers
from annotate_storage.tables import among, joined

#: Previews are compared as a grid of CELLS × CELLS cells, each CELL_WIDTH pixels wide.
CELLS, CELL_WIDTH = 32, 4
#: The largest change of a cell's brightness, out of 255, that still counts as the same photo.
#: Saving a JPEG again changes a cell by less than half of this.
LARGEST_CHANGE = 12
#: The share of a retouched photo's variance that its earlier colours may leave unexplained.
LARGEST_UNEXPLAINED = 0.015


class Edit(NamedTuple):
    """How a photo has changed: the EXIF `orientation` that turns it, and its height and width."""

    orientation: int
    picture_shape: tuple[int, int]


def carry_decisions(before: Snapshot, after: Snapshot) -> list[str]:
    """Copy people's answers and shapes from a replaced picture to its edit of the same file name.

    Returns the URLs of the files that had answers but now show something else, and so get none.
    """
    answers = joined(*(own.latest(after.store) for own in (DECISIONS, CHECKS, DRAWN_SHAPES)))
    decided, staying = (own.catalogue.files_showing(answers.picture) for own in (before, after))
    if (left := _named(_without(decided, staying))).empty:
        return []
    # The file may have moved as well, and its source with it.
    new = after.catalogue.readable
    namesakes = new[among(_named(new).name, left.name)]
    arrived = _named(_without(namesakes, before.catalogue.files_showing(namesakes.picture)))
    pairs = left[["name", "picture"]].merge(arrived, on="name", suffixes=("_then", ""))
    rows = pairs[pairs.picture_then != pairs.picture][["picture_then", "picture", "url"]].values
    edited = {(old, new): own for old, new, url in rows if (own := find_edit(after, old, new, url))}
    copy_answers(after.store, list(edited))
    _carry_shapes(after.store, edited)
    carried, decided_urls = {new for _, new in edited}, set(left.url)
    return sorted({url for _, new, url in rows if new not in carried and url in decided_urls})


def find_edit(snapshot: Snapshot, earlier: str, picture: str, url: str) -> Edit | None:
    """Return how the picture `earlier` became the `picture` at `url`, or None if they differ."""
    turn = _turn_of_file(earlier, picture, url) or _turn_of_pixels(snapshot, earlier, picture)
    if not turn or (places := snapshot.catalogue.places([picture])).empty:
        return None
    return Edit(turn, (int(places.height.iloc[0]), int(places.width.iloc[0])))


def carried_geometry(kind: Kind, geometry: str, edit: Edit) -> str:
    """Return where a stored shape lies after its photo's `edit`."""
    shape = Shape.from_geometry("", kind, geometry)
    return shape.turned(edit.orientation).resized(edit.picture_shape).geometry()


def _carry_shapes(store: Store, edits: Mapping[tuple[str, str], Edit]) -> None:
    """Copy the drawn shapes from each old picture to its new one. They keep their ids and times."""
    drawn, copies = DRAWN_SHAPES.rows(store), []
    for (old, new), edit in edits.items():
        rows = drawn[drawn.picture == old]
        geometry = [
            None if pd.isna(row.geometry) else carried_geometry(row.kind, row.geometry, edit)
            for row in rows.itertuples()
        ]
        copies.append(rows.assign(picture=new, geometry=pd.array(geometry, str)))
    if sum(map(len, copies)):
        DRAWN_SHAPES.write(store, joined(*copies))


def _without(files: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    return files[~among(files.url + files.picture, others.url + others.picture)]


def _named(files: pd.DataFrame) -> pd.DataFrame:
    return files.assign(name=files.url.str.replace("(?s)^.*/", "", regex=True))


def _turn_of_file(earlier: str, picture: str, url: str) -> int | None:
    """Return the orientation between two pictures, if the file's pixels have stayed the same."""
    with suppress(UnreadableImage):
        data = read_unless_video(url)
        if data and (then := isolated(orientation_showing, data, earlier)):
            now = isolated(orientation_showing, data, picture) or then
            return combined(inverse_orientation(then), now)
    return None


def _turn_of_pixels(snapshot: Snapshot, earlier: str, picture: str) -> int | None:
    """Return the orientation between two pictures' previews, if they show the same photo.

    An edit may change all that an id is made from, as when a program rotates the pixels.
    """
    if len(batch := snapshot.batch([earlier, picture])) < 2:
        return None
    size, previews = (
        (CELLS * CELL_WIDTH,) * 2,
        dict(zip(batch.pictures, batch.previews(), strict=True)),
    )
    old, new = (
        Image.fromarray(previews[one]).resize(size, Image.Resampling.BOX)
        for one in (earlier, picture)
    )
    target = np.asarray(new, float)
    turned = {own: np.asarray(oriented(old, own), float) for own in ORIENTATIONS}
    # A symmetrical photo passes in several orientations, of which the closest must place a shape.
    fitting = (own for own in turned if _differs_only_in_tone(turned[own], target))
    return min(fitting, key=lambda own: np.square(turned[own] - target).sum(), default=None)


def _differs_only_in_tone(old: Float64s, new: Float64s) -> bool:
    """Tell whether a smooth colour mapping, such as a change of exposure, maps `old` to `new`."""
    if np.abs(_cells(new - old)).max() <= LARGEST_CHANGE:
        return True
    colours, targets = old.reshape(-1, 3) / 255, new.reshape(-1, 3)
    powers = np.column_stack([np.ones(len(colours)), colours, colours**2, colours**3])
    unexplained = _cells(targets - powers @ np.linalg.lstsq(powers, targets)[0])
    # Any picture can be mapped to a blank one, whose variance of under 1 leaves no limit to meet.
    limit = LARGEST_UNEXPLAINED * (_cells(new).var(axis=0).sum() - 1)
    largest = np.abs(unexplained.mean(axis=1)).max()
    return bool(unexplained.var(axis=0).sum() < limit and largest <= LARGEST_CHANGE)


def _cells(pixels: Float64s) -> Float64s:
    """Split a picture into a grid, and return each cell's mean colour, of shape (CELLS², 3)."""
    return pixels.reshape(CELLS, CELL_WIDTH, CELLS, CELL_WIDTH, 3).mean(axis=(1, 3)).reshape(-1, 3)
