"""Turning the texts of a model's words into vectors, with the backbone's text encoder.

A controlled vocabulary has many thousand texts, which take minutes to encode. So each task stores
its vectors as a record beside the backbone, and no later training of that store, nor one that
resumes after an interruption, encodes a text again.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from toolz import partition_all

from annotate_dask.annotators.training import Training
from annotate_dask.features.backbones import Backbones
from annotate_dask.models.regions.locator import BACKDROPS
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_storage.records import Record, content_name, records_in
from annotate_storage.store import Damaged

#: A task takes a few seconds, most of them for encoding and not for loading the encoder.
TEXTS_PER_TASK = 256
#: A training merges the records of vectors once there are more than this.
MOST_RECORDS = 128


def read_texts(training: Training) -> tuple[Float32s, Float32s]:
    """Return a vector for each word, and for each of the common backgrounds in `BACKDROPS`.

    A word's vector is averaged over its texts.
    """
    backbones = training.batch.backbones
    wanted = list(dict.fromkeys(text for own in (*training.texts, BACKDROPS) for text in own))
    if len(_records(backbones)) > MOST_RECORDS:
        keep_only(backbones, wanted)
    known = _stored_vectors(backbones, set(wanted))
    parts = list(partition_all(TEXTS_PER_TASK, (text for text in wanted if text not in known)))
    for vectors in training.cluster.stream("read-words", _encode, parts, backbones):
        known |= vectors
    names = [_blend([known[text] for text in own]) for own in training.texts]
    return np.array(names), np.array([known[text] for text in BACKDROPS])


def keep_only(backbones: Backbones, texts: Iterable[str]) -> None:
    """Merge the stored vectors of `texts` into one record, and delete all other texts.

    The others may be keywords of photos that have left the store.
    """
    wanted, old = {*texts, *BACKDROPS}, _records(backbones)
    vectors = _stored_vectors(backbones, wanted)
    kept = _store(backbones, dict(sorted(vectors.items()))) if vectors else None
    for record in old:
        if record != kept:
            record.remove()


def _folder(backbones: Backbones) -> str:
    return f"{backbones.with_text_encoder.record.path}/texts"


def _records(backbones: Backbones) -> list[Record]:
    return records_in(backbones.store, _folder(backbones))


def _stored_vectors(backbones: Backbones, wanted: Collection[str]) -> dict[str, Float32s]:
    """Read the vectors of those `wanted` texts that the store has."""
    vectors: dict[str, Float32s] = {}
    for record in _records(backbones):
        try:
            if any(text in wanted for text in record.facts["texts"]):
                own = zip(record.facts["texts"], record.read("vectors"), strict=True)
                vectors |= {text: vector for text, vector in own if text in wanted}
        except Damaged:  # It is unfinished or spoiled, and its texts are simply encoded again.
            record.remove()
    return vectors


def _store(backbones: Backbones, vectors: dict[str, Float32s]) -> Record:
    record = Record(backbones.store, f"{_folder(backbones)}/{content_name(*vectors)}")
    record.write(
        {"vectors": np.array(list(vectors.values()))}, {"texts": list(vectors)}, quick=True
    )
    return record


def _encode(texts: Sequence[str], backbones: Backbones) -> dict[str, Float32s]:
    vectors = dict(zip(texts, backbones.text_encoder(keep=False).vectors(texts), strict=True))
    _store(backbones, vectors)
    return vectors


def _blend(vectors: list[Float32s]) -> Float32s:
    """Average the vectors of a word's texts, and rescale the result to their mean length.

    A plain mean is shorter, so a word with more names would match all pictures less.
    """
    return unit_rows(np.sum(vectors, axis=0)) * np.linalg.norm(vectors, axis=1).mean()
