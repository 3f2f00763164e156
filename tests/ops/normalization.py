import numpy as np
import tensorflow as tf

from tools.oracle.arrays import FLOATS, HALVES
from tools.oracle.cases import cases


def image(t, dtype, formats):
    layout = t.choice(formats)
    shape = t.shape(len(layout), 2, 3)
    shape[layout.index("C")] = channels = t.choice([1, 3, 17] if len(layout) == 4 else [2])
    vectors = [t.array([channels], low=0.5) for _ in range(4)]
    return t.array(shape, dtype), vectors, {"data_format": layout, "epsilon": 0.01}


@cases
def batch_norm(t):
    for version, dtype in [("", np.float32), ("V2", np.float16), *[("V3", np.float32)] * 4]:
        for training in [False, True]:
            formats = ["NHWC", "NCHW", "NDHWC", "NCDHW"][: 4 if version == "V3" else 2]
            x, vectors, attrs = image(t, dtype, formats)
            attrs["is_training"] = training
            scale, _, mean, variance = vectors
            spare = [np.float32(0)] if version == "V3" else []
            dy = t.array(x.shape, dtype)
            # TensorFlow's CPU kernel has no frozen gradient with the channels first.
            if training or attrs["data_format"].endswith("C"):
                t.op(f"FusedBatchNormGrad{version}", dy, x, scale, mean, variance, *spare, **attrs)
            attrs |= {"exponential_avg_factor": t.choice([1.0, 0.3])}
            outputs = range(5 if training else 3)
            t.op(f"FusedBatchNorm{version}", x, *vectors, outputs=outputs, **attrs)
    none, two = t.array([0]), t.array([2], low=0.5)
    x = t.array([2, 2, 2, 2])
    t.op("FusedBatchNormV3", x, two, two, none, none, outputs=range(5))
    t.op("FusedBatchNormV3", x[:1, :1, :1], two, two, none, none, outputs=range(5))
    t.op("FusedBatchNormV3", x[:0], two, two, none, none, outputs=range(3))
    t.op("FusedBatchNormV3", x[:0], *[two] * 4, is_training=False, outputs=range(3))
    special = t.array(x.shape, special=True)
    t.op("FusedBatchNormV3", special, *[two] * 4, is_training=False, outputs=[0])
    t.op("FusedBatchNormV3", x, two, two, none, none, is_training=False)
    t.op("FusedBatchNormV3", x, t.array([3]), two, two, two)
    t.op("FusedBatchNormV3", x[0], two, two, two, two)
    t.op("FusedBatchNormGrad", x[:1], x, two, two, two)


@cases
def other_batch_norms(t):
    x, vectors, attrs = image(t, np.float32, ["NHWC"])

    def extended(x, scale, offset, mean, variance, side):
        return tf.nn.relu(tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01) + side)

    attrs |= {"is_training": False, "activation_mode": "Relu"}
    t.op("_FusedBatchNormEx", x, *vectors, [t.array(x.shape)], reference=extended, **attrs)
    for scales in [False, True]:

        def old(x, mean, variance, offset, scale, scales=scales):
            scale = scale if scales else None
            return tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01)

        attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scales}
        t.op("BatchNormWithGlobalNormalization", x, *vectors, reference=old, **attrs)


@cases
def local_response(t):
    for dtype, beta in zip([*[np.float32] * 4, *HALVES], [0.5, 0.75, 1, 0.3, 0.5, 1], strict=True):
        attrs = {"depth_radius": t.integer(0, 5), "bias": 2.0, "alpha": 0.2, "beta": float(beta)}
        shape = [1, 2, 2, t.integer(1, 9)]
        t.op("LRN", t.array(shape, dtype), **attrs)
        t.op("LRNGrad", *[t.array(shape, dtype) for _ in range(3)], **attrs)
    t.op("LRN", t.array([0, 1, 1, 2]))
    t.op("LRN", t.array([2, 2]))


