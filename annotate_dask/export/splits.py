"""Divide exported images into training and validation sets, unless their source has done so."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.export.results import Results
from annotate_dask.snapshot.series import series_of
from annotate_dask.sources.datasets.splits import TRAIN, VALIDATION
from annotate_storage.tables import among

#: The share of the pictures that a split of our own holds out for validation.
VALIDATION_SHARE = 0.2


def split_files(results: Results) -> dict[str, str]:
    """Return the split of each exported file, by its url."""
    files = results.files
    if files.split.notna().all() and (files.split != TRAIN).any():
        return dict(zip(files.url, files.split, strict=True))
    has_shapes = among(files.picture, results.snapshot.labels().shapes.rows.picture)
    numbers, pictures = pd.factorize(files.picture)
    series = series_of(results.snapshot, pictures)[numbers]
    splits = complete_split(files.split, series, files.picture, has_shapes)
    return dict(zip(files.url, splits, strict=True))


def complete_split(
    given: pd.Series,
    series: NDArray[np.integer],
    pictures: pd.Series,
    has_shapes: NDArray[np.bool_],
) -> list[str]:
    """Give every file a split, keeping the `given` ones and each series in one piece.

    A file without a split joins its series, or else the training set. If there is then nothing but
    a training set, a fifth of its pictures are held out, both of those with people's shapes and of
    the others. They are chosen by their ids, so that few change sides when photos are added.
    """
    files = pd.DataFrame({"series": series, "picture": pictures.to_numpy(), "drawn": has_shapes})
    files["split"] = given.to_numpy()
    files["split"] = files.split.fillna(files.groupby("series").split.transform("first"))
    files["split"] = files.split.fillna(TRAIN)
    if (files.split != TRAIN).any():
        return list(files.split)
    by_series = files.groupby("series").agg(
        first=("picture", "min"), n=("picture", "nunique"), drawn=("drawn", "any")
    )
    by_series, held_out = by_series.sort_values("first"), []
    for _, own in by_series.groupby("drawn"):
        room = round(VALIDATION_SHARE * own.n.sum())
        for number, n_pictures in own.n.items():
            if n_pictures <= room:
                held_out.append(number)
                room -= n_pictures
    if not held_out and len(by_series) > 1:
        held_out = [by_series.n.idxmin()]
    return list(np.where(files.series.isin(held_out), VALIDATION, TRAIN).tolist())
