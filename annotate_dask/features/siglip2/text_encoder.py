"""SigLIP's text encoder, which runs the text tower that a store holds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from sentencepiece import SentencePieceProcessor

from annotate_dask.features.onnx.session import open_session
from annotate_dask.migrations.backbones import stored_or_encoded
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_storage.records import Record

#: Texts that mean nothing. The network puts all such texts close together, near every picture.
NONSENSE_TEXTS = (
    *("kqzvw", "mxplrt", "ujdhoeb", "hfgjdk", "wpeoriu", "vbncmx", "trobafex", "glimuno"),
    *("snudrap", "fezokil", "r7kq2", "b4xt9m", "oqmzu lirv", "dravo plinsk", "tyghb", "nuvqe xo"),
)


class TextEncoder:
    """Turns texts into vectors, with the text tower that `write_text_tower` put in a record."""

    def __init__(self, record: Record) -> None:
        self._record, self._steps = record, record.read("steps")
        self._session = open_session(record.read("graph").tobytes())
        self._tokenizer = SentencePieceProcessor(model_proto=record.read("tokenizer").tobytes())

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

    def is_a_word(self, typed: str) -> bool:
        """Tell whether `typed` is common enough, in some language, to have a token of its own."""
        forms = (f" {typed.lower()}", f" {typed.capitalize()}")
        return any(
            len(self._tokenizer.encode(form.encode(errors="replace"))) == 1 for form in forms
        )

    def vectors(self, texts: Sequence[str]) -> Float32s:
        """Embed texts for comparison with pictures, as an array of shape (n_texts, width).

        The mean vector of everyday words is subtracted, because some pictures are near to every
        text.
        """
        return self.plain_vectors(texts) - self.usual

    def plain_vectors(self, texts: Sequence[str]) -> Float32s:
        """Embed texts as unit vectors. A text is cut to the tower's length, some fifty words."""
        length, end = self._session.get_inputs()[0].shape[0], self._tokenizer.eos_id()
        ids = np.full((len(texts), length), self._tokenizer.pad_id())
        for row, text in zip(ids, texts, strict=True):
            own = [
                *self._tokenizer.encode(text.lower().encode(errors="replace"))[: length - 1],
                end,
            ]
            row[: len(own)] = own
        used, places = np.unique(ids, return_inverse=True)
        tokens = self._record.read("tokens", used) * self._steps[used, None]
        outputs = (
            self._session.run(None, {"tokens": tokens[own]})[0] for own in places.reshape(ids.shape)
        )
        return unit_rows(np.concatenate(list(outputs)))
