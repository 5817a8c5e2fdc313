"""The fields of a store's JSON files, and the columns of its tables and shards.

The page docs/reference/store.md shows the folders.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from annotate_storage.feature_list import FeatureList

#: The version of the store's format that this code writes.
FORMAT = 3
MANIFEST = "annotate-store.json"


class SourceFacts(BaseModel):
    """What the manifest records of one source: its location, and the settings for reading it.

    `learned` says that models learn from its keywords. It is False for a source that was only
    tagged.
    """

    model_config = ConfigDict(frozen=True)

    location: str
    settings: dict[str, Any] = {}
    learned: bool = False
    # The patterns that `sources --forget` has added to the setting `exclude`.
    forgotten: list[str] = []
    # Those keywords of a photo program's catalogue that have synonyms or are containers, in the
    # notation of the setting `words`.
    keyword_list: list[str] = []


class Publication(BaseModel):
    """The catalogue, models and indexes that an earlier manifest named as current.

    They are kept because a reader may still be using them. The fields are as in `Manifest`.
    """

    model_config = ConfigDict(frozen=True)

    features: FeatureList = FeatureList()
    likeness: str | None = None
    vectors: str | None = None
    catalogue: str | None = None
    models: dict[str, str] = {}
    index: str | None = None


class Manifest(BaseModel):
    """The store's root file, which names the current catalogue, models and indexes.

    A run publishes its results by replacing this file. Readers see no record that it does not name.
    """

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    # The store's permanent id, by which sidecar files refer to it.
    id: str | None = None
    settings: dict[str, Any] = {}
    # The sources, keyed by the ids that the catalogue's tables use.
    sources: dict[str, SourceFacts] = {}
    # The name that `--features` takes, and the records of its backbones.
    feature_set: str | None = None
    features: FeatureList = FeatureList()
    # Whether the store lacks a language model only because its weights could not be fetched. Each
    # run then tries to add it. This is None until a command that learns has recorded it.
    awaits_language: bool | None = None
    # The records for similarity search: the projection that makes embeddings, and the vector index.
    likeness: str | None = None
    vectors: str | None = None
    catalogue: str | None = None
    # For each model name, the version that is served, and the newest version. They differ if the
    # newest was not served, as after a failed quality check.
    models: dict[str, str] = {}
    newest: dict[str, str] = {}
    # The names of the models that were trained last.
    last_trained: list[str] = []
    index: str | None = None
    last_run: str | None = None
    # What the last few manifests served, latest first. Readers may still be using those records.
    earlier: list[Publication] = []
    # Whether a person has removed pictures on purpose. The next model is then served even if it
    # knows less.
    expects_loss: bool = False
    # Whether the store is an exported model, which has no pictures and never changes.
    is_model: bool = False

    @property
    def is_outdated(self) -> bool:
        """Whether the store on disk predates `FORMAT`, and is converted in memory when read."""
        return self.format < FORMAT

    @property
    def default_model(self) -> str | None:
        """The model to use if none is named: `auto`, or else the first of those trained last."""
        return "auto" if "auto" in self.models else next(iter(self.last_trained), None)


class Skipped(BaseModel):
    """An image that a run could not use, and the reason."""

    image: str
    reason: str


class Run(BaseModel):
    """The record of what one command did. A run with an `error` failed, and published nothing.

    `seconds` has the duration of each stage.
    """

    id: str
    command: str
    source: str
    started: str
    images: int = 0
    # How many of the `images` are videos. In `described`, each of their frames counts.
    videos: int = 0
    labelled: int = 0
    # The boxes, outlines and masks that the source gives.
    shapes: int = 0
    described: int = 0
    # Where the networks ran, if they did: "the processor", or the GPUs with their names.
    device: str | None = None
    removed: int = 0
    tagged: int = 0
    trained: list[str] = []
    # The versions in `trained` that were stored but not served.
    held_back: list[str] = []
    skipped: list[Skipped] = []
    # How many files and folders of the source were not taken in, by kind, such as ".pdf".
    passed_over: dict[str, int] = {}
    notes: list[str] = []
    seconds: dict[str, float] = {}
    error: str | None = None


class WordQuality(BaseModel):
    """How well a model knows one word.

    `average_precision` is measured out of fold, and is None unless the `examples` come from at
    least two series. `chance` is the average precision that guessing would have.

    For a model that reads the words' names, `trust` says from 0 to 1 how well the name describes
    the word's pictures. A word without examples is predicted from its name alone, and a `taught`
    word from people's answers on single pictures.

    `listing_rate` is the estimated share of the word's pictures whose partial keyword list includes
    it. A word is `guessed` if it was predicted no better than by chance. Unless nearly every
    picture has it, it has then `failed`, and is not suggested.
    """

    keyword: str
    examples: int
    average_precision: float | None
    chance: float | None = None
    # How many yes-or-no answers on the word the training read.
    answers: int = 0
    id: str | None = None
    trust: float | None = None
    listing_rate: float | None = None
    taught: bool = False
    guessed: bool = False
    failed: bool = False
    # Why its keywords do not tell where in a picture it is: "everywhere" or "unreliable".
    unplaced: str | None = None
    # In an exported model, the shift in log-odds that spot checks had given the word's threshold.
    margin: float = 0


class GroupCalibration(BaseModel):
    """How the scores of words that exclude each other become probabilities within their group.

    `words` are their columns in the model's scores. `annotate_dask.models.exclusive_words` explains
    the other fields. `precisions` is empty if there were too few examples to measure it.
    """

    words: list[int]
    sharpness: float = 1
    offset: float = 0
    precisions: list[float] = []


class ModelCard(BaseModel):
    """The description of one model version, which can be read without loading the model."""

    name: str
    version: str
    created: str
    # When the latest answer that the training read had reached the store, in nanoseconds. Later
    # answers are new to this version.
    last_answer: int
    # A hash of the pictures, labels and settings. While it stays the same, no training is needed.
    fingerprint: str
    settings: dict[str, Any]
    features: FeatureList
    images: int
    # The number of series among those images, which the folds kept whole.
    series: int | None = None
    # The number of pictures without keywords, if the model learned from some of them.
    unlabelled: int | None = None
    words: list[WordQuality]
    # The hyperparameters that training chose.
    chosen: dict[str, float] = {}
    # The names of the neighbour records that the model was trained with, by level, such as "image".
    references: dict[str, str] = {}
    # The share of the training set that has changed since the last training from scratch.
    drift: float = 0
    # Why `run` did not serve this version, or None if it had no objection.
    objection: str | None = None
    # In an exported model, which has no held-out scores to fit them to, its groups' calibrations.
    groups: list[GroupCalibration] = []

    @property
    def vocabulary(self) -> list[str]:
        """The model's keywords, in the order of the columns of its scores."""
        return [word.keyword for word in self.words]

    @property
    def has_partial_lists(self) -> bool:
        """Whether the model learned from partial keyword lists, so its precisions are estimates."""
        return any(word.listing_rate is not None for word in self.words)

    @property
    def mean_average_precision(self) -> float | None:
        """The out-of-fold mAP over the words that have an average precision, or else None."""
        known = [w.average_precision for w in self.words if w.average_precision is not None]
        return sum(known) / len(known) if known else None


