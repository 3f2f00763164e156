"""tf.strings."""

import tensorflow as tf

from tools.oracle.sweep import function, integers, numbers, picks

st = tf.strings
TEXT = picks(["Hello, World", "  two  gaps ", "né à Paris", "a,b,,c", "日本語 text", "x1 y22"], 3)

OF_TEXT = {
    "format": lambda x: st.format("{} and {}", (x, tf.shape(x))),
    "join": lambda x: st.join([x, "-", x], " "),
    "length-characters": lambda x: st.length(x, "UTF8_CHAR"),
    "lower-utf8": lambda x: st.lower(x, "utf-8"),
    "upper-utf8": lambda x: st.upper(x, "utf-8"),
    "ngrams": lambda x: st.ngrams(st.split(x), 2, pad_values=("<", ">")),
    "reduce_join": lambda x: st.reduce_join(x, -1, separator="|"),
    "reduce_join-ragged": lambda x: st.reduce_join(st.split(x), -1, separator="|"),
    "regex_full_match": lambda x: st.regex_full_match(x, r".*\d+"),
    "regex_replace": lambda x: st.regex_replace(x, r"(\w)\s+", r"\1_"),
    "split-separator": lambda x: st.split(x, ",", maxsplit=2),
    "split-dense": lambda x: st.split(x).to_tensor(),
    "split-sparse": lambda x: st.split(x).to_sparse(),
    "substr": lambda x: st.substr(x, 1, 4),
    "substr-characters": lambda x: st.substr(x, -3, 2, unit="UTF8_CHAR"),
    "to_hash_bucket": lambda x: st.to_hash_bucket(x, 1000),
    "to_hash_bucket_fast": lambda x: st.to_hash_bucket_fast(x, 1000),
    "to_hash_bucket_strong": lambda x: st.to_hash_bucket_strong(x, 1000, [1, 2]),
    "unicode_decode": lambda x: st.unicode_decode(x, "UTF-8"),
    "unicode_decode_with_offsets": lambda x: st.unicode_decode_with_offsets(x, "UTF-8"),
    "unicode_encode": lambda x: st.unicode_encode(st.unicode_decode(x, "UTF-8"), "UTF-16-BE"),
    "unicode_script": lambda x: st.unicode_script(st.unicode_decode(x, "UTF-8").flat_values),
    "unicode_split": lambda x: st.unicode_split(x, "UTF-8"),
    "unicode_split_with_offsets": lambda x: st.unicode_split_with_offsets(x, "UTF-8"),
    "unicode_transcode": lambda x: st.unicode_transcode(x, "UTF-8", "UTF-32-BE"),
    "unsorted_segment_join": lambda x: st.unsorted_segment_join(tf.transpose(x), [1, 0, 1], 2),
    "base64": lambda x: (tf.io.encode_base64(x), tf.io.decode_base64(tf.io.encode_base64(x))),
}
for name in ["bytes_split", "length", "lower", "split", "strip", "upper"]:
    OF_TEXT[name] = getattr(st, name)

ENTRIES = {name: function(compute, TEXT) for name, compute in OF_TEXT.items()} | {
    "as_string": function(lambda x: (st.as_string(x), st.as_string(x, 2, True)), numbers(3)),
    "as_string-integers": function(lambda x: st.as_string(x, width=4, fill="0"), integers(3)),
    "to_number": function(st.to_number, picks(["1", "-2.5", "1e3", " 7 "], 3)),
    "to_number-integers": function(lambda x: st.to_number(x, tf.int64), picks(["1", "-25"], 3)),
}
