import numpy as np
import tensorflow as tf

from tools.oracle.arrays import FLOATS, HALVES
from tools.oracle.cases import cases

raw = tf.raw_ops
DTYPES = [np.float32, np.float32, np.float64]


def numbers(t, shape, dtype=np.float32):
    """Quarters, whose sums are exact in any order and compress well."""
    return (t.array(shape, np.int32, -4, 4) / (1 if dtype == np.int32 else 4)).astype(dtype)


def sliding(t, rank, *, explicit=True, dilated=True, square=False):
    """Attributes, the window's size, and the spatial shapes of an input and its output."""
    taps = t.shape(rank, 1, 5 - rank)
    strides = [t.integer(1, 2)] * rank if square else t.shape(rank, 1, 3)
    if rank == 3:
        # With longer strides, TensorFlow's plain 3-D kernel misplaces SAME windows.
        strides = [min(stride, k + 1) for stride, k in zip(strides, taps, strict=True)]
    dilations = t.shape(rank, 1, 2) if dilated and t.flag() else [1] * rank
    extents = [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]
    size = [extent + t.integer(0, 6 - rank) for extent in extents]
    padding = t.choice(["SAME", "VALID", "EXPLICIT"][: 3 if explicit else 2])
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1], "padding": padding}
    pads = t.shape(2 * rank, 0, 2) if padding == "EXPLICIT" else [0] * (2 * rank)
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *pads, 0, 0]
    output = [
        (size[i] + pads[2 * i] + pads[2 * i + 1] - (1 if padding == "SAME" else extents[i]))
        // strides[i]
        + 1
        for i in range(rank)
    ]
    return attrs, taps, size, output


def first(values):
    return [values[0], values[-1], *values[1:-1]]


def channels_first(attrs):
    moved = {key: first(attrs[key]) for key in ["strides", "dilations"]}
    if pads := attrs.get("explicit_paddings"):
        moved["explicit_paddings"] = [0, 0, *pads[:-2]]
    return attrs | moved | {"data_format": "NCHW" if len(moved["strides"]) == 4 else "NCDHW"}


def to_first(x):
    return tf.transpose(x, first(range(len(x.shape))))


def to_last(x):
    return tf.transpose(x, [0, *range(2, len(x.shape)), 1])


@cases
def forward(t):
    for dtype in [*DTYPES * 6, *HALVES, np.int32, np.int32]:
        attrs, taps, size, _ = sliding(t, 2)
        groups, depth = t.choice([1, 1, 2, 3]), t.integer(1, 3)
        x = numbers(t, [t.integer(1, 2), *size, groups * depth], dtype)
        t.op("Conv2D", x, numbers(t, [*taps, depth, groups * t.integer(1, 3)], dtype), **attrs)
    for dtype in [*DTYPES * 3, *HALVES]:
        attrs, taps, size, _ = sliding(t, 2, dilated=False, square=True)
        x = numbers(t, [t.integer(1, 2), *size, 3], dtype)
        t.op("DepthwiseConv2dNative", x, numbers(t, [*taps, 3, t.integer(1, 3)], dtype), **attrs)
        attrs, taps, size, _ = sliding(t, 3, explicit=False, dilated=False)
        t.op("Conv3D", numbers(t, [1, *size, 2], dtype), numbers(t, [*taps, 2, 3], dtype), **attrs)
    for rank, batch in [(2, [2]), (2, [2, 2]), (3, [1]), (3, [1, 2])]:
        attrs, taps, size, _ = sliding(t, rank, explicit=False, dilated=rank == 2)
        x = numbers(t, [*batch, *size, 2])
        t.op("Conv", x, numbers(t, [*taps, 2, 3]), batch_dims=len(batch), **attrs)
    plain = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    t.op("Conv2D", t.array([1, 3, 3, 2], special=True), t.array([1, 1, 2, 2]), **plain)
    t.op("Conv2D", t.array([0, 3, 3, 2]), t.array([2, 2, 2, 2]), **plain)
    t.op("Conv2D", t.array([1, 0, 3, 2]), t.array([2, 2, 2, 2]), **plain)
    t.op("Conv2D", t.array([2, 1, 1, 20]), t.array([1, 1, 20, 17]), **plain)


@cases
def library_forms(t):
    x = numbers(t, [2, 7, 3])
    t.graph(lambda x, w: tf.nn.conv1d(x, w, 2, "SAME"), x, numbers(t, [3, 3, 2]), static=True)
    t.graph(
        lambda x, w: tf.nn.conv1d_transpose(x, w, [2, 14, 2], 2, "SAME"),
        x,
        numbers(t, [3, 2, 3]),
        static=True,
    )


