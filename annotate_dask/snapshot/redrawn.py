"""Learn from the shapes that people have drawn since a model was trained, without a training."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import pandas as pd
from cachetools import LRUCache, cached

from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion

if TYPE_CHECKING:
    from annotate_dask.annotators.drawn_shapes import DrawnShapes
    from annotate_dask.models.regions.drawn_words import DrawnWord
    from annotate_dask.models.regions.patch_model import PatchModel


def drawn_words(collection: Collection, model: ModelVersion) -> tuple[DrawnWord, ...] | None:
    """Return what today's shapes teach about each word, or None to go by the stored model.

    The words are numbered as in `collection.words_of(model)`. A word is learned again only if its
    shapes have changed since the training, and then once in each process.
    """
    snapshot = collection.snapshot
    # An exported model has left its shapes behind.
    if snapshot.manifest.is_model or not model.has_regions:
        return None
    if (table := snapshot.labels()).shapes.rows.empty:
        return ()
    # The models take seconds to import, which a store without shapes should not pay.
    from annotate_dask.annotators.auto_regions import LocatingAnnotator
    from annotate_dask.annotators.drawn_shapes import DrawnShapes
    from annotate_dask.models.regions.patch_model import PatchModel

    annotator = model.trained.annotator
    if not isinstance(annotator, LocatingAnnotator):
        return None
    if not isinstance(patches := annotator.locator.patches, PatchModel):
        return None
    shapes = DrawnShapes(table, collection.words_of(model), snapshot.batch)
    known = {(own.number, own.digest): own for own in annotator.locator.drawn}
    pictures = snapshot.catalogue.readable.picture
    return tuple(
        known.get((number, digest)) or _learn((model, number, digest), shapes, pictures, patches)
        for number, digest in shapes.digests.items()
    )


@cached(LRUCache(512), key=lambda key, *_: key, condition=threading.Condition())
def _learn(
    key: tuple[ModelVersion, int, str], shapes: DrawnShapes, pictures: pd.Series, model: PatchModel
) -> DrawnWord:
    return shapes.lesson(key[1], pictures).learn(model)
