"""A differentiable switch for a CPU, which is cheap to trace and computes nothing twice.

`tf.switch_case` pads each branch with a placeholder for every other branch's intermediate tensors, and does
so again for the gradient. Here each branch is traced once together with its gradient, and that graph is cut
in two; the tensors that cross the cut travel wrapped in one.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

Branch = Callable[..., tf.Tensor]
Unpack = Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]]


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
        needed, used, pending = set(), set(), list(wanted)
        while pending:
            tensor = pending.pop()
            name = tensor.split(":")[0]
            if tensor in given:
                used.add(tensor)
            elif name not in needed:
                needed.add(name)
                pending += [each if ":" in each else f"{each}:0" for each in nodes[name].input]
        part = tf.compat.v1.GraphDef(
            node=[node for name, node in nodes.items() if name in needed], versions=self.graph.versions
        )
        for node in part.node:
            node.attr.pop("_class", None)  # colocation, with nodes that may be beyond the cut
        return tf.graph_util.import_graph_def(part, {x: tf.identity(given[x]) for x in sorted(used)}, wanted)


class Switch:
    """`switch(index, x, row)` is `branches[index](x, *unpack(x, row))`. No other branch runs, either way.

    The branches are stateless and return one tensor like `x` in rank and type. `unpack` cuts `row` into its
    parts, in order. Forward and backward are functions that callers call rather than inline, and they take
    few tensors, since TensorFlow's time to trace and optimize a step grows with those.
    """

    def __init__(
        self, branches: Sequence[Branch], signature: Sequence[tf.TensorSpec], unpack: Unpack
    ) -> None:
        self._traced, self._unpack = [_trace(branch, signature) for branch in branches], unpack
        given = [tf.TensorSpec([], tf.int32), signature[0], tf.TensorSpec([None])]
        returned = [tf.TensorSpec(None, signature[0].dtype), tf.TensorSpec([], tf.variant)]
        self._forward = _called(self._forward_cases, given)
        self._backward = {
            frozen: _called(partial(self._backward_cases, frozen), given + returned)
            for frozen in (False, True)
        }

    def __call__(self, index: tf.Tensor, x: tf.Tensor, row: tf.Tensor, frozen: bool = False) -> tf.Tensor:
        """With `frozen`, `row` gets no gradient, and none is computed."""

        @tf.custom_gradient
        def switch(x: tf.Tensor, varying: tf.Tensor = row) -> tuple[tf.Tensor, Callable[[tf.Tensor], Any]]:
            # Hidden from any tape, which would set about differentiating the switch itself.
            given = index, tf.stop_gradient(x), tf.stop_gradient(varying)
            y, kept = self._forward(*given)

            def gradients(dy: tf.Tensor) -> list[tf.Tensor]:
                dx, *others = self._backward[frozen](*given, dy, kept)
                return [tf.ensure_shape(dx, x.shape), *others]

            return y, gradients

        return switch(x) if frozen else switch(x, row)

    def _forward_cases(self, index: tf.Tensor, x: tf.Tensor, row: tf.Tensor) -> Any:
        inputs = [x, *self._unpack(x, row)]

        def case(traced: _Traced) -> list[tf.Tensor]:
            given = dict(zip(traced.inputs, inputs, strict=True))
            y, *kept = traced.evaluate(given, [traced.output, *(name for name, _ in traced.kept)])
            return [y, tf.raw_ops.OptionalFromValue(components=kept) if kept else tf.raw_ops.OptionalNone()]

        return tf.switch_case(index, [partial(case, traced) for traced in self._traced])

    def _backward_cases(
        self, frozen: bool, index: tf.Tensor, x: tf.Tensor, row: tf.Tensor, dy: tf.Tensor, kept: tf.Tensor
    ) -> list[tf.Tensor]:
        inputs = [x, *self._unpack(x, row)]

        def case(traced: _Traced) -> list[tf.Tensor]:
            given = {traced.output_gradient: dy, **dict(zip(traced.inputs, inputs, strict=True))}
            if traced.kept:
                labels, types = zip(*traced.kept, strict=True)
                values = tf.raw_ops.OptionalGetValue(
                    optional=kept, output_types=types, output_shapes=[None] * len(types)
                )
                given |= dict(zip(labels, values, strict=True))
            names = traced.input_gradients[: 1 if frozen else None]
            found = iter(traced.evaluate(given, [name for name in names if name]))
            return [next(found) if name else tf.zeros_like(x) for name, x in zip(names, inputs, strict=False)]

        dx, *parts = tf.nest.flatten(tf.switch_case(index, [partial(case, each) for each in self._traced]))
        return [dx] if frozen else [dx, tf.concat([[], *(tf.reshape(part, [-1]) for part in parts)], 0)]


def _called(function: Callable[..., Any], signature: Sequence[tf.TensorSpec]) -> Callable[..., Any]:
    def switch(*tensors: tf.Tensor) -> Any:
        return function(*tensors)

    return tf.function(switch, signature, autograph=False, experimental_attributes={"_noinline": True})


def _trace(branch: Branch, signature: Sequence[tf.TensorSpec]) -> _Traced:
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in signature]
        y = tf.identity(branch(*inputs))
        forward = graph.get_operations()
        dy = tf.compat.v1.placeholder(y.dtype, y.shape)
        # Each is a node of its own, even where it is `dy` itself.
        gradients = [None if x is None else tf.identity(x).name for x in tf.gradients(y, inputs, dy)]
    later = {x.name for op in graph.get_operations()[len(forward) :] for x in op.inputs}
    computed = [x for op in forward if op.type not in ("Const", "Placeholder") for x in op.outputs]
    return _Traced(
        graph=graph.as_graph_def(),
        inputs=[x.name for x in inputs],
        output=y.name,
        output_gradient=dy.name,
        input_gradients=gradients,
        kept=[(x.name, x.dtype) for x in computed if x.name in later],
    )