@cases
def beyond_the_cpu_kernels(t):
    """Dilated depthwise and 3-D filters, against filters with the gaps written out."""

    def spread(w, dilations):
        for axis, dilation in enumerate(dilations[1:-1]):
            count = w.shape[axis]
            gaps = np.eye((count - 1) * dilation + 1, dtype=np.float32)[::dilation]
            w = tf.experimental.numpy.moveaxis(tf.tensordot(gaps, w, [[0], [axis]]), 0, axis)
        return w

    for name, rank in [("DepthwiseConv2dNative", 2), ("Conv3D", 3)] * 3:
        attrs, taps, size, _ = sliding(t, rank, explicit=rank == 2, square=True)

        def reference(x, w, name=name, attrs=attrs):
            plain = attrs | {"dilations": [1] * len(attrs["dilations"])}
            return getattr(raw, name)(input=x, filter=spread(w, attrs["dilations"]), **plain)

        x, w = numbers(t, [1, *size, 2]), numbers(t, [*taps, 2, 2])
        t.op(name, x, w, reference=reference, **attrs)


@cases
def nchw(t):
    for name, rank in [("Conv2D", 2), ("DepthwiseConv2dNative", 2), ("Conv3D", 3)] * 2:
        attrs, taps, size, output = sliding(t, rank, explicit=rank == 2, dilated=False, square=True)
        op = getattr(raw, name)
        x, w = numbers(t, [2, 2, *size]), numbers(t, [*taps, 2, 3])
        dy = numbers(t, [2, 6 if name.startswith("Depth") else 3, *output])

        def convolve(x, w, op=op, attrs=attrs):
            return to_first(op(input=to_last(x), filter=w, **attrs))

        def for_input(_, w, dy, x=x, convolve=convolve):
            x = tf.constant(x)
            return tf.gradients(convolve(x, w), x, dy)

        def for_filter(x, _, dy, w=w, convolve=convolve):
            w = tf.constant(w)
            return tf.gradients(convolve(x, w), w, dy)

        moved, version = channels_first(attrs), "V2" if rank == 3 else ""
        t.op(name, x, w, reference=convolve, **moved)
        t.op(f"{name}BackpropInput{version}", x.shape, w, dy, reference=for_input, **moved)
        t.op(f"{name}BackpropFilter{version}", x, w.shape, dy, reference=for_filter, **moved)


@cases
def gradients(t):
    for dtype in [*DTYPES * 3, np.float16]:
        attrs, taps, size, output = sliding(t, 2, dilated=False)
        x, w = numbers(t, [2, *size, 2], dtype), numbers(t, [*taps, 2, 3], dtype)
        dy = numbers(t, [2, *output, 3], dtype)
        t.op("Conv2DBackpropInput", t.choice([x.shape, size]), w, dy, **attrs)
        t.op("Conv2DBackpropFilter", x, w.shape, dy, **attrs)

        attrs, taps, size, output = sliding(t, 2, dilated=False, square=True)
        x, w = numbers(t, [2, *size, 3], dtype), numbers(t, [*taps, 3, t.integer(1, 2)], dtype)
        dy = numbers(t, [2, *output, 3 * w.shape[3]], dtype)
        t.op("DepthwiseConv2dNativeBackpropInput", x.shape, w, dy, **attrs)
        t.op("DepthwiseConv2dNativeBackpropFilter", x, w.shape, dy, **attrs)
    for dtype in DTYPES:
        attrs, taps, size, output = sliding(t, 3, explicit=False, dilated=False)
        x, w = numbers(t, [1, *size, 2], dtype), numbers(t, [*taps, 2, 3], dtype)
        dy = numbers(t, [1, *output, 3], dtype)
        t.op("Conv3DBackpropInputV2", np.int32(x.shape), w, dy, **attrs)
        t.op("Conv3DBackpropFilterV2", x, w.shape, dy, **attrs)

        def old_input(x, w, dy, attrs=attrs):
            return tf.gradients(raw.Conv3D(input=x, filter=w, **attrs), x, dy)

        def old_filter(x, w, dy, attrs=attrs):
            return tf.gradients(raw.Conv3D(input=x, filter=w, **attrs), w, dy)

        t.op("Conv3DBackpropInput", x, w, dy, reference=old_input, **attrs)
        t.op("Conv3DBackpropFilter", x, w, dy, reference=old_filter, **attrs)
    plain = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    empty = t.array([0, 3, 3, 2])
    t.op("Conv2DBackpropFilter", empty, [2, 2, 2, 2], empty, **plain)
    t.op("Conv2DBackpropInput", empty.shape, t.array([2, 2, 2, 2]), empty, **plain)


@cases
def dilated_and_grouped_gradients(t):
    """TensorFlow's CPU kernels lack these, but a convolution is linear: convolve unit tensors."""

    def transposed(function, like, dy):
        units = np.eye(np.prod(like.shape), dtype=np.float32).reshape([-1, *like.shape])
        sums = tf.map_fn(lambda unit: tf.reduce_sum(function(unit) * dy), tf.constant(units))
        return tf.reshape(sums, like.shape)

    for groups in [1, 1, 2, 2, 3]:
        attrs, taps, size, output = sliding(t, 2)
        x, w = numbers(t, [1, *size, groups]), numbers(t, [*taps, 1, 2 * groups])
        dy = numbers(t, [1, *output, 2 * groups])

        def for_input(x, w, dy, attrs=attrs):
            return transposed(lambda unit: raw.Conv2D(input=unit, filter=w, **attrs), x, dy)

        def for_filter(x, w, dy, attrs=attrs):
            return transposed(lambda unit: raw.Conv2D(input=x, filter=unit, **attrs), w, dy)

        t.op("Conv2DBackpropInputV2", x, w, dy, reference=for_input, **attrs)
        t.op("Conv2DBackpropFilterV2", x, w, dy, reference=for_filter, **attrs)


