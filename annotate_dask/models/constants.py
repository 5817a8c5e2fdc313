"""The types of the constants that were fitted to a backbone's outputs.

Cosines and distances have another scale with every network, and so have the weights and thresholds
that apply to them. The models therefore take such numbers as arguments. Their values are stored
with each backbone: see `annotate_dask.features.backbones`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict


class Line(NamedTuple):
    """A linear function of one variable."""

    slope: float
    intercept: float

    def __call__(self, values: Any) -> Any:
        return self.slope * values + self.intercept


class Normal(NamedTuple):
    """A normal distribution, given by its mean and standard deviation."""

    mean: float
    deviation: float


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class SimilarityConstants(_Frozen):
    """Thresholds and weights for the similarity of two pictures' embeddings."""

    #: The largest squared distance between near-duplicates, and between two frames of a burst. The
    #: unit is the squared distance of a random pair of the collection's pictures.
    duplicate_distance: float
    burst_distance: float
    #: The largest cosine distance between two pictures of one series, as their embeddings estimate
    #: it. Unlike the two above, it does not depend on how varied the collection is.
    series_distance: float = 0.1
    #: For a search by similarity: the lowest cosine of a relevant hit, and the weight of the cosine
    #: when it is added to a word's log-probability.
    relevant_cosine: float
    search_weight: float
    #: How similar two words' pictures must be to propose a merge: if the names are related, if they
    #: are spelled alike, and if they have nothing in common.
    merge_if_related: float
    merge_if_spelled_alike: float
    merge_on_pictures_alone: float


class TeachingConstants(_Frozen):
    """The parameters of learning one word from answers in review."""

    #: For the regression that finds pictures like the examples: the total weight of all other
    #: pictures relative to that of the examples, and the ridge penalty.
    contrast_weight: float
    contrast_penalty: float
    #: The penalty, in log-odds, for a question whose picture is the same as one already chosen. It
    #: is scaled by the cosine between the two pictures.
    repetition_cost: float


class RegionConstants(_Frozen):
    """The parameters of finding a word's region from patch tokens."""

    #: The softmax temperatures for the cosines between patches, in three kinds of smoothing: of the
    #: similarity to a prototype, of the match with a text, and over neighbouring patches.
    prototype_temperature: float
    match_temperature: float
    neighbour_temperature: float
    #: The deviation, in patches, of the Gaussian window that holds a patch's neighbours.
    neighbourhood: float


class LanguageConstants(_Frozen):
    """The parameters of comparing pictures with texts.

    A *match* is the cosine of a picture's vector and a text's, divided by `unit`.
    """

    #: Roughly the standard deviation of that cosine among the pictures that lack a word.
    unit: float
    #: The weight of the whole picture's match, where that of its best regions has 1.
    picture_weight: float
    #: The sharpness of the soft maximum over a picture's regions.
    region_sharpness: float
    #: The functions that turn a match into log-odds. `by_name` is for a match with the picture and
    #: its regions, and `by_picture` for a match with the whole picture alone.
    by_name: Line
    by_picture: Line
    #: A text's *vagueness* is about 0 for an everyday word and 1 for nonsense. Where this function
    #: of it is positive, it is taken off all the matches of a searched text.
    vagueness_cost: Line
    #: A misspelling is taken for a known word from this vagueness up, or from this cosine with it.
    meaningless: float
    same_meaning_cosine: float
    #: The weight of a picture's language vector beside its other descriptors, in the regression.
    descriptor_weight: float

    #: The gap in match between a word's examples and other pictures: its distribution among
    #: informative and uninformative names, and the deviation of a single example.
    informative_gap: Normal
    uninformative_gap: Normal
    example_deviation: float
    #: The match of a typical picture, which is assumed if no picture is known to lack the word.
    usual_match: float

    #: For a taught word: how much higher, in log-odds, its name scores its examples than other
    #: pictures, at no trust and at full trust.
    trust_gaps: tuple[float, float]
    #: A patch's typical match with its best backdrop.
    usual_backdrop: float
    #: A backdrop with at least this cosine to a word's name is taken to mean the same thing.
    same_thing_cosine: float

    #: The cosine that two names need for a merge if their pictures are similar, and how steeply it
    #: rises as the pictures differ. From `synonym_cosine` up, a merge is proposed even if many
    #: pictures have both words.
    related_cosine: float
    related_slope: float
    synonym_cosine: float
    #: The cosines from which a word counts as a first name, and as a step of a workflow.
    first_name_cosine: float
    workflow_cosine: float


class Constants(_Frozen):
    """All the thresholds and weights that were fitted to the outputs of a store's backbones.

    `regions` is None if no backbone gives patch tokens, and `language` if none has a text encoder.
    """

    similarity: SimilarityConstants
    teaching: TeachingConstants
    regions: RegionConstants | None = None
    language: LanguageConstants | None = None

    @property
    def for_regions(self) -> RegionConstants:
        """The region constants, for code that runs only if a backbone gives patch tokens."""
        assert self.regions
        return self.regions

    @property
    def for_language(self) -> LanguageConstants:
        """The language constants, for code that runs only if a backbone has a text encoder."""
        assert self.language
        return self.language
