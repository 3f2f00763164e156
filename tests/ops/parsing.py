import numpy as np
import tensorflow as tf

from tools.oracle.arrays import ALL, INDICES, NUMBERS, string
from tools.oracle.cases import cases

KINDS = {"f": np.float32, "i": np.int64, "s": string}


def feature(t, kind, count):
    result = tf.train.Feature()
    field = {"f": result.float_list, "i": result.int64_list, "s": result.bytes_list}[kind]
    field.SetInParent()
    field.value.extend(t.array([count], KINDS[kind]).tolist())
    return result


def example(t, lists=False):
    """A key is a kind and then: 4 values; 2 or none ("maybe"); some pairs; or any number."""
    message = tf.train.SequenceExample()
    for kind in KINDS:
        counts = {"four": 4, "maybe": 2, "pairs": 2 * t.integer(0, 2), "any": t.integer(0, 3)}
        for name, count in counts.items():
            if name != "four" and t.integer(0, 2) == 0:
                continue
            message.context.feature[kind + name].CopyFrom(feature(t, kind, count))
            if lists and name != "pairs":
                steps = message.feature_lists.feature_list[kind + name].feature
                for _ in range(t.integer(0, 3)):
                    steps.append(feature(t, kind, t.integer(0, 3) if name == "any" else count))
    return message.SerializeToString(deterministic=True)


def context_inputs(t):
    keys = [kind + name for kind in KINDS for name in ("four", "maybe")]
    defaults = [t.array(shape, dtype) for dtype in KINDS.values() for shape in ([0], [2])]
    return keys, defaults, [[2, 2], [2]] * 3


ANY = [kind + "any" for kind in KINDS]
DTYPES = list(KINDS.values())
NO_NAMES = np.array([], object)


@cases
def examples(t):
    for batch in (None, None, None, 0, 1, 3, 5):
        keys, defaults, shapes = context_inputs(t)
        keys += [kind + "pairs" for kind in KINDS]
        defaults += [t.array([], dtype) for dtype in DTYPES]
        common = {"sparse_types": DTYPES, "dense_shapes": shapes + [[None, 2]] * 3}
        if batch is None:
            data = example(t)
            names = {"sparse_keys": ANY, "dense_keys": keys}
            t.op("ParseSingleExample", data, defaults, num_sparse=3, **names, **common)
        else:
            data = np.array([example(t) for _ in range(batch)], object)
            t.op("ParseExample", data, NO_NAMES, ANY, keys, defaults, **common)
        common |= {"num_sparse": 1, "sparse_types": DTYPES[:1]}
        ragged = {"ragged_value_types": DTYPES[1:], "ragged_split_types": INDICES}
        t.op("ParseExampleV2", data, NO_NAMES, ANY[:1], keys, ANY[1:], defaults, **common, **ragged)


@cases
def odd_examples(t):
    def parse(data, key, default, shape):
        options = {"sparse_types": [], "dense_shapes": [shape]}
        t.op("ParseExample", [data], NO_NAMES, [], [key], [default], **options)

    required = np.float32([])
    no_kind = tf.train.Example(features={"feature": {"x": {}}}).SerializeToString()
    parse(example(t) + example(t), "ffour", required, [4])
    parse(no_kind, "x", np.float32([7]), [1])
    parse(b"", "x", np.float32(7), [])
    parse(example(t), "absent", required, [4])
    parse(example(t), "ifour", required, [4])
    parse(example(t), "ffour", required, [3])
    parse(example(t), "ffour", np.float32(0), [None, 3])
    parse(example(t), "ffour", np.float32([1, 2]), [4])
    parse(b"\n\x09short", "ffour", required, [4])


