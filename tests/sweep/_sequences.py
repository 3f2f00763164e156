"""Inputs whose length is open, and entries for the models that take them."""

import keras
import numpy as np

from tools.oracle.keras_weights import redraw
from tools.oracle.sweep import function

WIDTH = 64
VOCABULARY = 200
# The length at each of the sweep's batch sizes, and that of a second sequence.
LENGTHS = {1: 12, 2: 37, 5: 9}
OTHER_LENGTHS = {1: 20, 2: 5, 5: 33}


def features(lengths=LENGTHS):
    return lambda t, batch: t.array((batch, lengths[batch], WIDTH), np.float32, -1, 1)


def tokens(lengths=LENGTHS, high=VOCABULARY - 1, low=4):
    return lambda t, batch: t.array((batch, lengths[batch]), np.int32, low, high)


def mask(lengths=LENGTHS, dtype=np.int32, pad_left=False):
    """The first row is full, and the others are padded."""

    def draw(t, batch):
        length = lengths[batch]
        used = [length, *t.rng.integers(2, length, batch - 1)]
        rows = np.arange(length) < np.array(used)[:, None]
        return (rows[:, ::-1] if pad_left else rows).astype(dtype)

    return draw


def model(build, call, *inputs):
    """`call` takes the model that `build` makes, whose weights are redrawn, and the inputs."""

    def write(folder):
        built = build()
        redraw(built, np.random.default_rng(1))
        variables = [v.value if isinstance(v, keras.Variable) else v for v in built.variables]

        def compute(_, *tensors):
            return call(built, *tensors)

        function(compute, *inputs, state=lambda: variables, autograph=True)(folder)

    return write
