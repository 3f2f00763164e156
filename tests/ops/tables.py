import numpy as np
import tensorflow as tf

from tools.oracle.arrays import string
from tools.oracle.cases import cases

ops = tf.raw_ops
PAIRS = [
    (string, np.int64),
    (string, np.float32),
    (string, np.bool_),
    (np.int64, string),
    (np.int64, np.float64),
    (np.int32, np.int32),
]


def keys_of(t, shape, dtype):
    numbers = t.array(shape, np.int64, 0, 24)
    return numbers.astype(bytes).astype(object) if dtype is string else numbers.astype(dtype)


def op(name, handle, **inputs):
    """The form of the op that suits the handle."""
    return getattr(ops, name + "V2" * (handle.dtype == tf.resource))(table_handle=handle, **inputs)


def constant(array):
    return tf.constant(array, tf.as_dtype(array.dtype))


@cases
def static(t):
    for key, value in PAIRS:
        for make in (ops.HashTable, ops.HashTableV2):
            with t.session() as s:
                table = make(key_dtype=tf.as_dtype(key), value_dtype=tf.as_dtype(value))
                query = s.input(key)
                fallback = constant(t.array([], value))
                found = op("LookupTableFind", table, keys=query, default_value=fallback)
                keys = np.unique(keys_of(t, [12], key))
                values = t.array(keys.shape, value)
                fill = op("InitializeTable", table, keys=constant(keys), values=constant(values))
                s.run(found, {query: keys})
                s.run(op("LookupTableSize", table))
                s.run(fill)
                s.run(fill)
                for shape in ([], [0], [3, 4]):
                    s.run([found, op("LookupTableSize", table)], {query: keys_of(t, shape, key)})


@cases
def static_errors(t):
    for keys, values in [([1, 1], [5, 5]), ([1, 1], [5, 6]), ([1, 2], [5]), ([], [])]:
        for name in ("InitializeTable", "LookupTableImport"):
            with t.session() as s:
                table = ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
                pair = {"keys": s.input(np.int64), "values": s.input(np.int64)}
                s.run(op(name, table, **pair), {pair["keys"]: keys, pair["values"]: values})
    with t.session() as s:
        table = ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
        s.run(op("LookupTableImport", table, keys=np.int64([1]), values=np.int64([2])))
        s.run(op("LookupTableImport", table, keys=np.int64([1, 2]), values=np.int64([2, 3])))
        s.run(op("LookupTableFind", table, keys="a", default_value=np.int64(0)))
        s.run(op("LookupTableFind", table, keys=np.int64(1), default_value=0.0))
        s.run(op("LookupTableExport", table, Tkeys=tf.int64, Tvalues=tf.int64))


def exercise(t, s, table, key, value, value_shape, key_shape=None):
    """Only dense tables have a `key_shape`."""
    is_dense, key_shape = key_shape is not None, key_shape or []
    keys, values = s.input(key), s.input(value)
    found = op("LookupTableFind", table, keys=keys, default_value=values)
    insert = op("LookupTableInsert", table, keys=keys, values=values)
    size = op("LookupTableSize", table)
    for step in range(4):
        some = keys_of(t, [8, *key_shape], key)
        s.run(insert, {keys: some, values: t.array([8, *value_shape], value)})
        # After a removal, TensorFlow's dense table may store a key twice.
        if table.dtype == tf.resource and (not is_dense or step == 3):
            s.run(op("LookupTableRemove", table, keys=keys), {keys: some[:3]})
        query = np.concatenate([some, keys_of(t, [8, *key_shape], key)])
        s.run([found, size], {keys: query, values: t.array(value_shape, value)})
    s.run(insert, {keys: some, values: t.array([7, *value_shape], value)})
    return found, keys, values, query


@cases
def mutable(t):
    for key, value in PAIRS:
        for shape in ([], [2]):
            with t.session() as s:
                name = "MutableHashTable" + "OfTensors" * len(shape) + "V2" * t.flag()
                dtypes = {"key_dtype": tf.as_dtype(key), "value_dtype": tf.as_dtype(value)}
                table = getattr(ops, name)(**dtypes, **({"value_shape": shape} if shape else {}))
                found, keys, values, query = exercise(t, s, table, key, value, shape)
                s.run(found, {keys: query, values: t.array([len(query), *shape], value)})
                # The order of an export is free, so it is read through another table.
                copy = getattr(ops, name)(**dtypes, **({"value_shape": shape} if shape else {}))
                pair = op("LookupTableExport", table, Tkeys=keys.dtype, Tvalues=values.dtype)
                s.run(op("LookupTableImport", copy, keys=pair[0], values=pair[1]))
                again = op("LookupTableFind", copy, keys=keys, default_value=values)
                s.run(again, {keys: query, values: t.array(shape, value)})


