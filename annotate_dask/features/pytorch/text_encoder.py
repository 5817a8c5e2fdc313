"""The text encoder of any image-and-text network that transformers knows."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np
import torch
from toolz import partition_all

from annotate_dask.features.pytorch import loading
from annotate_dask.features.pytorch.checkpoint import Checkpoint
from annotate_dask.features.text_encoder import USUAL_TEXTS, TextEncoder
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_storage.records import Record

TEXTS_AT_ONCE = 32
#: The most tokens of a text that are read.
LONGEST_TEXT = 64


class AnyTextEncoder(TextEncoder):
    """Runs a `checkpoint`'s text tower, with the tokenizer that `write` has put in `record`.

    `files` maps the name of each of the tokenizer's files to that of its array.
    """

    def __init__(self, record: Record, checkpoint: Checkpoint, files: dict[str, str]) -> None:
        super().__init__(record)
        contents = {name: record.read(array).tobytes() for name, array in files.items()}
        self._tokenizer = loading.load_tokenizer(checkpoint.model, contents)
        self._model = loading.load_model(checkpoint, for_texts=True)
        self._tokenizing = threading.Lock()  # A call changes the tokenizer's padding.

    @classmethod
    def write(cls, record: Record, checkpoint: Checkpoint) -> None:
        """Store a network's tokenizer, and the vectors by which its texts are centred."""
        if record.is_complete():
            return
        files = {}
        for number, (name, content) in enumerate(loading.tokenizer_files(checkpoint).items()):
            files[name] = f"tokenizer-{number}"
            record.write_array(files[name], np.frombuffer(content, np.uint8), quick=True)
        encoder = cls(record, checkpoint, files)
        with loading.explained(checkpoint.model, "cannot compare pictures with texts"):
            record.write_array("usual", encoder.plain_vectors(USUAL_TEXTS).mean(axis=0))
        record.write_array("nonsense", encoder.encode_nonsense())
        record.complete({"tokenizer": files, "arrays": [*files.values(), "usual", "nonsense"]})

    def is_a_word(self, typed: str) -> bool:
        with self._tokenizing:
            tokens = self._tokenizer.tokenize(f" {_clean(typed)}")
        return len(tokens) == 1 and tokens != [self._tokenizer.unk_token]

    @torch.inference_mode()
    def plain_vectors(self, texts: Sequence[str]) -> Float32s:
        config, vectors = self._model.config, []
        length = min(getattr(config.text_config, "max_position_embeddings", np.inf), LONGEST_TEXT)
        # SigLIP reads its vector at the last position, and was trained without a mask of padding.
        is_siglip = config.model_type == "siglip"
        for some in partition_all(TEXTS_AT_ONCE, map(_clean, texts)):
            with self._tokenizing:
                tokens = self._tokenizer(
                    list(some),
                    padding="max_length" if is_siglip else "longest",
                    truncation=True,
                    max_length=length,
                    return_attention_mask=not is_siglip,
                    return_token_type_ids=False,
                    return_tensors="pt",
                )
            vectors.append(self._model.get_text_features(**tokens).pooler_output.numpy())
        return unit_rows(np.concatenate(vectors))


def _clean(text: str) -> str:
    """Put a text in lower case, and replace any lone surrogates, which tokenizers refuse."""
    return text.lower().encode(errors="replace").decode()
