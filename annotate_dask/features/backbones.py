"""Stored backbones: how the other packages reach a store's networks.

A backbone turns pictures, and perhaps texts, into vectors. Its record in the store holds the
encoders, their preprocessing, and the constants that were fitted to their outputs. So a store
needs no weights once it is made, and answers alike in every release.

This module is quick to import: a runtime is only imported when its encoder is asked for.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel

from annotate_dask.cluster.cache import cached_in_process
from annotate_dask.errors import InputError
from annotate_dask.features import registry
from annotate_dask.features.fitted_constants import BackboneConstants
from annotate_dask.features.settings import without_path
from annotate_dask.migrations.backbones import BackboneRecord
from annotate_dask.models.constants import Constants
from annotate_storage import Store, persistence
from annotate_storage.feature_list import FeatureList, kind_of
from annotate_storage.records import Record

if TYPE_CHECKING:
    from annotate_dask.features.base import FeatureSet
    from annotate_dask.features.network import Network, NetworkFeatures
    from annotate_dask.features.text_encoder import TextEncoder
    from annotate_dask.numerics.sharded import Sharded

#: The file in which a network's folder may bring constants that were fitted to it.
CONSTANTS_FILE = "constants.json"

# The threads that describe a few pictures side by side must not each load a network.
_loading = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    """What turns pictures into descriptors: a pretrained network, or a set of learned codebooks.

    It is stored in the record called `name`.
    """

    store: Store
    name: str

    @property
    def kind(self) -> registry.Kind:
        """The registry's entry for this kind of backbone."""
        return registry.KINDS[kind_of(self.name)]

    @cached_property
    def record(self) -> Record:
        """The record that holds the picture encoder and the constants."""
        return BackboneRecord(self.store, f"{registry.FOLDER}/{self.name}")

    @property
    def text_record(self) -> Record:
        """The text encoder's record, kept apart so that encoding pictures never loads it."""
        return Record(self.store, f"{self.record.path}/text")

    @property
    def weights_record(self) -> Record:
        """The record with the weights of a network that `needs_pytorch`."""
        return Record(self.store, f"{self.record.path}/weights")

    @property
    def records(self) -> list[Record]:
        """All records of this backbone, which repair checks for damage."""
        texts = [self.text_record] if self.kind.text_encoder else []
        return [self.record, *texts, *[self.weights_record] * self.needs_pytorch]

    @property
    def model(self) -> str | None:
        """The network's name on the hub or that of its folder, or None for codebooks."""
        name = self.record.facts["tree"]["fields"].get("model")
        return name and without_path(name)

    @property
    def needs_pytorch(self) -> bool:
        """Whether this is a network for which the store has no ONNX graph."""
        fields = self.record.facts["tree"]["fields"]
        return "revision" in fields and "graph" not in fields

    @property
    def constants(self) -> BackboneConstants:
        """The thresholds and weights fitted to this backbone's outputs, as stored with it."""
        return BackboneConstants.model_validate(self.record.facts["constants"])

    def picture_encoder(self) -> FeatureSet:
        """Load the encoder for pictures. A process keeps it between tasks."""
        return _load_picture_encoder(self)

    def network(self, device: str | None = None) -> Network:
        """Load the network in PyTorch on a `device` such as "cuda:0". A process keeps it.

        Without a device it runs on the processor, in ONNX Runtime if it can.
        """
        with _loading:
            return _load_network(self, device)

    def text_encoder(self, *, keep: bool = True) -> TextEncoder:
        """Load the encoder for texts. It is large, so pass `keep=False` for a single use."""
        return (_kept_text_encoder if keep else _load_text_encoder)(self)

    def unfitted_notice(self) -> str | None:
        """Return a warning if the stored thresholds and weights were not fitted to this network."""
        revision, constants = self.record.facts["tree"]["fields"].get("revision"), self.constants
        if revision is None or revision in constants.fitted_to:
            return None
        remedy = (
            "they were estimated from this collection"
            if constants.measured_on
            else "this store has those of the default network. A new store would estimate its own"
        )
        return (
            f"No constants have been fitted to the network {self.model}, so {remedy}. "
            f"{self.kind.if_unfitted}"
        )

    def save(self, encoder: FeatureSet, sample: Sharded[list[str]], n_pictures: int) -> None:
        """Write this backbone's records. `n_pictures` is the collection's size at this time.

        A network without fitted constants is measured on some of the images in `sample`.
        """
        constants = encoder.constants
        encoder.write_text_encoder(self.text_record)
        if not self.kind.has_codebooks:
            network = cast("NetworkFeatures", encoder)
            network.write_weights(self.weights_record)
            if network.revision not in constants.fitted_to:
                constants = _brought_along(network) or self._measure(network, sample)
        stored = constants.model_dump(mode="json", exclude_none=True)
        persistence.save(self.record, encoder, constants=stored, collection=n_pictures)

    def export_to(self, store: Store) -> None:
        """Copy this backbone's picture encoder and constants into another store, for tagging.

        The text encoder and the local path of the weights are left out.
        """
        encoder: Any = self.picture_encoder()
        if hasattr(encoder, "model"):
            encoder = replace(encoder, model=without_path(encoder.model))
        copy = Backbone(store, self.name)
        if self.needs_pytorch:
            from annotate_dask.features.pytorch.checkpoint import Checkpoint

            Checkpoint.stored(self.weights_record).write(copy.weights_record)
        persistence.save(copy.record, encoder, constants=self.record.facts["constants"])

    def _measure(self, encoder: NetworkFeatures, sample: Sharded[list[str]]) -> BackboneConstants:
        from annotate_dask.features.measured_constants import measure_constants

        texts = _open_text_encoder(self, not encoder.has_graph) if self.kind.text_encoder else None
        return measure_constants(encoder, _open_network(self, encoder, None), texts, sample)


