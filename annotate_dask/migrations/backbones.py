"""The stored backbones of formats 1 and 2, which lack the constants tuned for each network.

The releases that wrote them had the numbers below in their code, and applied them to any network.
They must never change, so that such a store answers as it always did.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from annotate_dask.numerics.arrays import Float32s
from annotate_storage.records import Record
from annotate_storage.schema import Manifest

_FOR_EMBEDDINGS = {
    "similarity": {
        "duplicate_distance": 0.08,
        "burst_distance": 0.25,
        "series_distance": 0.1,  # Those releases did not have this one.
        "relevant_cosine": 0.3,
        "search_weight": 3.0,
        "merge_if_related": 0.95,
        "merge_if_spelled_alike": 0.6,
        "merge_on_pictures_alone": 0.985,
    },
    "teaching": {
        "contrast_weight": 5.0,
        "contrast_penalty": 1 / 6,
        "repetition_cost": 1.0,
    },
}
_FOR_PATCHES = {
    "fitted_to": [
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "841979360ebc5a2880fca1c78ec69e7b8449f559",
    ],
    **_FOR_EMBEDDINGS,
    "regions": {
        "prototype_temperature": 0.08,
        "match_temperature": 0.104,
        "neighbour_temperature": 0.2,
        "neighbourhood": 2.5,
    },
}
_FOR_LANGUAGE = {
    "fitted_to": [
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "afd586161bf8915604d8f018f69365c0d72ade36",
    ],
    "language": {
        "unit": 0.025,
        "picture_weight": 0.7,
        "region_sharpness": 100,
        "by_name": [1.4, -6.1],
        "by_picture": [2.1, -3.45],
        "descriptor_weight": 3.0,
        "informative_gap": [4.4, 1.8],
        "uninformative_gap": [0.0, 0.7],
        "example_deviation": 1.2,
        "usual_match": 1.0,
        "trust_gaps": [1.25, 3.25],
        "usual_backdrop": 2.0,
        "same_thing_cosine": 0.5,
        "related_cosine": 0.5,
        "related_slope": 3.0,
        "synonym_cosine": 0.82,
        "first_name_cosine": 0.42,
        "workflow_cosine": 0.45,
        # Those releases did not have these three.
        "vagueness_cost": [4.0, -1.6],
        "meaningless": 0.5,
        "same_meaning_cosine": 0.55,
    },
}


def remembered_settings(manifest: Manifest) -> dict[str, Any]:
    """Return a store's settings. One that predates `describing` has the thorough encoders."""
    return ({"describing": "thorough"} if manifest.features else {}) | manifest.settings


def stored_or_encoded(record: Record, name: str, encode: Callable[[], Float32s]) -> Float32s:
    """Read a vector from a text encoder's record, or `encode` it if the record is too old."""
    return record.read(name) if name in record.facts["arrays"] else encode()


class BackboneRecord(Record):
    """A backbone's record, which supplies the constants and fields that older releases left out."""

    @cached_property
    def facts(self) -> dict[str, Any]:
        facts = dict(Record(self.store, self.path).facts)
        if "constants" in facts:
            return facts
        fields = facts["tree"]["fields"]
        if "n_patches" in fields:
            # Format 1 did not round the patch tokens to a step.
            fields.setdefault("patch_step", None)
            return facts | {"constants": _FOR_PATCHES}
        return facts | {"constants": _FOR_LANGUAGE if "side" in fields else _FOR_EMBEDDINGS}
