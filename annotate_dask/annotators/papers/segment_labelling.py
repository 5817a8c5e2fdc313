"""Labels for the training segments, by the method that the settings name."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.annotators.papers.neighbour_tables import read_own_table
from annotate_dask.annotators.papers.quantiser import Quantiser, fit_quantiser
from annotate_dask.annotators.papers.references import References
from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.models.labels import Examples
from annotate_dask.models.papers.label_to_region import assign_by_codes, sparse_codes
from annotate_dask.models.papers.segment_labels import label_copy
from annotate_dask.models.papers.token_model import assign_by_tokens
from annotate_dask.numerics.sharded import Sharded

Method = Literal["copy", "token", "ltr"]


def labelled_segments(training: Training, default: Method) -> Sharded[Examples]:
    """Derive labels for the training segments from the keywords of their images.

    The setting `segment_labels` names the method, and `default` applies if that is `auto`. `copy`
    gives each segment all its image's words, `token` uses the token model, and `ltr` uses
    label-to-region sparse coding.
    """
    chosen = training.settings.segment_labels
    methods = {"copy": _by_copy, "token": _by_tokens, "ltr": _by_label_to_region}
    return training.once(methods[default if chosen == "auto" else chosen])


def fit_tokens(training: Training) -> tuple[Quantiser, Sharded[NDArray[np.int64]]]:
    """Cluster the training segments, and return the codebook and each one's cluster (token)."""
    codebook = fit_quantiser(training, "tokens", training.settings.tokens)
    return codebook, training.batches.map("assign-tokens", codebook.assign)


def _by_copy(training: Training) -> Sharded[Examples]:
    return training.examples.map("label-copy", label_copy, training.segments_by_batch())


def _by_tokens(training: Training) -> Sharded[Examples]:
    codebook, tokens = training.once(fit_tokens)
    with training.stage("label segments by token"):
        copies = training.once(_by_copy)
        return assign_by_tokens(tokens, copies, len(codebook), training.settings.seed)


def _by_label_to_region(training: Training) -> Sharded[Examples]:
    k = training.settings.segment_neighbours
    references = training.neighbours("segment", k)
    with training.stage("label segments by LTR"):
        copies = training.once(_by_copy)
        owners = np.repeat(np.arange(len(training.labels)), training.n_segments)
        words = training.labels.present[owners]
        codes = training.batches.map("ltr-code", _codes, copies, references, k, words)
        return assign_by_codes(codes, copies, training.segments_by_batch())


def _codes(
    batch: Batch, copies: Examples, references: References, k: int, words: sparse.csr_array
) -> sparse.csr_array:
    table = read_own_table(references, batch, k)
    own = references.own_embeddings(batch)
    everyone = np.concatenate(list(references.embeddings(batch.store)))
    shortlist = table.nearest(table.rows.shape[1]).rows
    return sparse_codes(own[:, :-1], copies, shortlist, everyone[:, :-1], words)
