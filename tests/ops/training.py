import inspect

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import FLOATS, HALVES, INDICES
from tools.oracle.cases import cases

v1 = tf.compat.v1

RULES = (
    "GradientDescent Momentum KerasMomentum Adam AdamWithAmsgrad AdaMax RMSProp CenteredRMSProp "
    "Adagrad AdagradV2 Adadelta Ftrl FtrlV2"
)
SLOTS = ["var", "accum", "accum_update", "m", "v", "vhat", "mg", "ms", "mom", "linear"]
FLAGS = ["use_locking", "use_nesterov", "update_slots", "multiply_linear_by_lr"]


@cases
def cross_entropy(t):
    for dtype in [*FLOATS * 2, *HALVES]:
        batch, classes = t.integer(1, 3), t.choice([1, 3, 19])
        logits = t.array([batch, classes], dtype, -5, 5)
        t.op("SoftmaxCrossEntropyWithLogits", logits, t.array(logits.shape, dtype, 0, 0.1))
        labels = t.array([batch], t.choice(INDICES), 0, classes - 1)
        t.op("SparseSoftmaxCrossEntropyWithLogits", logits, labels)
    for shapes in [([2, 3], [3]), ([1, 3], [2, 1]), ([0, 3], [0, 3]), ([3], [3]), ([2, 3], [2, 2])]:
        t.op("SoftmaxCrossEntropyWithLogits", *[t.array(shape) for shape in shapes])
    extremes = np.float32([[1e4, -1e4], [-np.inf, 0], [np.nan, 0], [np.inf, 0]])
    t.op("SoftmaxCrossEntropyWithLogits", extremes, np.float32([[0, 1]]))
    t.op("SparseSoftmaxCrossEntropyWithLogits", extremes, [1, 1, 1, 1])
    t.op("SparseSoftmaxCrossEntropyWithLogits", t.array([0, 2]), np.int32([]))
    t.op("SparseSoftmaxCrossEntropyWithLogits", t.array([1, 0]), [0])
    for labels in [[0, 3], [-1, 0], [0]]:
        t.op("SparseSoftmaxCrossEntropyWithLogits", t.array([2, 3]), labels)


def optimize(t, name, dtype=np.float32, **given):
    """Two steps of one op, whose arguments are random unless given."""
    op = getattr(tf.raw_ops, name)
    with t.session() as s:
        arguments, variables = {}, []
        for key in inspect.signature(op).parameters:
            if key in SLOTS:
                # A small mean keeps centred RMSProp's variance positive.
                value = given.pop(
                    key, t.array([3, 2], dtype, *((0, 0.1) if key == "mg" else (1, 2)))
                )
                resource = name.startswith("Resource")
                shape = tf.TensorShape(None) if resource else None
                variables.append(v1.Variable(value, use_resource=resource, shape=shape))
                arguments[key] = variables[-1].handle if resource else variables[-1]
            elif key in FLAGS:
                arguments[key] = t.flag()
            elif key == "indices":
                arguments[key] = np.array([2, 0, 2], t.choice(INDICES))
            elif key == "lr_power":
                arguments[key] = dtype(t.choice([-0.5, -0.3]))
            elif key != "name":
                shape = [3, 2] if key in ("grad", "delta") else []
                arguments[key] = t.array(shape, dtype, -0.9 if shape else 0.2, 0.9)
        step = op(**arguments | given)
        s.initialize()
        s.run(step)
        s.run(step)
        s.run([tf.convert_to_tensor(variable) for variable in variables])


@cases
def optimizers(t):
    for rule in RULES.split():
        for form in ["", "Resource", "Sparse", "ResourceSparse"]:
            if hasattr(tf.raw_ops, name := f"{form}Apply{rule}"):
                optimize(t, name, t.choice(FLOATS))
    for dtype in HALVES:
        optimize(t, "ResourceApplyMomentum", dtype)
        optimize(t, "ResourceSparseApplyAdagrad", dtype)
    for flag in [False, True]:
        optimize(t, "ResourceApplyAdam", use_nesterov=flag)
        optimize(t, "ResourceApplyFtrlV2", multiply_linear_by_lr=flag)


@cases
def optimizer_errors(t):
    optimize(t, "ResourceApplyMomentum", accum=t.array([2]))
    optimize(t, "ResourceApplyFtrl", lr=-1.0, multiply_linear_by_lr=False)
    optimize(t, "ResourceSparseApplyFtrl", lr=-1.0)
    optimize(t, "ResourceSparseApplyAdagrad", indices=[3, 0, 1])
    with t.session() as s:
        variable = v1.Variable([1.0, 2.0], use_resource=False)
        rate, gradient = s.input(), s.input()
        step = tf.raw_ops.ApplyGradientDescent(var=variable, alpha=rate, delta=gradient)
        s.run(step, {rate: 0.5, gradient: [1.0, 1.0]})
        s.initialize()
        s.run(step, {rate: [0.5, 0.5], gradient: [1.0, 1.0]})
        s.run(step, {rate: 0.5, gradient: [1.0]})
        s.run(step, {rate: 0.5, gradient: [1.0, 1.0]})


@cases
def one_variable_twice(t):
    """Must not deadlock. The rate is zero since TensorFlow keeps only one of the two updates."""
    with t.session() as s:
        variable = tf.Variable([1.0, 2.0])
        handle = variable.handle
        s.initialize()
        s.run(tf.raw_ops.ResourceApplyAdagrad(var=handle, accum=handle, lr=0.0, grad=[0.5, 1.0]))
        s.run(variable)


@cases
def small_network(t):
    """Each step must see the weights that the last one wrote, packed or not."""
    with t.session(rtol=1e-4, atol=1e-4) as s:
        x, labels = s.input(np.float32, [2, 4, 4, 2]), [0, 2]
        kernel, dense = tf.Variable(t.array([2, 2, 2, 3])), tf.Variable(t.array([12, 3], high=1))
        image = tf.nn.conv2d(x, kernel, 1, "SAME")
        image, _, _ = v1.nn.fused_batch_norm(image, tf.Variable(t.array([3])), tf.zeros([3]))
        image = tf.nn.max_pool2d(tf.nn.relu(image), 2, 2, "VALID")
        logits = tf.matmul(tf.reshape(image, [2, 12]), dense)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        step = v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
        feeds = {x: t.array(x.shape)}
        s.initialize()
        for _ in range(3):
            s.run(loss, feeds)
            s.run(step, feeds)
        s.run([kernel, dense])
