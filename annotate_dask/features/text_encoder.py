"""The base class of text encoders, and the texts by which their vectors are centred."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from annotate_dask.migrations.backbones import stored_or_encoded
from annotate_dask.numerics.arrays import Float32s
from annotate_storage.records import Record

#: Everyday words. Their mean vector is what all names have in common, and is subtracted from texts.
USUAL_TEXTS = (
    *("animal", "beach", "bottle", "bridge", "child", "city", "cloud", "door", "floor", "flower"),
    *("food", "forest", "furniture", "hand", "house", "light", "machine", "man", "paper", "plant"),
    *("rock", "room", "shoe", "snow", "sport", "street", "tool", "toy", "vehicle", "wall"),
    *("water", "woman"),
)
#: Texts that mean nothing. The network puts all such texts close together, near every picture.
NONSENSE_TEXTS = (
    *("kqzvw", "mxplrt", "ujdhoeb", "hfgjdk", "wpeoriu", "vbncmx", "trobafex", "glimuno"),
    *("snudrap", "fezokil", "r7kq2", "b4xt9m", "oqmzu lirv", "dravo plinsk", "tyghb", "nuvqe xo"),
)


class TextEncoder(ABC):
    """Turns texts into vectors that can be compared with pictures' language vectors."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @abstractmethod
    def plain_vectors(self, texts: Sequence[str]) -> Float32s:
        """Embed texts as unit vectors. A text is cut to the tower's length, some fifty words."""

    @abstractmethod
    def is_a_word(self, typed: str) -> bool:
        """Tell whether `typed` is common enough, in some language, to have a token of its own."""

    def vectors(self, texts: Sequence[str]) -> Float32s:
        """Embed texts for comparison with pictures, as an array of shape (n_texts, width).

        The mean vector of everyday words is subtracted, because some pictures are near to every
        text.
        """
        return self.plain_vectors(texts) - self.usual

    @cached_property
    def usual(self) -> Float32s:
        """The mean text vector of some everyday words, which `vectors` subtracts."""
        return self._record.read("usual")

    @cached_property
    def nonsense(self) -> Float32s:
        """The mean of what `vectors` gives for texts that mean nothing."""
        return stored_or_encoded(self._record, "nonsense", self.encode_nonsense)

    def encode_nonsense(self) -> Float32s:
        """Compute the vector that a record stores as `nonsense`."""
        return self.vectors(NONSENSE_TEXTS).mean(axis=0)
