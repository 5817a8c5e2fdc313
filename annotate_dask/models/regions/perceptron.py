"""A neural network with one hidden layer, small enough to be trained while a person waits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from annotate_dask.numerics.arrays import Float32s

#: A minibatch: its inputs, and a function from the outputs to the loss's gradient by them.
Minibatch = tuple[Float32s, Callable[[Float32s], NDArray[Any]]]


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


def fit_perceptron(
    draw: Callable[[np.random.Generator], Minibatch],
    typical: Float32s,
    shape: tuple[int, int],
    *,
    n_steps: int,
    weight_decay: float,
    learning_rate: float = 0.02,
) -> Perceptron:
    """Train a perceptron by Adam on the minibatches that `draw` gives. The result is repeatable.

    `typical` has some inputs, by whose mean and deviation all are standardised. `shape` has the
    numbers of hidden units and of outputs. The caller supplies the loss, since those needed here
    are not scikit-learn's: soft targets, and a softmax across several rows.
    """
    rng, (n_units, n_outputs) = np.random.default_rng(0), shape
    mean, scale = typical.mean(axis=0), 1 / (typical.std(axis=0) + 1e-3)
    layers = [
        (rng.normal(size=(n + 1, m)) / np.sqrt(n)).astype(np.float32)
        for n, m in ((len(mean), n_units), (n_units, n_outputs))
    ]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step in range(1, n_steps + 1):
        inputs, gradient_of = draw(rng)
        inputs = (inputs - mean) * scale
        units = np.maximum(_affine(inputs, layers[0]), 0)
        by_output = gradient_of(_affine(units, layers[1])).astype(np.float32)
        by_unit = (by_output @ layers[1][:-1].T) * (units > 0)
        rate = learning_rate * (1 - (step - 1) / n_steps)
        passes = (inputs, by_unit), (units, by_output)
        for layer, (first, second), (below, above) in zip(layers, moments, passes, strict=True):
            gradient = np.vstack([below.T @ above + weight_decay * layer[:-1], above.sum(axis=0)])
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            layer -= rate * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
    hidden, output = layers
    hidden[:-1] *= scale[:, None]
    hidden[-1] -= mean @ hidden[:-1]
    return Perceptron(hidden, output)


def fit_logistic(inputs: Float32s, targets: Float32s) -> Perceptron:
    """Train a small perceptron to give the logits of (n, n_outputs) `targets` from 0 to 1."""

    def draw(rng: np.random.Generator) -> Minibatch:
        rows = rng.integers(len(inputs), size=256)
        return inputs[rows], lambda outputs: (expit(outputs) - targets[rows]) / len(rows)

    return fit_perceptron(draw, inputs, (24, targets.shape[1]), n_steps=300, weight_decay=2e-3)


def _affine(inputs: Float32s, layer: Float32s) -> Float32s:
    return inputs @ layer[:-1] + layer[-1]
