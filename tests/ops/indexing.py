"""Gathers, scatters and partitions, of tensors and of variables."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tools.oracle.arrays import ALL, INDICES, NUMBERS, string
from tools.oracle.cases import cases

v1 = tf.compat.v1
raw = tf.raw_ops


def coordinates(t, shape, leading):
    """Indices into some leading axes of `shape`, and the shape of the slices that they pick."""
    depth = t.integer(1, len(shape))
    columns = [t.array(leading, np.int64, 0, dim - 1) for dim in shape[:depth]]
    return np.stack(columns, -1).astype(t.choice(INDICES)), [*leading, *shape[depth:]]


@cases
def gathers(t):
    for dtype in ALL:
        x = t.array(t.shape((1, 4)), dtype)
        axis = t.integer(0, x.ndim - 1)
        batch = t.integer(0, axis)
        shape = [*x.shape[:batch], *t.shape((0, 2), high=3)]
        indices = t.array(shape, t.choice([np.int16, *INDICES]), 0, x.shape[axis] - 1)
        t.op("GatherV2", x, indices, axis - t.choice([0, x.ndim]), batch_dims=batch)
        t.op("GatherNd", x, coordinates(t, x.shape, t.shape((0, 2), high=3))[0])
    x = t.array([3, 2])
    t.op("Gather", x, [[2, 0], [0, 0]])
    t.op("GatherV2", x, [[1], [0], [1]], 1, batch_dims=-1)
    t.op("GatherV2", x, [[1], [0], [1]], 0, batch_dims=1)
    t.op("GatherV2", x, [[1], [0]], 1, batch_dims=1)
    for indices, axis in [(np.zeros([0, 2], np.int32), 1), ([3], 0), ([-1], 0), ([0], 2)]:
        t.op("GatherV2", x, indices, axis)
    t.op("GatherV2", t.array([]), 0, 0)
    t.op("GatherNd", x, np.zeros([2, 0], np.int32))
    t.op("GatherNd", x, np.zeros([0, 1], np.int32))
    t.op("GatherNd", x, [[0, 0, 0]])
    for policy in ["", "IGNORE"]:
        t.op("GatherNd", x, [[1, 1], [0, 2], [-1, 0]], bad_indices_policy=policy)


@cases
def scatters(t):
    for dtype in ALL:
        x = t.array(t.shape((1, 3)), dtype)
        indices, shape = coordinates(t, x.shape, t.shape((1, 2), high=3))
        updates = t.array(shape, dtype)
        t.op("ScatterNd", indices, updates, np.array(x.shape, indices.dtype))
        for how in ["Update", t.choice(["Add", "Sub"]), t.choice(["Min", "Max"])]:
            t.op("TensorScatter" + how, x, indices, updates)
    x = t.array([3, 2])
    t.op("ScatterNdNonAliasingAdd", x, [[1], [1]], t.array([2, 2]))
    t.op("ScatterNd", np.zeros([0, 1], np.int32), t.array([0, 2]), [3, 2])
    t.op("ScatterNd", [[0]], [1.0], [0])
    t.op("ScatterNd", [2, 0], t.array([2, 2]), [3, 2])
    t.op("TensorScatterAdd", x, np.zeros([2, 0], np.int32), t.array([2, 3, 2]))
    t.op("TensorScatterAdd", x, [[0]], t.array([1, 3]))
    for policy in ["", "IGNORE"]:
        t.op("TensorScatterUpdate", x, [[3], [1]], t.array([2, 2]), bad_indices_policy=policy)
        t.op("ScatterNd", [[-1], [1]], [1.0, 2.0], [2], bad_indices_policy=policy)
    for how in ["Update", "Add", "Sub"]:
        # TensorFlow would write to the feed itself.
        op = positional("Inplace" + how)
        t.graph(lambda x, v, op=op: op(raw.DeepCopy(x=x), [2, -1, 3], v), x, t.array([3, 2]))
    t.op("InplaceAdd", x, [0], t.array([2, 2]))


@cases
def large_scatter_leaves_its_input_alone(t):
    def build(row):
        start = tf.tile(row[None], [5000, 1])

        def body(i, x):
            return i + 1, tf.tensor_scatter_nd_add(x, [[i]], x[i - 1][None])

        end = tf.while_loop(lambda i, _: i < 4, body, (1, start))[1]
        return start[:5], end[:5], tf.tensor_scatter_nd_sub(end, [[0]], end[1:2])[:2]

    t.graph(build, t.array([4]), static=True)


@cases
def partitions(t):
    for dtype in [*NUMBERS, np.bool_]:
        t.op("Where", t.array(t.shape((1, 3)), dtype, special=True))
    t.op("Where", t.array([2, 0], np.bool_))
    for dtype in [np.float32, np.uint8, np.int64, string]:
        leading, rest = t.shape((0, 2)), t.shape((0, 2), high=2)
        chosen = t.array(leading, np.int32, 0, 2)
        t.op("DynamicPartition", t.array(leading + rest, dtype), chosen, num_partitions=4)
        indices = [np.int32([[4, 0], [2, 1]]), np.int32(3), np.int32([0, 0]), np.int32([])]
        t.op("DynamicStitch", indices, [t.array([*i.shape, *rest], dtype) for i in indices])
    t.op("ParallelDynamicStitch", [[1], [0]], [[1.0], [2.0]])
    t.op("DynamicStitch", [[-1]], [[1.0]])
    t.op("DynamicStitch", [[0], [1]], [t.array([1, 2]), t.array([1, 3])])
    t.op("DynamicPartition", t.array([2]), [0, 2], num_partitions=2)
    t.op("DynamicPartition", t.array([2]), [0], num_partitions=2)


def change_variable(t, value, resource, change, *operands):
    """Reads the variable before and after each of two changes."""
    with t.session() as s:
        variable = v1.Variable(value, use_resource=resource)
        inputs = [s.input(x.dtype) for x in operands]
        step = change(variable.handle if resource else variable._ref(), *inputs)
        s.initialize()
        s.run(variable)
        for _ in range(2):
            s.run(step if resource else tf.identity(step), dict(zip(inputs, operands, strict=True)))
            s.run(variable)


def positional(name):
    op = getattr(raw, name)
    keywords = [arg.name for arg in op_def_registry.get(name).input_arg]
    return lambda *inputs: op(**dict(zip(keywords, inputs, strict=True)))


@cases
def arithmetic_assignments(t):
    for dtype in NUMBERS:
        how, shape, resource = t.choice(["Add", "Sub"]), t.shape((0, 2)), t.flag()
        change = positional(f"Assign{how}VariableOp" if resource else f"Assign{how}")
        change_variable(t, t.array(shape, dtype), resource, change, t.array(shape, dtype))
    for name in ["AssignAdd", "AssignSub", "AssignAddVariableOp", "AssignSubVariableOp"]:
        for shape in [[2], [3]]:
            change_variable(t, t.array([2]), "Op" in name, positional(name), t.array(shape))


@cases
def variable_scatters(t):
    for prefix in ["", "Resource"]:
        resource = bool(prefix)
        for how in ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]:
            change = positional(f"{prefix}Scatter{how}")
            for scalar in [False, True]:
                x = t.array(t.shape((1, 3), high=3), t.choice([np.float32, np.float64, np.int32]))
                indices = t.array(t.shape((0, 2), high=2), t.choice(INDICES), 0, len(x) - 1)
                updates = t.array([] if scalar else indices.shape + x.shape[1:], x.dtype, 1, 3)
                change_variable(t, x, resource, change, indices, updates)
        for how in ["Update", "Add", "Sub", "Min", "Max"]:
            x = t.array(t.shape((1, 3), high=3))
            indices, shape = coordinates(t, x.shape, [3])
            change = positional(f"{prefix}ScatterNd{how}")
            change_variable(t, x, resource, change, indices, t.array(shape))
        change_variable(t, t.array([3, 2]), resource, change, np.int32([2]), t.array([1, 2]))
        add = positional(prefix + "ScatterAdd")
        change_variable(t, t.array([2]), resource, add, np.int32([2]), t.array([1]))
        change_variable(t, t.array([2]), resource, add, np.int32([1]), t.array([2]))
        assign = positional(prefix + "StridedSliceAssign")
        for shape in [[2, 2], [2], []]:
            bounds = np.int32([[3], [0], [-2]])
            change_variable(t, t.array([4, 2]), resource, assign, *bounds, t.array(shape))
    words = t.array([3], string), True, positional("ResourceScatterUpdate")
    change_variable(t, *words, np.int32([2, 0]), t.array([2], string))
    numbers = np.int32([4, 5]), True, positional("ResourceScatterDiv")
    change_variable(t, *numbers, np.int32([1]), np.int32([0]))


@cases
def variable_gathers(t):
    for dtype in [np.float32, string]:
        with t.session() as s:
            table = tf.Variable(t.array([2, 3, 2], dtype))
            indices = s.input(np.int32)
            gather = {"resource": table.handle, "indices": indices, "dtype": table.dtype}
            reads = [raw.ResourceGather(**gather, batch_dims=dims) for dims in (0, 1)]
            reads.append(raw.ResourceGatherNd(**gather))
            s.initialize()
            # Enough changes that the variable stops being folded.
            for _ in range(4):
                s.run(reads, {indices: t.array([2, 2], np.int32, 0, 1)})
                s.run(table.assign(t.array([2, 3, 2], dtype)).op)
            s.run(reads[0], {indices: [2]})


@cases
def counters_and_temporaries(t):
    for resource, dtype in [(False, np.int32), (True, np.int64)]:
        with t.session() as s:
            counter = v1.Variable(dtype(1), use_resource=resource)
            step = counter.count_up_to(3)
            s.initialize()
            for _ in range(3):
                s.run(step)
            s.run(counter)

    def accumulate(x):
        ref = raw.TemporaryVariable(shape=[2], dtype=tf.float32, var_name="sum")
        ref = raw.AssignAdd(ref=raw.Assign(ref=ref, value=x), value=x * x)
        return raw.DestroyTemporaryVariable(ref=ref, var_name="sum")

    t.graph(accumulate, t.array([2]))
