"""Shapes, joins, slices, pads and rearrangements."""

import math

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import ALL, COMPLEX, INDICES, NUMBERS, string
from tools.oracle.cases import cases

# One dtype for each element size, since that is all that movement depends on.
SIZES = [np.uint8, np.float16, np.float32, np.int64, np.complex128, string]
LIMIT = np.iinfo(np.int64)


def tensor(t, rank=(1, 4), low=1, high=4):
    return t.array(t.shape(rank, low, high), t.choice(SIZES))


def tensors(t, count, rank=(1, 4)):
    """Every fourth may be empty."""
    return [tensor(t, rank, low=int(i % 4 > 0)) for i in range(count)]


def ints(t, values):
    return np.array(values, t.choice(INDICES))


def counted(shape, dtype=np.int32):
    return (np.arange(math.prod(shape)) % 251).astype(dtype).reshape(shape)


@cases
def measures(t):
    for x in tensors(t, 4, (0, 4)):
        t.op("Shape", x, out_type=t.choice(INDICES))
        t.op("Size", x, out_type=t.choice(INDICES))
        t.op("Rank", x)
    t.op("ShapeN", [t.array([2, 0]), t.array([]), t.array([3])])

    def data_dependent(x):
        found = tf.where(x > 0)
        squeezed = tf.squeeze(found[:1])
        return [f(y) for y in (found, squeezed) for f in (tf.shape, tf.size, tf.rank)]

    t.graph(data_dependent, t.array([3, 4]))


@cases
def reshapes(t):
    for shape, new in [
        ([2, 3], [-1]),
        ([2, 3], [3, -1, 1]),
        ([1, 1], []),
        ([], [-1, 1]),
        ([0, 6], [-1, 3]),
        ([0, 6], [0, -1, 2]),
        ([2, 3], [4, -1]),
        ([2, 3], [-1, -1]),
        ([2, 3], [-2, -3]),
        ([2, 3], [0, -1]),
        ([2, 3], [[2, 3]]),
    ]:
        t.op("Reshape", t.array(shape), ints(t, new))
    for x in tensors(t, 4, (0, 3)):
        t.op("ExpandDims", x, ints(t, t.axis(x.ndim + 1)))
    t.op("ExpandDims", t.array([2]), 2)
    for axes in [[], [0], [-1, 0], [0, 0], [1], [4]]:
        t.op("Squeeze", t.array([1, 2, 1, 1]), squeeze_dims=axes)
    t.op("Bitcast", t.array([3]), type=np.int32)
    t.op("Bitcast", t.array([], np.int64), type=np.uint8)
    t.op("Bitcast", t.array([2, 4], np.int8), type=np.uint32)
    t.op("Bitcast", t.array([2, 3], np.int8), type=np.uint32)


@cases
def fills(t):
    for dtype in ALL:
        t.op("Fill", ints(t, t.shape(high=5)), t.array([], dtype))
        t.op("ZerosLike", t.array(t.shape(), dtype))
        t.op("OnesLike", t.array(t.shape(low=0), dtype))
    t.op("Fill", [2, -1], 1.0)
    t.op("Fill", [2], [1.0, 2.0])
    t.op("Empty", [2, 3], dtype=np.float32, init=True)
    for x in tensors(t, 12, (0, 3)):
        t.op("Tile", x, ints(t, t.shape(x.ndim, high=3)))
        source = t.array([t.choice([1, dim]) for dim in x.shape[t.integer(0, x.ndim) :]], x.dtype)
        t.op("BroadcastTo", source, ints(t, x.shape))
    t.op("Tile", t.array([2, 2]), [0, 2])
    t.op("Tile", counted([2] * 7), [2] * 7)
    t.op("Tile", t.array([2, 2]), [2])
    t.op("Tile", t.array([2]), [-1])
    t.op("BroadcastTo", t.array([2]), [3])
    t.op("BroadcastTo", t.array([1, 2]), [2])
    for dtype in SIZES:
        indices = t.array(t.shape((0, 3)), t.choice([np.uint8, np.int8, *INDICES]), -1, 4)
        values = t.array([], dtype), t.array([], dtype)
        t.op("OneHot", indices, t.integer(0, 4), *values, axis=t.integer(-1, indices.ndim))
    t.op("OneHot", [0], -1, 1.0, 0.0)
    t.op("OneHot", [0], 2, 1.0, 0.0, axis=2)


