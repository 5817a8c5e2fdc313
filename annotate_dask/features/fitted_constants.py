"""The constants that were fitted to the default networks, DINOv2-small and SigLIP 2 base.

A new backbone's record gets a copy, and everything else reads that copy. So a change here does not
alter the answers of an existing store. `annotate_dask.models.constants` explains each number.

The lines that turn a text match into log-odds are the means of logistic regressions on two fully
labelled collections, fitted by `benchmarks/language_tables.py constants`.
`benchmarks/review_curves.py --tune` tries values for the teaching constants, and
`benchmarks/free_text.py tuning` for the cost of vagueness. The rest were chosen on held-out
training images.
"""

from __future__ import annotations

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from annotate_dask.models.constants import (
    LanguageConstants,
    Line,
    Normal,
    RegionConstants,
    SimilarityConstants,
    TeachingConstants,
)


class BackboneConstants(BaseModel):
    """The thresholds and weights that were fitted to one backbone's outputs, grouped by use.

    `fitted_to` lists the revisions of the network on which they were fitted: the commit on the
    Hugging Face hub, and the hash that the same files have in a folder. If they were not fitted,
    `measured_on` is the number of pictures from which `measured_constants` has derived them.
    """

    model_config = ConfigDict(frozen=True)

    fitted_to: tuple[str, ...] = ()
    measured_on: int | None = None
    similarity: SimilarityConstants | None = None
    teaching: TeachingConstants | None = None
    regions: RegionConstants | None = None
    language: LanguageConstants | None = None


class PatchScales(NamedTuple):
    """The scales of a vision network's cosines, as `measured_constants` finds them."""

    #: The cosine distance between a picture and a slightly cropped view of it.
    crop_distance: float
    #: The standard deviation of the cosines between one picture's centred patches.
    patch_spread: float


class LanguageScales(NamedTuple):
    """The scales of an image-and-text network's cosines, as `measured_constants` finds them."""

    #: The cosine distance between a picture and a slightly cropped view of it.
    crop_distance: float
    #: The standard deviations of everyday words' cosines: with pictures, with their regions, and
    #: with both as they are joined into a match. `usual_match` is the mean of the last.
    picture_spread: float
    region_spread: float
    match_spread: float
    usual_match: float
    #: A high cosine between two unrelated words, and a typical one between synonyms.
    unrelated_cosine: float
    synonym_cosine: float


#: The default networks' scales on everyday photos, from `benchmarks/other_networks.py scales`.
DINOV2_SMALL_SCALES = PatchScales(0.036, 0.23)
SIGLIP2_BASE_SCALES = LanguageScales(0.052, 0.0197, 0.0178, 0.0326, 0.0375, 0.113, 0.78)

DINOV2_SMALL = BackboneConstants(
    fitted_to=(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "841979360ebc5a2880fca1c78ec69e7b8449f559",
    ),
    similarity=SimilarityConstants(
        duplicate_distance=0.08,
        burst_distance=0.25,
        relevant_cosine=0.3,
        search_weight=3.0,
        merge_if_related=0.95,
        merge_if_spelled_alike=0.6,
        merge_on_pictures_alone=0.985,
    ),
    teaching=TeachingConstants(
        contrast_weight=5.0,
        contrast_penalty=1 / 6,
        repetition_cost=1.0,
    ),
    regions=RegionConstants(
        prototype_temperature=0.08,
        match_temperature=0.104,
        neighbour_temperature=0.2,
        neighbourhood=2.5,
    ),
)

SIGLIP2_BASE = BackboneConstants(
    fitted_to=(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "afd586161bf8915604d8f018f69365c0d72ade36",
    ),
    language=LanguageConstants(
        unit=0.025,
        picture_weight=0.7,
        region_sharpness=100,
        by_name=Line(1.4, -6.1),
        by_picture=Line(2.1, -3.45),
        vagueness_cost=Line(4.0, -1.6),
        meaningless=0.5,
        same_meaning_cosine=0.55,
        # SigLIP's vector then counts about twice as much as DINOv2's three, whose spread is larger.
        descriptor_weight=3.0,
        informative_gap=Normal(4.4, 1.8),
        uninformative_gap=Normal(0.0, 0.7),
        example_deviation=1.2,
        usual_match=1.0,
        trust_gaps=(1.25, 3.25),
        usual_backdrop=2.0,
        same_thing_cosine=0.5,
        related_cosine=0.5,
        related_slope=3.0,
        synonym_cosine=0.82,
        first_name_cosine=0.42,
        workflow_cosine=0.45,
    ),
)

#: The constants of the hand-made descriptors. They can share DINOv2's constants for embeddings,
#: because embeddings are centred and scaled for each collection.
CLASSIC = BackboneConstants(similarity=DINOV2_SMALL.similarity, teaching=DINOV2_SMALL.teaching)
