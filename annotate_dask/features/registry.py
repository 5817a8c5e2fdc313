"""Every feature set by name. Checking a name imports none of them."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from annotate_dask.features.base import FeatureSet
    from annotate_dask.settings import Settings


class Kind(NamedTuple):
    """A class of `annotate_dask.features`, what it gives models, and the settings that shape it."""

    path: str
    gives: frozenset[str]
    settings: tuple[str, ...]
    has_codebooks: bool = False


FOLDER = "features"
KINDS = {
    "dinov2": Kind(
        "dinov2.description:Dinov2Features",
        frozenset({"image", "segment", "patches"}),
        ("dinov2_model", "dinov2_precision", "dinov2_patches"),
    ),
    "siglip2": Kind(
        "siglip2.description:Siglip2Features",
        frozenset({"language"}),
        ("siglip2_model", "siglip2_precision"),
    ),
    "classic": Kind(
        "classic.description:ClassicFeatures",
        frozenset({"image", "segment"}),
        ("sift_words", "hue_words"),
        has_codebooks=True,
    ),
}
#: What `--features` takes.
FEATURES = ("dinov2+siglip2", "dinov2", "classic")
#: For a new store, and for one that cannot get the weights for that.
DEFAULT_FEATURES, WITHOUT_LANGUAGE = FEATURES[:2]


def kinds_in(features: str) -> dict[str, str]:
    """The parts of a name such as ``classic``, or of its records' names, by their kinds."""
    return {part.partition("-")[0]: part for part in features.split("+") if part}


def given_by(features: str) -> set[str]:
    return {given for kind in kinds_in(features) for given in KINDS[kind].gives}


def language_part(features: str) -> str | None:
    parts = kinds_in(features).items()
    return next((name for kind, name in parts if "language" in KINDS[kind].gives), None)


def has_codebooks(features: str) -> bool:
    return any(KINDS[kind].has_codebooks for kind in kinds_in(features))


def check_settings(kind: str, settings: Settings, *, hurried: bool = False) -> None:
    """Only what needs no codebooks has weights that may be out of reach."""
    if not KINDS[kind].has_codebooks:
        feature_set(kind).check(settings, hurried=hurried)


def feature_set(kind: str) -> type[FeatureSet]:
    return resolve_name(f"annotate_dask.features.{KINDS[kind].path}")
