"""tf.lookup."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tools.oracle.sweep import function, integers, numbers, picks

lk = tf.lookup
WORDS = picks(["a", "b", "né", "unknown", "other"], 3)
IDS = integers(3, dtype=np.int64)


def pairs(keys=("a", "b", "né"), values=(0, 1, 2)):
    tensors = [x if isinstance(x[0], str | float) else np.int64(x) for x in (keys, values)]
    return lk.KeyValueTensorInitializer(*map(tf.constant, tensors))


def file(text, *columns, **options):
    Path("vocabulary.txt").write_text(text)
    return lk.TextFileInitializer(str(Path("vocabulary.txt").resolve()), *columns, **options)


def find(table, keys):
    return table.lookup(keys), table.size()


def find_ragged(table, text):
    return table.lookup(tf.strings.split(text))


def find_sparse(table, text):
    return table.lookup(tf.strings.split(text).to_sparse())


def change(table, keys, values):
    before = table.lookup(keys)
    table.insert(keys, values)
    table.remove(tf.reshape(keys, [-1])[:1])
    return before, *find(table, keys)


def static():
    return lk.StaticHashTable(pairs(), -1)


LINES = (tf.string, lk.TextFileIndex.WHOLE_LINE, tf.int64, lk.TextFileIndex.LINE_NUMBER)
SENTENCES = picks(["a b", "né c a", ""])

ENTRIES = {
    "StaticHashTable": function(find, WORDS, state=static),
    "StaticHashTable-ragged": function(find_ragged, SENTENCES, state=static),
    "StaticHashTable-sparse": function(find_sparse, SENTENCES, state=static),
    "StaticHashTable-to_strings": function(
        find, IDS, state=lambda: lk.StaticHashTable(pairs((1, 3), ("x", "y")), "?")
    ),
    "StaticHashTable-to_floats": function(
        find, WORDS, state=lambda: lk.StaticHashTable(pairs(values=(0.5, 1.5, 2.5)), 0.0)
    ),
    "StaticVocabularyTable": function(
        find, WORDS, state=lambda: lk.StaticVocabularyTable(pairs(), 4)
    ),
    "StaticVocabularyTable-integers": function(
        find, IDS, state=lambda: lk.StaticVocabularyTable(pairs((5, 3, 1)), 4)
    ),
    "TextFileInitializer": function(
        find, WORDS, state=lambda: lk.StaticHashTable(file("b\nné\na\n", *LINES), -1)
    ),
    "TextFileInitializer-columns": function(
        find,
        WORDS,
        state=lambda: lk.StaticHashTable(
            file("1.5,a\n2.5,b\n", tf.string, 1, tf.float32, 0, delimiter=","), 0.0
        ),
    ),
    "MutableHashTable": function(
        change, WORDS, IDS, state=lambda: lk.experimental.MutableHashTable(tf.string, tf.int64, -1)
    ),
    "MutableHashTable-vectors": function(
        change,
        IDS,
        numbers(3, 2),
        state=lambda: lk.experimental.MutableHashTable(tf.int64, tf.float32, [0.0, 1.0]),
    ),
    "DenseHashTable": function(
        lambda table, keys, values: change(table, tf.reshape(keys, [-1]), tf.reshape(values, [-1])),
        IDS,
        numbers(3),
        state=lambda: lk.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, 16),
    ),
}
