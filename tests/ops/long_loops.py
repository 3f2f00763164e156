"""Loops that read what they write. tests/exec/allocation_test.cc also checks that they are linear.

Each case has one feed, the number of passes.
"""

import tensorflow as tf
from tensorflow.python.ops import list_ops

from tools.oracle.cases import cases

F = tf.float32
ROW = 128


def get(items, index):
    return list_ops.tensor_list_get_item(items, index, F, element_shape=[])


def put(items, index, value):
    return list_ops.tensor_list_set_item(items, index, value)


def length(items):
    return tf.cast(list_ops.tensor_list_length(items), F)


def ones(count):
    return list_ops.tensor_list_from_tensor(tf.ones([count]), [])


def check(t, start, step, finish=length):
    """`step` gives the next value and a number, in that order, so the write is reached first."""

    def build(count):
        def body(i, value, total):
            value, number = step(i, value)
            return i + 1, value, total + tf.reshape(number, [])

        _, value, total = tf.while_loop(lambda i, *_: i < count, body, (0, start(count), 0.0))
        return finish(value), total

    for v1_control_flow in (False, True):
        t.graph(build, 9, static=True, v1_control_flow=v1_control_flow)


def read_in_a_loop(items, i):
    return tf.while_loop(lambda j, _: j < 2, lambda j, y: (j + 1, y + get(items, i)), (0, 0.0))[1]


def write_in_a_loop(items, i):
    return tf.while_loop(lambda j, _: j < 2, lambda j, y: (j + 1, put(y, i, 2.0)), (0, items))[1]


def pop_and_push(i, items):
    shorter, last = list_ops.tensor_list_pop_back(items, F)
    pushed = list_ops.tensor_list_push_back(shorter, last + 1)
    return pushed, length(items) + length(shorter) + get(items, i // 2)


@cases
def lists(t):
    for step in [
        lambda i, x: (put(x, i, 2.0), get(x, i // 2)),
        lambda i, x: (put(x, i, 2.0), length(x)),
        lambda i, x: (put(tf.identity(x), i, 2.0), get(tf.identity(x), i)),
        lambda i, x: (list_ops.tensor_list_push_back(x, 2.0), length(x)),
        lambda i, x: (
            list_ops.tensor_list_scatter([2.0], [i], input_handle=x),
            list_ops.tensor_list_gather(x, [i // 2], F, element_shape=[])[0],
        ),
        lambda i, x: (list_ops.tensor_list_concat_lists(x, ones(1), F), length(x)),
        pop_and_push,
        lambda i, x: (tf.cond(i % 3 > 0, lambda: put(x, i, 2.0), lambda: x), get(x, i // 2)),
        lambda i, x: (put(x, i, 2.0), tf.cond(i % 3 > 0, lambda: get(x, i), lambda: length(x))),
        lambda i, x: tf.cond(i % 3 > 0, lambda: (put(x, i, 2.0), length(x)), lambda: (x, 1.0)),
        lambda i, x: (put(x, i, 2.0), read_in_a_loop(x, i // 2)),
        lambda i, x: (write_in_a_loop(x, i), get(x, i // 2)),
    ]:
        check(t, ones, step)


@cases
def one_list_picks_from_another(t):
    def step(i, pair):
        values, places = pair
        places, place = list_ops.tensor_list_pop_back(places, F)
        return (put(values, i, 2.0), places), get(values, tf.cast(place, tf.int32))

    check(t, lambda count: (ones(count), ones(count)), step, lambda pair: length(pair[0]))


@cases
def batches_of_lists(t):
    def step(i, lists):
        return list_ops.tensor_list_push_back_batch(lists, [2.0, 3.0]), 1.0

    check(t, lambda count: tf.stack([ones(1), ones(2)]), step, lambda lists: length(lists[1]))


@cases
def tensor_arrays(t):
    def start(count):
        array = tf.TensorArray(F, 1, dynamic_size=True, clear_after_read=False, element_shape=[])
        return array.write(0, 1.0)

    def step(i, array):
        return array.write(i + 1, 2.0), array.read(i // 2) + tf.cast(array.size(), F)

    check(t, start, step, lambda array: tf.reduce_sum(array.stack()))


@cases
def rows_of_a_tensor(t):
    for step in [
        lambda i, x: (
            tf.tensor_scatter_nd_update(x, [[i]], tf.zeros([1, ROW])),
            tf.reduce_sum(tf.gather(x, i // 2)),
        ),
        lambda i, x: (tf.tensor_scatter_nd_add(x, [[i, 0]], [1.0]), tf.reduce_sum(x[i // 2])),
    ]:
        check(t, lambda count: tf.ones([count, ROW]), step, tf.reduce_sum)
