"""Reductions, softmax, scans, ranges and segment ops."""

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import COMPLEX, FLOATS, HALVES, INDICES, INTEGERS, NUMBERS, REALS
from tools.oracle.cases import cases

ARITHMETIC = ["Sum", "Mean", "Prod", "EuclideanNorm"]
EXACT = [*FLOATS, *INTEGERS]


def some_axes(t, rank):
    axes = [axis - rank * t.integer(0, 1) for axis in t.rng.permutation(rank) if t.flag()]
    return np.array(axes, t.choice(INDICES))


@cases
def reductions(t):
    for op in [*ARITHMETIC, "Max", "Min"]:
        for dtype in [*(NUMBERS if op in ARITHMETIC else REALS), *[np.float32] * 6]:
            shape = t.shape((1, 2), high=2) if dtype in HALVES else t.shape((1, 5), high=3)
            x = t.array(shape, dtype, -2, 2)
            t.op(op, x, some_axes(t, x.ndim), keep_dims=t.flag())
        for dtype in [*FLOATS, np.int32]:
            t.op(op, t.array([0, 2], dtype), 0)
        for axis in [0, 1]:
            t.op(op, t.array([5, 4], special=True), axis)
        t.op(op, t.array([0, 2]), 1)
        t.op(op, np.float32(-3), np.zeros([0], np.int32))
    for op in ["All", "Any"]:
        for _ in range(6):
            x = t.array(t.shape(low=0, high=3), np.bool_)
            t.op(op, x, some_axes(t, x.ndim), keep_dims=t.flag())
    t.op("Mean", np.array([100, 100, 101], np.int8), 0)
    t.op("Sum", t.array([2, 2, 2, 2, 2]), [0, 2, 4])
    t.op("Sum", t.array([2]), [1])
    t.op("Sum", t.array([2, 2]), [0, -2])
    t.op("Sum", np.float32(1), 0)


@cases
def means_of_nothing(t):
    for dtype in [*FLOATS, *HALVES, *INDICES, *COMPLEX]:
        t.op("Mean", t.array([2, 0], dtype), 1)


@cases
def large_reductions(t):
    """Long enough for pairwise halves, strips of columns, and pieces for threads."""
    for shape, axes in [
        ([1, 300, 300], [0, 1, 2]),
        ([2, 90, 400], [1, 2]),
        ([150, 150, 3], [0, 1]),
        ([2, 500, 83], [1]),
        ([10, 13, 600], [0, 1]),
        ([70, 5, 130], [0, 2]),
    ]:

        def build(a, b, c, axes=axes):
            x = a * b + c
            ops = [tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.math.reduce_euclidean_norm]
            return [op(x, axes) for op in ops]

        sides = [[shape[0], 1, 1], [shape[1], 1], [shape[2]]]
        t.graph(build, *(t.array(side, np.int8, -3, 3).astype(np.float32) for side in sides))


@cases
def losses_and_biases(t):
    for dtype in [*FLOATS, np.float16]:
        t.op("L2Loss", t.array(t.shape((0, 3), high=3), dtype))
    t.op("L2Loss", t.array([0]))
    for dtype in [*EXACT, *COMPLEX]:
        layout = t.choice(["NHWC", "NCHW"])
        t.op("BiasAddGrad", t.array(t.shape((2, 4), high=3), dtype), data_format=layout)
    t.op("BiasAddGrad", t.array([0, 3]))
    t.op("BiasAddGrad", t.array([3]))


@cases
def softmax(t):
    for op in ["Softmax", "LogSoftmax"]:
        for dtype in [*FLOATS, *HALVES]:
            t.op(op, t.array(t.shape((1, 3)), dtype))
        for width in [1, 8, 16, 37]:
            t.op(op, t.array([2, width], low=-200, high=-150))
        for dtype in FLOATS:
            rows = [[-np.inf, 0], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0], [0, np.nan]]
            t.op(op, np.array(rows, dtype))
        t.op(op, np.tile(t.array([7]), 160), atol=0)
        t.op(op, t.array([0, 3]))
        t.op(op, t.array([3, 0]))
        t.op(op, np.float32(1))


@cases
def scans(t):
    for op in ["Cumsum", "Cumprod", "CumulativeLogsumexp"]:
        for dtype in [*FLOATS * 4, np.float16] if "Log" in op else NUMBERS:
            x = t.array(t.shape((1, 3), high=3), dtype)
            t.op(op, x, t.axis(x.ndim), exclusive=t.flag(), reverse=t.flag())
        t.op(op, [-np.inf, -np.inf, 1, np.inf, np.inf], 0)
        t.op(op, t.array([2, 0]), 1)
        t.op(op, t.array([2]), 1)


