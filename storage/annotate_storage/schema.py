"""Everything that a store holds, declared in one place.

The page docs/reference/store.md shows the folders.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from annotate_storage.feature_list import FeatureList

FORMAT = 3
MANIFEST = "annotate-store.json"


class SourceFacts(BaseModel):
    """Where a source is now, and how it is read. One that was only tagged is not `learned`."""

    model_config = ConfigDict(frozen=True)

    location: str
    settings: dict[str, Any] = {}
    learned: bool = False
    # Those of the patterns in the setting `exclude` that `sources --forget` has added.
    forgotten: list[str] = []


class Publication(BaseModel):
    """The records that a manifest puts in service. The fields are as in `Manifest`."""

    model_config = ConfigDict(frozen=True)

    features: FeatureList = FeatureList()
    likeness: str | None = None
    vectors: str | None = None
    catalogue: str | None = None
    models: dict[str, str] = {}
    index: str | None = None


class Manifest(BaseModel):
    """The store's one pointer. Whatever it does not name is invisible to readers."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    # Permanent. Sidecars know the store by it.
    id: str | None = None
    settings: dict[str, Any] = {}
    # By their ids, which the catalogue's tables use.
    sources: dict[str, SourceFacts] = {}
    # The name that `--features` takes, and the records of its backbones.
    feature_set: str | None = None
    features: FeatureList = FeatureList()
    # It lacks language only because the weights were out of reach, so each run tries to add it.
    # It is None until a command that learns has recorded it.
    awaits_language: bool | None = None
    likeness: str | None = None
    vectors: str | None = None
    catalogue: str | None = None
    # For each model name the version in service, and the newest, which may have been held back.
    models: dict[str, str] = {}
    newest: dict[str, str] = {}
    # The names of the last training.
    last_trained: list[str] = []
    index: str | None = None
    last_run: str | None = None
    # What the last few manifests had in service, latest first. Readers may still be using it.
    earlier: list[Publication] = []
    # A person has let pictures go, so the next model may know less.
    expects_loss: bool = False
    # It is an exported model, which has no pictures and never changes.
    is_model: bool = False

    @property
    def is_outdated(self) -> bool:
        """Whether it was read through `migrations`, and has yet to be stored in today's format."""
        return self.format < FORMAT

    @property
    def default_model(self) -> str | None:
        return "auto" if "auto" in self.models else next(iter(self.last_trained), None)


class Skipped(BaseModel):
    image: str
    reason: str


class Run(BaseModel):
    """What one command did. One with an `error` failed, and published nothing."""

    id: str
    command: str
    source: str
    started: str
    images: int = 0
    labelled: int = 0
    described: int = 0
    removed: int = 0
    tagged: int = 0
    trained: list[str] = []
    # Those of the trained versions that were not put in service.
    held_back: list[str] = []
    skipped: list[Skipped] = []
    notes: list[str] = []
    seconds: dict[str, float] = {}
    error: str | None = None


class WordQuality(BaseModel):
    """One word of a model. Its average precision is out of fold, and needs two examples.

    With language, `trust` says how far its name tells what its pictures show. A word without
    examples rests on that name alone, and a `taught` one on single answers. `listing_rate` is the
    share of its pictures whose partial lists have it. One that has `failed` is not suggested.
    """

    keyword: str
    examples: int
    average_precision: float | None
    id: str | None = None
    trust: float | None = None
    listing_rate: float | None = None
    taught: bool = False
    failed: bool = False
    # In an exported model, by how many log-odds spot checks had moved its threshold.
    margin: float = 0


class ModelCard(BaseModel):
    """The facts of one model version, readable without its arrays."""

    name: str
    version: str
    created: str
    # Covers the pictures, labels and settings: an equal fingerprint needs no new training.
    fingerprint: str
    settings: dict[str, Any]
    features: FeatureList
    images: int
    # How many pictures without keywords there were, if it learned from some of them.
    unlabelled: int | None = None
    words: list[WordQuality]
    chosen: dict[str, float] = {}
    # The neighbour records that it was trained with, by level.
    references: dict[str, str] = {}
    # By what share the training set has changed since the last training from scratch.
    drift: float = 0
    # Why `run` did not put it in service.
    objection: str | None = None

    @property
    def vocabulary(self) -> list[str]:
        return [word.keyword for word in self.words]

    @property
    def has_partial_lists(self) -> bool:
        """Its qualities and precisions are then estimates."""
        return any(word.listing_rate is not None for word in self.words)

    @property
    def mean_average_precision(self) -> float | None:
        known = [w.average_precision for w in self.words if w.average_precision is not None]
        return sum(known) / len(known) if known else None


# One row per file of a source. A readable file has a picture, any other a problem.
# `taken` is a year, a month or a day, as in 2019-06.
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
    ]
)

# One row per image, sidecar or text file whose keywords were read, so that it is read only once.
# Its `details` are a JSON object with the rest of what it states.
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

# One row per described picture, with its upright size in pixels. Near-duplicates share a `group`,
# which is the first of their ids.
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

# One row per keyword that a source gives, as it is written there for the file `image`.
GIVEN = pa.schema(
    [
        ("source", pa.string()),
        ("picture", pa.string()),
        ("keyword", pa.string()),
        ("origin", pa.string()),
        ("image", pa.string()),
    ]
)
# The origins of a word that is present: a complete list, a partial one, or a confirmation.
FROM_LIST, FROM_PARTIAL_LIST, FROM_REVIEW = "list", "partial list", "review"
LISTS = [FROM_LIST, FROM_PARTIAL_LIST]
# Those of absences: a 0 for the keyword; and, in a row without a keyword, a list that is meant to
# be empty, or a 0 in every column that has no 1.
FROM_ZERO, EMPTY_LIST, ALL_TICKED = "zero", "empty list", "all ticked"

# One row per word that the store has ever had: its id, and the word with its parents.
WORDS = pa.schema([("id", pa.string()), ("keyword", pa.string())])

# One row per word of a part of the search index. `log_odds` are little-endian float32. They are
# those of the `rows`, in uint16, and all others have the `floor`; or without `rows`, those of all.
INDEX_WORDS = pa.schema(
    [
        ("rows", pa.binary()),
        ("log_odds", pa.binary()),
        ("floor", pa.float32()),
        ("checksum", pa.uint32()),
    ]
)


class Column(NamedTuple):
    """One that is often read `by_picture` has small chunks."""

    dtype: str
    meaning: str
    by_picture: bool = False


# A shard joins each column over its pictures along the first axis.
BASE_COLUMNS = {
    "preview": Column("uint8", "the picture at working size, as the bytes of a JPEG file", True),
    "segment_map": Column("uint8", "(height × width,) segment numbers, largest segment first"),
    "map_shape": Column("int32", "(2,) height and width of the segment map"),
}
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
