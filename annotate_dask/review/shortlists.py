"""Rank the words that exclude each other for one picture, for a person to pick from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from annotate_dask.numerics.arrays import Float64s
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion


class Candidate(NamedTuple):
    """A word on a shortlist. `present` is what people's labels say of it, if anything."""

    keyword: str
    score: float
    has_region: bool
    present: bool | None


def shortlists(
    collection: Collection,
    model: ModelVersion | None,
    probabilities: Float64s,
    said: Mapping[str, bool],
    limit: int = 5,
) -> list[list[Candidate]]:
    """Return the best `limit` words of each group, after any that people gave the picture.

    `probabilities` has one for each of the model's words, and `said` the picture's labels by the
    words' ids. A word that people have refused is left out, so that the next moves up.
    """
    words, lists = collection.words_of(model), []
    n_with_regions = len(model.card.words) if model and model.has_regions else 0
    for ranking in collection.groups_of(model).rankings(probabilities):
        given = [n for n in ranking if said.get(words.ids[n])]
        numbers = [*given, *(n for n in ranking if words.ids[n] not in said)]
        of_others = False if given else None
        lists.append(
            [
                Candidate(
                    words.names[n],
                    float(probabilities[n]),
                    n < n_with_regions,
                    n in given or of_others,
                )
                for n in numbers[: max(limit, len(given))]
            ]
        )
    return lists
