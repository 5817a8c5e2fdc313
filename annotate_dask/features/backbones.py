"""Stored backbones: how the other packages reach a store's networks.

A backbone turns pictures, and perhaps texts, into vectors. Its record in the store holds the
encoders, their preprocessing, and the constants that were fitted to their outputs. So a store
needs no weights once it is made, and answers alike in every release.

This module is quick to import: a runtime is only imported when its encoder is asked for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Protocol

from annotate_dask.cluster.cache import cached_in_process
from annotate_dask.features import registry
from annotate_dask.features.fitted_constants import BackboneConstants
from annotate_dask.features.settings import without_path
from annotate_dask.migrations.backbones import BackboneRecord
from annotate_dask.models.constants import Constants
from annotate_dask.numerics.arrays import Float32s
from annotate_storage import Store, persistence
from annotate_storage.feature_list import FeatureList, kind_of
from annotate_storage.records import Record

if TYPE_CHECKING:
    from annotate_dask.features.base import FeatureSet


class TextEncoder(Protocol):
    """Turns texts into vectors that can be compared with pictures' language vectors."""

    @property
    def nonsense(self) -> Float32s:
        """The mean vector of texts that mean nothing."""

    def vectors(self, texts: Sequence[str]) -> Float32s:
        """Return a vector for each text, as an array of shape (n_texts, width)."""

    def is_a_word(self, typed: str) -> bool:
        """Tell whether `typed` is a common word in some language, and so no typing error."""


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
    def records(self) -> list[Record]:
        """All records of this backbone, which repair checks for damage."""
        return [self.record, self.text_record] if self.kind.text_encoder else [self.record]

    @property
    def constants(self) -> BackboneConstants:
        """The thresholds and weights fitted to this backbone's outputs, as stored with it."""
        return BackboneConstants.model_validate(self.record.facts["constants"])

    def picture_encoder(self) -> FeatureSet:
        """Load the encoder for pictures. A process keeps it between tasks."""
        return _load_picture_encoder(self)

    def text_encoder(self, *, keep: bool = True) -> TextEncoder:
        """Load the encoder for texts. It is large, so pass `keep=False` for a single use."""
        return (_kept_text_encoder if keep else _load_text_encoder)(self)

    def unfitted_notice(self) -> str | None:
        """Return a warning if the stored thresholds and weights were fitted to another network."""
        fields = self.record.facts["tree"]["fields"]
        if "revision" not in fields or fields["revision"] in self.constants.fitted_to:
            return None
        return (
            f"No constants have been fitted to the network {without_path(fields['model'])}, so it "
            f"uses those of the default network. {self.kind.if_unfitted}"
        )

    def save(self, encoder: FeatureSet, n_pictures: int) -> None:
        """Write this backbone's records. `n_pictures` is the collection's size at this time."""
        encoder.write_text_encoder(self.text_record)
        constants = encoder.constants.model_dump(mode="json", exclude_none=True)
        persistence.save(self.record, encoder, constants=constants, collection=n_pictures)

    def export_to(self, store: Store) -> None:
        """Copy this backbone's picture encoder and constants into another store, for tagging.

        The text encoder and the local path of the weights are left out.
        """
        encoder: Any = self.picture_encoder()
        if hasattr(encoder, "model"):
            encoder = replace(encoder, model=without_path(encoder.model))
        copy = Backbone(store, self.name)
        persistence.save(copy.record, encoder, constants=self.record.facts["constants"])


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
    def with_text_encoder(self) -> Backbone:
        """The one backbone that has a text encoder. Check `has_language` first."""
        (backbone,) = (backbone for backbone in self if backbone.kind.text_encoder)
        return backbone

    def text_encoder(self, *, keep: bool = True) -> TextEncoder:
        """Load the one text encoder among the backbones. Check `has_language` first."""
        return self.with_text_encoder.text_encoder(keep=keep)


@cached_in_process
def _load_picture_encoder(backbone: Backbone) -> FeatureSet:
    return persistence.load(backbone.record, registry.feature_set(kind_of(backbone.name)))


def _load_text_encoder(backbone: Backbone) -> TextEncoder:
    return registry.text_encoder(kind_of(backbone.name))(backbone.text_record)


_kept_text_encoder = lru_cache(1)(_load_text_encoder)


@lru_cache(16)
def _load_constants(backbones: Backbones) -> Constants:
    groups: dict[str, Any] = {}
    for backbone in backbones:
        groups |= backbone.constants.model_dump(exclude={"fitted_to"}, exclude_none=True)
    return Constants.model_validate(groups)
