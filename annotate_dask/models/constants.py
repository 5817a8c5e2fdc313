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
    mean: float
    deviation: float


class FirstGuess(NamedTuple):
    """Weights that give a new word's log-odds from its name and from similarity to its examples."""

    name: float
    similarity: float
    intercept: float


class Cues(NamedTuple):
    """The evidence that a patch shows a word, or the weight of each kind of evidence."""

    constant: Any
    #: The patch's match with the word's name, and its best match with a backdrop such as "sky".
    match: Any
    backdrop: Any
    #: Its similarity to the word's prototype, as a share of that of the picture's best patch.
    prototype: Any
    #: Its similarity to the picture's best patches for the word.
    affinity: Any
    #: How much it looks like any word rather than like background.
    subject: Any
    #: The logarithm of the word's probability in the whole picture.
    probability: Any
    #: How much the word's regions touch the border in its examples.
    reach: Any
    #: How much of the examples' borders all words explain. Scenes have little background.
    coverage: Any


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class SimilarityConstants(_Frozen):
    """Thresholds and weights for the similarity of two pictures' embeddings."""

    #: The largest squared distances of near-duplicates, and of two frames of a burst. A random pair
    #: of the collection is at 1.
    duplicate_distance: float
    burst_distance: float
    #: In a search for similar pictures: the least cosine of a relevant hit, and how many nats a
    #: whole unit of cosine is worth beside a word's log-probability.
    relevant_cosine: float
    search_weight: float
    #: How similar two words' pictures must be to propose a merge: if the names are related, if they
    #: are spelled alike, and if they have nothing in common.
    merge_if_related: float
    merge_if_spelled_alike: float
    merge_on_pictures_alone: float


class TeachingConstants(_Frozen):
    """The parameters of learning one word from answers in review."""

    #: In the regression that finds pictures like the examples: the weight of all other pictures,
    #: where the examples have 1, and the ridge penalty.
    contrast_weight: float
    contrast_penalty: float
    #: The first guess for a word whose name is uninformative, or cannot be read.
    first_guess: FirstGuess
    #: The ridge penalty of the correction that the answers make to the first guess.
    penalty: float
    #: The unanswered pictures together count as this many answers that agree with the first guess.
    background_weight: float
    #: How many nats of uncertainty a question loses by showing the same as another of its batch.
    repetition_cost: float


class RegionConstants(_Frozen):
    """The parameters of finding a word's region from patch tokens."""

    #: Softmax temperatures for the cosine between two patches, when smoothing the similarity to a
    #: prototype, the match with a text, and among neighbouring patches.
    prototype_temperature: float
    match_temperature: float
    neighbour_temperature: float
    #: The deviation, in patches, of the Gaussian window that holds a patch's neighbours.
    neighbourhood: float
    #: The cues' weights for a word whose name is uninformative, or cannot be read.
    cue_weights: Cues
    #: The least coverage on which those weights were fitted. Under it, background eats into things.
    least_coverage: float
    #: The shrinkage of the tokens' covariance, in units of their mean variance.
    shrinkage: float
    #: The share of a word's negative examples that comes from the rest of its own pictures. The
    #: remainder is the collection's mean patch.
    own_contrast: float
    #: A word is the subject of its pictures if what sets their middle apart from their border is
    #: stronger in them than in others. These gaps in cosine mean "not at all" and "certainly".
    subject_gaps: tuple[float, float]


class LanguageConstants(_Frozen):
    """The parameters of comparing pictures with texts.

    A *match* is the cosine of a picture's vector and a text's, divided by `unit`.
    """

    #: About the deviation of that cosine among the pictures that lack a word.
    unit: float
    #: The weight of the whole picture's match, where that of its best regions has 1.
    picture_weight: float
    #: The sharpness of the soft maximum over a picture's regions.
    region_sharpness: float
    #: A word's log-odds from its match with picture and regions, and with the picture alone.
    by_name: Line
    by_picture: Line
    #: The weight of a picture's language vector beside its other descriptors, in the regression.
    descriptor_weight: float

    #: The gap in match between a word's examples and other pictures: its distribution among
    #: informative and uninformative names, and the deviation of a single example.
    informative_gap: Normal
    uninformative_gap: Normal
    example_deviation: float
    #: The match of a usual picture, for a word that no picture is known to lack.
    usual_match: float
    #: The weight of the match once a word has many examples. With none, it is `by_name.slope`.
    least_match_weight: float
    #: The weight of the examples' model, as a function of 1 / √(1 + examples).
    examples_weight: Line
    #: The log-odds that the examples' model gives a picture that is like none of them.
    no_opinion: float

    #: In review: by how many log-odds a name prefers its examples, at no trust and at full trust.
    trust_gaps: tuple[float, float]
    #: The first guess, and the region cues' weights, for a word whose name is informative.
    first_guess: FirstGuess
    cue_weights: Cues
    #: The match of a patch with a name that it does not show, and with the best backdrop.
    low_match: float
    usual_backdrop: float
    #: A backdrop with this cosine to a word's name means the same thing.
    same_thing_cosine: float

    #: The cosine that two names need for a merge if their pictures are alike, and how steeply it
    #: rises as the pictures differ. Names at `synonym_cosine` may even occur together.
    related_cosine: float
    related_slope: float
    synonym_cosine: float
    #: The cosines from which a word counts as a first name, and as a step of a workflow.
    first_name_cosine: float
    workflow_cosine: float


class Constants(_Frozen):
    """All constants of a store's backbones. Regions need patch tokens, and language needs texts."""

    similarity: SimilarityConstants
    teaching: TeachingConstants
    regions: RegionConstants | None = None
    language: LanguageConstants | None = None

    @property
    def for_regions(self) -> RegionConstants:
        """`regions`, for code that only runs on patch tokens."""
        assert self.regions
        return self.regions

    @property
    def for_language(self) -> LanguageConstants:
        """`language`, for code that only runs where a backbone reads texts."""
        assert self.language
        return self.language
