"""TensorList, TensorArray, Stack and Optional."""

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import list_ops

from tools.oracle.arrays import string
from tools.oracle.cases import cases

raw = tf.raw_ops
F = tf.float32


def from_tensor(x, element_shape=None):
    return list_ops.tensor_list_from_tensor(x, element_shape)


def stack(items, dtype=F, **keywords):
    return list_ops.tensor_list_stack(items, dtype, **keywords)


def get(items, index, dtype=F, **keywords):
    return list_ops.tensor_list_get_item(items, index, dtype, **keywords)


def reserve(element_shape, size):
    return list_ops.tensor_list_reserve(element_shape, size, F)


put = list_ops.tensor_list_set_item
push = list_ops.tensor_list_push_back


@cases
def lists_are_values(t):
    def build(x):
        first = from_tensor(x)
        second = put(first, 0, x[1])
        third = push(second, x[0])
        shorter, last = list_ops.tensor_list_pop_back(third, x.dtype)
        lists = [first, second, third, shorter, list_ops.tensor_list_resize(third, 1)]
        return last, [(stack(y, x.dtype), list_ops.tensor_list_length(y)) for y in lists]

    for dtype in [np.float32, np.int64, np.bool_, np.float16, string]:
        t.graph(build, t.array([2, *t.shape((0, 2), low=0)], dtype), static=t.flag())


@cases
def list_reads(t):
    for build in [
        lambda x: stack(reserve([2], 3)),
        lambda x: stack(reserve([-1], 0), element_shape=[4]),
        lambda x: stack(put(reserve(None, 3), 1, x)),
        lambda x: get(put(reserve([-1, 2], 3), 1, x), 0),
        lambda x: get(reserve([-1, 2], 1), 0, element_shape=[3, -1]),
        lambda x: get(put(reserve(None, 2), 0, x), 1, element_shape=[5]),
        lambda x: get(put(reserve(None, 2), 0, x), 1, element_shape=tf.cast(x[0] * 0, tf.int32)),
        lambda x: get(reserve(None, 1), 0, element_shape=tf.constant([2], tf.int64)),
        lambda x: raw.TensorListPopBack(
            input_handle=put(reserve(None, 2), 0, x), element_shape=[5], element_dtype=F
        )[1],
        lambda x: list_ops.tensor_list_gather(
            put(reserve(None, 2), 0, x), [1], F, element_shape=[5]
        ),
        lambda x: stack(list_ops.tensor_list_resize(from_tensor(x), 5)),
        lambda x: stack(
            raw.TensorListSetItem(
                input_handle=from_tensor(x), index=4, item=x[0], resize_if_index_out_of_bounds=True
            )
        ),
        lambda x: list_ops.tensor_list_gather(from_tensor(x), [2, 0, 2], F),
        lambda x: list_ops.tensor_list_gather(put(reserve(None, 2), 1, x), [0, 1], F),
        lambda x: stack(list_ops.tensor_list_scatter(x, [4, 0, 2])),
        lambda x: stack(raw.TensorListScatter(tensor=x, indices=[1, 2, 0], element_shape=[2])),
        lambda x: stack(list_ops.tensor_list_scatter(x, [3, 1, 4], input_handle=from_tensor(x))),
        lambda x: list_ops.tensor_list_element_shape(reserve([-1, 2], 1), tf.int64),
        lambda x: list_ops.tensor_list_element_shape(reserve(None, 1), tf.int32),
        lambda x: get(list_ops.tensor_list_split(x, None, [1, 0, 2]), 2),
        lambda x: raw.TensorListConcat(
            input_handle=list_ops.tensor_list_split(x, [-1, 2], [2, 0, 1]), element_dtype=F
        ),
        lambda x: list_ops.tensor_list_concat(put(reserve(None, 2), 1, x), F),
        lambda x: list_ops.tensor_list_concat(reserve([-1, 2], 0), F),
        lambda x: raw.TensorListConcatV2(
            input_handle=put(reserve(None, 3), 1, x),
            element_shape=[-1, 2],
            leading_dims=[1, 3, 2],
            element_dtype=F,
        ),
        lambda x: stack(list_ops.tensor_list_concat_lists(from_tensor(x), from_tensor(-x), F)),
        lambda x: stack(list_ops.tensor_list_push_back_batch(tf.stack([from_tensor(x)] * 3), x)[1]),
        lambda x: stack(raw.ZerosLike(x=from_tensor(x))),
        lambda x: stack(raw.AddN(inputs=[from_tensor(x), put(reserve(None, 3), 1, x[0])] * 2)),
        lambda x: stack(
            get(push(list_ops.empty_tensor_list([], tf.variant), from_tensor(x)), 0, tf.variant)
        ),
    ]:
        t.graph(build, t.array([3, 2]))


