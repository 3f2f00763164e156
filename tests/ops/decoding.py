"""XLA's dynamic slices, and the loops that keep a key-value cache with them."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tools.oracle.arrays import INDICES, bfloat16
from tools.oracle.cases import cases

DTYPES = [np.float32, np.float64, np.float16, bfloat16, np.complex64, np.bool_, np.uint8, *INDICES]


def box(t, shape):
    """A size that fits in `shape`, and a start that may be outside it on either side."""
    dtype = t.choice(INDICES)
    size = np.array([t.integer(1, dim) for dim in shape], dtype)
    return size, np.array([t.integer(-2, dim + 1) for dim in shape], dtype)


@cases
def slices(t):
    for dtype in DTYPES:
        x = t.array(t.shape((1, 5), high=5), dtype)
        size, start = box(t, x.shape)
        t.op("XlaDynamicSlice", x, start, size)
    x = t.array([4, 5])
    for dtype in INDICES:
        limits = np.iinfo(dtype)
        t.op("XlaDynamicSlice", x, np.array([limits.max, limits.min], dtype), [2, 3])
    t.op("XlaDynamicSlice", t.array([]), np.zeros(0, np.int32), np.zeros(0, np.int32))
    for start, size in [([1, 1], [0, 2]), ([0, 0], [5, 1]), ([0, 0], [-1, 1]), ([0], [1, 1])]:
        t.op("XlaDynamicSlice", x, start, size)
    t.op("XlaDynamicSlice", x, [0, 0], [1])
    t.op("XlaDynamicSlice", x, [[0, 0]], [1, 1])


@cases
def updates(t):
    for dtype in DTYPES:
        x = t.array(t.shape((1, 5), high=5), dtype)
        size, start = box(t, x.shape)
        t.op("XlaDynamicUpdateSlice", x, t.array(size, dtype), start)
    x = t.array([4, 5])
    for dtype in INDICES:
        limits = np.iinfo(dtype)
        start = np.array([limits.min, limits.max], dtype)
        t.op("XlaDynamicUpdateSlice", x, t.array([2, 3]), start)
    t.op("XlaDynamicUpdateSlice", t.array([]), t.array([]), np.zeros(0, np.int32))
    for size, start in [([0, 2], [1, 1]), ([4, 5], [1, 1]), ([5, 1], [0, 0]), ([2], [0, 0])]:
        t.op("XlaDynamicUpdateSlice", x, t.array(size), start)
    t.op("XlaDynamicUpdateSlice", x, t.array([1, 1]), [0])


@cases
def large_update_leaves_its_input(t):
    def build(update, start):
        x = tf.zeros([40, 500]) + update[0, 0]
        return [tf.reduce_sum(y, 1) for y in (xla.dynamic_update_slice(x, update, start), x)]

    t.graph(build, np.float32([[1, 2], [3, 4]]), np.int32([39, 7]))


def decode(t, step, shape, condition=lambda cache: True):
    """`step` gives the next cache, and what it read. Positions run from before it to past it."""

    def build(cache, x):
        def body(i, cache, x):
            cache, read = step(cache, x, i)
            return i + 1, cache, tf.sin(x + tf.reduce_mean(read))

        going = lambda i, cache, _: tf.logical_and(i < 7, condition(cache))
        return tf.while_loop(going, body, (-1, cache, x))

    t.graph(build, t.array(shape), t.array([2, 2, 3]), static=True, v1_control_flow=t.flag())


def at(i, rank):
    """Every axis but the last but one is updated whole, so its start does not matter."""
    return tf.stack([*[i] * (rank - 1), 1])


@cases
def joined_caches(t):
    """As Hugging Face writes them."""

    def moved(joined, i, rest=slice(None, -1), end=slice(-1, None)):
        start = at(i, joined.shape.rank)
        return xla.dynamic_update_slice(joined[..., rest, :], joined[..., end, :], start)

    def single(cache, x, i, count=1, **slices):
        keys = tf.concat([cache, x[:, :count]], 1)
        return moved(keys, i, **slices), keys * keys

    def stacked(cache, x, i, axis=0, order=1):
        keys, values = tf.unstack(cache, axis=axis)[::order]
        keys, values = tf.concat([keys, x[:, :1]], -2), tf.concat([values, x[:, 1:]], -2)
        return moved(tf.stack([keys, values], axis), i), keys * values

    def prepended(cache, x, i):
        keys = tf.concat([x[:, :1], cache], 1)
        return moved(keys, i), keys

    shape = [2, 5, 3]
    decode(t, single, shape)
    decode(t, lambda *args: single(*args, 2, rest=slice(0, 5), end=slice(5, 7)), shape)
    for options in [{}, {"axis": 1}, {"order": -1}]:
        decode(t, lambda *args: stacked(*args, **options), [2, *shape])
    # Near misses.
    decode(t, prepended, shape)
    decode(t, lambda *args: single(*args, rest=slice(1, None)), shape)
    decode(t, lambda *args: single(*args, end=slice(-2, -1)), shape)
    decode(t, lambda *args: single(*args, rest=slice(4, None, -1)), shape)
    decode(t, lambda *args: single(*args, 2, rest=slice(0, 5), end=slice(6, 7)), shape)
    decode(t, lambda cache, x, i: (single(cache, x, i)[0], cache), shape)
    decode(t, lambda *args: (single(*args)[0],) * 2, shape)
    decode(t, single, shape, lambda cache: tf.size(tf.where(cache > -99)) == 30)
    decode(t, lambda cache, x, i: (stacked(cache, x, i)[0], cache), [2, *shape])


@cases
def stacked_caches(t):
    """As keras-hub writes them: batch, layer, keys or values, position and feature."""

    def slice_update(part, row, i):
        return xla.dynamic_update_slice(part, row[:, None], at(i, 3))

    def scatter(part, row, i):
        return tf.tensor_scatter_nd_update(part, [[0, i % 5], [1, i % 5]], row)

    def layers(cache, x, i, take=lambda c, layer, k: c[:, layer, ...][:, k], write=slice_update):
        stacks = []
        for layer in range(2):
            pair = [write(take(cache, layer, k), x[:, k], i) for k in range(2)]
            x = x + tf.reduce_mean(pair[0] * pair[1])
            stacks.append(tf.stack(pair, 1))
        return tf.stack(stacks, 1), x

    def one_changes(cache, x, i):
        changed = slice_update(cache[0], x[:, 0], i)
        return tf.stack([cache[2], changed, cache[2]]), cache[1, :, 1:3]

    shape = [2, 2, 2, 5, 3]
    decode(t, layers, shape)
    decode(t, lambda *args: layers(*args, write=scatter), shape)
    decode(t, one_changes, [3, 2, 5, 3])
    for take in [
        lambda c, layer, k: c[:, layer, k],
        lambda c, layer, k: c[:, 1 - layer, 0],
        lambda c, layer, k: tf.slice(c, [0, layer, k, 0, 0], [-1, 1, 1, -1, -1])[:, 0, 0],
        # Near misses.
        lambda c, layer, k: c[layer, :, k],
        lambda c, layer, k: c[:, layer, k, ::-1],
        lambda c, layer, k: c[:, layer, k] - tf.reduce_mean(c),
    ]:
        decode(t, lambda *args: layers(*args, take), shape)
    decode(t, layers, shape, lambda cache: tf.size(tf.where(cache > -99)) == 120)


@cases
def moving_slices(t):
    """Their shapes are known where the position cannot change them, and only there."""
    for take in [
        lambda x, i: x[:, i],
        lambda x, i: x[i, 1:3, None, ..., ::-2],
        lambda x, i: x[..., i],
        lambda x, i: x[:, i : i + 2],
        lambda x, i: x[:, :i, 1],
        lambda x, i: x[:, i:],
        lambda x, i: x[:, :: i + 2],
        lambda x, i: tf.strided_slice(x, tf.fill([2], i), [9, 2], begin_mask=2, end_mask=1),
        lambda x, i: tf.slice(x, [0, i, 1], [-1, 2, 2]),
        lambda x, i: tf.slice(x, [1, i, 1], [-1, -1, 1]),
        lambda x, i: tf.slice(x, [0, 0, 0], [2, i, -1]),
        lambda x, i: tf.slice(x, tf.fill([3], i), [1, -1, 1]),
        lambda x, i: tf.slice(x, [i, 0, 0], [1, 6, 1]),
    ]:
        with t.session() as s:
            x, i = s.input(np.float32), s.input(np.int32, [])
            y = take(x, i)
            for position in [0, 2, 4, -1, 7]:
                s.run([tf.shape(y), y * 2], {x: t.array([3, 5, 4]), i: np.int32(position)})
