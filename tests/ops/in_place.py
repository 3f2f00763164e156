"""InplaceAdd changes its input in TensorFlow. Rillet answers only where nothing can see that."""

import tensorflow as tf
from tensorflow.python.ops import list_ops

from tools.oracle.cases import cases


def bump(x):
    return tf.raw_ops.InplaceAdd(x=x, i=[0], v=[1.0])


def afterwards(change, x):
    with tf.control_dependencies([change]):
        return change, x * 2


def repeat(body, *values):
    return tf.while_loop(lambda i, *_: i < 3, lambda i, *xs: (i + 1, *body(*xs)), (0, *values))[1:]


def check(t, builds, **options):
    for build in builds:
        for v1_control_flow in (False, True):
            t.graph(
                lambda x, p: build(-x, p),
                t.array([2]),
                True,
                static=True,
                v1_control_flow=v1_control_flow,
                **options,
            )


@cases
def unseen(t):
    builds = [
        lambda x, p: bump(bump(x)),
        lambda x, p: tf.cond(p, lambda: bump(x), lambda: x),
        lambda x, p: tf.cond(p, lambda: bump(x), lambda: x * 2),
        lambda x, p: bump(tf.cond(p, lambda: x, lambda: bump(x))),
        lambda x, p: repeat(lambda y: [bump(y)], x),
        lambda x, p: repeat(lambda y: [tf.cond(p, lambda: bump(y), lambda: y)], x),
        lambda x, p: repeat(lambda y, z: [bump(y), bump(z)], x * 2, x * 3),
        lambda x, p: repeat(lambda y: [y + bump(x * y)], x),
    ]
    check(t, builds)


def twice(y):
    return y, y


def in_a_list(x):
    items = list_ops.tensor_list_push_back(list_ops.empty_tensor_list([2], tf.float32), x)
    with tf.control_dependencies([items]), tf.control_dependencies([bump(x)]):
        return list_ops.tensor_list_stack(items, tf.float32)


def assigned(x):
    variable = tf.Variable([0.0, 0.0])
    with tf.control_dependencies([variable.assign(x)]):
        return bump(x)


def of_a_variable(p):
    value = tf.Variable([0.0, 0.0]).read_value()
    return tf.cond(p, lambda: bump(value), lambda: value)


@cases
def seen(t):
    builds = [
        lambda x, p: afterwards(tf.cond(p, lambda: bump(x), lambda: x), x),
        lambda x, p: afterwards(bump(tf.cond(p, lambda: x, lambda: -x)), x),
        lambda x, p: tf.cond(p, lambda: afterwards(bump(x), x), lambda: (x, x)),
        lambda x, p: afterwards(repeat(lambda y: [bump(y)], x)[0], x),
        lambda x, p: afterwards(bump(repeat(lambda y: [y], x)[0]), x),
        lambda x, p: repeat(lambda y: [y + bump(x)], x * 2),
        lambda x, p: repeat(lambda y: [y + bump(tf.constant([1.0, 2.0]))], x),
        lambda x, p: repeat(lambda y, z: twice(afterwards(bump(y), z)[1]), x, x * 2),
        lambda x, p: repeat(lambda y, z: afterwards(bump(y), z), x, x),
        lambda x, p: repeat(lambda y, z: (x, z + bump(y)), x * 2, x * 3),
        lambda x, p: in_a_list(x),
        lambda x, p: assigned(x),
        lambda x, p: of_a_variable(p),
    ]
    check(t, builds, refused=True)
