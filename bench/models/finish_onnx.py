"""finish_onnx.py MODEL readies tf2onnx's output for ONNX Runtime.

It prints the names of each input's free dimensions, which are needed before the model is loaded.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from typing import Any

import onnx


def _expand(node: Any) -> Iterator[Any]:
    """ONNX has no Erfc, which TensorFlow's GELU uses, and tf2onnx passes it through."""
    if node.op_type != "Erfc":
        yield node
        return
    one, erf = f"{node.name}/one", f"{node.name}/erf"
    yield onnx.helper.make_node("Constant", [], [one], value_float=1.0)
    yield onnx.helper.make_node("Erf", node.input, [erf])
    yield onnx.helper.make_node("Sub", [one, erf], node.output)


if __name__ == "__main__":
    model = onnx.load(sys.argv[1])
    graph = model.graph
    nodes = [part for node in graph.node for part in _expand(node)]
    del graph.node[:]
    graph.node.extend(nodes)
    onnx.save(model, sys.argv[1])
    shapes = {port.name: port.type.tensor_type.shape.dim for port in graph.input}
    print(json.dumps({name: [dim.dim_param for dim in dims] for name, dims in shapes.items()}))
