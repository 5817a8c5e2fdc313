"""Rank the words of an image, for when the image is given a fixed number of words.

If words were ranked by probability alone, common words would fill the last places and rare ones
would never be given. Words of middling probability are therefore ranked by the expected gain in
their own F1. Giving a word raises its recall in proportion to the probability, and lowers its
precision if the probability is under the word's usual precision. Both effects are larger for a word
with few images.
"""

from __future__ import annotations

import numpy as np

from annotate_dask.numerics.arrays import Float64s

#: Words from this probability up are ranked first, and words under `UNLIKELY` last.
LIKELY = 0.5
UNLIKELY = 0.01
# A word with many fewer examples than this is seldom given, and has little precision to lose.
FEW_EXAMPLES = 15


def word_order(
    probabilities: Float64s, frequencies: Float64s, average_precisions: Float64s
) -> Float64s:
    """Return a ranking score for each image and word. An image gets its highest words first.

    Likely words come first and very unlikely ones last, both sorted by probability. A word without
    training images also comes last. The result is (n_images, n_words).

    Parameters
    ----------
    probabilities : (n_images, n_words)
        Calibrated probabilities.
    frequencies : (n_words,)
        How many training images have each word.
    average_precisions : (n_words,)
        Each word's out-of-fold average precision, or NaN where it is unknown.
    """
    # A prediction raises F1 if its probability exceeds half of F1. Average precision stands in for
    # F1 here.
    break_even = 0.5 * np.nan_to_num(average_precisions)
    break_even *= frequencies / (frequencies + FEW_EXAMPLES)
    gains = (probabilities - break_even) / np.sqrt(np.maximum(frequencies, 1))
    is_unlikely = (probabilities < UNLIKELY) | (frequencies == 0)
    return np.select(
        [is_unlikely, probabilities >= LIKELY],
        [-1 + probabilities / 2, 1 + probabilities],
        gains,
    )
