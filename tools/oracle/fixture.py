"""The fixture format, which tests/ops/fixture.cc reads.

A gzipped series of records, each the line "KEY NAME SIZE" and then SIZE bytes.
"""

from __future__ import annotations

import gzip
from dataclasses import dataclass, field
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tools.oracle.arrays import Array


@dataclass
class Run:
    feeds: dict[str, Array]
    fetches: list[str]
    targets: list[str]


@dataclass
class Outcome:
    """What TensorFlow made of a run: the fetched values, or an error code."""

    values: list[bytes] = field(default_factory=list)
    error: int = 0
    message: str = field(default="", compare=False)


def tensor_bytes(array: Array) -> bytes:
    """A serialized TensorProto."""
    proto = TensorProto(
        dtype=tf.as_dtype(array.dtype).as_datatype_enum,
        tensor_shape=tf.TensorShape(array.shape).as_proto(),
    )
    if array.dtype.kind == "O":
        proto.string_val.extend(array.flat)
    else:
        proto.tensor_content = array.tobytes()
    return bytes(proto.SerializeToString())


def record(key: str, name: object = "-", content: bytes = b"") -> bytes:
    if len(str(name).split()) != 1:
        raise ValueError(f"the name of a {key} must be one word, not {name!r}")
    return f"{key} {name} {len(content)}\n".encode() + content


def run_records(run: Run, outcome: Outcome) -> list[bytes]:
    records = [record("run", outcome.error)]
    records += [record("feed", name, tensor_bytes(value)) for name, value in run.feeds.items()]
    values = outcome.values or [b""] * len(run.fetches)
    records += [record("fetch", *pair) for pair in zip(run.fetches, values, strict=True)]
    return records + [record("target", name) for name in run.targets]


def write_compressed(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, mtime=0))
