"""A neural network with one hidden layer, small enough to be trained while a person waits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from annotate_dask.numerics.arrays import Float32s

N_UNITS, N_STEPS, ROWS_IN_STEP = 24, 300, 256
LEARNING_RATE, WEIGHT_DECAY = 0.02, 2e-3


@dataclass(frozen=True)
class Perceptron:
    """A layer of rectified linear units, followed by a linear layer.

    `hidden` is (n_inputs + 1, n_units) and `output` is (n_units + 1, n_outputs). The last row of
    each holds the biases.
    """

    hidden: Float32s
    output: Float32s

    def __call__(self, inputs: Float32s) -> Float32s:
        """Map (n, n_inputs) inputs to (n, n_outputs) outputs."""
        return _affine(np.maximum(_affine(inputs, self.hidden), 0), self.output)


def fit_logistic(inputs: Float32s, targets: Float32s) -> Perceptron:
    """Train a perceptron by Adam to give the logits of (n, n_outputs) `targets`. It is repeatable.

    The targets may lie between 0 and 1, which scikit-learn's classifiers do not allow.
    """
    rng = np.random.default_rng(0)
    mean, scale = inputs.mean(axis=0), 1 / (inputs.std(axis=0) + 1e-3)
    layers = [
        (rng.normal(size=(n + 1, m)) / np.sqrt(n)).astype(np.float32)
        for n, m in ((len(mean), N_UNITS), (N_UNITS, targets.shape[1]))
    ]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step in range(1, N_STEPS + 1):
        rows = rng.integers(len(inputs), size=ROWS_IN_STEP)
        own = (inputs[rows] - mean) * scale
        units = np.maximum(_affine(own, layers[0]), 0)
        by_output = (expit(_affine(units, layers[1])) - targets[rows]).astype(np.float32) / len(
            rows
        )
        by_unit = (by_output @ layers[1][:-1].T) * (units > 0)
        rate = LEARNING_RATE * (1 - (step - 1) / N_STEPS)
        passes = (own, by_unit), (units, by_output)
        for layer, (first, second), (below, above) in zip(layers, moments, passes, strict=True):
            gradient = np.vstack([below.T @ above + WEIGHT_DECAY * layer[:-1], above.sum(axis=0)])
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            layer -= rate * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
    hidden, output = layers
    hidden[:-1] *= scale[:, None]
    hidden[-1] -= mean @ hidden[:-1]
    return Perceptron(hidden, output)


def _affine(inputs: Float32s, layer: Float32s) -> Float32s:
    return inputs @ layer[:-1] + layer[-1]
