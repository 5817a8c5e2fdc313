"""Segmentation metrics such as mIoU, from a confusion matrix that is summed over images."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def confusion(mask: NDArray[Any], predicted: NDArray[Any], n_classes: int) -> NDArray[np.int64]:
    """Count an image's pixels by true class (rows) and predicted class (columns).

    The shape is (n_classes + 1, n_classes + 1). Row 0 has the unlabelled pixels, and column 0 the
    predictions that are none of the masks' classes.
    """
    side = n_classes + 1
    cells = mask.astype(np.int32) * side + predicted
    return np.bincount(cells.ravel(), minlength=side * side).reshape(side, side)


def pixel_figures(counts: NDArray[np.int64], background: int = 0) -> dict[str, float]:
    """Compute pixel accuracy, class accuracy and mean IoU from a `confusion` matrix.

    Means are over the classes that occur in the masks, and the result is empty if none does.
    `background` is the number of the background class, whose IoU is added, or 0 if there is none.
    """
    labelled = counts[1:]
    right, true, given = counts.diagonal()[1:], labelled.sum(axis=1), labelled.sum(axis=0)[1:]
    occurs = true > 0
    if not occurs.any():
        return {}
    ious = right / np.maximum(true + given - right, 1)
    return {
        "pixel_accuracy": float(right.sum() / true.sum()),
        "class_accuracy": float(np.mean(right[occurs] / true[occurs])),
        "miou": float(ious[occurs].mean()),
        "pixel_accuracy_with_unlabelled": float(right.sum() / counts.sum()),
    } | ({"background_iou": float(ious[background - 1])} if background else {})
