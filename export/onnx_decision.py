"""Adds a `Decision` to an ONNX classifier, as its second output."""

from typing import Any

import onnx
from onnx import TensorProto, helper

from export.decision import Decision, stride_for
from export.onnx_graph import Graph
from export.signature import INPUT, LABEL, NONE, OUTPUT

PREFIX = "decision_"  # of its nodes
_OVERRULING = 1e20


def features_of(graph: Any) -> str:
    """The name of what enters the last dense layer."""
    own = [node for node in graph.node if node.name == f"{PREFIX}Sub_0"]
    return (own or [node for node in graph.node if node.op_type in ("Gemm", "MatMul")])[-1].input[0]


def add_decision(model: onnx.ModelProto, decision: Decision) -> None:
    graph = Graph({}, PREFIX)
    (_, height, width, _) = model.graph.input[0].type.tensor_type.shape.dim
    add, step = graph.add, stride_for(min(height.dim_value, width.dim_value))
    offsets = add("Sub", features_of(model.graph), decision.center)
    along = add("MatMul", offsets, axes := graph.constant(decision.axes))
    rest = add("Sub", offsets, add("Gemm", along, axes, transB=1))
    distance, whole = (add("ReduceSum", add("Mul", x, x), [1]) for x in (rest, offsets))
    limit = add("Min", add("Mul", whole, [float(decision.most_left)]), [float(decision.reach)])
    some = add("Slice", INPUT, [0, 0], [height.dim_value, width.dim_value], [1, 2], [step, step])
    pixels = add("Transpose", add("Cast", some, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    spread = add("Abs", add("Sub", pixels, add("ReduceMean", pixels, axes=[2, 3])))
    contrast = add("ReduceMean", add("Flatten", spread), axes=[1])
    # OpenCV 4 lacks `Or`, so "none of these" is one more score. Its `ArgMax` is wrong without `keepdims`.
    excess = add("Max", add("Sub", distance, limit), add("Sub", [float(decision.least_contrast)], contrast))
    scores = add("Concat", add("Mul", excess, [_OVERRULING]), add("Mul", OUTPUT, decision.weights), axis=1)
    add("Squeeze", add("Add", add("ArgMax", scores, axis=1), [NONE]), [1])
    graph.nodes[-1].output[0] = LABEL
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)
    model.graph.output.append(helper.make_tensor_value_info(LABEL, TensorProto.INT64, ["batch"]))