#: The catalogue's table of files, with one row for each file of each source. A video has a row
#: for each of its frames, one after another, and the most typical first. `image` is the
#: source's name for the file, and `stamp` changes whenever the file does. A readable file has the
#: id of its `picture`, and any other a `problem`. `indexed` says whether search includes it.
#: `taken` is a year, a month or a day, as in 2019-06, and `captured` is the moment by the camera's
#: clock, if that is known. `series` is the source's name for the series that the file belongs to,
#: as in a table's column `group`. `split` is "train", "val", "test" or a name of the source's own.
FILES = pa.schema(
    [
        ("source", pa.string()),
        ("image", pa.string()),
        ("url", pa.string()),
        ("stamp", pa.string()),
        ("picture", pa.string()),
        ("problem", pa.string()),
        ("indexed", pa.bool_()),
        ("taken", pa.string()),
        ("camera", pa.string()),
        ("rating", pa.float32()),
        ("title", pa.string()),
        ("caption", pa.string()),
        ("captured", pa.timestamp("s")),
        ("series", pa.string()),
        ("split", pa.string()),
    ]
)

#: The cache of keywords, with one row for each image, sidecar or text file that they were read
#: from. A file is read again only if its `stamp` changes. `details` is a JSON object with the rest
#: of the file's metadata.
KEYWORD_FILES = pa.schema(
    [
        ("source", pa.string()),
        ("url", pa.string()),
        ("stamp", pa.string()),
        ("keywords", pa.list_(pa.string())),
        ("confirmed", pa.list_(pa.string())),
        ("details", pa.string()),
    ]
)

#: The cache of what tar archives hold, with one row for each. An archive is gone through again only
#: if its `stamp` changes. `contents` is JSON, compressed with zlib, with each file's name, offset
#: and size, and the text of the files of labels.
ARCHIVES = pa.schema(
    [
        ("source", pa.string()),
        ("url", pa.string()),
        ("stamp", pa.string()),
        ("contents", pa.large_binary()),
    ]
)

