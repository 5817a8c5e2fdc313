"""What the page shows of one picture: its pixels, words, regions and similar examples."""

from __future__ import annotations

import io
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import cached
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit

from annotate_dask.annotators.base import Inputs
from annotate_dask.errors import UnreadableImage
from annotate_dask.features.batch import Batch
from annotate_dask.images.decode import Picture, decode
from annotate_dask.images.formats import has_video_suffix
from annotate_dask.images.frame_ids import milliseconds, time_in
from annotate_dask.io.isolation import isolated
from annotate_dask.labels.shape_merge import merge_shapes
from annotate_dask.labels.shapes import Shape
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.sidecar_orientation import is_same_file, orientation_in_stamp
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.review.shortlists import Candidate, shortlists
from annotate_dask.review.unexplained import UnexplainedGroups
from annotate_dask.review.word_reach import WordReach
from annotate_dask.search.duplicates import Group, alike_files, as_groups
from annotate_dask.search.explain import SimilarExample, similar_examples
from annotate_dask.search.heat_maps import heat_map
from annotate_dask.snapshot.collection import Collection, UnknownPicture
from annotate_dask.snapshot.pictures import decode_for, unstored_batch
from annotate_dask.snapshot.predictor import PictureRegions, Predictor, people_labels
from annotate_dask.sources.pictures import decode_picture
from annotate_dask.sources.registry import image_stamp, read_image
from annotate_storage.keys import KeyIndex, picture_keys
from annotate_storage.shards import Shard

#: The long side of a picture as the page shows it, and the most that it may ask for when it zooms.
LARGE_SIDE, LARGEST_SIDE = 1600, 6000
THUMBNAILS_KEPT, SHARDS_KEPT = 4096, 128
MOST_FACETS, MASK_SIDE = 200, 800
FEWEST_SUGGESTIONS, MOST_SUGGESTIONS, LEAST_PROBABILITY = 3, 10, 0.1


class HumanKeyword(NamedTuple):
    """A keyword that people gave. Only one that was `decided` in review can be withdrawn."""

    keyword: str
    decided: bool
    has_region: bool


class Suggestion(NamedTuple):
    """A word for a person to accept or reject. It may be under its threshold."""

    keyword: str
    score: float
    has_region: bool


class Moment(NamedTuple):
    """One of the frames that stand for a video, and the second at which it is shown."""

    picture: str
    time: float


class Facts(NamedTuple):
    """A stored picture's file, size, keywords, suggestions and metadata."""

    picture: str
    image: str
    path: str
    width: int
    height: int
    human: list[HumanKeyword]
    rejected: list[str]
    suggested: list[Suggestion]
    shortlists: list[list[Candidate]]
    taken: str | None
    camera: str | None
    rating: float | None
    title: str | None
    caption: str | None
    time: float | None
    moments: list[Moment]


class Layout(NamedTuple):
    """Where a picture's words are: a PNG mask for each word, and the boxes of their objects."""

    masks: dict[str, bytes]
    boxes: list[dict[str, Any]]


class Upload(NamedTuple):
    """An uploaded picture: its JPEG, its upright size, and its words with their heat maps."""

    jpeg: bytes
    width: int
    height: int
    suggested: list[Suggestion]
    shortlists: list[list[Candidate]]
    regions: dict[str, bytes]
    layout: Layout


