"""Formulas whose answers change under TensorFlow's default rewrites, which run in a tf.function."""

import numpy as np
import tensorflow as tf

from tools.oracle.cases import cases

RISING = (
    "Acosh Asin Asinh Atan Atanh Ceil Elu Erf Exp Expm1 Floor Log Log1p Relu Relu6 Rint Selu "
    "Sigmoid Sign Sinh Softplus Softsign Sqrt Tanh"
).split()
FALLING = "Acos Erfc Neg Rsqrt".split()
# Each row has numbers that saturate together, or lie outside a function's domain.
LOGITS = np.array(
    [[0.1, -3, 200, 1e10, 3e10, 2e10], [-300, -1e10, -200, -150, -1e20, -170]], np.float32
)


def rewritten(t, build, x, **options):
    t.graph(lambda x: tf.function(build)(x), x, static=True, **options)


def apply(op, x):
    name = "features" if op in ("Elu", "Relu", "Relu6", "Selu", "Softplus", "Softsign") else "x"
    return getattr(tf.raw_ops, op)(**{name: x})


@cases
def extremes(t):
    """TensorFlow 2.22 leaves out some of these, so the reference spells what earlier ones do."""
    for op in RISING + FALLING:
        for pick, opposite in [(tf.argmax, tf.argmin), (tf.argmin, tf.argmax)]:
            direct = pick if op in RISING else opposite
            rewritten(
                t,
                lambda x, op=op, pick=pick: pick(apply(op, x), 1),
                LOGITS,
                reference=lambda x, direct=direct: direct(x, 1),
            )
    for dtype in (np.float16, np.float64):
        logits = np.array([[20, 50, 40, -3]], dtype)
        rewritten(
            t,
            lambda x: tf.argmax(tf.tanh(tf.identity(tf.sigmoid(x))), 1),
            logits,
            reference=lambda x: tf.argmax(x, 1),
        )


@cases
def extremes_that_stay(t):
    def with_scores(x):
        scores = tf.sigmoid(x)
        return tf.argmax(scores, 1), scores

    rewritten(t, with_scores, LOGITS)
    for op in ["Round", "Square"]:
        rewritten(t, lambda x, op=op: tf.argmax(apply(op, x), 1), LOGITS)
    rewritten(t, lambda x: tf.argmax(tf.reshape(tf.sigmoid(x), [-1])), LOGITS)
    rewritten(t, lambda x: tf.argmax(tf.nn.relu(tf.nn.bias_add(x, x[0] * 1e-12)), 1), LOGITS)
    rewritten(t, lambda x: tf.math.top_k(tf.sigmoid(x), 1).indices, LOGITS)


@cases
def log_of_softmax(t):
    def with_probabilities(x):
        probabilities = tf.nn.softmax(x)
        return tf.math.log(probabilities), probabilities

    for dtype in (np.float16, np.float32, np.float64):
        logits = np.array([[20, 30, 25, -900]], dtype)
        rewritten(t, lambda x: tf.math.log(tf.nn.softmax(x)), logits)
        rewritten(t, lambda x: tf.math.log(tf.function(tf.nn.softmax)(x)), logits)
        rewritten(t, with_probabilities, logits)


@cases
def small_numbers(t):
    small = np.array([1e-10, -3e-9, 0.5], np.float32)
    for build in (
        lambda x: tf.math.log(1 + tf.reshape(x, [3, 1])),
        lambda x: tf.math.log(tf.reshape(x, [3, 1]) + 1),
        lambda x: tf.exp(tf.reshape(x, [3, 1])) - 1,
    ):
        rewritten(t, build, small, rtol=1e-5, atol=0)
