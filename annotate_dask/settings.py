"""Every setting, validated and documented in one object."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from annotate_dask.errors import InputError
from annotate_dask.features.settings import PER_COMMAND, FeatureSettings
from annotate_dask.keywords import last_name, levels, normalise

#: The settings that listing a source needs.
FOR_LISTING = (
    *("keywords_from", "keyword_separator", "encoding", "sheet"),
    *("image_folder", "moved_folders", "exclude"),
)
#: The settings that say how to read one source. The store remembers them for that source alone.
PER_SOURCE = (*FOR_LISTING, "keywording", "blank_keywords", "learn_masks")


class _CollectionSettings(BaseModel):
    """The settings for sources, words and the store. As a base class, they are listed first."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    keywords_from: tuple[Literal["metadata", "folders", "txt"], ...] = Field(
        ("metadata",),
        description="Where a folder's keywords are: in the photos' `metadata` or a dataset's label "
        "files, in the names of their `folders`, or in `txt` files beside them.",
    )
    keywording: Literal["partial", "complete"] | None = Field(
        None,
        description="Whether a word that a keyword list leaves out is unknown (`partial`) or "
        "absent (`complete`). By default, photos' metadata and ExifTool's listings are partial, "
        "and all other lists complete.",
    )
    blank_keywords: Literal["unknown", "none"] = Field(
        "unknown",
        description="What an empty keyword list means: that the words are `unknown`, or that the "
        "picture shows `none` of them.",
    )
    learn_masks: bool = Field(
        False,
        description="Whether to learn from the masks that a table's `mask` column names. Otherwise "
        "they serve only to evaluate.",
    )
    keyword_separator: str | None = Field(
        None,
        min_length=1,
        description="The characters that separate keywords in a table's cell, a text file or one "
        "metadata item.",
    )
    encoding: str | None = Field(
        None, description="The text encoding of a table, of text files, and of IPTC keywords."
    )
    sheet: str | None = Field(None, description="Which sheet of a workbook lists the images.")
    image_folder: str | None = Field(
        None,
        description="The folder from which a table's image paths start, relative to the table's "
        "own folder. For a photo program's catalogue, the folder that has its photos now.",
    )
    moved_folders: tuple[tuple[str, ...], ...] = Field(
        (),
        description="Where the folders in a photo program's catalogue are now: `OLD=NEW` for one, "
        'or [["D:/Photos", "/mnt/photos"], …].',
    )
    exclude: tuple[str, ...] | None = Field(
        None,
        description="Files and folders to leave out, as paths or patterns relative to the source: "
        '["2022/Home", "*.gif"].',
    )
    synonyms: tuple[tuple[str, ...], ...] = Field(
        (),
        description="Groups of names that each mean one word. The word takes the first name: "
        '[["sea", "ocean"]].',
    )
    one_of: tuple[tuple[str, ...], ...] = Field(
        (),
        description="Lists of words of which a picture has at most one, such as species or grades: "
        '[["crack", "fray", "break"]]. "Birds|*" stands for all words under Birds.',
    )
    ignore: tuple[str, ...] = Field(
        (), description='Keywords not to learn, such as "to print"; "People|*" is a whole branch.'
    )
    vocabulary: tuple[str, ...] = Field(
        (), description="The only words to learn. If the list is empty, all words are learned."
    )
    words: tuple[str, ...] = Field(
        (), description="Words to suggest by their names alone while they have no example."
    )
    precision: float = Field(
        0.8, gt=0, lt=1, description="The share of the suggested keywords that should be right."
    )
    keep_versions: int = Field(
        3,
        ge=1,
        description="How many of each model's newest versions a run keeps. The version in service "
        "is always kept.",
    )
    shard_size: int = Field(
        256,
        ge=1,
        le=4096,
        description="The most pictures that are described and stored together, as one shard.",
    )