@cases
def fake_quantization(t):
    for low, high in [(-1.0, 1.5), (0.0, 1.0), (0.3, 1.7), (-1.9, -0.1), (0.0, 0.0), (-6.0, 6.0)]:
        attrs = {"num_bits": t.choice([2, 4, 8, 16]), "narrow_range": t.flag()}
        x, dy = t.array([5, 2]), t.array([5, 2])
        x[0] = [0.5, np.inf]
        t.op("FakeQuantWithMinMaxArgs", x, min=low, max=high, **attrs)
        t.op("FakeQuantWithMinMaxArgsGradient", dy, x, min=low, max=high, **attrs)
        t.op("FakeQuantWithMinMaxVars", x, low, high, **attrs)
        t.op("FakeQuantWithMinMaxVarsGradient", dy, x, low, high, **attrs)
        limits = [low, -0.5], [high, 0.7]
        t.op("FakeQuantWithMinMaxVarsPerChannel", x, *limits, **attrs)
        t.op("FakeQuantWithMinMaxVarsPerChannelGradient", dy, x, *limits, **attrs)
    t.op("FakeQuantWithMinMaxVars", t.array([0]), -1.0, 1.0)
    t.op("FakeQuantWithMinMaxVars", 0.3, -1.0, 1.0)
    t.op("FakeQuantWithMinMaxVars", t.array([2]), -1.0, 1.0, num_bits=17)
    t.op("FakeQuantWithMinMaxVars", t.array([2]), [-1.0, 0.0], 1.0)
    t.op("FakeQuantWithMinMaxVarsPerChannel", t.array([3]), [-1.0, 0.0], [1.0, 1.0])


@cases
def quantization_at_ties(t):
    exactly = {"rtol": 0, "atol": 0}
    for low, high in [(-3.0, 3.0), (0.0, 6.0), (-0.7, 1.9)]:
        ties = ((np.arange(-128, 256, 3) + 0.5) * (high - low) / 255).astype(np.float32)
        x = np.stack([np.nextafter(ties, -9), ties, np.nextafter(ties, 9)], 1)
        t.op("FakeQuantWithMinMaxArgs", x, min=low, max=high, **exactly)
        t.op("FakeQuantWithMinMaxVars", x, low, high, **exactly)
        t.op("FakeQuantWithMinMaxVarsPerChannel", x, [low] * 3, [high] * 3, **exactly)
        for mode in ["HALF_UP", "HALF_TO_EVEN"]:
            options = {"range_given": t.flag(), "round_mode": mode, **exactly}
            t.op("QuantizeAndDequantizeV2", x, low, high, **options)


@cases
def quantize_and_dequantize(t):
    for dtype in FLOATS * 5:
        x, axis, bits = t.array([2, 3, 2], dtype), t.integer(-1, 2), t.integer(2, 8)
        shape = [] if axis < 0 else [x.shape[axis]]
        limits = t.array(shape, dtype, -2, 0), t.array(shape, dtype, 0.1, 2)
        attrs = {"signed_input": t.flag(), "range_given": t.flag()}
        later = attrs | {"narrow_range": t.flag(), "axis": axis}
        name = t.choice(["QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"])

        def third(x, low, high, bits=bits, later=later):
            inputs = {"input": x, "input_min": low, "input_max": high, "num_bits": bits}
            return tf.raw_ops.QuantizeAndDequantizeV3(**inputs, **later)

        # TensorFlow's V2 and V4 refuse the given ranges for each channel that they document.
        reference = third if axis >= 0 and attrs["range_given"] else None
        t.op(name, x, *limits, num_bits=bits, reference=reference, **later)
        t.op("QuantizeAndDequantizeV3", x, *limits, bits, **later)
        t.op("QuantizeAndDequantizeV4Grad", t.array(x.shape, dtype), x, *limits, axis=axis)

        def oldest(x, attrs=attrs, bits=bits):
            return tf.quantization.quantize_and_dequantize_v2(
                x, -1.0, 1.5, num_bits=bits, round_mode="HALF_UP", **attrs
            )

        attrs = attrs | {"num_bits": bits, "input_min": -1.0, "input_max": 1.5}
        t.op("QuantizeAndDequantize", x, reference=oldest, **attrs)
    ties = np.arange(-4, 4, 0.5, np.float32)
    for mode in ["HALF_UP", "HALF_TO_EVEN"]:
        t.op("QuantizeAndDequantizeV2", ties, -128.0, 127.0, range_given=True, round_mode=mode)
    t.op("QuantizeAndDequantizeV2", ties * 0, 0.0, 0.0)
    t.op("QuantizeAndDequantizeV2", ties, 1.0, -1.0, range_given=True)
    t.op("QuantizeAndDequantizeV2", ties, 0.0, 1.0, axis=1)
    t.op("QuantizeAndDequantizeV3", ties, 0.0, 1.0, 0)
