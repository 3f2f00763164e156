"""The ways in which Keras 3 writes attention and norms, in two-layer transformers."""

from keras import layers, ops

from tests.sweep._sequences import OTHER_LENGTHS, VOCABULARY, WIDTH, features, mask, tokens
from tools.oracle.sweep import layer


def stack(x, attend, norm=layers.LayerNormalization, activation="gelu", norm_first=False):
    def feed_forward(y):
        return layers.Dense(WIDTH)(layers.Dense(2 * WIDTH, activation)(y))

    for block in [attend, feed_forward] * 2:
        x = (
            layers.Add()([x, block(norm()(x))])
            if norm_first
            else norm()(layers.Add()([x, block(x)]))
        )
    return x


def heads(**options):
    return layers.MultiHeadAttention(4, WIDTH // 4, **options)


def groups():
    return layers.GroupQueryAttention(WIDTH // 4, 4, 2)


def padded_tokens(t, batch):
    return tokens()(t, batch) * mask()(t, batch)


def embed(ids):
    return layers.Embedding(VOCABULARY, WIDTH, embeddings_initializer="normal", mask_zero=True)(ids)


KEYS = mask(dtype=bool)

ENTRIES = {
    "plain": layer(lambda x: stack(x, lambda y: heads()(y, y)), features()),
    # With dropout, Keras writes attention out and does not call `dot_product_attention`.
    "dropout": layer(lambda x: stack(x, lambda y: heads(dropout=0.1)(y, y)), features()),
    "padding": layer(
        lambda x, keys: stack(x, lambda y: heads()(y, y, attention_mask=ops.expand_dims(keys, 1))),
        features(),
        KEYS,
    ),
    "padding_dropout": layer(
        lambda x, keys: stack(
            x, lambda y: heads(dropout=0.1)(y, y, attention_mask=ops.expand_dims(keys, 1))
        ),
        features(),
        KEYS,
    ),
    "mask_zero_pooled": layer(
        lambda ids: layers.GlobalAveragePooling1D()(stack(embed(ids), lambda y: heads()(y, y))),
        padded_tokens,
    ),
    "causal": layer(
        lambda x: stack(x, lambda y: heads()(y, y, use_causal_mask=True), norm_first=True),
        features(),
    ),
    "causal_last": layer(
        lambda ids: layers.Dense(VOCABULARY)(
            stack(embed(ids), lambda y: heads(dropout=0.1)(y, y, use_causal_mask=True))[:, -1]
        ),
        tokens(),
    ),
    "cross": layer(
        lambda x, memory, keys: stack(
            x, lambda y: heads()(y, memory, attention_mask=ops.expand_dims(keys, 1))
        ),
        features(),
        features(OTHER_LENGTHS),
        mask(OTHER_LENGTHS, bool),
    ),
    "grouped": layer(lambda x: stack(x, lambda y: groups()(y, y)), features()),
    "grouped_causal_rms": layer(
        lambda x: stack(
            x,
            lambda y: groups()(y, y, use_causal_mask=True),
            layers.RMSNormalization,
            "silu",
            norm_first=True,
        ),
        features(),
    ),
    "single_head": layer(
        lambda ids: stack(embed(ids), lambda y: layers.Attention(use_scale=True)([y, y])),
        padded_tokens,
    ),
}
