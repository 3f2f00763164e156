"""Small stacks of Keras layers, traced as `Model.export` traces them, with weights in variables."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tools.oracle.cases import cases
from tools.oracle.write_models import encoder


def check(t, build, shape, input_shapes=None):
    """Runs the model at two batch sizes, changes its weights, and runs it again."""
    keras.utils.set_random_seed(1)
    with t.session(rtol=1e-4, atol=1e-5) as s:
        source = keras.Input(shape)
        model = keras.Model(source, build(source))
        x = s.input(np.float32, (None, *shape))
        y = tf.function(lambda batch: model(batch), autograph=False)(x)

        def assign(weights):
            s.run([w.value.assign(draw(t, w), read_value=False) for w in weights])

        assign(model.weights)
        for input_shape in input_shapes or [(1, *shape), (3, *shape)]:
            s.run(y, {x: t.array(input_shape)})
        assign(model.weights[:2])
        s.run(y, {x: t.array(input_shape)})


def draw(t, weight):
    if weight.name in ("gamma", "moving_variance"):
        return t.array(weight.shape, low=0.5, high=1.5)
    limit = 2 / np.sqrt(np.prod(weight.shape[:-1])) if len(weight.shape) > 1 else 0.5
    return t.array(weight.shape, low=-limit, high=limit)


def normed(layer, x, activation=None):
    x = layers.BatchNormalization()(layer(x))
    return layers.Activation(activation)(x) if activation else x


@cases
def bottleneck(t):
    def build(x):
        x = normed(layers.Conv2D(5, 3, 2), layers.ZeroPadding2D(1)(x), "relu")
        x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
        y = normed(layers.Conv2D(3, 1), x, "relu")
        y = normed(layers.Conv2D(3, 3, padding="same"), y, "relu")
        y = layers.Add()([normed(layers.Conv2D(7, 1), x), normed(layers.Conv2D(7, 1), y)])
        return layers.Dense(4, "softmax")(layers.GlobalAveragePooling2D()(layers.ReLU()(y)))

    check(t, build, (None, None, 3), [(1, 10, 10, 3), (3, 7, 9, 3)])


@cases
def inverted_residual(t):
    def build(x):
        y = layers.ReLU(6.0)(normed(layers.Conv2D(18, 1, use_bias=False), x))
        y = layers.ReLU(6.0)(normed(layers.DepthwiseConv2D(3, padding="same", use_bias=False), y))
        y = layers.ZeroPadding2D(((0, 1), (0, 1)))(x + normed(layers.Conv2D(3, 1), y))
        return layers.ReLU(6.0)(normed(layers.DepthwiseConv2D(3, 2, use_bias=False), y))

    check(t, build, (6, 6, 3))


@cases
def squeeze_and_excite(t):
    def build(x):
        x = layers.Normalization(mean=[0.1, 0.2, 0.3], variance=[1, 2, 3])(layers.Rescaling(0.5)(x))
        y = normed(layers.Conv2D(10, 1, use_bias=False), x, "swish")
        y = normed(layers.DepthwiseConv2D(5, padding="same", use_bias=False), y, "swish")
        gate = layers.Reshape((1, 1, 10))(layers.GlobalAveragePooling2D()(y))
        gate = layers.Conv2D(2, 1, activation="swish")(gate)
        y = layers.Multiply()([y, layers.Conv2D(10, 1, activation="sigmoid")(gate)])
        return x + layers.Dropout(0.2)(normed(layers.Conv2D(3, 1, use_bias=False), y))

    check(t, build, (5, 5, 3))


@cases
def transformer(t):
    check(t, lambda x: encoder(x, depth=2, heads=3), (5, 12))


@cases
def perceptron(t):
    check(t, lambda x: layers.Dense(4)(layers.Dense(17, "relu")(layers.Dense(9, "relu")(x))), (6,))


@cases
def recurrent(t):
    check(t, lambda x: layers.LSTM(4)(layers.LSTM(5, return_sequences=True)(x)), (6, 3))
    check(t, lambda x: layers.Bidirectional(layers.GRU(4))(x), (None, 3), [(1, 2, 3), (3, 5, 3)])
