"""Whole programs of the kinds that users save: recurrent nets, batch norm and training."""

import numpy as np
import tensorflow as tf

from tools.oracle.cases import cases, v1

TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


def recur(x, lengths, weights):
    """The graph of dynamic_rnn with sequence lengths, on time-major `x`."""
    steps = tf.shape(x)[0]
    inputs = tf.TensorArray(tf.float32, steps).unstack(x)
    shortest, longest = tf.reduce_min(lengths), tf.reduce_max(lengths)

    def body(time, outputs, state):
        def step():
            new = tf.tanh(tf.matmul(tf.concat([inputs.read(time), state], 1), weights))
            done = (time >= lengths)[:, None]
            masked = lambda: (tf.where(done, 0.0, new), tf.where(done, state, new))
            return tf.cond(time < shortest, lambda: (new, new), masked)

        output, after = tf.cond(time >= longest, lambda: (tf.zeros_like(state), state), step)
        return time + 1, outputs.write(time, output), tf.ensure_shape(after, [None, 2])

    start = (0, tf.TensorArray(tf.float32, steps), tf.zeros([tf.shape(x)[1], 2]))
    _, outputs, state = tf.while_loop(lambda time, *_: time < steps, body, start)
    return outputs.stack(), state


@cases
def bidirectional_rnn(t):
    for v1_control_flow in (False, True):
        with t.session(v1_control_flow=v1_control_flow, **TOLERANCE) as s:
            x, lengths = s.input(np.float32, [None, None, 3]), s.input(np.int32, [None])
            weights = [v1.Variable(t.array([5, 2]), use_resource=not v1_control_flow) for _ in "fb"]
            flip = lambda y, lengths=lengths: tf.reverse_sequence(y, lengths, 0, 1)
            forward, state = recur(x, lengths, weights[0])
            y = tf.concat([forward, flip(recur(flip(x), lengths, weights[1])[0])], 2)
            train = v1.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(y * y), var_list=weights)
            s.initialize()
            for sizes in ([3, 1], [4], [2, 0]):
                feeds = {x: t.array([4, len(sizes), 3]), lengths: sizes}
                s.run([y, state], feeds)
                s.run(train, feeds)
            s.run(weights)


@cases
def nested_gradients(t):
    def loop_in_loop(x, n):
        def outer(i, y):
            inner = lambda j, z: (j + 1, tf.cond(j > 0, lambda: tf.sin(z) * x, lambda: z + x))
            return i + 1, tf.while_loop(lambda j, z: j < i, inner, (0, y))[1]

        return tf.while_loop(lambda i, y: i < n, outer, (0, x))[1]

    def loop_in_branch(x, n):
        return tf.cond(n > 1, lambda: loop_in_loop(x, n), lambda: x * x)

    def mapped(x, n):
        scaled = lambda y: tf.cond(y > 0, lambda: y * x, lambda: x / tf.cast(n + 1, tf.float32))
        return tf.map_fn(lambda row: tf.foldl(tf.add, tf.map_fn(tf.sin, scaled(row))), x)

    for build in (loop_in_loop, loop_in_branch, mapped):
        for v1_control_flow in (False, True):
            with t.session(v1_control_flow=v1_control_flow, **TOLERANCE) as s:
                x, n = s.input(np.float32, [3]), s.input(np.int32, [])
                y = build(x, n)
                fetches = [y, *tf.gradients(y, x)]
                values = t.array([3])
                for count in (3, 0):
                    s.run(fetches, {x: values, n: count})


@cases
def batch_norm_with_a_flag(t):
    for training in (False, True):
        for resource in (False, True):
            with t.session(v1_control_flow=True, **TOLERANCE) as s:
                x, flag = s.input(np.float32, [None, 2, 2, 3]), s.input(np.bool_, [])
                scale, offset, mean, variance = (
                    v1.Variable(t.array([3], low=0.5, high=1), use_resource=resource)
                    for _ in range(4)
                )
                z = tf.nn.conv2d(x, t.array([1, 1, 3, 3]), 1, "SAME")
                norm = v1.nn.fused_batch_norm
                y, *moments = tf.cond(
                    flag,
                    lambda: norm(z, scale, offset),
                    lambda: norm(z, scale, offset, mean, variance, is_training=False),
                )
                rate = tf.cond(flag, lambda: 0.1, lambda: 0.0)
                pairs = zip((mean, variance), moments, strict=True)
                updates = [v1.assign_sub(old, (old - new) * rate) for old, new in pairs]
                loss = tf.reduce_sum(tf.nn.relu(y) * x)
                with tf.control_dependencies(updates if training else []):
                    optimizer = v1.train.MomentumOptimizer(0.1, 0.9)
                    train = optimizer.minimize(loss, var_list=[scale, offset])
                s.initialize()
                for batch in (2, 1):
                    feeds = {x: t.array([batch, 2, 2, 3]), flag: training}
                    s.run(y, feeds)
                    s.run(train, feeds)
                    s.run([scale, mean, variance])


@cases
def loss_is_from_before_the_update(t):
    """No edge orders the penalty and the update, but TensorFlow starts on the penalty at once."""
    with t.session(**TOLERANCE) as s:
        x = s.input(np.float32, [2, 3])
        weights = tf.Variable(t.array([3, 3]))
        y = x
        for _ in range(4):
            y = tf.tanh(tf.matmul(y, weights))
        loss = tf.reduce_sum(y)
        total = loss + tf.nn.l2_loss(weights)
        train = v1.train.GradientDescentOptimizer(0.1).minimize(loss, var_list=[weights])
        with tf.control_dependencies([train]):
            reported = tf.identity(total)
        s.initialize()
        s.run(reported, {x: t.array([2, 3])})


def trained(x, weights, optimizer):
    """The losses of one function that is called before, inside and after a loop."""
    optimizer.build(weights)

    @tf.function(autograph=False)
    def step(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.tanh(batch @ weights[0].value + weights[1].value) ** 2)
        optimizer.apply(tape.gradient(loss, [w.value for w in weights]), weights)
        return loss

    @tf.function(autograph=False)
    def epoch(batch):
        first = step(batch)
        body = lambda i, total: (i + 1, total + step(batch))
        return first, tf.while_loop(lambda i, _: i < 2, body, (0, 0.0))[1], step(batch)

    return epoch(x)


@cases
def training_steps(t):
    for name in ("SGD", "Adam"):
        with t.session(**TOLERANCE) as s:
            x = s.input(np.float32, [None, 3])
            weights = [tf.keras.Variable(t.array(shape)) for shape in ([3, 2], [2])]
            losses = trained(x, weights, getattr(tf.keras.optimizers, name)(0.1))
            s.initialize()
            for batch in (2, 3):
                s.run(losses, {x: t.array([batch, 3])})
            s.run([w.value for w in weights])


@cases
def assertions_in_branches(t):
    def build(x, p):
        def checked():
            with tf.control_dependencies([tf.debugging.assert_positive(x)]):
                return tf.constant(1.0)

        return tf.cond(p, checked, lambda: 2.0)

    for v1_control_flow in (False, True):
        for p in (False, True):
            for x in (-1.0, 1.0):
                t.graph(build, x, p, v1_control_flow=v1_control_flow)
                t.graph(tf.function(build), x, p, v1_control_flow=v1_control_flow)