@cases
def ranges(t):
    for dtype in [*FLOATS, *INDICES]:
        for bounds in [(0, 5, 1), (3, 3, 2), (7, -4, -3), (1, 10, 4), (0, 1, 0), (0, 1, -1)]:
            t.op("Range", *np.array(bounds, dtype))
    for dtype in FLOATS:
        t.op("Range", *np.array([0.3, 9, 0.1], dtype), rtol=0, atol=0)
        for count in [0, 1, 2, 7]:
            t.op("LinSpace", *t.array([2], dtype), t.choice(INDICES)(count))
    for dtype in HALVES:
        for bounds in [(0, 4, 0.5), (0, 1, 0.1), (-3, 9, 0.3), (0.1, 7, 0.7), (0, 300, 1)]:
            t.op("Range", *np.array(bounds, dtype), rtol=0, atol=0)
    t.op("Range", *np.array([0, 2**31 - 1, 2**29], np.int32))
    t.op("Range", *np.array([0, 1e30, 1], np.float32))
    t.op("Range", *np.array([0, np.nan, 1], np.float32))
    t.op("Range", [0, 1], 3, 1)


def sorted_ids(t, count):
    return np.sort(t.array([count], t.choice(INDICES), 0, 4))


@cases
def segments(t):
    for name in ["Sum", "Mean", "Prod", "Max", "Min"]:
        for dtype in [*EXACT, np.float16, *([] if name in ["Max", "Min"] else COMPLEX)]:
            x = t.array([t.integer(1, 5), *t.shape((0, 2), high=2)], dtype)
            t.op(f"Segment{name}", x, sorted_ids(t, len(x)))
            if name != "Mean" and dtype != np.float16:
                ids = t.array(x.shape[: t.integer(0, x.ndim)], t.choice(INDICES), -1, 3)
                t.op(f"UnsortedSegment{name}", x, ids, t.choice(INDICES)(5))
        t.op(f"Segment{name}", t.array([0, 2]), sorted_ids(t, 0))
        if name != "Mean":
            # TensorFlow has no CPU kernel for these.
            unsorted = getattr(tf.math, f"unsorted_segment_{name.lower()}")
            t.op(f"Segment{name}V2", t.array([4, 2]), sorted_ids(t, 4), 6, reference=unsorted)
    for dtype in HALVES:
        for name in ["Max", "Min"]:
            x = np.array([1, np.inf, -np.inf, 2], dtype)
            t.op(f"UnsortedSegment{name}", x, [0, 1, 2, 0], 5, rtol=0, atol=0)
            t.op(f"Segment{name}", x, [0, 1, 2, 4], rtol=0, atol=0)
    t.op("SegmentSum", t.array([3, 19]), [0, 0, 2])
    for ids in [[1, 0, 1], [-1, 0, 0], [-2, -2, -1], [0, 1], [[0, 0, 0]]]:
        t.op("SegmentSum", t.array([3]), np.array(ids, np.int32))
    t.op("UnsortedSegmentSum", t.array([2]), [0, 2], 2)
    t.op("UnsortedSegmentSum", t.array([2]), [0, 0], -1)
    t.op("UnsortedSegmentSum", t.array([2, 3]), [0, 0, 0], 1)


@cases
def sparse_segments(t):
    for name in ["Sum", "Mean", "SqrtN"]:
        op = f"SparseSegment{name}"
        for dtype in [*FLOATS, np.float16, *([np.int32, np.uint8] if name == "Sum" else [])]:
            x = t.array([4, *t.shape((0, 2), high=3)], dtype)
            indices, ids = t.array([6], t.choice(INDICES), 0, 3), sorted_ids(t, 6)
            t.op(op, x, indices, ids)
            t.op(f"{op}WithNumSegments", x, indices, ids, 7)
            if dtype in FLOATS:
                grad = t.array([ids[-1] + 1, 2], dtype)
                t.op(f"{op}Grad", grad, indices, ids, 5)
                t.op(f"{op}GradV2", grad, indices, ids, 5)
        none = np.zeros([0], np.int32)
        t.op(op, t.array([2, 9]), none, none)
        t.op(f"{op}WithNumSegments", t.array([2, 9]), none, none, 2)
    t.op("SparseSegmentMean", t.array([2, 9]), [0, 1, 1], [0, 0, 0])
    for indices, ids in [([2], [0]), ([-1], [0]), ([0, 0], [1, 0]), ([0], [-1]), ([0], [0, 0])]:
        t.op("SparseSegmentSum", t.array([2]), indices, ids)
    t.op("SparseSegmentSumWithNumSegments", t.array([2]), [0], [3], 3)
    t.op("SparseSegmentSumGrad", t.array([2]), [0], [2], 3)
    t.op("SparseSegmentSumGrad", t.array([2]), [3], [0], 3)