@cases
def joins(t):
    for x in tensors(t, 16):
        axis = t.axis(x.ndim)
        cuts = sorted(t.integer(0, x.shape[axis]) for _ in range(t.integer(1, 3)))
        parts = np.split(x, cuts, axis)
        t.op("ConcatV2", parts[::-1], ints(t, axis))
        sizes = [part.shape[axis] for part in parts]
        if t.flag():
            sizes[t.integer(0, len(sizes) - 1)] = -1
        t.op("SplitV", x, ints(t, sizes), axis, num_split=len(sizes))
        t.op("Split", axis, x, num_split=t.choice([1, 2, max(x.shape[axis], 1)]))
        t.op("Unpack", x, num=x.shape[axis], axis=axis)
        values = [t.array(x.shape[1:], x.dtype) for _ in range(t.integer(1, 3))]
        t.op("Pack", values, axis=t.axis(x.ndim))
    t.op("Concat", 1, [t.array([2, 1]), t.array([2, 3])])
    t.op("ConcatV2", [t.array([]), t.array([])], 0)
    t.op("ConcatV2", [t.array([2, 1]), t.array([3, 1])], 1)
    t.op("ConcatV2", [t.array([2, 1]), t.array([2])], 0)
    t.op("ConcatV2", [t.array([2]), t.array([2])], 1)
    t.op("Pack", [t.array([2]), t.array([3])])
    t.op("Unpack", t.array([2]), num=3)
    for sizes in [[1, 1], [-1, -1], [4, -1], [-2, 5], [3]]:
        t.op("SplitV", t.array([3]), sizes, 0, num_split=2)
    t.graph(lambda x: tf.parallel_stack([x, x + 1]), t.array([2, 3]), static=True)


def index_expression(t, shape):
    """Mostly valid begin, end, strides and masks."""
    terms = t.integer(1, len(shape) + 1)
    dtype = t.choice(INDICES)
    bounds = [t.array([terms], dtype, -5, 5) for _ in range(2)]
    strides = np.array([t.choice([1, 1, 1, 2, -1, -2]) for _ in range(terms)], dtype)
    bits = 2**terms - 1
    shrink = t.integer(0, bits) & t.integer(0, bits)
    for term in range(terms):
        if shrink >> term & 1:
            bounds[0][term], strides[term] = t.integer(-2, 1), 1
    masks = {
        "begin_mask": t.integer(0, bits) | t.integer(0, bits),
        "end_mask": t.integer(0, bits) | t.integer(0, bits),
        "ellipsis_mask": t.choice([0, 1 << t.integer(0, terms - 1)]),
        "new_axis_mask": t.integer(0, bits) & t.integer(0, bits),
        "shrink_axis_mask": shrink,
    }
    return (*bounds, strides), masks


