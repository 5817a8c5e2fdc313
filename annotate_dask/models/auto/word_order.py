"""The order in which to give an image its words, when it gets a fixed number of them.

By probability alone, common words fill the last places and rare ones are never given. Among the
doubtful words, this order follows what giving each is expected to do for that word's own recall
and precision: recall gains with the probability, precision loses if the probability is under the
word's usual precision, and both move further for a word with few images.
"""

from __future__ import annotations

import numpy as np

from annotate_dask.numerics.arrays import Float64s

LIKELY = 0.5
UNLIKELY = 0.01
# A word with many fewer examples than this is seldom given, and has little precision to lose.
FEW_EXAMPLES = 15


def word_order(
    probabilities: Float64s, frequencies: Float64s, average_precisions: Float64s
) -> Float64s:
    """(n_images, n_words) merits: give an image its words from the highest down.

    Likely words come first and far-fetched ones last, both by probability.

    Parameters
    ----------
    probabilities : (n_images, n_words)
        Calibrated.
    frequencies : (n_words,)
        How many training images have each word.
    average_precisions : (n_words,)
        Out of fold, NaN where unknown: `Calibration.average_precisions`.
    """
    # F1 gains from answers that are right more often than half of F1 itself.
    break_even = 0.5 * np.nan_to_num(average_precisions)
    break_even *= frequencies / (frequencies + FEW_EXAMPLES)
    gains = (probabilities - break_even) / np.sqrt(np.maximum(frequencies, 1))
    is_unlikely = (probabilities < UNLIKELY) | (frequencies == 0)
    return np.select(
        [is_unlikely, probabilities >= LIKELY],
        [-1 + probabilities / 2, 1 + probabilities],
        gains,
    )