class Viewer:
    """Answers the page's questions about one snapshot's pictures, which are named by id."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.snapshot = collection, collection.snapshot
        # A record keeps its table of contents, which may be larger than a thumbnail.
        self._previews = lru_cache(SHARDS_KEPT)(lambda name: Shard(self.snapshot.store, name).base)
        self.reach = WordReach(collection)
        self.unexplained = UnexplainedGroups(self.reach)
        self.thumbnail = lru_cache(THUMBNAILS_KEPT)(self._thumbnail)
        # Inputs keep their neighbour tables, which the regions of all words share.
        self._inputs = lru_cache(8)(lambda picture: Inputs(self._batch(picture)))
        self._alike = cached({}, condition=threading.Condition())(
            lambda: alike_files(self.snapshot)
        )

    def duplicates(self) -> list[Group]:
        """Return the groups of duplicate photos and of bursts. This slow search is done once."""
        return as_groups(self.snapshot, self._alike())

    def facets(self, containing: str) -> dict[str, list[str]]:
        """Return the commonest years, folders and cameras whose names contain a text."""
        found = {}
        for facet, n_files in self._facet_counts.items():
            matches = n_files.index.str.contains(containing, case=False, regex=False)
            found[facet] = sorted(n_files[matches].nlargest(MOST_FACETS).index)
        return found

    def large(self, picture: str, side: int = LARGE_SIDE) -> bytes:
        """Return a JPEG of the original, or the thumbnail if that is out of reach or changed."""
        file = self._file(picture)
        with suppress(UnreadableImage):
            if has_video_suffix(file.url):
                return _encoded(decode_picture(file.url, picture, side))
            if is_same_file(file.stamp, image_stamp(file.url)):
                return _jpeg(read_image(file.url), orientation_in_stamp(file.stamp), side)
        return self.thumbnail(picture)

    def facts(self, picture: str) -> Facts:
        """Return a picture's file, size, people's keywords, suggestions and metadata."""
        file, model, name_of = (
            self._file(picture),
            self.snapshot.default_model,
            self.collection.words().name_of,
        )
        labels = self.snapshot.labels().where("picture", picture).sort_values("time", kind="stable")
        with_regions = self.snapshot.words(model).numbers if model and model.has_regions else {}
        human = [
            HumanKeyword(name_of(row.word), row.decided, row.word in with_regions)
            for row in labels[labels.present].itertuples()
        ]
        # A keyword that a yes to a rival has overruled has no answer to withdraw.
        is_overruled = ~labels.decided & (labels.time > 0)
        rejected = list(map(name_of, labels.word[~labels.present & ~is_overruled]))
        batch = self._batch(picture)
        probabilities = expit(self.collection.log_odds(model, batch))[0]
        said = dict(zip(labels.word, labels.present, strict=True))
        offered = (
            self._suggest(probabilities, said),
            shortlists(self.collection, model, probabilities, said),
        )
        size = batch.places[0].width, batch.places[0].height
        details = Details(
            *(None if pd.isna(file[name]) else file[name] for name in Details._fields)
        )
        named, (time, moments) = (picture, file.image, file.url), self._in_video(file)
        rest: dict[str, Any] = details._asdict() | {"time": time, "moments": moments}
        return Facts(*named, *size, human, rejected, *offered, **rest)

    def video_of(self, picture: str) -> str:
        """Return the url of the video that has this frame, if its file is unchanged."""
        file = self._file(picture)
        with suppress(UnreadableImage):
            if has_video_suffix(file.url) and is_same_file(file.stamp, image_stamp(file.url)):
                return str(file.url)
        raise UnknownPicture(f"{file.image} is no video, or has changed or gone since the last run")

    def layout(self, picture: str) -> Layout:
        """Return the masks and boxes of a picture's words, going by people's labels first.

        The boxes are people's own, and then those of the model that add to them, as in an export.
        """
        model, inputs = self.snapshot.model(), self._inputs(picture)
        model.require_regions()
        labels = people_labels(self.snapshot.labels(), [picture], self.snapshot.words(model))
        probabilities = expit(self.collection.log_odds(model, inputs.batch))
        predictor = Predictor.of(self.collection, model)
        (regions,) = predictor.locate(inputs, probabilities, labels=labels.states())
        return _layout(regions, self.shapes(picture))

    def shapes(self, picture: str) -> list[Shape]:
        """Return the boxes, outlines, masks and spots that people have given a picture."""
        return self.snapshot.labels().shapes.of(self._file(picture).picture)

    def region(self, picture: str, word: str) -> bytes:
        """Return a PNG to lay over the picture, as opaque at each pixel as the word is likely."""
        model = self.snapshot.model()
        model.require_regions()
        heat = heat_map(self.collection, model, self._inputs(picture), word).heat
        assert heat is not None
        return _png(heat)

    def why(self, picture: str, word: str, limit: int) -> list[SimilarExample]:
        """Return the training pictures with a word that are most similar to this picture."""
        model, batch = self.snapshot.model(), self._batch(picture)
        words = self.snapshot.words(model)
        return similar_examples(self.snapshot, model, words.ids[words.find(word)], batch, limit)

    def tag_upload(self, data: bytes) -> Upload:
        """Tag an uploaded image file, by the model alone and without storing anything."""
        model = self.snapshot.model()
        predictor = Predictor.of(self.collection, model)
        with unstored_batch(self.snapshot, decode_for(self.snapshot, data)) as batch:
            inputs = Inputs(batch)
            probabilities = predictor.predict(inputs).probabilities
            suggested = self._suggest(probabilities[0], {})
            lists = shortlists(self.collection, model, probabilities[0], {})
            (place,), heat_maps, layout = batch.places, {}, Layout({}, [])
            if model.has_regions:
                for one in suggested:
                    word = self.snapshot.words(model).find(one.keyword)
                    heat = predictor.heat_map(inputs, probabilities, word, labels=None)
                    heat_maps[one.keyword] = _png(heat)
                (regions,) = predictor.locate(inputs, probabilities, labels=None)
                layout = _layout(regions)
        return Upload(_jpeg(data), place.width, place.height, suggested, lists, heat_maps, layout)

    @cached_property
    def _facet_counts(self) -> dict[str, pd.Series]:
        found = {}
        for facet, column in (("date", "taken"), ("folder", "folder"), ("camera", "camera")):
            values, n_files = self.collection.details.counts(column)
            values = values.str[:4] if facet == "date" else values
            values = values.str.extract("([^/]+)/$", expand=False) if facet == "folder" else values
            found[facet] = n_files.groupby(values).sum()
        return found

    @cached_property
    def _readable(self) -> KeyIndex:
        return KeyIndex(picture_keys(self.snapshot.catalogue.readable.picture))

    def _file(self, picture: str) -> Any:
        (row,) = self._readable.rows_of(picture_keys([picture]))
        file = None if row < 0 else self.snapshot.catalogue.readable.iloc[row]
        if file is None or file.picture != picture:
            raise UnknownPicture(f"the store has no picture {picture}")
        return file

    def _in_video(self, file: Any) -> tuple[float | None, list[Moment]]:
        """Return a frame's time and the moments of its video, or None and none for an image."""
        if not has_video_suffix(file.url):
            return None, []
        files = self.snapshot.catalogue.readable
        frames = files.picture[(files.url == file.url) & (files.source == file.source)]
        moments = [
            Moment(own, milliseconds(own) / 1000) for own in sorted(frames, key=milliseconds)
        ]
        return time_in(file.url, file.picture), moments

    def _batch(self, picture: str) -> Batch:
        return self.snapshot.batch([self._file(picture).picture])

    def _thumbnail(self, picture: str) -> bytes:
        (place,) = self._batch(picture).places
        return self._previews(place.shard).cells("preview", [place.row])[0].tobytes()

    def _suggest(self, probabilities: Float64s, said: dict[str, bool]) -> list[Suggestion]:
        """Pick the words to offer for review of a picture, other than those `said`, by their ids.

        `probabilities` are of the model's words, and perhaps of words that people have added since
        it was trained.
        """
        model = self.snapshot.default_model
        words, trained = self.collection.words_of(model), model.card.words if model else []
        failed = (n for n, word in enumerate(trained) if word.failed)
        barred = {*words.retired, *words.ignored, *failed}
        # A word that people gave beats all that it excludes, and one that they refused none.
        merits = [
            3 * said[w] - 1 if w in said else p
            for w, p in zip(words.ids, probabilities, strict=False)
        ]
        is_best = self.collection.groups_of(model).best_only(np.array([merits]))[0] >= 0
        ranked = [
            n
            for n in np.argsort(-probabilities)
            if is_best[n] and n not in barred and words.ids[n] not in said
        ]
        n_with_regions = len(trained) if model and model.has_regions else 0
        return [
            Suggestion(
                words.names[number], float(probabilities[number]), bool(number < n_with_regions)
            )
            for rank, number in enumerate(ranked[:MOST_SUGGESTIONS])
            if probabilities[number] >= LEAST_PROBABILITY or rank + len(said) < FEWEST_SUGGESTIONS
        ]


def _layout(regions: PictureRegions, human: Sequence[Shape] = ()) -> Layout:
    step = -(-max(regions.label_map.shape) // MASK_SIDE)
    small = regions.label_map[::step, ::step]
    masks = {regions.names[w]: _png(small == w + 1) for w in regions.located.among(regions.words)}
    shapes = merge_shapes(human, regions.objects())
    return Layout(masks, [s.to_json() | {"box": list(map(round, s.box))} for s in shapes])


def _jpeg(data: bytes, orientation: int | None = None, side: int = LARGE_SIDE) -> bytes:
    return _encoded(isolated(decode, data, side, orientation))


def _encoded(picture: Picture) -> bytes:
    Image.fromarray(picture.rgb).save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()


def _png(heat: NDArray[Any]) -> bytes:
    alpha = np.rint(255 * heat.clip(0, 1)).astype(np.uint8)
    Image.fromarray(np.dstack([np.full_like(alpha, 255), alpha])).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
