"""Adds a `Decision` to an ONNX classifier, as its second output."""

from typing import Any

import onnx
from onnx import TensorProto, helper

from export.decision import Decision, stride_for
from export.onnx_graph import Graph
from export.signature import INPUT, LABEL, NONE, OUTPUT

PREFIX = "decision_"  # of its nodes


def features_of(graph: Any) -> str:
    """The name of what enters the last dense layer."""
    own = [node for node in graph.node if node.name == f"{PREFIX}Sub_0"]
    return (own or [node for node in graph.node if node.op_type in ("Gemm", "MatMul")])[-1].input[0]


def add_decision(model: onnx.ModelProto, decision: Decision) -> None:
    graph = Graph({}, PREFIX)
    (_, height, width, _) = model.graph.input[0].type.tensor_type.shape.dim
    add, step = graph.add, stride_for(height.dim_value)
    offsets = add("Sub", features_of(model.graph), decision.center)
    along = add("MatMul", offsets, axes := graph.constant(decision.axes))
    rest = add("Sub", offsets, add("Gemm", along, axes, transB=1))
    distance = add("ReduceSum", add("Mul", rest, rest), [1], keepdims=0)
    left = add(
        "Mul", add("ReduceSum", add("Mul", offsets, offsets), [1], keepdims=0), [float(decision.most_left)]
    )
    some = add("Slice", INPUT, [0, 0], [height.dim_value, width.dim_value], [1, 2], [step, step])
    pixels = add("Transpose", add("Cast", some, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    spread = add("Abs", add("Sub", pixels, add("ReduceMean", pixels, axes=[2, 3])))
    contrast = add("ReduceMean", spread, axes=[1, 2, 3], keepdims=0)
    # In arithmetic, since OpenCV 4 has no logic.
    far = add("Sub", distance, add("Min", left, [float(decision.reach)]))
    excess = add("Max", far, add("Sub", [float(decision.least_contrast)], contrast))
    best = add("ArgMax", add("Mul", OUTPUT, decision.weights), axis=1, keepdims=0)
    add("Where", add("Greater", excess, [0.0]), [NONE], best)
    graph.nodes[-1].output[0] = LABEL
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)
    model.graph.output.append(helper.make_tensor_value_info(LABEL, TensorProto.INT64, ["batch"]))