@cases
def list_errors(t):
    for build in [
        lambda x: get(from_tensor(x), 3),
        lambda x: get(from_tensor(x), -1),
        lambda x: get(reserve(None, 1), 0),
        lambda x: stack(reserve([-1], 2)),
        lambda x: stack(reserve([1], tf.size(x) - 7)),
        lambda x: stack(from_tensor(x), num_elements=2),
        lambda x: stack(push(from_tensor(x), x)),
        lambda x: stack(put(from_tensor(x), 3, x[0])),
        lambda x: stack(put(reserve([5], 1), 0, x)),
        lambda x: stack(from_tensor(x, [3])),
        lambda x: stack(from_tensor(x[0, 0])),
        lambda x: stack(push(push(list_ops.empty_tensor_list(None, F, 1), x), x)),
        lambda x: list_ops.tensor_list_pop_back(reserve([1], tf.size(x) * 0), F)[1],
        lambda x: list_ops.tensor_list_gather(from_tensor(x), [3], F),
        lambda x: stack(list_ops.tensor_list_scatter(x, [0, -1, 1])),
        lambda x: stack(list_ops.tensor_list_scatter(x, [0, 1])),
        lambda x: stack(list_ops.tensor_list_split(x, None, [2, 2])),
        lambda x: list_ops.tensor_list_concat(from_tensor(x[0]), F),
        lambda x: stack(raw.AddN(inputs=[from_tensor(x), from_tensor(x[1:])])),
    ]:
        t.graph(build, t.array([3, 2]))


def running_product(x):
    inputs = tf.TensorArray(F, tf.shape(x)[0], clear_after_read=False).unstack(x)

    def body(i, state, outputs):
        state = state * inputs.read(i) + inputs.read(0)
        return i + 1, state, outputs.write(i, state)

    start = 0, tf.ones_like(x[0]), tf.TensorArray(F, tf.shape(x)[0])
    y = tf.while_loop(lambda i, *_: i < tf.shape(x)[0], body, start)[2].stack()
    return y, tf.gradients(y * y, x)


def growing(x):
    def body(i, rows):
        return i + 1, rows.write(i, x[: i + 1])

    start = 0, tf.TensorArray(F, 0, dynamic_size=True, infer_shape=False)
    rows = tf.while_loop(lambda i, _: i < 3, body, start)[1]
    return rows.size(), rows.concat()


def branch_gradient(x):
    y = tf.cond(x[0, 0] > 0, lambda: tf.exp(x * x), lambda: tf.tanh(x) * x)
    return y, tf.gradients(y, x)


@cases
def control_flow(t):
    for v1 in [False, True]:
        for static in [False, True]:
            for build in [running_product, growing, branch_gradient]:
                t.graph(build, t.array([3, 2]), static=static, v1_control_flow=v1)


@cases
def long_loop(t):
    def build(count):
        start = 0, tf.TensorArray(tf.int32, 0, dynamic_size=True)
        items = tf.while_loop(lambda i, _: i < count, lambda i, a: (i + 1, a.write(i, i)), start)[1]
        return tf.reduce_sum(items.stack())

    for v1 in [False, True]:
        t.graph(build, 5000, v1_control_flow=v1)


def array(size=3, **keywords):
    return tf.TensorArray(F, size, **{"infer_shape": False, **keywords})


def read_twice(x, clear):
    rows = array(clear_after_read=clear).unstack(x)
    with tf.control_dependencies([rows.read(0)]):
        return rows.read(0)


def split_gradient(x):
    y = array(2).split(x, [1, 2]).read(1)
    return tf.gradients(y * y, x)