class Settings(FeatureSettings, _CollectionSettings):
    """Every setting. Those declared in this class itself belong to the papers' models."""

    blobs: int = Field(
        500,
        ge=1,
        description="The number of clusters of segments (blobs) in the translation and relevance "
        "models.",
    )
    rstm_lambda: float | None = Field(
        None,
        ge=0,
        description="The weight λ of the regulariser in the model `rstm`. By default, it is chosen "
        "on held-out images.",
    )
    em_iterations: int | None = Field(
        None,
        ge=1,
        description="The number of EM iterations of the translation models. By default, it is "
        "chosen on held-out images.",
    )
    tokens: int = Field(
        2300,
        ge=1,
        description="The number of clusters of segments (tokens) in the Token Model. The paper "
        "calls it Q.",
    )
    segment_labels: Literal["auto", "copy", "token", "ltr"] = Field(
        "auto",
        description="How the segments of training images get their labels: by Label Copy (`copy`), "
        "the Token Model (`token`) or Label-to-Region (`ltr`). `auto` is `token` for the Token "
        "Model, and `copy` for SegProp.",
    )
    image_neighbours: int = Field(
        200,
        ge=1,
        le=1000,
        description="How many nearest training images vote on an image's words in TagProp.",
    )
    segment_neighbours: int = Field(
        50,
        ge=1,
        le=500,
        description="How many nearest training segments vote on a segment's word in SegProp.",
    )
    local_scaling: float = Field(
        0.5,
        ge=0,
        le=1,
        description="How much to weaken the votes of neighbours that are close to many others. 0 "
        "gives the paper's models.",
    )
    largest_segments: int = Field(
        10,
        ge=1,
        le=50,
        description="How many of an image's largest segments Global SegProp uses. The paper calls "
        "it R.",
    )
    neighbours_per_segment: int = Field(
        5,
        ge=1,
        le=50,
        description="How many neighbours each of an image's largest segments has in "
        "`global-segprop` and the models that include it.",
    )

    @field_validator("keywords_from", "ignore", "words", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return [item.strip() for item in value.split(",")] if isinstance(value, str) else value

    @field_validator("moved_folders", mode="before")
    @classmethod
    def _split_into_pairs(cls, value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        pairs = [item.rsplit("=", 1) if isinstance(item, str) else item for item in items]
        if not all(
            isinstance(pair, list | tuple) and len(pair) == 2 and all(pair) for pair in pairs
        ):
            raise ValueError('write OLD=NEW, or pairs as in [["D:/Photos", "/mnt/photos"]]')
        return pairs

    @field_validator("exclude", mode="before")
    @classmethod
    def _take_one_path_as_a_list(cls, value: Any) -> Any:
        # A folder's name may well have a comma in it.
        return [value] if isinstance(value, str) else value

    @field_validator("synonyms", "one_of", mode="before")
    @classmethod
    def _require_groups(cls, groups: Any) -> Any:
        if not isinstance(groups, list | tuple) or any(isinstance(g, str) for g in groups):
            raise ValueError('write groups of names, as in [["sea", "ocean"], ["car", "auto"]]')
        return groups

    @field_validator("synonyms")
    @classmethod
    def _require_one_meaning(cls, groups: tuple[tuple[str, ...], ...]) -> Any:
        names = Counter(name for group in groups for name in set(map(normalise, group)))
        for name, n_groups in names.items():
            if n_groups > 1:
                raise ValueError(f"{name!r} is in two groups: join them")
            if len(levels(name)) != 1:
                raise ValueError(f"{name!r} must be one name, without its parents")
        return groups

    @field_validator("one_of")
    @classmethod
    def _require_a_choice(cls, groups: tuple[tuple[str, ...], ...]) -> Any:
        for group in groups:
            if not all(map(levels, group)):
                raise ValueError("a word needs some letters")
            if len(set(map(normalise, group))) < 2 and "*" not in map(last_name, group):
                raise ValueError("each list needs two words or more")
        return groups

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Settings:
        """Validate `values`, or raise `InputError` with one line about the first wrong one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            if first["type"] != "extra_forbidden":
                raise InputError(f"setting {name}={first['input']!r}: {first['msg']}") from None
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            hint = f"did you mean {close[0]}?" if close else "`annotate settings` lists them"
            raise InputError(f"unknown setting {name!r}: {hint}") from None

    def to_remember(self, fixed: Iterable[str] = ()) -> dict[str, Any]:
        """Return the settings that a store's manifest keeps for later runs, as JSON values.

        These are the ones that the user has set, and the `fixed` ones on which stored descriptors
        depend. Settings that belong to one source or to one machine are left out.
        """
        names = (self.model_fields_set | set(fixed)) - {*PER_SOURCE, *PER_COMMAND}
        return self.model_dump(mode="json", include=names)