#: The table of pictures, with one row for each picture that a shard holds, and its upright size in
#: pixels. Near-duplicates share a `group`, which is the first of their ids.
PICTURES = pa.schema(
    [
        ("picture", pa.string()),
        ("shard", pa.string()),
        ("row", pa.int32()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("segments", pa.int32()),
        ("group", pa.string()),
    ]
)

#: The table of the sources' keywords, with one row for each keyword as it is written for the file
#: `image`. `origin` is one of the values below.
GIVEN = pa.schema(
    [
        ("source", pa.string()),
        ("picture", pa.string()),
        ("keyword", pa.string()),
        ("origin", pa.string()),
        ("image", pa.string()),
    ]
)
#: The origins that say that a word is present: a complete keyword list, a partial one, or a
#: person's confirmation.
FROM_LIST, FROM_PARTIAL_LIST, FROM_REVIEW = "list", "partial list", "review"
LISTS = [FROM_LIST, FROM_PARTIAL_LIST]
#: The origins that say that words are absent. The first is a 0 for the keyword in a table. The rows
#: of the other two have no keyword: they stand for a list that is meant to be empty, and for a
#: table's row that has a 0 in every column without a 1.
FROM_ZERO, EMPTY_LIST, ALL_TICKED = "zero", "empty list", "all ticked"

#: The table of the sources' boxes, outlines, masks and spots, with one row for each. Its `id` stays
#: the same while the source's file says the same of it. `geometry` is a JSON object, in pixels of
#: the upright picture. `complete` says that the file gives all that the picture shows of the word.
#: `stamp` changes whenever anything that the source says of the image's shapes does.
SHAPES = pa.schema(
    [
        ("source", pa.string()),
        ("picture", pa.string()),
        ("image", pa.string()),
        ("id", pa.string()),
        ("keyword", pa.string()),
        ("kind", pa.string()),
        ("geometry", pa.string()),
        ("complete", pa.bool_()),
        ("stamp", pa.string()),
    ]
)

#: The table of words, with one row for each word that the store has ever had: its id, and its
#: keyword including the parents.
WORDS = pa.schema([("id", pa.string()), ("keyword", pa.string())])

#: A part of the search index, with one row for each word. `log_odds` holds little-endian float32
#: values. If `rows` is null, there is one for each picture. Otherwise they belong to the pictures
#: that `rows` lists as uint16, and all other pictures have the value `floor`.
INDEX_WORDS = pa.schema(
    [
        ("rows", pa.binary()),
        ("log_odds", pa.binary()),
        ("floor", pa.float32()),
        ("checksum", pa.uint32()),
    ]
)


class Column(NamedTuple):
    """The declaration of one array of a shard.

    An array that is often read for single pictures is marked `by_picture`, and gets small chunks.
    One that `is_packed` holds compressed files, each of which can be read by itself.
    """

    dtype: str
    meaning: str
    by_picture: bool = False
    is_packed: bool = False


#: The arrays that every shard has. Each concatenates its pictures' values along the first axis.
BASE_COLUMNS = {
    "preview": Column("uint8", "the picture at working size, as a JPEG file", is_packed=True),
    "segment_map": Column("uint8", "(height × width,) segment numbers, largest segment first"),
    "map_shape": Column("int32", "(2,) height and width of the segment map"),
}
#: The arrays that a feature set may store for a shard. The shapes are those of one picture.
DESCRIPTOR_COLUMNS = {
    "token_features": Column("float32", "(n_segments, n) what blobs and tokens cluster"),
    "image_vectors": Column("float32", "(1, n) the dense image descriptors, side by side"),
    "image_lengths": Column("int32", "(1,) the number of non-zero histogram bins"),
    "image_bins": Column("uint16", "their positions in the histograms laid side by side"),
    "image_counts": Column("uint32", "their counts"),
    "segment_vectors": Column("float16", "(n_segments, n) unless they are made from the patches"),
    "segment_lengths": Column("int32", "(n_segments,) as for the image"),
    "segment_bins": Column("uint16", "as for the image"),
    "segment_counts": Column("uint32", "as for the image"),
    "patches": Column("int8", "(rows × columns, width) patch tokens, of any length", True),
    "patch_grid": Column("int32", "(2,) rows and columns of patches"),
    "language_vector": Column("float16", "(1, width) the picture, to be held against text"),
    "language_regions": Column("int8", "(n_regions, width) its regions likewise, of any length"),
    "language_map": Column("uint8", "(side × side,) each patch's region"),
}
