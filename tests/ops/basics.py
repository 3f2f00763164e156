"""Feeding, fetching and state: one case of each kind that the oracle can record."""

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import ALL
from tools.oracle.cases import cases, v1


@cases
def every_dtype(t):
    for dtype in ALL:
        for shape in [[], [0, 2], t.shape((1, 4))]:
            t.op("Identity", t.array(shape, dtype, special=True), rtol=0, atol=0)
    t.op("IdentityN", [t.array(t.shape(), dtype) for dtype in ALL])
    t.op("Identity", t.array([3]), reference=lambda x: x + 0)


@cases
def constants(t):
    for dtype in ALL:
        t.op("Const", value=t.array(t.shape(), dtype), dtype=dtype)
    t.graph(lambda x: [x, tf.constant(2.5, shape=[2, 3]), tf.constant("text")], t.array([2]))


@cases
def state_lasts_between_runs(t):
    with t.session() as s:
        value = s.input(np.float32)
        variable = tf.Variable(t.array([3]))
        assign = variable.assign(value, read_value=False)
        s.run(variable)
        s.initialize()
        s.run(variable)
        s.run(assign, {value: t.array([3])})
        s.run(variable)


@cases
def missing_feed(t):
    with t.session() as s:
        s.run(tf.identity(v1.placeholder(tf.float32)))
