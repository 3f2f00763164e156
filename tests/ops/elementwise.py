"""Elementwise math, comparisons, selection and casts."""

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import (
    ALL,
    COMPLEX,
    FLOATS,
    HALVES,
    INDICES,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    bfloat16,
    string,
)
from tools.oracle.cases import cases

EDGES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, 6, 1e-20, -1e-20]
LARGE = [9.5, -9.5, 30, -30, 80, -80, 200, -200, 1e10, -1e10]
ANALYTIC = (
    "Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Asin Acos Atan Sinh Cosh "
    "Tanh Asinh Acosh Atanh Neg Sign Square"
).split()
REAL_ONLY = (
    "Abs Floor Ceil Round Rint Erf Erfc IsNan IsInf IsFinite Relu Relu6 Elu Selu Softplus Softsign "
    "LeakyRelu"
).split()


def broadcastable(t, count=2):
    shape = t.shape((1, 4), high=3)
    return [
        [dim if t.integer(0, 2) else 1 for dim in shape][t.integer(0, len(shape) // 2) :]
        for _ in range(count)
    ]


def pair(t, dtype, **options):
    return [t.array(shape, dtype, **options) for shape in broadcastable(t)]


def edge_pairs(dtype):
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        values = np.array([limits.min, limits.max, 0, 1, 7], dtype)
    else:
        values = np.array([*EDGES[:7], 2.5], dtype)
    return values[:, None], values


@cases
def unary(t):
    for op in ANALYTIC + REAL_ONLY:
        for dtype in FLOATS:
            # TensorFlow's Erf of an infinite float64 is NaN.
            edges = EDGES[3:] if (op, dtype) == ("Erf", np.float64) else EDGES
            t.op(op, np.array([*edges, *LARGE, *t.array([9])], dtype))
        t.op(op, t.array(t.shape(low=0, high=3), t.choice(HALVES) if op != "Rint" else np.float32))
    for op in ANALYTIC:
        for dtype in COMPLEX:
            t.op(op, t.array([5], dtype))
    for op in ["Abs", "Neg", "Sign", "Square", "Relu", "Relu6", "Invert", "PopulationCount"]:
        for dtype in SIGNED if op in ["Abs", "Neg", "Sign"] else INTEGERS:
            t.op(op, t.array([9], dtype, special=True))
    for dtype in INDICES:
        # TensorFlow's kernel gives zeros, which tf.round hides by not calling it.
        t.op("Round", t.array([3], dtype), reference=tf.round)
    for dtype in FLOATS:
        t.op("LeakyRelu", t.array([19], dtype), alpha=t.choice([-0.5, 2.0]))
    t.op("LogicalNot", t.array([2, 3], np.bool_))
    t.op("Exp", np.float32(1))


@cases
def signed_zeros(t):
    for op in ["elu", "selu", "softsign"]:
        t.graph(lambda x, op=op: 1 / getattr(tf.nn, op)(x), [0.0, -0.0] * 9)
    for op in "abs negative sign sqrt tanh erf expm1 log1p floor ceil round".split():
        t.graph(lambda x, op=op: 1 / getattr(tf.math, op)(x), [0.0, -0.0] * 9)


@cases
def complex_parts(t):
    for real, dtype in zip(FLOATS, COMPLEX, strict=True):
        for op in ["Real", "Imag", "Angle", "ComplexAbs"]:
            t.op(op, np.array([0, -1, 1j, *t.array([4], dtype)], dtype), Tout=real)
        t.op("Conj", t.array([3], dtype))
        t.op("Sign", np.zeros([1], dtype))
        t.op("Complex", *pair(t, real), Tout=dtype)


@cases
def special_functions(t):
    bessel = "I0 I0e I1 I1e K0 K0e K1 K1e J0 J1 Y0 Y1".split()
    for dtype in FLOATS:
        for op in ["Lgamma", "Digamma", *(f"Bessel{name}" for name in bessel)]:
            # At 0, TensorFlow's Y1 is NaN in float32 but rightly infinite in float64.
            zero = [] if (op, dtype) == ("BesselY1", np.float32) else [0]
            t.op(op, np.array([np.nan, *zero, -1, -0.5, *t.array([6], low=0.1, high=12)], dtype))
        for op in ["Erfinv", "Ndtri"]:
            t.op(op, np.array([np.nan, 0, 1, -1, 2, *t.array([6], low=0.05, high=0.95)], dtype))
        for op in ["Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad", "Zeta"]:
            t.op(op, *pair(t, dtype, low=1.1, high=6))
            t.op(op, np.array([[np.nan], [0], [2]], dtype), np.array([np.nan, -1, 0, 1], dtype))
        t.op("Polygamma", np.array([[0], [1], [3], [0.5]], dtype), t.array([3], dtype, 0.5, 5))
        a, b = t.array([2, 5], dtype, 0.5, 4)
        t.op("Betainc", a, b, np.array([0, 1, 2, 0.3, 0.8], dtype))
        t.op("Betainc", a, dtype(2), dtype(0.25))
    t.op("Betainc", t.array([2]), t.array([1]), t.array([2]))


@cases
def arithmetic(t):
    for op in ["AddV2", "Sub", "Mul", "Equal", "NotEqual"]:
        for dtype in NUMBERS:
            t.op(op, *pair(t, dtype, special=dtype not in COMPLEX))
    for op in ["Maximum", "Minimum", "Less", "LessEqual", "Greater", "GreaterEqual"]:
        for dtype in REALS:
            t.op(op, *edge_pairs(dtype))
    for op in "Add RealDiv SquaredDifference DivNoNan MulNoNan Xdivy Xlogy Xlog1py Pow".split():
        for dtype in FLOATS:
            t.op(op, *edge_pairs(dtype))
        for dtype in [np.float32, t.choice(HALVES), *COMPLEX]:
            t.op(op, *pair(t, dtype, low=0.25))
    for dtype in FLOATS:
        t.op("Atan2", *edge_pairs(dtype))
        t.op("NextAfter", t.array([4], dtype), t.array([4], dtype), rtol=0, atol=0)
        t.op("ApproximateEqual", t.array([9], dtype), t.array([9], dtype), tolerance=1.0)
    for exponent in [2, 3, 0.5, -1]:
        t.op("Pow", t.array([21], special=True), np.float32(exponent))
    for dtype in SIGNED:
        t.op("Pow", t.array([3, 1], dtype), np.array([0, 1, 2, 5, 40], dtype))
    for dtype in INDICES:
        t.op("SquaredDifference", *pair(t, dtype))
    t.op("Pow", [2], [-1])
    t.op("ApproximateEqual", t.array([2]), t.array([1]))


@cases
def division(t):
    for op in ["Div", "FloorDiv", "TruncateDiv", "FloorMod", "Mod", "TruncateMod"]:
        for dtype in INDICES if op in ["Mod", "TruncateMod"] else INTEGERS:
            divisors = [1, 2, 7] + ([-1, -2, -7] if dtype in SIGNED else [])
            t.op(op, t.array([5, 1], dtype, -20, 20), np.array(divisors, dtype))
        for dtype in FLOATS:
            t.op(op, *edge_pairs(dtype))
            t.op(op, *pair(t, dtype))
        # TensorFlow mistakes a zero divisor in these for a fault of its own.
        if op not in ["Mod", "TruncateMod", "TruncateDiv"]:
            t.op(op, [1, 2], [1, 0])
        t.op(op, np.array([np.iinfo(np.int32).min], np.int32), [-1, 3])


@cases
def bits(t):
    for dtype in INTEGERS:
        for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
            t.op(op, *pair(t, dtype, special=True))
        for op in ["LeftShift", "RightShift"]:
            counts = np.array([0, 1, 7, 8, 31, 64, -1]).astype(dtype)
            t.op(op, t.array([4, 1], dtype, special=True), counts)
    for op in ["LogicalAnd", "LogicalOr", "Equal", "NotEqual"]:
        t.op(op, [[False], [True]], [False, True])


@cases
def broadcasting(t):
    for shapes in [
        ([], []),
        ([], [19]),
        ([35], []),
        ([0, 3], [3]),
        ([2, 1], [0]),
        ([5, 7, 3], [3]),
        ([3, 1], [3, 17]),
        ([2, 1, 17], [3, 1]),
        ([2, 1, 2, 1, 2], [2, 1, 2, 1]),
        ([2], [3]),
    ]:
        for op, dtype in [("Sub", np.float32), ("Sub", np.int16), ("Less", np.float32)]:
            t.op(op, *(t.array(shape, dtype) for shape in shapes))
    for op in ["Add", "Equal", "NotEqual"]:
        t.op(op, t.array([3, 1], string), t.array([4], string))
    for op in ["Equal", "NotEqual"]:
        t.op(op, [1, 2], [1, 2, 3], incompatible_shape_error=False)
        t.op(op, [1, 2], [[1], [2]], incompatible_shape_error=False)


@cases
def large_broadcasts(t):
    """Past the sizes at which work is cut into blocks and shared by threads."""

    def build(rows, columns, planes):
        x = (rows - columns) * planes
        y = tf.where(x > rows, x - columns, planes - x)
        return tf.reduce_sum(y * rows, [0, 1]), tf.reduce_sum(y * columns, [1, 2])

    for height, width in [(1500, 3), (1100, 20), (40, 70), (2, 1300)]:
        for dtype in [np.float32, np.int64]:
            shapes = [[height, 1], [width], [3, 1, 1]]
            t.graph(build, *(t.array(shape, np.int8, -3, 3).astype(dtype) for shape in shapes))


@cases
def sums_and_biases(t):
    for dtype in NUMBERS:
        shape = t.shape((2, 4), high=3)
        t.op("AddN", [t.array(shape, dtype) for _ in range(t.integer(1, 4))])
        t.op(t.choice(["BiasAdd", "BiasAddV1"]), t.array(shape, dtype), t.array(shape[-1:], dtype))
    for shape in [[2, 3], [2, 3, 2], [1, 3, 4, 5], [0, 3, 2, 2]]:
        t.op("BiasAdd", t.array(shape), t.array([3]), data_format="NCHW")
    t.op("BiasAddV1", t.array([2, 3]), t.array([3]))
    t.graph(lambda x: tf.add_n([x * 2, x * 3, tf.exp(x)]), np.tile(t.array([7]), 400), static=True)
    t.op(
        "AccumulateNV2",
        [t.array([2]), t.array([2])],
        shape=[2],
        reference=lambda a, b: a + b,
    )
    t.op("AddN", [t.array([2]), t.array([3])])
    t.op("BiasAdd", t.array([2, 3]), t.array([1]))
    t.op("BiasAdd", t.array([3]), t.array([3]))


@cases
def selection(t):
    for dtype in ALL:
        condition, *branches = broadcastable(t, 3)
        t.op("SelectV2", t.array(condition, np.bool_), *(t.array(s, dtype) for s in branches))
        shape = t.shape((1, 3))
        condition = t.array(t.choice([[], shape[:1], shape]), np.bool_)
        t.op("Select", condition, t.array(shape, dtype), t.array(shape, dtype))
    t.op("SelectV2", t.array([37], np.bool_), t.array([37], special=True), np.float32(0))
    t.op("Select", [True], [1, 2], [3, 4])
    t.op("Select", [True, False], [1, 2], [3])
    t.op("SelectV2", [True, False], [1, 2, 3], [3])
    for dtype in [*FLOATS, *HALVES, *SIGNED, np.uint8, np.uint16, *COMPLEX]:
        low, high = (t.array(t.choice([[], [6]]), dtype, *ends) for ends in [(-2, 0), (1, 2)])
        t.op("ClipByValue", t.array([6], dtype, -4, 4), low, high)
    t.op("ClipByValue", [np.nan, 1.0, 5.0], 4.0, 2.0)
    t.op("ClipByValue", t.array([2, 2]), t.array([2]), 1.0)


@cases
def gradients(t):
    activations = "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign".split()
    analytic = "Sigmoid Tanh Sqrt Rsqrt Reciprocal Inv".split()
    for name in activations + analytic:
        for dtype in [*FLOATS, np.float16, *(COMPLEX if name in analytic else [])]:
            t.op(f"{name}Grad", t.array([18], dtype), t.array([18], dtype, -3, 7))
    for op in ["ReluGrad", "Relu6Grad", "LeakyReluGrad"]:
        t.op(op, [np.nan, np.inf, 1, 2, 3], [-1, -1, np.nan, 0, 6])
        t.op(op, t.array([2]), t.array([3]))
    for op in ["ReluGrad", "Relu6Grad"]:
        t.op(op, t.array([9], np.int32), t.array([9], np.int32))


@cases
def casts(t):
    dtypes = [*NUMBERS, np.bool_]
    for source in dtypes:
        x = t.array([19], source, 0, 120)
        x[0] = 0
        t.graph(lambda x: [tf.raw_ops.Cast(x=x, DstT=to) for to in dtypes], x, rtol=0, atol=0)
    for source in INTEGERS:
        x = t.array([9], source, special=True)
        t.graph(lambda x: [tf.cast(x, to) for to in REALS], x, rtol=0, atol=0)
    wild = [np.nan, np.inf, -np.inf, -1.5, 300.7, -300.7, 7e4, 3e9, -3e9, 1e19]
    for source in FLOATS:
        for to in [np.int32, np.int64, np.uint64, np.bool_, *HALVES]:
            t.op("Cast", np.array(wild, source), DstT=to, rtol=0, atol=0)
        t.op("Cast", np.array([0, 3e9, 1e19, 2e19], source), DstT=np.uint64)
        t.op("Cast", np.array([-3e9, 9e18, -0.9], source), DstT=np.int64)
    for source in HALVES:
        t.op("Cast", np.array([*wild[:6], 1e-6], source), DstT=np.float32, rtol=0, atol=0)
    for source, to in [
        (np.float64, np.float32),
        (np.float64, np.float16),
        (np.float32, np.float16),
        (np.float32, bfloat16),
        (np.complex128, np.complex64),
    ]:
        x = t.array([12], source, special=source in FLOATS)
        t.op("Cast", x, DstT=to, Truncate=True, rtol=0, atol=0)
    t.op("Cast", np.tile(t.array([7], np.int16), 100), DstT=np.float64)
    t.op("Cast", np.array([1j, 1], np.complex64), DstT=np.bool_)


@cases
def casts_clamp_to_small_integers(t):
    """TensorFlow's vector code clamps, so its tensors here are whole vectors of float32."""

    def in_whole_vectors(x, to):
        wide = tf.raw_ops.Cast(x=x, DstT=tf.float32)
        return tf.cast(tf.tile(wide, [64]), to)[: x.shape[0]]

    near = [255.9, 256, 275.4, -0.9, -1, -3.7, 127.5, 128, -129, 32768, -4e4, 6e4]
    for source in [*FLOATS, *HALVES, *COMPLEX]:
        far = [] if source == np.float16 else [65536, 7e4, 2e9, 3e9, -3e9, 1e30]
        x = np.array([*near, *far, np.nan, np.inf, -np.inf], source)
        for to in [np.int8, np.uint8, np.int16, np.uint16]:
            t.op("Cast", x, DstT=to, reference=lambda x: in_whole_vectors(x, to))
            t.op("Cast", t.array([128], source, -300, 300).real, DstT=to)


@cases
def tolerance_is_included(t):
    t.op("ApproximateEqual", [1.0, 1.0, 1.0], [1.5, 1.0, 1.75], tolerance=0.5)
    t.op("ApproximateEqual", [1.0, 1.0], [1.5, 1.0], tolerance=0.0)


@cases
def whole_quotients_of_halves(t):
    for dtype in HALVES:
        a = np.arange(-40, 40).astype(dtype)[:, None]
        for op in ["FloorDiv", "TruncateDiv"]:
            t.op(op, a, np.array([0.1, 0.3, -0.7, 3], dtype), rtol=0, atol=0)
