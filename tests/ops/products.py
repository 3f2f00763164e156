import numpy as np
import tensorflow as tf

from tools.oracle.arrays import COMPLEX, FLOATS, HALVES, INDICES, bfloat16
from tools.oracle.cases import cases


def numbers(t, shape):
    """Quarters, whose sums are exact in any order and compress well."""
    return t.array(shape, np.int32, -4, 4).astype(np.float32) / 4


def matrices(t, dtype, transposes, batches=((), ()), low=1):
    m, n, k = t.shape(3, low, 5)
    a = t.array([*batches[0], *([k, m] if transposes[0] else [m, k])], dtype)
    return a, t.array([*batches[1], *([n, k] if transposes[1] else [k, n])], dtype)


@cases
def matmul(t):
    for dtype in [*FLOATS, *HALVES, *INDICES, *COMPLEX, *[np.float32] * 12]:
        flags = t.flag(), t.flag()
        a, b = matrices(t, dtype, flags, low=0 if dtype == np.float32 else 1)
        t.op("MatMul", a, b, transpose_a=flags[0], transpose_b=flags[1])
    for m, k, n in [(1, 33, 70), (5, 9, 130), (70, 60, 70)]:
        t.op("MatMul", numbers(t, [m, k]), numbers(t, [k, n]))
        t.op("MatMul", numbers(t, [m, k]), numbers(t, [n, k]), transpose_b=True)
    t.op("MatMul", t.array([4, 2], special=True), t.array([2, 4], special=True))
    t.op("MatMul", t.array([2, 0]), t.array([0, 3]))
    t.op("SparseMatMul", numbers(t, [2, 3]), numbers(t, [3, 4]).astype(bfloat16), a_is_sparse=True)
    t.op("MatMul", t.array([2, 3]), t.array([2, 3]))
    t.op("MatMul", t.array([3]), t.array([3, 3]))


@cases
def batch_matmul(t):
    for dtype in [*FLOATS, *HALVES, *INDICES, *COMPLEX * 2, np.int16, *[np.float32] * 12]:
        flags = t.flag(), t.flag()
        batch = t.shape((0, 3), 1, 3)
        attrs = {"adj_x": flags[0], "adj_y": flags[1]}
        batches = [
            [t.choice([1, dim, dim]) for dim in batch[t.choice([0, 0, 1, 3]) :]] for _ in range(2)
        ]
        name = t.choice(["BatchMatMulV2", "BatchMatMulV3"])
        attrs |= {"Tout": dtype} if name == "BatchMatMulV3" else {}
        t.op(name, *matrices(t, dtype, flags, batches), **attrs)
    t.op("BatchMatMul", *matrices(t, np.float32, (True, False), ([2], [2])), adj_x=True)
    t.op("BatchMatMulV2", numbers(t, [2, 1, 20, 30]), numbers(t, [3, 20, 30]), adj_y=True)
    t.op("BatchMatMulV2", t.array([0, 2, 3]), t.array([1, 3, 2]))
    t.op("BatchMatMulV2", t.array([2, 2, 0]), t.array([0, 2]))
    for first, second in [(np.int8, np.int8), (np.uint8, np.int8)]:
        a, b = t.array([2, 2, 3], first, special=True), t.array([3, 2], second, special=True)
        t.op("BatchMatMulV3", a, b, Tout=np.int32)
    for small in [np.int8, np.uint8]:
        for first, second in [(small, bfloat16), (bfloat16, small)]:
            t.op("BatchMatMulV3", t.array([2, 2, 3], first), t.array([3, 2], second), Tout=bfloat16)
    t.op("BatchMatMul", t.array([1, 2, 2]), t.array([2, 2, 2]))
    t.op("BatchMatMulV2", t.array([3, 2, 2]), t.array([2, 2, 2]))
    t.op("BatchMatMulV2", t.array([2]), t.array([2, 2]))


@cases
def fused(t):
    for activation in [[], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"], ["Tanh"], ["Sigmoid"]]:
        a, b = matrices(t, np.float32, (False, False))
        t.op("_FusedMatMul", a, b, [t.array(b.shape[1:])], fused_ops=["BiasAdd", *activation])
    for name in ["GeluExact", "GeluApproximate"]:

        def reference(a, b, bias, name=name):
            return tf.nn.gelu(tf.matmul(a, b, True, True) + bias, name == "GeluApproximate")

        attrs = {"fused_ops": ["BiasAdd", name], "transpose_a": True, "transpose_b": True}
        a, b = t.array([2, 3]), t.array([4, 2])
        t.op("_FusedMatMul", a, b, [t.array([4])], reference=reference, **attrs)


def einsum(t, equation, dims, dtype=np.float32):
    shapes = [[dims[label] for label in term] for term in equation.split("->")[0].split(",")]
    arrays = [numbers(t, shape) if dtype is None else t.array(shape, dtype) for shape in shapes]
    t.op("Einsum", arrays, equation=equation)


@cases
def random_equations(t):
    for dtype in [*FLOATS, *HALVES, *INDICES, *COMPLEX, *[None] * 90]:
        dims = {label: t.choice([1, 2, 2, 3, 3] * 6 + [0]) for label in "abcde"}
        terms = [
            "".join(t.rng.choice(list(dims), t.integer(0, 4), replace=t.flag()))
            for _ in range(t.choice([1, 2, 2, 2]))
        ]
        used = t.rng.permutation(sorted(set("".join(terms))))
        output = [label for label in used if t.integer(0, 2)]
        output += output[:1] if t.integer(0, 9) == 0 else []
        einsum(t, f"{','.join(terms)}->{''.join(output)}", dims, dtype)


@cases
def attention(t):
    for batch in [1, 2]:
        dims = {"a": batch, "b": 9, "c": 3, "d": 8, "e": 10}
        for equation in ["aecd,abcd->acbe", "acbe,aecd->abcd", "abc,cde->abde", "abcd,cde->abe"]:
            einsum(t, equation, dims, None)


@cases
def ellipses(t):
    for equation, *shapes in [
        ("...ij,...jk->...ik", [2, 1, 2, 3], [3, 3, 2]),
        ("...ij,jk->...ik", [2, 2, 3], [3, 2]),
        ("i...j,j...->...i", [2, 3, 1, 2], [2, 4]),
        ("...i,...i->...", [1, 3], [0, 3]),
        ("a...a->...", [2, 3, 2]),
        ("...ij->ji...", [2, 3, 4]),
        ("...i,i->", [3], [3]),
        ("i,i->...i", [3], [3]),
        # Errors.
        ("...i,i->", [2, 3], [3]),
        ("...i,...i->...", [2, 3], [3, 3]),
        ("ij,jk->ik", [2, 3], [2, 3]),
        ("ij,jk->ik", [2, 1], [2, 3]),
        ("ii->i", [2, 3]),
        ("ij->k", [2, 3]),
        ("ij->i", [2]),
        ("ij", [2, 3]),
        ("i,i->i", [2]),
        ("i,i,i->i", [2], [2], [2]),
    ]:
        t.op("Einsum", [t.array(shape) for shape in shapes], equation=equation)
