"""Keywords and regions of one picture, found in this process."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageOps
from toolz import partition_all

from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs, resize_labels
from annotate_dask.errors import InputError
from annotate_dask.images.decode import Picture, decode
from annotate_dask.io import files
from annotate_dask.io.isolation import isolated
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.calibration.word_choice import Choice
from annotate_dask.models.regions.masks_and_boxes import Located
from annotate_dask.models.regions.patch_grid import resize
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.pictures import PICTURES_AT_ONCE, decode_for, unstored_batch
from annotate_dask.snapshot.regions import boxes, spotlight
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.thresholds import thresholds

ImageLike = str | os.PathLike[str] | NDArray[Any] | Image.Image


@dataclass(frozen=True, eq=False)
class Regions:
    """Where the words are in one picture. A notebook shows it as the picture, with its regions.

    Attributes
    ----------
    labels : array of shape (height, width)
        For each pixel of the upright image, n if it shows ``vocabulary[n - 1]``, or 0 for none.
    vocabulary : list of str
    """

    labels: NDArray[np.uint16] = field(repr=False)
    vocabulary: list[str] = field(repr=False)
    _photo: NDArray[np.uint8] = field(repr=False)
    _words: WordList | None = field(default=None, repr=False)
    _located: Located | None = field(default=None, repr=False)
    _given: Sequence[int] | None = field(default=None, repr=False)

    def mask(self, word: str) -> NDArray[np.bool_]:
        """The pixels of one word, (height, width)."""
        return np.equal(self.labels, self._find(word) + 1)

    def probabilities(self, word: str) -> NDArray[np.float32]:
        """That each pixel shows the word, (height, width). A model without any gives 0 and 1."""
        return self._found.chances(self._find(word))

    def boxes(self) -> pd.DataFrame:
        """One row for each separate object: `keyword`, `score`, `x`, `y`, `width` and `height`."""
        given = range(len(self.vocabulary)) if self._given is None else self._given
        rows = (
            (b["keyword"], b["score"], *b["box"])
            for b in boxes(self._found, given, self.vocabulary)
        )
        return pd.DataFrame(rows, columns=["keyword", "score", "x", "y", "width", "height"])

    def areas(self) -> pd.DataFrame:
        """The columns `keyword` and `area`, its share of the picture, largest first."""
        shares = np.bincount(self.labels.ravel())[1:] / self.labels.size
        words = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return pd.DataFrame({"keyword": [self.vocabulary[w] for w in words], "area": shares[words]})

    def to_image(self) -> Image.Image:
        """The picture with its regions tinted, above a legend."""
        height, width, _ = self._photo.shape
        labels = resize_labels(self.labels, (width, height))
        return drawing.overlay(self._photo, labels, self.vocabulary)

    @property
    def _found(self) -> Located:
        return self._located or Located(self.labels, np.ones(len(self.vocabulary)))

    def _find(self, word: str) -> int:
        return (self._words or WordList.plain(self.vocabulary)).find(word)

    def _repr_png_(self) -> bytes:
        self.to_image().save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def keywords_of(
    collection: Collection, images: Iterable[ImageLike], choice: Choice, model: str | None
) -> Iterator[tuple[int, str, float]]:
    """Each image's number with each of its words, and that word's score."""
    snapshot = collection.snapshot
    served, choice = snapshot.model(model), choice.or_precision(snapshot.settings.precision)
    names, least = snapshot.words(served).names, thresholds(collection, served, choice.precision)
    for some in partition_all(PICTURES_AT_ONCE, enumerate(images)):
        with unstored_batch(snapshot, *(_read(snapshot, image)[1] for _, image in some)) as batch:
            _, probabilities, order = served.predict(Inputs(batch))
        chosen = choice.words(order, probabilities, least)
        for (number, _), words, own in zip(some, chosen, probabilities, strict=True):
            yield from ((number, names[word], float(own[word])) for word in words)


def regions_of(
    collection: Collection, image: ImageLike, model: str | None, keywords: Sequence[str] | None
) -> Regions:
    """`keywords` are all that the picture has, if that is known."""
    snapshot = collection.snapshot
    served = snapshot.model(model)
    served.require_regions()
    words, (data, picture) = snapshot.words(served), _read(snapshot, image)
    least = thresholds(collection, served, snapshot.settings.precision)
    with unstored_batch(snapshot, picture) as batch:
        inputs = Inputs(batch)
        if keywords is None:
            known = served.for_regions(served.predict(inputs).probabilities, least)
            given = np.flatnonzero(known[0] >= least[: len(words)]).tolist()
        else:
            given = list(map(words.find, keywords))
            known = np.isin(np.arange(len(words)), given)[None].astype(float)
        (located,) = served.locate(inputs, known)
    photo = isolated(decode, data, drawing.OVERLAY_SIDE).rgb
    return Regions(located.labels, words.names, photo, words, located, given)


def heat_of(
    collection: Collection, image: ImageLike, text: str, model: str | None
) -> NDArray[np.float32]:
    snapshot = collection.snapshot
    served, picture = snapshot.model(model), _read(snapshot, image)[1]
    served.require_regions()
    with unstored_batch(snapshot, picture) as batch:
        heat = spotlight(collection, served, Inputs(batch), text).heat
    return resize(np.asarray(heat, np.float32), (picture.height, picture.width))


def _read(snapshot: Snapshot, image: ImageLike) -> tuple[bytes, Picture]:
    """Pixels in memory take the way of a file, so that both give the same result."""
    if isinstance(image, str | os.PathLike):
        url = files.to_url(os.path.expanduser(image))
        with files.naming(url):
            data = files.read_bytes(url)
            return data, decode_for(snapshot, data)
    pixels = image if isinstance(image, Image.Image) else _from_array(np.asarray(image))
    upright = ImageOps.exif_transpose(pixels)
    upright.save(file := io.BytesIO(), "TIFF", compression="raw")
    return file.getvalue(), decode_for(snapshot, file.getvalue())


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise InputError(
            f"an image has the shape (height, width) or (height, width, 3 or 4), not {array.shape}"
        )
    is_fraction = array.dtype.kind in "fb"
    top = 1 if is_fraction else 65535 if array.dtype == np.uint16 else 255
    if array.dtype.kind not in "fbiu" or not 0 <= array.min() <= array.max() <= top:
        raise InputError(f"an image of {array.dtype} must have numbers from 0 to {top}")
    pixels = array.astype(np.uint8) if top == 255 else np.rint(array * (255 / top)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
