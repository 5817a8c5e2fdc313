"""Upgrading older models as they are loaded.

A tree is the nested description of a dataclass that `annotate_storage.persistence` stores. This
module gives old trees today's kinds and fields.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from annotate_storage.records import Record

#: The kinds that `first_auto` defines. Only a model that has one needs that module.
_RETIRED_KINDS = ("patch-auto", "voted-ridge")


def todays_tree(record: Record) -> Any:
    """Return a record's description of its saved dataclass, upgraded for `persistence.load`.

    The record holds a model, or the training data in which a model looks up nearest neighbours.
    """
    return _upgraded(record.facts["tree"], record)


def _upgraded(node: Any, record: Record) -> Any:
    if isinstance(node, list):
        return [_upgraded(item, record) for item in node]
    if not isinstance(node, dict) or "fields" not in node:
        return node
    fields = {name: _upgraded(item, record) for name, item in node["fields"].items()}
    node = node | {"fields": fields}
    # Most classes are stored without a kind, so each is recognised by a field that it alone has.
    if "annotator" in fields:  # A `TrainedModel`. `migrations.similarity` reads its projection.
        fields.pop("projection", None)
    elif "descriptor_names" in fields and not fields.get("features"):  # `References`
        fields["features"] = _features_of(record)
    elif "coverages" in fields:  # A locator that was only a weighted sum of cues.
        import_module("annotate_dask.migrations.weighted_cues")
        return {"fields": {"patches": node | {"kind": "weighted-cues"}}}
    elif "cooccurrence" in fields:
        node["kind"] = "voted-ridge"
    elif node.get("kind") in ("language-auto", "locating-auto"):
        return {"kind": "mixed-auto", "fields": _as_mixture(fields, record)}
    if node.get("kind") in _RETIRED_KINDS:
        import_module("annotate_dask.migrations.first_auto")
    return node


def _as_mixture(fields: dict[str, Any], record: Record) -> dict[str, Any]:
    """Express format 2's `auto` as weights of evidence, which give the same scores.

    It mixed its regression with the names by a fixed rule, or had the regression alone.
    """
    ridge = fields["ridge"] if "ridge" in fields else fields["blend"]
    fusion = fields["fusion"]["fields"] if "fusion" in fields else None
    frequencies = record.read((fusion or ridge["fields"])["frequencies"]["array"])
    trusts = record.read(fusion["trusts"]["array"]) if fusion else np.zeros(len(frequencies))
    scarcity = 1 / np.sqrt(1 + frequencies)
    weights = np.zeros((len(trusts), 8))
    weights[:, 0] = -6.1 * trusts - 6.7 * (1 - trusts)
    weights[:, 1] = trusts * (0.8 - 0.4 * scarcity) + 1 - trusts
    weights[:, 4] = 0.55 + 0.85 * scarcity
    kept = {name: item for name, item in fields.items() if name not in ("fusion", "blend")}
    return kept | {
        "ridge": ridge,
        "patch_models": None,
        "weights": weights,
        "name_trusts": trusts if fusion else None,
    }


def _features_of(record: Record) -> str:
    """Name the feature set with which a record of format 1 was made.

    Nearest-neighbour references did not record it, because a store's features never changed.
    """
    card = record.facts.get("card")
    return str(card["features"] if card else record.store.manifest().features)
