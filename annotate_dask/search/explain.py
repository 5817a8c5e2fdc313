"""Explain why a picture gets a word, by the word's heat map and the most similar examples."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.annotators.base import Inputs
from annotate_dask.features.batch import Batch
from annotate_dask.search.heat_maps import heat_map
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.pictures import picture_batch
from annotate_dask.snapshot.similarity import directions, similarity_of
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.tables import among


class SimilarExample(NamedTuple):
    """A training image that has the explained word, and resembles the explained picture.

    `likeness` is the cosine similarity of the two embeddings, under the name that it has in JSON.
    """

    image: str
    likeness: float
    path: str
    picture: str


@dataclass(frozen=True)
class Explanation:
    """Why a model gives a picture a word: where it sees the word, and similar training examples.

    `heat` has a value from 0 to 1 for each pixel of `preview`, or is None if the model has no
    regions.
    """

    keyword: str
    score: float
    model: str
    preview: NDArray[np.uint8]
    heat: NDArray[np.floating] | None
    examples: list[SimilarExample]

    def region(self) -> dict[str, float] | None:
        """Return the area and bounding box of the pixels with a heat over 0.5, or None.

        All values are shares of the picture's area, width or height.
        """
        if self.heat is None or not (inside := self.heat > 0.5).any():
            return None
        (top, bottom), (left, right) = (
            (places[0] / side, (places[-1] + 1) / side)
            for places, side in zip(map(np.sort, inside.nonzero()), inside.shape, strict=True)
        )
        box = {"area": inside.mean(), "left": left, "top": top, "right": right, "bottom": bottom}
        return {name: float(value) for name, value in box.items()}


def explain(
    snapshot: Snapshot, image: str, word: str, *, model: str | None = None, limit: int = 6
) -> Explanation:
    """Explain a word, or any text, in an image that is a file or has that name in the store."""
    snapshot.require_store()
    served = snapshot.model(model)
    with picture_batch(snapshot, image) as batch:
        found, (preview,) = (
            heat_map(Collection(snapshot), served, Inputs(batch), word),
            batch.previews(),
        )
        examples = (
            similar_examples(snapshot, served, found.word, batch, limit) if found.word else []
        )
    return Explanation(found.keyword, found.score, served.card.name, preview, found.heat, examples)


def similar_examples(
    snapshot: Snapshot, model: ModelVersion, word: str, picture: Batch, limit: int
) -> list[SimilarExample]:
    """Return the training images with a word that are most similar to a picture, except itself."""
    labels = snapshot.labels().where("word", word)
    is_other = (labels.picture != picture.pictures[0]) & model.scores.held_out.has(labels.picture)
    examples = labels[labels.present & is_other]
    if examples.empty:
        return []
    similarity = similarity_of(snapshot, model, examples.picture)
    own = similarity.directions(picture)[0]
    cosines = directions(snapshot, similarity, examples.picture)[:] @ own
    examples = examples.assign(likeness=cosines.astype(float).clip(-1, 1))
    examples = examples.nlargest(limit, "likeness")
    files = named_files(files_of(snapshot, examples.picture), examples)
    nearest = examples[["picture", "likeness"]].merge(files)
    rows = nearest[["image", "likeness", "url", "picture"]].to_numpy(object).tolist()
    return list(map(SimilarExample._make, rows))


def files_of(snapshot: Snapshot, pictures: Iterable[str]) -> pd.DataFrame:
    """Return the catalogue's rows of the readable files that show the `pictures`."""
    files = snapshot.catalogue.readable
    return files[among(files.picture, pictures)]


def named_files(files: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Pick one of the `files` for each picture, if possible the one that gave it its `labels`."""
    clues = (labels.filter(own) for own in (["source", "picture", "image"], ["source", "picture"]))
    return pd.concat([*(files.merge(own.dropna()) for own in clues), files]).drop_duplicates(
        "picture"
    )
