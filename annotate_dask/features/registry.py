"""The kinds of backbone, and the names that `--features` takes.

This is only data, so checking a name imports no network. A store has at most one network of each
kind. The kinds are named after their default networks, but any other can take the place of either.
"""

from __future__ import annotations

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from annotate_storage.feature_list import FeatureList

if TYPE_CHECKING:
    from annotate_dask.features.base import FeatureSet
    from annotate_dask.features.settings import FeatureSettings
    from annotate_dask.features.text_encoder import TextEncoder
    from annotate_storage.records import Record


class Kind(NamedTuple):
    """The registry's entry for one kind of backbone.

    Attributes
    ----------
    picture_encoder, text_encoder : its classes, as paths within `annotate_dask.features`.
    any_picture_encoder : the class for all networks that `picture_encoder` is not made for.
    gives : the kinds of descriptor that models can read from it.
    settings : the settings that shape its descriptors.
    has_codebooks : whether it is learned from the collection, in place of downloaded weights.
    if_unfitted : what the user may notice if no constants were fitted to its weights.
    """

    picture_encoder: str
    gives: frozenset[str]
    settings: tuple[str, ...]
    text_encoder: str | None = None
    any_picture_encoder: str | None = None
    has_codebooks: bool = False
    if_unfitted: str = ""


#: The store's folder for backbone records.
FOLDER = "features"
KINDS = {
    "dinov2": Kind(
        "dinov2.picture_encoder:Dinov2Features",
        frozenset({"image", "segment", "patches"}),
        ("dinov2_model", "dinov2_precision", "dinov2_patches"),
        any_picture_encoder="pytorch.encoders:AnyVisionFeatures",
        if_unfitted="Regions, near-duplicates and words taught in review may be less accurate.",
    ),
    "siglip2": Kind(
        "siglip2.picture_encoder:Siglip2Features",
        frozenset({"language"}),
        ("siglip2_model", "siglip2_precision"),
        text_encoder="siglip2.text_encoder:Siglip2TextEncoder",
        any_picture_encoder="pytorch.encoders:AnyLanguageFeatures",
        if_unfitted="Scores for free text and for words with few examples may be off: give each "
        "word some examples.",
    ),
    "classic": Kind(
        "classic.picture_encoder:ClassicFeatures",
        frozenset({"image", "segment"}),
        ("sift_words", "hue_words"),
        has_codebooks=True,
    ),
}
#: The kinds of network: the one that describes pictures, and the one that also reads text.
NETWORK_KINDS = ("dinov2", "siglip2")
#: The names that `--features` takes, besides those of networks.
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
        feature_set_for(kind, settings, hurried=hurried).check(settings, hurried=hurried)


def feature_set(kind: str, *, for_any_network: bool = False) -> type[FeatureSet]:
    """Import the class that encodes pictures for this kind of backbone."""
    path = KINDS[kind].any_picture_encoder if for_any_network else KINDS[kind].picture_encoder
    return resolve_name(f"annotate_dask.features.{path}")


def feature_set_for(
    kind: str, settings: FeatureSettings, *, hurried: bool = False
) -> type[FeatureSet]:
    """Import the class that can run the network of this kind that the settings name."""
    is_usual = feature_set(kind).can_run(settings, hurried=hurried)
    return feature_set(kind, for_any_network=not is_usual)


def text_encoder(kind: str) -> Callable[[Record], TextEncoder]:
    """Import the class that encodes texts for this kind of backbone."""
    return resolve_name(f"annotate_dask.features.{KINDS[kind].text_encoder}")
