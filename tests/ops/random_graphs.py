"""Random graphs of what the optimiser folds, fuses and runs in place, with shared values, several
fetches and changing batch sizes. The runner checks them both optimised and as written."""

import numpy as np
import tensorflow as tf

from tools.oracle.cases import cases, v1

ACTIVATIONS = [
    tf.nn.relu,
    tf.nn.relu6,
    tf.nn.elu,
    tf.nn.leaky_relu,
    tf.nn.gelu,
    tf.nn.softmax,
    tf.sigmoid,
    tf.tanh,
    tf.negative,
    tf.identity,
    lambda x: x * tf.sigmoid(x),
    lambda x: tf.clip_by_value(x, -0.5, 0.75),
]
COMBINATIONS = [tf.add, tf.add, tf.subtract, tf.multiply, tf.maximum, lambda a, b: tf.add_n([a, b])]


class Grower:
    """Each step makes an NHWC value from `x`, and perhaps from earlier ones."""

    def __init__(self, t, first):
        self.t = t
        self.values = [first]
        self.variables = []

    def weights(self, *shape, low=-0.5, high=0.5):
        values = self.t.array(shape, low=low, high=high)
        if self.t.integer(0, 3) > 0:
            return tf.constant(values)
        self.variables.append(tf.Variable(values))
        return self.variables[-1]

    def like(self, x):
        return self.t.choice([y for y in self.values if y.shape[1:] == x.shape[1:]])

    def convolve(self, x):
        size, t = self.t.choice([1, 1, 2, 3]), self.t
        channels = t.choice([x.shape[-1], t.integer(1, 9)])
        kernel = self.weights(size, size, x.shape[-1], channels, low=-0.5 / size, high=0.5 / size)
        return tf.nn.conv2d(x, kernel, t.choice([1, 1, 1, 2]), "SAME")

    def pad_and_filter(self, x):
        padded = tf.pad(x, [[0, 0], [1, 1], [self.t.integer(1, 2), 1], [0, 0]])
        if self.t.flag():
            return self.t.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])(padded, 3, 1, "VALID")
        return tf.nn.depthwise_conv2d(padded, self.weights(3, 3, x.shape[-1], 1), [1] * 4, "VALID")

    def dense(self, x):
        weights = self.weights(x.shape[-1], x.shape[-1])
        if self.t.flag():
            return tf.einsum("abcd,de->abce", x, weights)
        rows = tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), weights, transpose_b=self.t.flag())
        return tf.reshape(rows, [-1, *x.shape[1:]])

    def bias(self, x):
        return tf.nn.bias_add(x, self.weights(x.shape[-1]))

    def with_constant(self, x):
        shape = self.t.choice([[], x.shape[3:], [1, 1, 1, x.shape[3]], [x.shape[2], 1]])
        operands = [x, self.weights(*shape, low=-1, high=1)]
        return self.t.choice(COMBINATIONS[:-1])(*operands[:: self.t.choice([1, -1])])

    def batch_norm(self, x):
        scale, offset, mean, variance = (
            self.weights(x.shape[-1], low=0.5, high=1) for _ in range(4)
        )
        if self.t.flag():
            return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3)
        return v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]

    def layer_norm(self, x):
        mean, variance = tf.nn.moments(x, self.t.choice([[3], [1, 2]]), keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 0.1)

    def activate(self, x):
        return self.t.choice(ACTIVATIONS)(x)

    def combine(self, x):
        return self.t.choice(COMBINATIONS)(x, self.like(x))

    def rearrange(self, x):
        joined = tf.concat([x, self.like(x)], 3)
        halves = tf.split(joined, 2, 3)
        return self.t.choice([joined[..., 1:], halves[1], tf.transpose(x, [0, 2, 1, 3])])

    def branch(self, x):
        other = self.like(x)
        return tf.cond(tf.shape(x)[0] > 1, lambda: self.activate(x), lambda: x + other)

    def loop(self, x):
        other, count = self.like(x), self.t.integer(0, 3)

        def body(i, a, b):
            return i + 1, b, self.activate(a) * 0.5 + other

        return tf.while_loop(lambda i, *_: i < count, body, (0, x, other))[self.t.integer(1, 2)]

    def grow(self):
        steps = [self.convolve, self.bias, self.with_constant, self.activate, self.combine] * 2
        steps += [self.pad_and_filter, self.dense, self.batch_norm, self.layer_norm]
        steps += [self.rearrange, self.branch, self.loop]
        x = self.values[-1] if self.t.integer(0, 4) > 0 else self.t.choice(self.values)
        self.values.append(self.t.choice(steps)(x))


@cases
def networks(t):
    for _ in range(40):
        with t.session(v1_control_flow=t.flag(), rtol=1e-4, atol=1e-5) as s:
            shape = t.shape(3)
            x = s.input(np.float32, [None, *shape])
            grower = Grower(t, x)
            for _ in range(t.integer(3, 14)):
                grower.grow()
            s.initialize()
            last = grower.values[-1]
            s.run(last, {x: t.array([1, *shape])})
            s.run([last, t.choice(grower.values[1:])], {x: t.array([2, *shape])})
            if grower.variables:
                variable = t.choice(grower.variables)
                s.run(variable.assign(variable * 0.75, read_value=False))
            s.run(last, {x: t.array([1, *shape])})