@cases
def fused(t):
    for start in ["BiasAdd", "FusedBatchNorm"]:
        for activation in [[], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"]]:
            attrs, taps, size, _ = sliding(t, 2, explicit=False, dilated=False)
            args = [t.array([3], low=0.5) for _ in range(1 if start == "BiasAdd" else 4)]
            attrs |= {"fused_ops": [start, *activation], "num_args": len(args), "epsilon": 0.01}
            x, w = numbers(t, [1, *size, 2]), numbers(t, [*taps, 2, 3])
            t.op("_FusedConv2D", x, w, args, [], leakyrelu_alpha=0.3, **attrs)

    plain = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    x, w = numbers(t, [1, 3, 3, 2]), numbers(t, [2, 2, 2, 2])
    t.op(
        "_FusedDepthwiseConv2dNative",
        x,
        w,
        [t.array([4])],
        fused_ops=["BiasAdd", "Relu6"],
        reference=lambda x, w, b: tf.nn.relu6(tf.nn.depthwise_conv2d(x, w, **plain) + b),
        **plain,
    )
    t.op(
        "_FusedConv2D",
        x,
        w,
        [t.array([2]), t.array(x.shape)],
        [],
        num_args=2,
        fused_ops=["BiasAdd", "Add", "Relu"],
        reference=lambda x, w, b, side: tf.nn.relu(tf.nn.conv2d(x, w, **plain) + b + side),
        **plain,
    )


@cases
def resized_and_padded(t):
    for dtype in FLOATS * 3:
        attrs = {
            "mode": t.choice(["REFLECT", "SYMMETRIC"]),
            "strides": [1, *t.shape(2, 1, 2), 1],
            "padding": t.choice(["SAME", "VALID"]),
        }
        x, w = numbers(t, [2, 3, 4, 2], dtype), numbers(t, [2, 3, 2, 2], dtype)
        pads = [[0, 0], t.shape(2, 0, 2), t.shape(2, 0, 2), [0, 0]]
        resize = {"size": t.shape(2, 3, 6), "resize_align_corners": t.flag()}

        def build(x, w, attrs=attrs | {"paddings": pads}, resize=resize):
            resized = raw.FusedResizeAndPadConv2D(input=x, filter=w, **attrs, **resize)
            return raw.FusedPadConv2D(input=x, filter=w, **attrs), resized

        def unfused(x, pads, w, attrs=attrs):
            padded = tf.pad(x, pads, attrs["mode"])
            return tf.nn.conv2d(padded, w, attrs["strides"], attrs["padding"])

        # TensorFlow's fused kernels agree with the separate ops only on a batch's first image.
        t.graph(build, x[:1], w, static=True, rtol=1e-5, atol=1e-5)
        t.op("FusedPadConv2D", x, pads, w, reference=unfused, **attrs)


@cases
def errors(t):
    x, w = t.array([1, 3, 3, 4]), t.array([2, 2, 4, 2])
    plain = {"strides": [1, 1, 1, 1], "padding": "VALID"}
    t.op("Conv2D", x[0], w, **plain)
    t.op("Conv2D", x, w[0], **plain)
    t.op("Conv2D", x, t.array([2, 2, 3, 2]), **plain)
    t.op("Conv2D", x, t.array([2, 2, 2, 3]), **plain)
    t.op("Conv2D", x, t.array([2, 2, 0, 2]), **plain)
    t.op("Conv2D", x, t.array([6, 2, 4, 2]), **plain)
    for change in [
        {"strides": [1, 1, 1]},
        {"strides": [1, 0, 1, 1]},
        {"dilations": [1, -1, 1, 1]},
        {"padding": "FULL"},
        {"data_format": "HWCN"},
        {"padding": "EXPLICIT"},
        {"padding": "EXPLICIT", "explicit_paddings": [0, 0, -1, 0, 0, 0, 0, 0]},
        {"padding": "EXPLICIT", "explicit_paddings": [1, 0, 0, 0, 0, 0, 0, 0]},
    ]:
        t.op("Conv2D", x, w, **plain | change)
    t.op("DepthwiseConv2dNative", x, t.array([2, 2, 2, 2]), **plain)
    t.op("Conv2DBackpropInput", x.shape, w, t.array([1, 3, 3, 2]), **plain)
    t.op("Conv2DBackpropInput", [1, -3, 3, 4], w, t.array([1, 2, 2, 2]), **plain)
    t.op("Conv2DBackpropFilter", x, w.shape, t.array([2, 2, 2, 2]), **plain)
