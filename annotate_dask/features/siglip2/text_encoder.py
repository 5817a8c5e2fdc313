"""SigLIP's text encoder, which runs the text tower that a store holds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sentencepiece import SentencePieceProcessor

from annotate_dask.features.onnx.session import open_session
from annotate_dask.features.text_encoder import TextEncoder
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_storage.records import Record


class Siglip2TextEncoder(TextEncoder):
    """Turns texts into vectors, with the text tower that `write_text_tower` put in a record."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._steps = record.read("steps")
        self._session = open_session(record.read("graph").tobytes())
        self._tokenizer = SentencePieceProcessor(model_proto=record.read("tokenizer").tobytes())

    def is_a_word(self, typed: str) -> bool:
        forms = (f" {typed.lower()}", f" {typed.capitalize()}")
        return any(
            len(self._tokenizer.encode(form.encode(errors="replace"))) == 1 for form in forms
        )

    def plain_vectors(self, texts: Sequence[str]) -> Float32s:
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
