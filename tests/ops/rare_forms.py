"""Graphs that TensorFlow's own tools write, but its Python API seldom does."""

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tools.oracle.cases import cases, v1

raw = tf.raw_ops
FLOAT = tf.float32.as_datatype_enum


def internal_op(name, inputs, count, **attrs):
    graph = v1.get_default_graph()
    return graph.create_op(name, inputs, [tf.float32] * count, name="internal", attrs=attrs).outputs


@cases
def lowered_case(t):
    def build(x, index):
        attrs = {"num_outs": AttrValue(i=3), "T": AttrValue(type=FLOAT)}
        outputs = internal_op("_SwitchN", [x, index], 3, **attrs)
        return raw.Merge(inputs=[output + number for number, output in enumerate(outputs)])

    for index in (-1, 0, 1, 7):
        t.graph(build, t.array([2]), index, v1_control_flow=True)


@cases
def case_with_effects(t):
    with t.session() as s:
        index = s.input(np.int32)
        a, b = tf.Variable(1.0), tf.Variable(t.array([2]))
        chosen = tf.switch_case(index, [lambda: a.assign_add(1.0), lambda: a * 5])
        dtypes = AttrValue(list=AttrValue.ListValue(type=[FLOAT, FLOAT]))
        both = internal_op(
            "_ReadVariablesOp", [a.handle, b.handle], 2, N=AttrValue(i=2), dtypes=dtypes
        )
        s.initialize()
        for value in (0, 1, 0):
            s.run(chosen, {index: value})
            s.run(list(both))


@cases
def ref_as_a_loop_variable(t):
    with t.session(v1_control_flow=True) as s:
        n = s.input(np.int32)
        total = v1.Variable(0, use_resource=False)

        def body(i, ref):
            return i + 1, raw.AssignAdd(ref=ref, value=i)

        result = tf.while_loop(lambda i, _: i < n, body, [0, total._ref()], parallel_iterations=1)
        s.initialize()
        for count in (4, 0):
            s.run(result[1] + 0, {n: count})
            s.run(total)


@cases
def closed_tensor_array(t):
    with t.session(v1_control_flow=True) as s:
        x = s.input()
        array = tf.TensorArray(tf.float32, 1).write(0, x)
        value = array.read(0)
        with tf.control_dependencies([value]):
            closed = array.close()
        s.run([value, closed], {x: t.array([2])})


@cases
def table_shared_by_calls(t):
    with t.session() as s:
        keys = s.input(np.int64)
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)

        @tf.function
        def bump(keys):
            table.insert(keys, table.lookup(keys) + 2)
            return table.lookup(keys + 1)

        result = bump(tf.abs(bump(keys)))
        for _ in range(3):
            s.run(result, {keys: np.int64([1])})


@cases
def frozen_recurrent_models(t):
    for lower_control_flow in (False, True):
        keras.utils.set_random_seed(1)
        recurrent = keras.layers.Bidirectional(keras.layers.GRU(2, return_sequences=True))
        model = keras.Sequential([keras.Input([None, 2]), recurrent, keras.layers.LSTM(2)])
        function = tf.function(model).get_concrete_function(tf.TensorSpec([None, None, 2]))
        frozen = convert_variables_to_constants_v2(function, lower_control_flow=lower_control_flow)
        with t.session(v1_control_flow=lower_control_flow) as s:
            x = s.input()
            [y] = tf.graph_util.import_graph_def(
                frozen.graph.as_graph_def(), {frozen.inputs[0].name: x}, [frozen.outputs[0].name]
            )
            for shape in ([1, 3, 2], [2, 1, 2]):
                s.run(y, {x: t.array(shape)})
