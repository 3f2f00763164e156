"""tf.sparse."""

import tensorflow as tf

from tools.oracle.sweep import function, picks

sp = tf.sparse
MOSTLY_ZERO = picks([0.0, 0.0, 0.0, 1.0, 2.0, 3.5, -1.5], 6)


def ids(s):
    return s.with_values(tf.cast(tf.abs(s.values), tf.int64))


def rows(s):
    return s.indices[:, 0]


TABLE = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0], [9.0, 0.5], [0.25, 0.75]]

# Each takes two sparse tensors of one shape.
OF_SPARSE = {
    "add": sp.add,
    "add-dense": lambda a, b: sp.add(a, sp.to_dense(b)),
    "bincount": lambda a, _: sp.bincount(ids(a), axis=-1),
    "concat": lambda a, b: sp.concat(1, [a, b]),
    "cross": lambda a, b: sp.cross([ids(a), ids(b)]),
    "cross_hashed": lambda a, b: sp.cross_hashed([ids(a), ids(b)], 100),
    "divide": lambda a, _: a / tf.range(1.0, 7.0),
    "embedding_lookup_sparse": lambda a, _: tf.nn.embedding_lookup_sparse(
        tf.constant(TABLE), ids(a), None
    ),
    "expand_dims": lambda a, _: sp.expand_dims(a, 1),
    "eye": lambda a, _: sp.eye(a.dense_shape[0]),
    "fill_empty_rows": lambda a, _: sp.fill_empty_rows(sp.retain(a, a.values > 3), 9.0),
    "from_dense": lambda a, _: a,
    "map_values": lambda a, _: sp.map_values(tf.square, a),
    "maximum": sp.maximum,
    "minimum": sp.minimum,
    "multiply": lambda a, b: a * sp.to_dense(b),
    "reduce_max": lambda a, _: sp.reduce_max(a, 1),
    "reduce_sum": lambda a, _: sp.reduce_sum(a, 0),
    "reduce_sum-sparse": lambda a, _: sp.reduce_sum(a, 1, output_is_sparse=True),
    "reorder": lambda a, _: sp.reorder(tf.SparseTensor(a.indices[::-1], a.values, a.dense_shape)),
    "reset_shape": lambda a, _: sp.reset_shape(a),
    "reshape": lambda a, _: sp.reshape(a, [-1, 2, 3]),
    "retain": lambda a, _: sp.retain(a, a.values > 1),
    "safe_embedding_lookup_sparse": lambda a, _: tf.nn.safe_embedding_lookup_sparse(
        tf.constant(TABLE), ids(a), a
    ),
    "segment_mean": lambda a, _: sp.segment_mean(TABLE, a.indices[:, 1], rows(a)),
    "segment_sqrt_n": lambda a, _: sp.segment_sqrt_n(TABLE, a.indices[:, 1], rows(a)),
    "segment_sum": lambda a, _: sp.segment_sum(TABLE, a.indices[:, 1], rows(a), num_segments=6),
    "slice": lambda a, _: sp.slice(a, [0, 1], [2, 4]),
    "softmax": lambda a, _: sp.softmax(a),
    "sparse_dense_matmul": lambda a, _: sp.sparse_dense_matmul(a, TABLE),
    "split": lambda a, _: sp.split(a, 2, 1),
    "to_dense": lambda a, _: sp.to_dense(a, 7.0),
    "to_indicator": lambda a, _: sp.to_indicator(ids(a), 4),
    "transpose": lambda a, _: sp.transpose(a),
}

ENTRIES = {
    name: function(
        lambda a, b, compute=compute: compute(sp.from_dense(a), sp.from_dense(b)),
        MOSTLY_ZERO,
        MOSTLY_ZERO,
    )
    for name, compute in OF_SPARSE.items()
}
