"""The kinds of backbone, and the names that `--features` takes.

This is only data, so checking a name imports no network. To add a kind of backbone, write a
`FeatureSet` for it, declare its settings in `features.settings`, and list it here.
"""

from __future__ import annotations

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from annotate_storage.feature_list import FeatureList

if TYPE_CHECKING:
    from annotate_dask.features.backbones import TextEncoder
    from annotate_dask.features.base import FeatureSet
    from annotate_dask.features.settings import FeatureSettings
    from annotate_storage.records import Record


class Kind(NamedTuple):
    """The registry's entry for one kind of backbone.

    Attributes
    ----------
    picture_encoder, text_encoder : its classes, as paths within `annotate_dask.features`.
    gives : the kinds of descriptor that models can read from it.
    settings : the settings that shape its descriptors.
    has_codebooks : whether it is learned from the collection, in place of downloaded weights.
    if_unfitted : what the user may notice if its constants were fitted to other weights.
    """

    picture_encoder: str
    gives: frozenset[str]
    settings: tuple[str, ...]
    text_encoder: str | None = None
    has_codebooks: bool = False
    if_unfitted: str = ""


#: The store's folder for backbone records.
FOLDER = "features"
KINDS = {
    "dinov2": Kind(
        "dinov2.picture_encoder:Dinov2Features",
        frozenset({"image", "segment", "patches"}),
        ("dinov2_model", "dinov2_precision", "dinov2_patches"),
        if_unfitted="Regions, near-duplicates and words taught in review may be less accurate.",
    ),
    "siglip2": Kind(
        "siglip2.picture_encoder:Siglip2Features",
        frozenset({"language"}),
        ("siglip2_model", "siglip2_precision"),
        text_encoder="siglip2.text_encoder:TextEncoder",
        if_unfitted="Scores for free text and for words with few examples may be far off: give "
        "each word some examples.",
    ),
    "classic": Kind(
        "classic.picture_encoder:ClassicFeatures",
        frozenset({"image", "segment"}),
        ("sift_words", "hue_words"),
        has_codebooks=True,
    ),
}
#: The names that `--features` takes.
FEATURES = ("dinov2+siglip2", "dinov2", "classic")
#: The features of a new store, and those that it gets if the language weights are out of reach.
DEFAULT_FEATURES, WITHOUT_LANGUAGE = FEATURES[:2]
#: The notice for a store that fell back to `WITHOUT_LANGUAGE`.
NO_LANGUAGE = (
    "This store knows no language yet, so it suggests less well and cannot search for free text: "
    "{reason}. Each run tries to add language. To do without it, run once with "
    f"`--features {WITHOUT_LANGUAGE}`."
)


def given_by(features: FeatureList) -> set[str]:
    """Return the kinds of descriptor, such as "language", that the listed backbones give."""
    return {given for kind in features.by_kind for given in KINDS[kind].gives}


def has_language(features: FeatureList) -> bool:
    """Tell whether one of the listed backbones can compare pictures with texts."""
    return "language" in given_by(features)


def has_codebooks(features: FeatureList) -> bool:
    """Tell whether one of the listed backbones is learned from the collection's pictures."""
    return any(KINDS[kind].has_codebooks for kind in features.by_kind)


def check_settings(kind: str, settings: FeatureSettings, *, hurried: bool = False) -> None:
    """Fetch the weights of this kind of backbone, if it has any, or raise why that fails."""
    if not KINDS[kind].has_codebooks:
        feature_set(kind).check(settings, hurried=hurried)


def feature_set(kind: str) -> type[FeatureSet]:
    """Import the class that encodes pictures for this kind of backbone."""
    return resolve_name(f"annotate_dask.features.{KINDS[kind].picture_encoder}")


def text_encoder(kind: str) -> Callable[[Record], TextEncoder]:
    """Import the class that encodes texts for this kind of backbone."""
    return resolve_name(f"annotate_dask.features.{KINDS[kind].text_encoder}")