@cases
def dense(t):
    for key, value in [(np.int64, np.float32), (string, np.int64), (np.int32, np.float64)]:
        for key_shape, shape in [([], []), ([2], [3])]:
            reserved = [b"-", b"--"] if key is string else [-1, -2]
            empty, deleted = (np.full(key_shape, item, key) for item in reserved)
            options = {"value_dtype": tf.as_dtype(value), "value_shape": shape}
            with t.session() as s:
                table = ops.MutableDenseHashTableV2(
                    empty_key=constant(empty),
                    deleted_key=constant(deleted),
                    initial_num_buckets=4,
                    **options,
                )
                found, keys, values, _ = exercise(t, s, table, key, value, shape, key_shape)
                s.run(found, {keys: empty[None], values: t.array(shape, value)})
            # With nothing removed and no growth, the buckets are exactly TensorFlow's.
            with t.session() as s:
                table, copy = (
                    ops.MutableDenseHashTableV2(
                        empty_key=constant(empty),
                        deleted_key=constant(deleted),
                        initial_num_buckets=16,
                        **options,
                    )
                    for _ in range(2)
                )
                keys = constant(keys_of(t, [10, *key_shape], key))
                values = constant(t.array([10, *shape], value))
                s.run(op("LookupTableInsert", table, keys=keys, values=values))
                pair = op("LookupTableExport", table, Tkeys=keys.dtype, Tvalues=values.dtype)
                s.run(list(pair))
                s.run(op("LookupTableImport", copy, keys=pair[0], values=pair[1]))
                s.run(op("LookupTableFind", copy, keys=keys, default_value=values[0]))
                s.run(op("LookupTableSize", copy))


@cases
def anonymous(t):
    dtypes = {"key_dtype": tf.int64, "value_dtype": tf.int64}
    reserved = {"empty_key": np.int64(-1), "deleted_key": np.int64(-2), "value_dtype": tf.int64}
    for make, shape in [
        (lambda: ops.AnonymousHashTable(**dtypes), []),
        (lambda: ops.AnonymousMutableHashTable(**dtypes), []),
        (lambda: ops.AnonymousMutableHashTableOfTensors(**dtypes, value_shape=[2]), [2]),
        (lambda: ops.AnonymousMutableDenseHashTable(**reserved), None),
    ]:
        with t.session() as s:
            table = make()
            values = t.array([2, *(shape or [])], np.int64)
            name = "LookupTableInsert" if shape is None else "LookupTableImport"
            with tf.control_dependencies([op(name, table, keys=np.int64([1, 2]), values=values)]):
                query = np.int64([2, 3])
                s.run(op("LookupTableFind", table, keys=query, default_value=values[0] * 0))
            s.run(op("LookupTableSize", table))


@cases
def text_files(t):
    def load(content, key, value, query, make=ops.HashTableV2, **options):
        with t.session(files={"words.txt": content}) as s:
            table = make(key_dtype=tf.as_dtype(key), value_dtype=tf.as_dtype(value))
            fill = op("InitializeTableFromTextFile", table, filename="words.txt", **options)
            s.run(fill)
            s.run(fill)
            fallback = constant(t.array([], value))
            s.run(op("LookupTableFind", table, keys=query, default_value=fallback))

    words = ["a", "b c", "d", "e"]
    by_line = {"key_index": -2, "value_index": -1}
    for content in (b"a\nb c\nd\n", b"a\r\nb c\r\nd", b"a\n\nd\n", b"a\na\n", b""):
        load(content, string, np.int64, words, **by_line)
    for size in (2, 3, 4):
        load(b"a\nb c\nd\n", string, np.int64, words, **by_line, vocab_size=size, offset=2)
    load(b"a\nb\n", np.int64, string, np.int64([1, 2]), ops.HashTable, key_index=-1, value_index=-2)
    for value in (np.int32, np.int64, np.float32, np.float64, string):
        load(b"5\tx\ta\n7\ty\td\n", string, value, words, key_index=2, value_index=0, offset=1)
    columns = {"key_index": 0, "value_index": 1, "delimiter": ","}
    for content in (b"a,1\nd,2", b"a,1\nd", b"a,x"):
        load(content, string, np.int64, words, **columns)
