"""A differentiable switch that is cheap to trace.

`tf.switch_case` pads each branch with a placeholder for every other branch's intermediate tensors, and does
so again for the gradient. Here each branch is traced once together with its gradient, and that graph is cut
in two; the tensors that cross the cut travel in a list that all branches share.
"""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

Branch = Callable[..., tf.Tensor]


@dataclasses.dataclass(frozen=True)
class _Traced:
    """A branch and its gradient as one graph, with its tensors by name."""

    graph: Any
    inputs: list[str]
    output: str
    output_gradient: str
    input_gradients: list[str | None]
    kept: list[tuple[str, tf.DType]]  # computed going forward, needed going back

    def evaluate(self, given: dict[str, tf.Tensor], wanted: Sequence[str]) -> list[tf.Tensor]:
        """Copies into the current graph the nodes that lead from `given` to `wanted`."""
        nodes = {node.name: node for node in self.graph.node}
        part = tf.compat.v1.GraphDef(versions=self.graph.versions)
        needed, used, pending = set(), set(), list(wanted)
        while pending:
            tensor = pending.pop()
            name = tensor.split(":")[0]
            if tensor in given:
                used.add(tensor)
            elif name not in needed:
                needed.add(name)
                pending += [_tensor_name(each) for each in nodes[name].input]
        stand_ins = {tensor: "given_" + tensor.replace(":", "_") for tensor in sorted(used)}
        for tensor, name in stand_ins.items():
            part.node.add(name=name, op="Placeholder").attr["dtype"].type = given[
                tensor
            ].dtype.as_datatype_enum
        for node in self.graph.node:
            if node.name in needed:
                copy = part.node.add()
                copy.CopyFrom(node)
                copy.attr.pop("_class", None)  # colocation, with nodes that may be beyond the cut
                copy.input[:] = [stand_ins.get(_tensor_name(each), each) for each in node.input]
        input_map = {name + ":0": tf.identity(given[tensor]) for tensor, name in stand_ins.items()}
        names = [stand_ins[tensor] + ":0" if tensor in stand_ins else tensor for tensor in wanted]
        return tf.graph_util.import_graph_def(part, input_map, names)


class Switch:
    """`switch(index, *inputs)` is `branches[index](*inputs)`; no other branch runs, in either direction.

    The branches are stateless and return one tensor like their first input in rank and type. Forward and
    backward are functions that callers call rather than inline, so many uses cost little more than one.
    """

    def __init__(self, branches: Sequence[Branch], signature: Sequence[tf.TensorSpec]) -> None:
        self._signature = list(signature)
        self._traced = [_trace(branch, signature) for branch in branches]
        room: collections.Counter[tf.DType] = collections.Counter()
        for traced in self._traced:
            room |= collections.Counter(dtype for _, dtype in traced.kept)
        self._kept_types = list(room.elements())

        index, kept = tf.TensorSpec([], tf.int32), [tf.TensorSpec(None, dtype) for dtype in self._kept_types]
        backward = [index, tf.TensorSpec(None, signature[0].dtype), *signature, *kept]
        self._forward = _called(partial(self._cases, self._forward_case), [index, *signature])
        self._backward = {
            count: _called(partial(self._cases, partial(self._backward_case, count)), backward)
            for count in (1, len(signature))
        }

    def __call__(self, index: tf.Tensor, *inputs: tf.Tensor, only_first: bool = False) -> tf.Tensor:
        """With `only_first`, the other inputs get no gradient, and none is computed."""
        varying, fixed = (inputs[:1], inputs[1:]) if only_first else (inputs, ())

        @tf.custom_gradient
        def switch(*varying: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Any]]:
            # Hidden from any tape, which would set about differentiating the switch itself.
            values = [tf.stop_gradient(x) for x in (*varying, *fixed)]
            y, *kept = self._forward(index, *values)

            def gradients(dy: tf.Tensor) -> list[tf.Tensor]:
                found = self._backward[len(varying)](index, dy, *values, *kept)
                return [tf.ensure_shape(found[0], varying[0].shape), *found[1:]]

            return y, gradients

        return switch(*varying)

    def _cases(self, case: Callable[..., list[tf.Tensor]], index: tf.Tensor, *tensors: tf.Tensor) -> Any:
        return tf.nest.flatten(
            tf.switch_case(index, [partial(case, traced, tensors) for traced in self._traced])
        )

    def _places(self, traced: _Traced) -> list[int]:
        """Where a branch's kept tensors go in the shared list."""
        free = {dtype: self._kept_types.index(dtype) for dtype in self._kept_types}
        places = []
        for _, dtype in traced.kept:
            places.append(free[dtype])
            free[dtype] += 1
        return places

    def _forward_case(self, traced: _Traced, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        given = dict(zip(traced.inputs, inputs, strict=True))
        y, *values = traced.evaluate(given, [traced.output, *(name for name, _ in traced.kept)])
        kept = dict(zip(self._places(traced), values, strict=True))
        return [y, *(kept.get(place, tf.constant(0, dtype)) for place, dtype in enumerate(self._kept_types))]

    def _backward_case(self, count: int, traced: _Traced, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        dy, *inputs = tensors[: 1 + len(self._signature)]
        kept = tensors[1 + len(self._signature) :]
        given = {traced.output_gradient: dy, **dict(zip(traced.inputs, inputs, strict=True))}
        given |= {
            name: kept[place] for (name, _), place in zip(traced.kept, self._places(traced), strict=True)
        }
        names = traced.input_gradients[:count]
        found = iter(traced.evaluate(given, [name for name in names if name]))
        return [next(found) if name else tf.zeros_like(x) for name, x in zip(names, inputs, strict=False)]


def _called(function: Callable[..., Any], signature: Sequence[tf.TensorSpec]) -> Callable[..., Any]:
    def switch(*tensors: tf.Tensor) -> Any:
        return function(*tensors)

    return tf.function(switch, signature, autograph=False, experimental_attributes={"_noinline": True})


def _tensor_name(node_input: str) -> str:
    return node_input if ":" in node_input else node_input + ":0"


def _trace(branch: Branch, signature: Sequence[tf.TensorSpec]) -> _Traced:
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in signature]
        y = tf.identity(branch(*inputs))
        forward = graph.get_operations()
        dy = tf.compat.v1.placeholder(y.dtype, y.shape)
        gradients = tf.gradients(y, inputs, dy)
    later = {x.name for op in graph.get_operations()[len(forward) :] for x in op.inputs}
    computed = [x for op in forward if op.type not in ("Const", "Placeholder") for x in op.outputs]
    return _Traced(
        graph=graph.as_graph_def(),
        inputs=[x.name for x in inputs],
        output=y.name,
        output_gradient=dy.name,
        input_gradients=[None if x is None else x.name for x in gradients],
        kept=[(x.name, x.dtype) for x in computed if x.name in later],
    )