@dataclass(frozen=True)
class Backbones:
    """The backbones that together describe a store's pictures."""

    store: Store
    features: FeatureList

    def __iter__(self) -> Iterator[Backbone]:
        return (Backbone(self.store, name) for name in self.features.names)

    @property
    def constants(self) -> Constants:
        """The thresholds and weights fitted to these backbones' outputs, merged into one."""
        return _load_constants(self)

    @property
    def has_language(self) -> bool:
        """Whether one of the backbones can compare pictures with texts."""
        return registry.has_language(self.features)

    @property
    def can_read_texts(self) -> bool:
        """Whether there is a text encoder, and this machine has the runtime that it needs."""
        from annotate_dask.features.pytorch.checkpoint import has_pytorch

        return self.has_language and (not self.with_text_encoder.needs_pytorch or has_pytorch())

    @property
    def with_text_encoder(self) -> Backbone:
        """The one backbone that has a text encoder. Check `has_language` first."""
        (backbone,) = (backbone for backbone in self if backbone.kind.text_encoder)
        return backbone

    def text_encoder(self, *, keep: bool = True) -> TextEncoder:
        """Load the one text encoder among the backbones. Check `has_language` first."""
        return self.with_text_encoder.text_encoder(keep=keep)


@cached_in_process
def _load_picture_encoder(backbone: Backbone) -> FeatureSet:
    kind = registry.feature_set(kind_of(backbone.name), for_any_network=backbone.needs_pytorch)
    return persistence.load(backbone.record, kind)


@cached_in_process
def _load_network(backbone: Backbone, device: str | None) -> Network:
    return _open_network(backbone, cast("NetworkFeatures", backbone.picture_encoder()), device)


def _open_network(backbone: Backbone, encoder: NetworkFeatures, device: str | None) -> Network:
    if encoder.has_graph and not device:
        return encoder.run_graph
    from annotate_dask.features.pytorch.checkpoint import require_pytorch

    require_pytorch(encoder.model, "describe new pictures")
    from annotate_dask.features.pytorch.runner import Runner

    device = device or "cpu"
    may_use_half = device != "cpu" and encoder.precision != "float32"
    return Runner(encoder.tower(backbone.weights_record), device, may_use_half=may_use_half)


def _load_text_encoder(backbone: Backbone) -> TextEncoder:
    return _open_text_encoder(backbone, backbone.needs_pytorch)


def _open_text_encoder(backbone: Backbone, in_pytorch: bool) -> TextEncoder:
    record = backbone.text_record
    if not in_pytorch:
        return registry.text_encoder(kind_of(backbone.name))(record)
    from annotate_dask.features.pytorch.checkpoint import Checkpoint, require_pytorch

    checkpoint = Checkpoint.stored(backbone.weights_record)
    require_pytorch(checkpoint.model, "read other words than those that the store has learned")
    from annotate_dask.features.pytorch.text_encoder import AnyTextEncoder

    return AnyTextEncoder(record, checkpoint, record.facts["tokenizer"])


def _brought_along(encoder: NetworkFeatures) -> BackboneConstants | None:
    """Read the constants that a network's folder holds, if it has any."""
    from annotate_dask.features.weights import as_folder

    folder = as_folder(encoder.model)
    if not folder or not (path := folder / CONSTANTS_FILE).exists():
        return None
    try:
        given = BackboneConstants.model_validate_json(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: {' '.join(str(error).splitlines()[:3])}") from None
    groups = [name for name, own in encoder.constants if isinstance(own, BaseModel)]
    for name in groups:
        if getattr(given, name) is None:
            raise InputError(f"{path}: lacks the group {name!r}")
    own = {name: getattr(given, name) for name in groups}
    return BackboneConstants(fitted_to=(encoder.revision,), **own)


_kept_text_encoder = lru_cache(1)(_load_text_encoder)


@lru_cache(16)
def _load_constants(backbones: Backbones) -> Constants:
    groups: dict[str, Any] = {}
    for backbone in backbones:
        groups |= backbone.constants.model_dump(
            exclude={"fitted_to", "measured_on"}, exclude_none=True
        )
    return Constants.model_validate(groups)
