"""Rewrites a transformer's matrix products so that 8 bits suffice for their inputs. The result is the same.

A few channels and a few tokens hold huge values, which would leave all others no steps. A rotation spreads
each such channel over its neighbors, and the widest inputs are scaled token by token.
"""

import copy
import functools
import math
from collections.abc import Collection

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.linalg import hadamard

from export.onnx_graph import Graph

_BLOCK = 32  # channels that are rotated together


def spread_outliers(graph: onnx.GraphProto, products: Collection[str]) -> None:
    """Changes `graph` in place, at the `MatMul` nodes with these names."""
    weights, new = {each.name: each for each in graph.initializer}, Graph({}, "spread_")

    @functools.cache  # queries, keys and values share their input
    def rotated(x: str, block: int) -> str:
        blocks = new.add("MatMul", new.add("Reshape", x, [-1, block]), _rotation(block))
        return new.add("Reshape", blocks, new.add("Shape", x))

    for node in map(copy.deepcopy, graph.node):
        after = []
        if node.name in products:
            stored = weights[node.input[1]]
            (inputs, outputs), block = stored.dims, math.gcd(stored.dims[0], _BLOCK)
            kernel = _rotation(block) @ numpy_helper.to_array(stored).reshape(-1, block, outputs)
            stored.CopyFrom(numpy_helper.from_array(kernel.reshape(inputs, outputs), stored.name))
            node.input[0] = x = rotated(node.input[0], block)
            if inputs > outputs:
                scale = new.add("Add", new.add("ReduceMax", new.add("Abs", x), axes=[-1]), 1e-6)
                after.append(helper.make_node("Mul", [f"{node.name}_scaled", scale], list(node.output)))
                node.input[0], node.output[0] = new.add("Div", x, scale), after[0].input[0]
        new.nodes += [node, *after]
    del graph.node[:]
    graph.node.extend(new.nodes)
    graph.initializer.extend(new.constants)


def _rotation(size: int) -> np.ndarray:
    """It is its own inverse."""
    return (hadamard(size) / math.sqrt(size)).astype(np.float32)
