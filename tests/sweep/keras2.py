"""The ways in which Keras 2 writes attention and norms, in two-layer transformers."""

import numpy as np
import tf_keras
from tf_keras import layers

from tests.sweep._sequences import OTHER_LENGTHS, WIDTH, features, mask, model


def transformer(attend, *inputs, epsilon=1e-3):
    """`attend` takes an attention layer, its query, and the inputs after the first."""

    def build():
        tf_keras.utils.set_random_seed(1)
        sources = [tf_keras.Input(shape, dtype=dtype) for shape, dtype, _ in inputs]
        x, *others = sources
        for _ in range(2):
            attended = attend(layers.MultiHeadAttention(4, WIDTH // 4), x, *others)
            x = layers.LayerNormalization(epsilon=epsilon)(x + attended)
            expanded = layers.Dense(2 * WIDTH, "gelu")(x)
            x = layers.LayerNormalization(epsilon=epsilon)(x + layers.Dense(WIDTH)(expanded))
        return tf_keras.Model(sources, x)

    return model(build, lambda m, *tensors: m(list(tensors)), *(draw for _, _, draw in inputs))


QUERIES = (None, WIDTH), np.float32, features()
KEYS = (None,), bool, mask(dtype=bool)

ENTRIES = {
    # The norm is a FusedBatchNormV3, unless its epsilon is under 1e-5.
    "plain": transformer(lambda heads, x: heads(x, x), QUERIES),
    "padding": transformer(
        lambda heads, x, keys: heads(x, x, attention_mask=keys[:, None]),
        QUERIES,
        KEYS,
        epsilon=1e-12,
    ),
    "causal": transformer(
        lambda heads, x: heads(x, x, use_causal_mask=True), QUERIES, epsilon=1e-6
    ),
    "cross": transformer(
        lambda heads, x, memory, keys: heads(x, memory, attention_mask=keys[:, None]),
        QUERIES,
        ((None, WIDTH), np.float32, features(OTHER_LENGTHS)),
        ((None,), bool, mask(OTHER_LENGTHS, bool)),
    ),
}
