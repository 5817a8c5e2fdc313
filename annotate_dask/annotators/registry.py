"""The names that `--model` takes, and how to train each. Checking a name imports no model."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from annotate_dask.features.registry import given_by
from annotate_storage.feature_list import FeatureList

if TYPE_CHECKING:
    from annotate_dask.annotators.base import Annotator, Fitted
    from annotate_dask.annotators.training import Training


class Recipe(NamedTuple):
    """How to train one named model.

    Attributes
    ----------
    function, argument : the training function within `annotate_dask.annotators`, and its argument.
    regions : whether the model can say where a word is.
    needs : the kinds of descriptor that it reads.
    otherwise : the recipe to use where the store's features lack one of those.
    of_papers : whether it is one of the papers' models, which take every keyword list as complete
        and ignore single answers from review.
    settings : the settings that its training reads, besides those in `READ_BY_EVERY_MODEL`. Only
        a change to one of these makes a stored version out of date.
    """

    function: str
    argument: str | None = None
    regions: bool = False
    needs: frozenset[str] = frozenset({"image", "segment"})
    otherwise: Recipe | None = None
    of_papers: bool = True
    settings: frozenset[str] = frozenset()


READ_BY_EVERY_MODEL = frozenset({"seed", "vocabulary"})
_TRANSLATION = frozenset({"blobs", "rstm_lambda", "em_iterations"})
_TAGPROP = frozenset({"image_neighbours", "local_scaling"})
# These models learn from labels for segments, which any of three methods may make.
_TOKEN = frozenset({"segment_labels", "tokens", "segment_neighbours"})
_SEGPROP = _TOKEN | {"local_scaling"}
_GLOBAL_SEGPROP = _SEGPROP | {"largest_segments", "neighbours_per_segment"}

MODELS = {
    "auto": Recipe(
        "auto:fit_auto",
        regions=True,
        needs=frozenset({"image", "patches", "language"}),
        otherwise=Recipe(
            "auto:fit_auto",
            needs=frozenset({"image", "patches"}),
            otherwise=Recipe(
                "auto_on_segments:fit_with_segments", of_papers=False, settings=_TAGPROP | _SEGPROP
            ),
            of_papers=False,
        ),
        of_papers=False,
    ),
    "translation": Recipe(
        "papers.blobs:fit_translation", "forward", regions=True, settings=_TRANSLATION
    ),
    "translation-backward": Recipe(
        "papers.blobs:fit_translation", "backward", regions=True, settings=_TRANSLATION
    ),
    "rstm": Recipe(
        "papers.blobs:fit_translation", "symmetric", regions=True, settings=_TRANSLATION
    ),
    "relevance": Recipe("papers.blobs:fit_relevance", settings=frozenset({"blobs"})),
    "tagprop": Recipe("papers.propagation:fit_tagprop", settings=_TAGPROP),
    "token": Recipe("papers.tokens:fit_token_model", regions=True, settings=_TOKEN),
    "segprop": Recipe("papers.propagation:fit_segprop", regions=True, settings=_SEGPROP),
    "global-segprop": Recipe("papers.propagation:fit_global_segprop", settings=_GLOBAL_SEGPROP),
    "tagprop-token": Recipe(
        "papers.products:fit_product", "token", regions=True, settings=_TAGPROP | _TOKEN
    ),
    "tagprop-segprop": Recipe(
        "papers.products:fit_product", "segprop", regions=True, settings=_TAGPROP | _SEGPROP
    ),
    "tagprop-times-global-segprop": Recipe(
        "papers.products:fit_product", "global-segprop", settings=_TAGPROP | _GLOBAL_SEGPROP
    ),
    "tagprop-global-segprop": Recipe(
        "papers.propagation:fit_joint_neighbourhood", settings=_TAGPROP | _GLOBAL_SEGPROP
    ),
}


def recipe_for(name: str, features: FeatureList) -> Recipe:
    """Return how to train the model `name` with the backbones that `features` lists.

    If the model's first `Recipe` needs a kind of descriptor that they do not give, its fallback
    `otherwise` is tried, and so on.
    """
    recipe = MODELS[name]
    while recipe.otherwise and not recipe.needs <= given_by(features):
        recipe = recipe.otherwise
    return recipe


def fit_model(training: Training, name: str) -> Fitted[Annotator]:
    """Train the model `name`, or return the result that `training` has cached for it."""
    recipe = recipe_for(name, training.batch.features)
    arguments = () if recipe.argument is None else (recipe.argument,)
    return training.once(resolve_name(f"annotate_dask.annotators.{recipe.function}"), *arguments)


def import_models() -> None:
    """Import all models' modules, so that `persistence` knows every class that it may load."""
    recipes = list(MODELS.values())
    for recipe in recipes:
        resolve_name(f"annotate_dask.annotators.{recipe.function}")
        recipes += [recipe.otherwise] if recipe.otherwise else []
