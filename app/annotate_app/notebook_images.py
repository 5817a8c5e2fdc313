"""The part of `Library` that tags images given as files, arrays or PIL images, and `Regions`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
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
from annotate_dask.images.formats import has_video_suffix
from annotate_dask.io import files
from annotate_dask.io.isolation import isolated
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.models.partial_labels import DENIED, PRESENT
from annotate_dask.models.regions.patch_grid import resize
from annotate_dask.review.shortlists import Candidate, shortlists
from annotate_dask.search.heat_maps import heat_map
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.pictures import (
    PICTURES_AT_ONCE,
    decode_for,
    decode_size,
    unstored_batch,
)
from annotate_dask.snapshot.predictor import PictureRegions, Predictor
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.pictures import decode_picture, frames_of
from annotate_dask.sources.registry import read_image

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
    _words: WordList = field(repr=False)
    _found: PictureRegions = field(repr=False)

    def mask(self, word: str) -> NDArray[np.bool_]:
        """Return which pixels show a word, as a boolean array of shape (height, width)."""
        return self._found.located.mask(self._words.find(word))

    def probabilities(self, word: str) -> NDArray[np.float32]:
        """Return the probability that each pixel shows a word, of shape (height, width).

        A model that has no probabilities for pixels gives 0 and 1.
        """
        return self._found.located.chances(self._words.find(word))

    def boxes(self) -> pd.DataFrame:
        """Return a row for each object: `keyword`, `score`, `x`, `y`, `width` and `height`."""
        rows = ((shape.keyword, shape.score, *shape.box) for shape in self._found.objects())
        return pd.DataFrame(rows, columns=["keyword", "score", "x", "y", "width", "height"])

    def areas(self) -> pd.DataFrame:
        """Return each `keyword` with its `area` as a share of the picture, largest first."""
        shares = np.bincount(self.labels.ravel())[1:] / self.labels.size
        words = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return pd.DataFrame({"keyword": [self.vocabulary[w] for w in words], "area": shares[words]})

    def to_image(self) -> Image.Image:
        """Draw the picture with its regions tinted, above a legend."""
        height, width, _ = self._photo.shape
        labels = resize_labels(self.labels, (width, height))
        return drawing.overlay(self._photo, labels, self.vocabulary)

    def _repr_png_(self) -> bytes:
        self.to_image().save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def keywords_of(
    collection: Collection, images: Iterable[ImageLike], choice: Choice, model: str | None
) -> Iterator[tuple[int, str, float]]:
    """Yield an image's number, a word and its probability, for each word suggested for it."""
    snapshot = collection.snapshot
    predictor = Predictor.of(collection, snapshot.model(model), choice)
    for some in partition_all(PICTURES_AT_ONCE, enumerate(images)):
        pictures = [_pictures_in(snapshot, image) for _, image in some]
        with unstored_batch(snapshot, *chain(*pictures)) as batch:
            _, probabilities, order = predictor.predict(Inputs(batch))
        rows = zip(predictor.choose_words(probabilities, order), probabilities, strict=True)
        for (number, _), own in zip(some, pictures, strict=True):
            found = [
                (w, float(scores[w])) for words, scores in islice(rows, len(own)) for w in words
            ]
            if len(own) > 1:
                found.sort(key=lambda pair: -pair[1])
                found = [found[n] for n in predictor.choose_for_video([w for w, _ in found])]
            yield from ((number, predictor.names[word], score) for word, score in found)


def shortlists_of(
    collection: Collection, image: ImageLike, limit: int, model: str | None
) -> list[list[Candidate]]:
    """Rank the words of each group of exclusive words for one image, by the model alone."""
    snapshot, served = collection.snapshot, collection.snapshot.model(model)
    if not collection.groups_of(served):
        raise InputError("no words exclude each other: set `one_of`, or call `make_exclusive`")
    with unstored_batch(snapshot, _read(snapshot, image)[1]) as batch:
        (probabilities,) = Predictor.of(collection, served).predict(Inputs(batch)).probabilities
    return shortlists(collection, served, probabilities, {}, limit)


def regions_of(
    collection: Collection, image: ImageLike, model: str | None, keywords: Sequence[str] | None
) -> Regions:
    """Find the regions of one image. `keywords`, if given, are all the words that it has."""
    snapshot = collection.snapshot
    served = snapshot.model(model)
    served.require_regions()
    words, (data, picture) = snapshot.words(served), _read(snapshot, image)
    predictor = Predictor.of(collection, served)
    with unstored_batch(snapshot, picture) as batch:
        inputs = Inputs(batch)
        if keywords is None:
            probabilities, labels = predictor.predict(inputs).probabilities, None
        else:
            # These labels settle every word, so the model's own probabilities are not needed.
            probabilities = np.zeros((1, len(words)))
            labels = np.full(probabilities.shape, DENIED, np.int8)
            labels[0, list(map(words.find, keywords))] = PRESENT
        (found,) = predictor.locate(inputs, probabilities, labels=labels)
    photo = isolated(decode, data, drawing.OVERLAY_SIDE).rgb
    return Regions(found.label_map, words.names, photo, words, found)


def heat_of(
    collection: Collection, image: ImageLike, text: str, model: str | None
) -> NDArray[np.float32]:
    """Return the heat map of a word, or of any text, at the size of the upright image."""
    snapshot = collection.snapshot
    served, picture = snapshot.model(model), _read(snapshot, image)[1]
    served.require_regions()
    with unstored_batch(snapshot, picture) as batch:
        heat = heat_map(collection, served, Inputs(batch), text).heat
    return resize(np.asarray(heat, np.float32), (picture.height, picture.width))


def _pictures_in(snapshot: Snapshot, image: ImageLike) -> list[Picture]:
    """Decode an image, or the frames that stand for a video."""
    if not (isinstance(image, str | os.PathLike) and has_video_suffix(os.fspath(image))):
        return [_read(snapshot, image)[1]]
    with files.naming(url := files.to_url(os.path.expanduser(image))):
        return [decode_picture(url, frame, decode_size(snapshot)) for frame in frames_of(url)]


def _read(snapshot: Snapshot, image: ImageLike) -> tuple[bytes, Picture]:
    """Return an image's file content, and the picture decoded from it.

    Pixels in memory are first encoded as a TIFF, so that they give the same result as a file.
    """
    if isinstance(image, str | os.PathLike):
        url = files.to_url(os.path.expanduser(image))
        with files.naming(url):
            if has_video_suffix(url):
                raise InputError("is a video, and this needs an image")
            data = read_image(url)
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