@cases
def slices(t):
    for x in tensors(t, 12, (0, 4)):
        begin = [t.integer(0, dim // 2) for dim in x.shape]
        size = [t.integer(-1, dim - start) for dim, start in zip(x.shape, begin, strict=True)]
        t.op("Slice", x, *ints(t, [begin, size]))
    for begin, size in [([-1], [1]), ([2], [2]), ([4], [-1]), ([0], [-2]), ([0, 0], [1, 1])]:
        t.op("Slice", t.array([3]), begin, size)
    for _ in range(60):
        x = tensor(t, (1, 4), low=2)
        bounds, masks = index_expression(t, x.shape)
        t.op("StridedSlice", x, *bounds, **masks)
    x = t.array([4, 3])
    for bounds in [(LIMIT.min, LIMIT.max, 1), (LIMIT.max, LIMIT.min, -1), (1, 4, 2**62), (0, 1, 0)]:
        t.op("StridedSlice", x, *np.array(bounds, np.int64)[:, None])
    t.op("StridedSlice", x, [4], [5], [1], shrink_axis_mask=1)
    t.op("StridedSlice", x, [1], [0], [-1], shrink_axis_mask=1)
    t.op("StridedSlice", x, [0, 0], [1, 1], [1, 1], ellipsis_mask=3)
    t.op("StridedSlice", x, [0, 0], [1], [1])
    t.op("StridedSlice", t.array([0, 3]), [0], [0], [-1], begin_mask=1, end_mask=1)
    t.op("StridedSlice", t.array([]), [0], [0], [1], new_axis_mask=1)


@cases
def slice_writes(t):
    for _ in range(16):
        x = t.array(t.shape((1, 4), low=2), t.choice(SIZES[:-1]))
        bounds, masks = index_expression(t, x.shape)
        try:
            shape = tf.raw_ops.StridedSlice(
                input=x, begin=bounds[0], end=bounds[1], strides=bounds[2], **masks
            ).shape
        except (tf.errors.InvalidArgumentError, ValueError):
            continue
        t.op(
            "StridedSliceGrad", np.array(x.shape, bounds[0].dtype), *bounds, t.array(shape), **masks
        )
        value = t.array([t.choice([1, dim, dim]) for dim in shape], x.dtype)
        t.op("TensorStridedSliceUpdate", x, *bounds, value, **masks)
    t.op("StridedSliceGrad", [4], [0], [2], [1], t.array([3]))
    t.op("TensorStridedSliceUpdate", t.array([4]), [0], [2], [1], t.array([3]))


@cases
def reorderings(t):
    for x in tensors(t, 16, (0, 5)):
        t.op("Transpose", x, ints(t, t.rng.permutation(x.ndim)))
    for dtype in [*COMPLEX, np.float32]:
        t.op("ConjugateTranspose", t.array([2, 3], dtype), [1, 0])
        t.op("ConjugateTranspose", t.array([1, 3], dtype), [1, 0])
    for perm in [[0, 0], [0, 2], [0]]:
        t.op("Transpose", t.array([2, 3]), perm)
    for x in tensors(t, 8):
        flags = t.array([x.ndim], np.bool_)
        # TensorFlow 2.22 refuses a tensor with no rows, which earlier versions return.
        if x.shape[:1] != (0,):
            t.op("Reverse", x, flags)
        t.op("ReverseV2", x, ints(t, np.flatnonzero(flags) - t.choice([0, x.ndim])))
        axes = [t.axis(x.ndim) for _ in range(t.integer(1, 3))]
        t.op("Roll", x, t.array([len(axes)], t.choice(INDICES)), ints(t, axes))
    t.op("ReverseV2", t.array([2, 2]), [1, -1])
    t.op("Roll", t.array([3]), 1, 0)
    t.op("Roll", t.array([3]), 1, 1)
    for x in tensors(t, 8, (2, 4)):
        batch, time = t.rng.permutation(x.ndim)[:2]
        lengths = t.array([x.shape[batch]], t.choice(INDICES), 0, x.shape[time])
        t.op("ReverseSequence", x, lengths, seq_dim=time, batch_dim=batch)
    t.op("ReverseSequence", t.array([1, 2]), [3], seq_dim=1)
    t.op("ReverseSequence", t.array([2, 2]), [1, 1], seq_dim=0)


@cases
def large(t):
    """Big enough for several tiles and threads; the values repeat so that they compress."""
    t.op("Transpose", counted([131, 251]), [1, 0])
    t.op("Transpose", counted([2, 251, 3]), [0, 2, 1])
    t.op("ConcatV2", [counted([251, 40]), counted([251, 3])], 1)
    t.op("GatherV2", counted([3, 251, 20]), np.arange(250, dtype=np.int32)[::-1], 1)


@cases
def pads(t):
    for x in tensors(t, 10, (0, 4)):
        paddings = t.array([x.ndim, 2], t.choice(INDICES), 0, 2)
        t.op("PadV2", x, paddings, t.array([], x.dtype))
        t.op("Pad", x, paddings // 2)
    for mode, gap in [("REFLECT", 1), ("SYMMETRIC", 0)]:
        for _ in range(6):
            x = tensor(t, (1, 3))
            paddings = ints(t, [t.shape(2, 0, dim - gap) for dim in x.shape])
            t.op("MirrorPad", x, paddings, mode=mode)
            t.op("MirrorPadGrad", t.array(x.shape + paddings.sum(1)), paddings, mode=mode)
        t.op("MirrorPad", t.array([2]), [[3 - gap, 0]], mode=mode)
        t.op("MirrorPadGrad", t.array([4]), [[3, 0]], mode=mode)
    t.op("Pad", t.array([2]), [[-1, 0]])
    t.op("Pad", t.array([2]), [1, 1])
    t.op("PadV2", t.array([2]), [[1, 1]], [1.0])


@cases
def blocks(t):
    for name, shape in [("DepthToSpace", [2, 2, 3, 8]), ("SpaceToDepth", [2, 4, 6, 3])]:
        for dtype in SIZES:
            t.op(name, t.array(shape, dtype), block_size=2)
        t.op(name, t.array(shape), block_size=3)

        def through_nhwc(x, name=name):
            y = getattr(tf.raw_ops, name)(input=tf.transpose(x, [0, 2, 3, 1]), block_size=2)
            return tf.transpose(y, [0, 3, 1, 2])

        x = t.array(shape).transpose(0, 3, 1, 2)
        t.op(name, x, block_size=2, data_format="NCHW", reference=through_nhwc)

    def nd(op, x, block, margins):
        # TensorFlow needs the block's length when it builds the graph.
        t.graph(lambda x, margins: op(x, block, margins), x, margins)

    for _ in range(10):
        block = t.shape((1, 3), high=3)
        outer, rest, batch = t.shape(len(block), 2, 3), t.shape((0, 2), high=2), t.integer(1, 2)
        margins = t.array([len(block), 2], t.choice(INDICES), 0, 1)
        space = np.multiply(outer, block) - margins.sum(1)
        dtype = t.choice([np.uint8, np.float32, np.int64])
        nd(tf.space_to_batch_nd, t.array([batch, *space, *rest], dtype), ints(t, block), margins)
        x = t.array([batch * math.prod(block), *outer, *rest], dtype)
        nd(tf.batch_to_space, x, ints(t, block), margins)
    t.op("SpaceToBatch", t.array([1, 3, 2, 2]), [[1, 0], [3, 1]], block_size=2)
    t.op("BatchToSpace", t.array([4, 2, 2, 1]), [[1, 0], [0, 3]], block_size=2)
    nd(tf.space_to_batch_nd, t.array([1, 3]), [2], [[0, 0]])
    nd(tf.space_to_batch_nd, t.array([1, 3]), [3], [[-1, 1]])
    nd(tf.batch_to_space, t.array([3, 2]), [2], [[0, 0]])
    nd(tf.batch_to_space, t.array([2, 2]), [2], [[3, 2]])


@cases
def patches(t):
    for padding in ["SAME", "VALID"]:
        for _ in range(6):
            sizes, strides, rates = ([1, *t.shape(2, high=high), 1] for high in (3, 3, 2))
            x = t.array([t.integer(1, 2), *t.shape(2, 4, 6), t.integer(1, 2)], t.choice(NUMBERS))
            attrs = {"ksizes": sizes, "strides": strides, "padding": padding}
            t.op("ExtractImagePatches", x, rates=rates, **attrs)
        for _ in range(3):
            sizes, strides = ([1, *t.shape(3, high=2), 1] for _ in range(2))
            x = t.array([1, *t.shape(3, 2, 3), 2], np.int32)
            t.op("ExtractVolumePatches", x, ksizes=sizes, strides=strides, padding=padding)
    ones = [1, 1, 1, 1]
    attrs = {"ksizes": [1, 4, 1, 1], "strides": ones, "rates": ones, "padding": "VALID"}
    t.op("ExtractImagePatches", t.array([1, 2, 2, 1]), **attrs)


@cases
def diagonals(t):
    for dtype in [np.float32, np.int64, np.complex64]:
        shape = t.shape((1, 2), high=3)
        t.op("Diag", t.array(shape, dtype))
        t.op("DiagPart", t.array(shape * 2, dtype))
        x = t.array(t.shape((2, 3)), dtype)
        t.op("MatrixDiag", x)
        t.op("MatrixDiagPart", x)
        t.op("MatrixSetDiag", x, t.array([*x.shape[:-2], min(x.shape[-2:])], dtype))
    t.op("DiagPart", t.array([2, 3]))
    for align in [None, "LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"] * 3:
        version, attrs = ("V3", {"align": align}) if align else ("V2", {})
        x = t.array(t.shape((2, 3), low=2), t.choice([np.int8, np.float32]))
        rows, columns = x.shape[-2:]
        lower, upper = sorted(t.shape(2, 1 - rows, columns - 1))
        longest = min(rows + min(upper, 0), columns - max(lower, 0))
        count = [upper - lower + 1] if upper > lower else []
        packed = t.array([*x.shape[:-2], *count, longest], x.dtype)
        k = [lower, upper] if count else t.choice([lower, [lower]])
        padding = t.array([], x.dtype)
        t.op("MatrixDiagPart" + version, x, k, padding, **attrs)
        t.op("MatrixSetDiag" + version, x, packed, k, **attrs)
        size = t.choice([rows, -1]), t.choice([columns, -1])
        t.op("MatrixDiag" + version, packed, k, *size, padding, **attrs)
    t.op("MatrixDiagPartV3", t.array([2, 0, 3]), 0, 0.0)
    t.op("MatrixDiagPartV3", t.array([2, 2]), 2, 0.0)
    t.op("MatrixDiagPartV3", t.array([2, 2]), [1, 0], 0.0)
    t.op("MatrixDiagV3", t.array([2]), 0, 3, 3, 0.0)
    t.op("MatrixDiagV3", t.array([3, 2]), [0, 1], -1, -1, 0.0)
    t.op("MatrixSetDiagV3", t.array([2, 2]), t.array([3]), 0)
    for x in tensors(t, 10, (2, 3)):
        t.op("MatrixBandPart", x, *ints(t, [t.integer(-1, dim) for dim in x.shape[-2:]]))
    t.op("MatrixBandPart", t.array([2, 2]), 3, 0)


@cases
def index_arithmetic(t):
    for a, b in [([2, 1, 3], [4, 1]), ([], [2]), ([1, 2], [1, 2]), ([1, 1], [1]), ([0, 1], [1, 3])]:
        t.op("BroadcastArgs", np.int64(a), np.int64(b))
        t.op("BroadcastGradientArgs", np.int32(a), np.int32(b))
    t.op("BroadcastArgs", [2], [3])
    t.op("BroadcastGradientArgs", [2], [3])
    t.op("ConcatOffset", -1, [[2, 3], [2, 0], [2, 5]])
    t.op("ConcatOffset", 0, [[2, 3], [2, 4]])
    for values in [t.rng.permutation(5), [], [0, 0], [1, 2]]:
        t.op("InvertPermutation", ints(t, values))
    for indices, dims in [([0, 7, 23], [2, 3, 4]), (5, [2, 3]), ([6], [2, 3]), ([0], [0])]:
        t.op("UnravelIndex", indices, dims)
    t.op("DataFormatDimMap", [[-4, -1], [1, 2]])
    t.op("DataFormatDimMap", np.int64([4, 1]), src_format="NDHWC", dst_format="NCDHW")
    t.op("DataFormatDimMap", [1], dst_format="NHWW")
    for shape in [[4], [4, 2], [2], [2, 2], [3]]:
        t.op("DataFormatVecPermute", counted(shape), dst_format="CWNH")