def prefixed_gradient(x):
    rows = array().unstack(x)
    handle, flow = raw.TensorArrayGradWithShape(
        handle=rows.handle, flow_in=rows.flow, shape_to_prepend=[4], source="g"
    )
    return raw.TensorArrayReadV3(handle=handle, index=1, flow_in=flow, dtype=F)


def closed(x):
    rows = array().unstack(x)
    with tf.control_dependencies([rows.flow]), tf.control_dependencies([rows.close()]):
        return rows.read(0)


@cases
def tensor_arrays(t):
    for build in [
        lambda x: array().scatter([2, 0, 1], x).gather([1, 2]),
        lambda x: array(0, dynamic_size=True).scatter([2, 0, 4], x).size(),
        lambda x: array(element_shape=[2]).write(1, x[0]).stack(),
        lambda x: array(infer_shape=True).write(1, x).read(0),
        lambda x: array(0, element_shape=[2]).stack(),
        lambda x: array(0, element_shape=[1, 2]).concat(),
        lambda x: array().split(x, [2, 0, 1]).concat(),
        lambda x: array(1, dynamic_size=True).split(x, [2, 1]).read(1),
        lambda x: read_twice(x, clear=False),
        split_gradient,
        prefixed_gradient,
        # The rest fail.
        lambda x: read_twice(x, clear=True),
        lambda x: array().write(0, x).write(0, x).flow,
        lambda x: array().write(3, x).flow,
        lambda x: array().write(0, x).read(1),
        lambda x: array().unstack(x).read(-1),
        lambda x: array(2).write(0, x).write(1, x[0]).stack(),
        lambda x: array(infer_shape=True).write(0, x).write(1, x[0]).flow,
        lambda x: array(2).unstack(x).flow,
        lambda x: array().split(x, [2, 1]).flow,
        lambda x: array(tf.size(x) - 7).size(),
        closed,
    ]:
        t.graph(build, t.array([3, 2]), v1_control_flow=True)


@cases
def gradients_of_arrays_that_grew(t):
    def check(fill, use, order):
        def build(x):
            rows = fill(array(2, dynamic_size=True), x).write(3, x[:1] * 2).write(2, x[:1] * 3)
            y = use(rows) ** 3
            for _ in range(order):
                (y,) = tf.gradients(y, x)
            return y

        for v1_control_flow in (False, True):
            t.graph(build, t.array([2, 2]), static=t.flag(), v1_control_flow=v1_control_flow)

    for use in [lambda a: a.concat(), lambda a: a.stack(), lambda a: a.read(0) * a.read(3)]:
        check(lambda a, x: a.unstack(x[:, None]), use, 1)
        for order in (1, 2):
            check(lambda a, x: a.split(x, [1, 1]), use, order)


@cases
def stacks(t):
    def build(x, pushes, pops, old):
        handle = raw.Stack(elem_type=F) if old else raw.StackV2(max_size=2, elem_type=F)
        version = "" if old else "V2"
        steps = [x]
        for i in range(pushes):
            with tf.control_dependencies(steps[-1:]):
                steps.append(getattr(raw, "StackPush" + version)(handle=handle, elem=x + i))
        for _ in range(pops):
            with tf.control_dependencies(steps[-1:]):
                steps.append(getattr(raw, "StackPop" + version)(handle=handle, elem_type=F))
        with tf.control_dependencies(steps[-1:]):
            return steps[1:], getattr(raw, "StackClose" + version)(handle=handle)

    for counts in [(2, 2, False), (3, 0, False), (1, 2, False), (3, 2, True)]:
        t.graph(lambda x, counts=counts: build(x, *counts), t.array([2]))


@cases
def optionals(t):
    def some(x):
        return raw.OptionalFromValue(components=[x, tf.size(x)])

    def value(optional, shape=None):
        return raw.OptionalGetValue(
            optional=optional, output_types=[F, tf.int32], output_shapes=[shape, []]
        )

    for build in [
        lambda x: [raw.OptionalHasValue(optional=y) for y in (some(x), raw.OptionalNone())],
        lambda x: value(some(x), [None, 2]),
        lambda x: value(raw.ZerosLike(x=some(x))),
        lambda x: value(raw.AddN(inputs=[some(x), some(x * x)])),
        lambda x: value(some(x), [2]),
        lambda x: value(raw.OptionalNone()),
    ]:
        t.graph(build, t.array([3, 2]))
