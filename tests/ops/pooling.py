import numpy as np
import tensorflow as tf

from tools.oracle.arrays import FLOATS, HALVES, REALS
from tools.oracle.cases import cases

raw = tf.raw_ops


def window(t, rank, dtype=np.float32):
    """Attributes, an image with many ties, and a gradient for the pooled image."""
    taps, strides = t.shape(rank, 1, 3), t.shape(rank, 1, 3)
    size = [k + t.integer(0, 5 - rank) for k in taps]
    padding = t.choice(["SAME", "VALID"])
    if rank == 3 and padding == "SAME":
        # TensorFlow's kernels disagree about longer strides; see long_strides_in_3d.
        strides = [min(stride, k + 1) for stride, k in zip(strides, taps, strict=True)]
    output = [
        (n - (1 if padding == "SAME" else k)) // s + 1
        for n, k, s in zip(size, taps, strides, strict=True)
    ]
    batch, channels = t.shape(2, 1, 4 - rank // 2)
    x = t.array([batch, *size, channels], np.int32).astype(dtype)
    dy = t.array([batch, *output, channels], np.int32).astype(dtype)
    return {"ksize": [1, *taps, 1], "strides": [1, *strides, 1], "padding": padding}, x, dy


@cases
def forward(t):
    for dtype in [*REALS, *[np.float32] * 4]:
        attrs, x, _ = window(t, 2, dtype)
        t.op("MaxPool", x, **attrs)
        t.op("MaxPoolWithArgmax", x, include_batch_in_index=t.flag(), **attrs)
    for dtype in [*FLOATS, *HALVES, *[np.float32] * 4]:
        attrs, x, _ = window(t, 2, dtype)
        t.op("AvgPool", x, **attrs)
        t.op("MaxPoolV2", x, attrs["ksize"], attrs["strides"], padding=attrs["padding"])
        attrs, x, _ = window(t, 3, dtype)
        t.op("MaxPool3D", x, **attrs)
        t.op("AvgPool3D", x, **attrs)
    x = t.array([1, 4, 4, 6])
    plain = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
    pads = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 2, 0, 0]}
    t.op("MaxPool", x, **plain | pads)
    t.op("MaxPool", x, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
    t.op("MaxPool", x, **plain | {"ksize": [1, 9, 50, 1]})
    t.op("AvgPool", x, **plain | {"ksize": [1, 9, 50, 1]})
    t.op("AvgPool", t.array([1, 4, 4, 6], special=True), **plain | {"ksize": [1, 1, 2, 1]})
    t.op("MaxPool", x[:0], **plain)
    t.op("AvgPool", x[:0], **plain)


@cases
def gradients(t):
    for dtype in [*FLOATS, *HALVES, *[np.float32] * 3]:
        attrs, x, dy = window(t, 2, dtype)
        y = raw.MaxPool(input=np.float32(x), **attrs).numpy().astype(dtype)
        t.op("MaxPoolGrad", x, y, dy, **attrs)
        t.op("MaxPoolGradV2", x, y, dy, attrs["ksize"], attrs["strides"], padding=attrs["padding"])
        t.op("AvgPoolGrad", x.shape, dy, **attrs)
        attrs["include_batch_in_index"] = t.flag()
        argmax = raw.MaxPoolWithArgmax(input=x, **attrs).argmax.numpy()
        t.op("MaxPoolGradWithArgmax", x, dy, argmax, **attrs)
    for _ in range(3):
        attrs, x, dy = window(t, 3)
        t.op("MaxPool3DGrad", x, raw.MaxPool3D(input=x, **attrs).numpy(), dy, **attrs)
        t.op("AvgPool3DGrad", x.shape, dy, **attrs)


@cases
def nchw(t):
    for name, rank in [("MaxPool", 2), ("AvgPool", 2), ("MaxPool3D", 3), ("AvgPool3D", 3)]:
        attrs, x, dy = window(t, rank)
        first, last = [0, rank + 1, *range(1, rank + 1)], [0, *range(2, rank + 2), 1]
        x, dy = x.transpose(first), dy.transpose(first)

        def pool(x, name=name, attrs=attrs, first=first, last=last):
            source = {"value" if name == "AvgPool" else "input": tf.transpose(x, last)}
            return tf.transpose(getattr(raw, name)(**source, **attrs), first)

        def gradient(*inputs, x=x, pool=pool):
            x = tf.constant(x)
            return tf.gradients(pool(x), x, inputs[-1])

        moved = attrs | {key: [attrs[key][i] for i in first] for key in ["ksize", "strides"]}
        moved["data_format"] = "NCHW" if rank == 2 else "NCDHW"
        t.op(name, x, reference=pool, **moved)
        originals = [x, pool(x).numpy()] if name.startswith("Max") else [x.shape]
        t.op(f"{name}Grad", *originals, dy, reference=gradient, **moved)


@cases
def long_strides_in_3d(t):
    """Its plain 3-D kernels shift these windows. Its oneDNN and 2-D kernels do not."""
    attrs = {"ksize": [1, 1, 1, 3, 1], "strides": [1, 1, 3, 2, 1], "padding": "SAME"}
    for name, pool in [("MaxPool3D", tf.nn.max_pool2d), ("AvgPool3D", tf.nn.avg_pool2d)]:

        def planar(x, pool=pool):
            return pool(x[0], [1, 3], [3, 2], "SAME")[None]

        t.op(name, t.array([1, 1, 3, 4, 2]), reference=planar, **attrs)


@cases
def dilation(t):
    for dtype in [*FLOATS * 2, np.int32, np.uint8]:
        taps, rates = t.shape(2, 1, 3), t.shape(2, 1, 2)
        attrs = {
            "strides": [1, *t.shape(2, 1, 2), 1],
            "rates": [1, *rates, 1],
            "padding": t.choice(["SAME", "VALID"]),
        }
        x = t.array([2, 5, 6, 2], np.int32, 0).astype(dtype)
        w = t.array([*taps, 2], np.int32, 0).astype(dtype)
        t.op("Dilation2D", x, w, **attrs)
        if dtype in FLOATS:
            dy = t.array(raw.Dilation2D(input=x, filter=w, **attrs).shape, np.int32).astype(dtype)
            t.op("Dilation2DBackpropInput", x, w, dy, **attrs)
            t.op("Dilation2DBackpropFilter", x, w, dy, **attrs)


@cases
def errors(t):
    x = t.array([1, 3, 3, 2])
    plain = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "VALID"}
    for name in ["MaxPool", "AvgPool"]:
        t.op(name, x[0], **plain)
        for change in [{"ksize": [1, 0, 1, 1]}, {"ksize": [1, 6, 1, 1]}, {"strides": [1] * 5}]:
            t.op(name, x, **plain | change)
    pads = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 0, 0, 0, 0, 0]}
    t.op("MaxPool", x, **plain | pads)
    t.op("MaxPoolGrad", x, t.array([1, 2, 2, 2]), x, **plain)
    t.op("Dilation2D", x, t.array([2, 2, 3]), strides=[1] * 4, rates=[1] * 4, padding="SAME")


@cases
def maxima_of_halves_stay_finite(t):
    for dtype in HALVES:
        x = np.array([-np.inf, -np.inf, 1, -np.inf], dtype).reshape([1, 1, 4, 1])
        options = {"strides": [1, 1, 2, 1], "padding": "VALID", "rtol": 0, "atol": 0}
        t.op("MaxPool", x, ksize=[1, 1, 2, 1], **options)
        t.op("Dilation2D", x, np.zeros([1, 2, 1], dtype), rates=[1] * 4, **options)
