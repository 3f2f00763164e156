"""Gives an untrained Keras model weights that make its outputs worth comparing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from tools.oracle.arrays import Array


def _layers(layer: Any) -> Iterator[Any]:
    yield layer
    for inner in getattr(layer, "layers", []):
        yield from _layers(inner)


def randomize(model: Any, rng: np.random.Generator) -> None:
    """Replaces the zeros and ones that Keras starts with, under which faults would hide."""
    for weight in model.trainable_weights:
        shape = tuple(weight.shape)
        if "gamma" in weight.name or weight.name == "scale":
            weight.assign(rng.uniform(0.6, 1.2, shape))
        elif any(part in weight.name for part in ("bias", "beta", "alpha")):
            weight.assign(rng.normal(0.1, 0.2, shape))
        elif weight.path.endswith(("query/kernel", "key/kernel")):
            # Keras's are so small that every token would attend to all alike.
            weight.assign(rng.normal(0, shape[0] ** -0.5, shape))


def redraw(model: Any, rng: np.random.Generator) -> None:
    """Like `randomize`, for the models of libraries that name and scale weights in other ways."""
    for weight in model.weights:
        value = np.asarray(weight.numpy())
        if value.dtype.kind != "f":
            continue
        if value.min() == value.max():
            weight.assign(value + rng.uniform(-0.3, 0.3, value.shape))
        else:
            weight.assign(rng.normal(0, value.size**-0.25, value.shape))


def fit_batch_norms(model: Any, batch: Any) -> None:
    """Sets the moving statistics to those of one batch; otherwise deep outputs collapse."""
    layers = list(_layers(model))
    norms = [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]
    for layer in layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(batch, training=True)


def images(rng: np.random.Generator, count: int, height: int, width: int) -> Array:
    """Values in [-1, 1], with structure at several scales, as photographs have."""
    total = np.zeros((count, height, width, 3))
    for cell in (1, 4, 16, 64, 1024):
        coarse = rng.uniform(-1, 1, (count, height // cell + 1, width // cell + 1, 3))
        total += coarse[:, np.arange(height) // cell][:, :, np.arange(width) // cell]
    return (total / 5).astype(np.float32)


def require_dependence(output: Array, rtol: float, atol: float) -> None:
    """Fails unless most outputs for two different inputs are far more than the tolerance apart."""
    apart = np.abs(output[0] - output[1]) > 10 * (atol + rtol * np.abs(output[1]))
    if not apart.mean() > 0.5:
        raise ValueError(f"only {apart.mean():.0%} of the outputs depend on the input")
