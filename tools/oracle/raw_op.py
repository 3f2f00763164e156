"""Writes the GraphDef of one op, with none of the checks of TensorFlow's Python wrappers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

from tools.oracle.arrays import Array, to_array
from tools.oracle.fixture import Run

NODE = "op"


class Unsupported(Exception):
    """TensorFlow has no answer: it lacks the op for this dtype or attribute."""


def _is_typed(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic))


def _items(arg: Any, value: Any) -> list[Any]:
    return list(value) if arg.number_attr or arg.type_list_attr else [value]


def _convert_inputs(op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> dict[str, Array]:
    """Returns the feeds by placeholder, and adds the type and count attributes to `attrs`."""
    pairs = [(arg, _items(arg, value)) for arg, value in zip(op.input_arg, inputs, strict=True)]
    for arg, items in pairs:
        for item in filter(_is_typed, items):
            if arg.type_attr:
                attrs.setdefault(arg.type_attr, to_array(item).dtype)
    defaults = {attr.name: attr.default_value.type for attr in op.attr}
    feeds = {}
    for arg, items in pairs:
        known = arg.type or attrs.get(arg.type_attr, defaults.get(arg.type_attr) or None)
        dtype = None if known is None else tf.as_dtype(known).as_numpy_dtype
        arrays = [to_array(item, None if _is_typed(item) else dtype) for item in items]
        if arg.number_attr:
            attrs.setdefault(arg.number_attr, len(arrays))
        if arg.type_list_attr:
            attrs.setdefault(arg.type_list_attr, [array.dtype for array in arrays])
        if arg.type_attr and arrays:
            attrs.setdefault(arg.type_attr, arrays[0].dtype)
        for index, array in enumerate(arrays):
            feeds[f"{arg.name}.{index}" if len(arrays) > 1 else arg.name] = array
    return feeds


def _attr_value(op: Any, name: str, value: Any) -> Any:
    attr = next((attr for attr in op.attr if attr.name == name), None)
    if attr is None:
        raise TypeError(f"{op.name} has no attribute {name}, only {[a.name for a in op.attr]}")
    if attr.type == "tensor":
        value = tf.make_tensor_proto(to_array(value))
    elif _is_typed(value):
        value = value.tolist()
    proto = op_def_library.value_to_attr_value(value, attr.type, name)
    allowed = attr.allowed_values.list.type
    used = [proto.type] if attr.type == "type" else proto.list.type
    if allowed and not set(used) <= set(allowed):
        raise Unsupported(f"{op.name} does not take {name}={value}")
    return proto


def _output_dtypes(op: Any, node: Any) -> list[int]:
    attrs = {attr.name: attr.default_value for attr in op.attr} | dict(node.attr)
    dtypes: list[int] = []
    for arg in op.output_arg:
        if arg.type_list_attr:
            dtypes += attrs[arg.type_list_attr].list.type
        else:
            count = attrs[arg.number_attr].i if arg.number_attr else 1
            dtypes += [arg.type or attrs[arg.type_attr].type] * count
    return dtypes


def raw_op(name: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> tuple[Any, Run]:
    """The graph, and a run that feeds every input and fetches every output that holds data."""
    op = op_def_registry.get(name)
    if op is None:
        raise TypeError(f"TensorFlow has no op {name}")
    if len(inputs) != len(op.input_arg):
        raise TypeError(f"{name} takes the inputs {[arg.name for arg in op.input_arg]}")
    attrs = dict(attrs)
    feeds = _convert_inputs(op, inputs, attrs)
    graph = tf.compat.v1.GraphDef()
    graph.versions.producer = tf.version.GRAPH_DEF_VERSION
    for placeholder, array in feeds.items():
        node = graph.node.add(name=placeholder, op="Placeholder")
        node.attr["dtype"].type = tf.as_dtype(array.dtype).as_datatype_enum
    node = graph.node.add(name=NODE, op=name, input=list(feeds))
    for key, value in attrs.items():
        node.attr[key].CopyFrom(_attr_value(op, key, value))
    for attr in op.attr:
        if attr.name not in attrs and not attr.HasField("default_value"):
            raise TypeError(f"{name} needs the attribute {attr.name}")
    fetches = [
        f"{NODE}:{index}"
        for index, dtype in enumerate(_output_dtypes(op, node))
        if tf.as_dtype(dtype) not in (tf.resource, tf.variant)
    ]
    named = {f"{placeholder}:0": array for placeholder, array in feeds.items()}
    return graph, Run(named, fetches, [] if fetches else [NODE])