@cases
def sequences(t):
    for batch in (None, None, None, 1, 2, 4):
        keys, defaults, shapes = context_inputs(t)
        optional = keys[1::2]
        common = {
            "Ncontext_sparse": 3,
            "context_sparse_types": DTYPES,
            "context_dense_shapes": shapes,
            "Nfeature_list_sparse": 3,
            "Nfeature_list_dense": 6,
            "feature_list_sparse_types": DTYPES,
            "feature_list_dense_types": [default.dtype for default in defaults],
            "feature_list_dense_shapes": shapes,
        }
        if batch is None:
            data, names = example(t, lists=True), ""
            inputs = [optional, ANY, keys, ANY, keys, defaults, ""]
            t.op("ParseSingleSequenceExample", data, *inputs, **common)
        else:
            data = np.array([example(t, lists=True) for _ in range(batch)], object)
            names = NO_NAMES
            named = {
                "feature_list_dense_missing_assumed_empty": optional,
                "context_sparse_keys": ANY,
                "context_dense_keys": keys,
                "feature_list_sparse_keys": ANY,
                "feature_list_dense_keys": keys,
            }
            t.op("ParseSequenceExample", data, names, defaults, Ncontext_dense=6, **named, **common)
        for prefix in ("context", "feature_list"):
            common |= {
                f"N{prefix}_sparse": 1,
                f"{prefix}_sparse_types": DTYPES[:1],
                f"{prefix}_ragged_value_types": DTYPES[1:],
                f"{prefix}_ragged_split_types": INDICES,
            }
        groups = [ANY[:1], keys, ANY[1:]] * 2
        # For one example, TensorFlow leaves the splits between examples uninitialised.
        common["outputs"] = [i for i in range(34) if batch or i not in (11, 12, 30, 31)]
        for missing in ([False, True] * 3, [False] * 6):
            t.op("ParseSequenceExampleV2", data, names, *groups, missing, defaults, **common)


@cases
def raw(t):
    for dtype in [*NUMBERS, np.bool_]:
        x = t.array([2, 3], dtype)
        for little in (True, False):
            rows = [row.tobytes() if little else row.byteswap().tobytes() for row in x]
            t.op("DecodeRaw", rows, out_type=dtype, little_endian=little)
            length = x.itemsize * t.integer(1, 5)
            t.op("DecodePaddedRaw", [rows[0], b""], length, out_type=dtype, little_endian=little)
    for rows in (b"", [b"", b""], t.array([0, 2], string), [b"ab", b"abcd"], b"abc"):
        t.op("DecodeRaw", rows, out_type=np.int16)
    for length in (0, 3, 4):
        t.op("DecodePaddedRaw", b"abc", length, out_type=np.int16)


@cases
def csv(t):
    defaults = [np.int32([1]), np.float32([2.5]), np.array([b"none"], object)]
    good = ["4,5,x", ",,", ' 4, 1e3 ,"a,""b""\n"', '"7",NA,""', '\n1,2,"x"']
    t.op("DecodeCSV", good, defaults, na_value="NA")
    for record in ["", "1,2", "1,2,3,4", "x,2,a", '1,2,a"b', '1,2,"a', '1,2,"a"b"', "1,2,a\n"]:
        t.op("DecodeCSV", record, defaults)
    t.op("DecodeCSV", [['1;2;"a']], defaults, field_delim=";", use_quote_delim=False)
    t.op("DecodeCSV", ["a,1,b,2,c,d", "a,1,b,2,"], defaults, select_cols=[1, 3, 4])
    t.op("DecodeCSV", ["1,2,3"], defaults, select_cols=[1, 0, 2])
    t.op("DecodeCSV", ["9000000000,0.1"], [np.int64([]), np.float64(1)])
    t.op("DecodeCSV", [",1"], [np.int64([]), np.float64(1)])
    t.op("DecodeCSV", ["1"], [np.int64([1, 2])])


@cases
def tensors(t):
    for dtype in ALL:
        x = t.array(t.shape(low=t.choice([0, 1, 1])), dtype)
        t.op("SerializeTensor", x)
        t.op("ParseTensor", tf.make_tensor_proto(x).SerializeToString(), out_type=dtype)
        # One value goes in its dtype's field. Merging gives two, for shapes of any size.
        pair = tf.make_tensor_proto(t.array([], dtype))
        pair.MergeFrom(tf.make_tensor_proto(t.array([], dtype)))
        for size in (0, 1, 2, 5):
            pair.tensor_shape.CopyFrom(tf.TensorShape([size]).as_proto())
            t.op("ParseTensor", pair.SerializeToString(), out_type=dtype)
        zeros = type(pair)(dtype=pair.dtype, tensor_shape=pair.tensor_shape)
        t.op("ParseTensor", zeros.SerializeToString(), out_type=dtype)
    message = type(pair)
    for dtype, size, content in [
        (tf.string, 2, b"\1\2abc"),
        (tf.string, 2, b"\1\2ab"),
        (tf.float32, 2, b"1234567"),
        (tf.float32, -1, b"1234"),
    ]:
        shape = {"dim": [{"size": size}]}
        proto = message(dtype=dtype.as_datatype_enum, tensor_shape=shape, tensor_content=content)
        t.op("ParseTensor", proto.SerializeToString(), out_type=dtype)
    t.op("ParseTensor", b"\n", out_type=np.float32)
    t.op("ParseTensor", tf.make_tensor_proto(1).SerializeToString(), out_type=np.float32)
