"""The token model as an annotator: a segment gets the words of its k-means cluster, or token."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.annotators.base import Fitted, Inputs, SegmentAnnotator, maximum_by_image
from annotate_dask.annotators.papers.quantiser import Quantiser
from annotate_dask.annotators.papers.segment_labelling import fit_tokens, labelled_segments
from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.models.labels import Examples
from annotate_dask.models.papers.token_model import (
    count_labels,
    held_out_probabilities,
    word_probabilities,
)
from annotate_dask.numerics.arrays import Float64s


@dataclass(frozen=True)
class TokenAnnotator(SegmentAnnotator, kind="token"):
    """Scores a segment by how often the training segments in its k-means cluster had each word.

    A cluster is called a token. `counts` has the shape (n_tokens, n_words).
    """

    codebook: Quantiser
    counts: sparse.csr_array

    def segment_log_scores(self, inputs: Inputs) -> Float64s:
        return np.log(word_probabilities(self.counts[self.codebook.assign(inputs.batch)]))


def fit_token_model(training: Training) -> Fitted[SegmentAnnotator]:
    """Train the token model: cluster and label the segments, and count each cluster's words."""
    codebook, tokens = training.once(fit_tokens)
    segments = labelled_segments(training, default="token")
    counts = count_labels(tokens, segments, len(codebook))
    held_out = training.batches.map("token-held-out", _held_out, tokens, segments, counts)
    return Fitted(TokenAnnotator(codebook, sum(counts[1:], start=counts[0])), held_out)


def _held_out(
    batch: Batch,
    tokens: NDArray[np.int64],
    segments: Examples,
    counts: tuple[sparse.csr_array, ...],
) -> Float64s:
    return np.log(maximum_by_image(held_out_probabilities(counts, tokens, segments), batch))
