"""An ONNX graph in the making. Maps in it are channels-first, and sequences of tokens channels-last."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Untranslatable(Exception):
    """The model has a layer, a setting or a wiring that only tf2onnx handles."""


class Graph:
    def __init__(self, folded: dict[Any, Any], prefix: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.folded, self._prefix = folded, prefix

    def add(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and returns its output's name. Inputs are such names, or constants."""
        name = f"{self._prefix}{op}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"{self._prefix}constant_{len(self.constants)}"))
        return self.constants[-1].name


def require(condition: Any) -> None:
    if not condition:
        raise Untranslatable
