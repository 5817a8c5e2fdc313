"""Upgrading older models as they are loaded.

A tree is the nested description of a dataclass that `annotate_storage.persistence` stores. This
module gives old trees today's kinds and fields.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from annotate_storage.records import Record

#: The kinds that `first_auto` defines. Only a model that has one needs that module.
_RETIRED_KINDS = ("patch-auto", "voted-ridge")


def todays_tree(record: Record) -> Any:
    """Return the tree of a model or of its neighbour references, for `persistence.load`."""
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
    elif "cooccurrence" in fields:
        node["kind"] = "voted-ridge"
    if node.get("kind") in _RETIRED_KINDS:
        import_module("annotate_dask.migrations.first_auto")
    return node


def _features_of(record: Record) -> str:
    """Find the features of format 1's references, which did not name them as they never changed."""
    card = record.facts.get("card")
    return str(card["features"] if card else record.store.manifest().features)
