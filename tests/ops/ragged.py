"""Ragged tensors."""

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import FLOATS, INDICES, string
from tools.oracle.cases import cases

MOVED = [np.float32, np.int64, np.bool_, string]


def ragged(t, levels, dtype=np.float32, item=(), rows=3):
    index = t.choice(INDICES)
    splits = []
    for _ in range(levels):
        splits.append(np.cumsum([0, *t.array([rows], np.int32, 0, 3)]).astype(index))
        rows = splits[-1][-1]
    return splits, t.array([rows, *item], dtype)


@cases
def to_dense(t):
    name = "RaggedTensorToTensor"
    for dtype in MOVED:
        for levels, item in [(1, []), (2, []), (1, [2, 3]), (2, [2])]:
            splits, values = ragged(t, levels, dtype, item)
            default = t.array(t.choice([[], [t.choice([1, n]) for n in item]]), dtype)
            sizes = [t.integer(-1, 4) for _ in range(levels + 1)] + [
                t.choice([-1, n]) for n in item
            ]
            t.op(name, -1, values, default, splits, row_partition_types=["ROW_SPLITS"] * levels)
            index = splits[0].dtype.type
            ids = [index(np.repeat(np.arange(len(s) - 1), np.diff(s))) for s in splits]
            kinds = ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * levels
            t.op(name, sizes, values, default, [index(3), *ids], row_partition_types=kinds)
    one = {"row_partition_types": ["ROW_SPLITS"]}
    t.op(name, -1, t.array([0]), 0.0, [np.int32([0])], **one)
    t.op(name, [2, 2], t.array([0]), 5.0, [np.int32([0, 0])], **one)
    t.op(name, [2, 2, 2], t.array([2]), 0.0, [np.int32([0, 2])], **one)
    t.op(name, -1, t.array([2, 2]), t.array([3]), [np.int32([0, 2])], **one)
    t.op(name, -1, t.array([2]), 0.0, [np.int32([0, 3, 2])], **one)


@cases
def to_sparse(t):
    for dtype in MOVED:
        for levels in [1, 2, 3]:
            t.op("RaggedTensorToSparse", *ragged(t, levels, dtype, t.shape((0, 1), high=2)))
    t.op("RaggedTensorToSparse", *ragged(t, 1, rows=0))
    t.op("RaggedTensorToSparse", *ragged(t, 1, item=[2, 2]))
    for splits in [[], [1, 2], [0, 3], [0, 3, 2]]:
        t.op("RaggedTensorToSparse", [np.int64(splits)], t.array([2]))


@cases
def ranges(t):
    for dtype in [*FLOATS, *INDICES]:
        deltas = np.array([1, -1.5, 2, -3], dtype)
        ends = t.array([4], dtype), t.array([4], dtype)
        t.op("RaggedRange", *ends, deltas, Tsplits=t.choice(INDICES))
        t.op("RaggedRange", dtype(0), ends[1], dtype(1))
    t.op("RaggedRange", 1, 8, 3)
    t.op("RaggedRange", t.array([0], np.int32), 8, 3)
    t.op("RaggedRange", 1, 8, 0)
    t.op("RaggedRange", [1, 2], [3, 4, 5], 1)
    t.op("RaggedRange", [[1]], 4, 1)
    t.op("RaggedRange", *np.float32([0, np.inf, 1]))


@cases
def gathering(t):
    for dtype in MOVED:
        for levels, shape in [(1, [4]), (2, [2, 2]), (1, [2, 1, 2]), (2, [0])]:
            params = ragged(t, levels, dtype, t.shape((0, 1)))
            indices = t.array(shape, t.choice(INDICES), 0, 2)
            t.op("RaggedGather", *params, indices, OUTPUT_RAGGED_RANK=levels + len(shape) - 1)
    for index in [3, -1]:
        t.op("RaggedGather", *ragged(t, 1), [index], OUTPUT_RAGGED_RANK=1)


@cases
def variants(t):
    def round_trip(values, *splits, batched, shape=None):
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=list(splits), rt_dense_values=values, batched_input=batched
        )
        extra = len(shape) - 1 if shape else 0
        return list(
            tf.raw_ops.RaggedTensorFromVariant(
                encoded_ragged=tf.reshape(encoded, shape) if shape else encoded,
                input_ragged_rank=t.choice([-1, len(splits) - batched]),
                output_ragged_rank=len(splits) + extra,
                Tvalues=values.dtype,
                Tsplits=splits[0].dtype,
            )
        )

    for levels in [1, 2]:
        for how in [{"batched": False}, {"batched": True}, {"batched": True, "shape": [2, 2]}]:
            splits, values = ragged(t, levels, t.choice(MOVED), t.shape((0, 1)), rows=4)
            t.graph(lambda *x: round_trip(*x, **how), values, *splits)

    def map_rows(values, splits):
        rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        spec = tf.RaggedTensorSpec([None], tf.float32, 0)
        return tf.map_fn(lambda row: row[1:], rows, fn_output_signature=spec)

    t.graph(map_rows, t.array([5]), np.int64([0, 3, 3, 5]), static=True)
