"""Feeding, fetching and state: one case of each kind that the oracle can record."""

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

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


@cases
def passing_on(t):
    for name in ["GuaranteeConst", "PreventGradient", "Snapshot"]:
        t.op(name, t.array(t.shape()))
    t.op("HostConst", value=t.array([2], np.int32), dtype=np.int32)
    with t.session() as s:
        fed = s.input(np.float32, [2])
        optional = v1.placeholder_with_default(fed * 2, [2])
        s.run(optional + 1, {fed: t.array([2])})
        s.run(optional + 1, {optional: t.array([2])})


@cases
def resource_queries(t):
    with t.session() as s:
        variable = tf.Variable(t.array([2, 3]))
        handle = variable.handle
        exists = tf.raw_ops.VarIsInitializedOp(resource=handle)
        s.initialize()
        s.run(tf.raw_ops.DisableCopyOnRead(resource=handle))
        s.run([exists, tf.raw_ops.VariableShape(input=handle), variable])
        s.run(tf.raw_ops.DestroyResourceOp(resource=handle))
        s.run(exists)


@cases
def references(t):
    with t.session() as s:
        ref = tf.raw_ops.Variable(shape=[2], dtype=tf.float32)
        exists = tf.raw_ops.IsVariableInitialized(ref=ref)
        s.run(exists)
        s.run(tf.raw_ops.Assign(ref=ref, value=t.array([2])))
        s.run(tf.raw_ops.AssignAdd(ref=tf.raw_ops.RefIdentity(input=ref), value=t.array([2])))
        s.run([exists, ref + 0])


@cases
def attributes_of_later_versions(t):
    """TensorFlow ignores them all. Rillet refuses those that may ask for another answer."""

    def check(name, refused, **value):
        def build(x):
            y = tf.square(x)
            y.op._set_attr(name, AttrValue(**value))
            return y

        t.graph(build, t.array([2]), refused=refused)

    for off, on in [
        ({"b": False}, {"b": True}),
        ({"i": 0}, {"i": 1}),
        ({"s": b""}, {"s": b"FAST"}),
        ({"list": {}}, {"list": {"i": [1]}}),
        ({"shape": {"unknown_rank": True}}, {"shape": {}}),
        ({"type": tf.float32.as_datatype_enum}, {"type": tf.float64.as_datatype_enum}),
    ]:
        check("later", False, **off)
        check("later", True, **on)
    check("axis", True, i=0)
