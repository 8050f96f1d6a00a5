"""A supernet's cell as XLA wants it: loops over the edges, so that it compiles one switch for many of them.

XLA cannot hand a branch's intermediate tensors on to its gradient. So only the nodes are kept, and the loops
that go back compute each edge again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from models.cells.edges import Edge
from models.cells.genotype import candidate_edges
from models.layers.weights import unpack


class Looped:
    """A run is one operation on one edge. `choices`, `rows` and `gates` have an entry for each."""

    def __init__(self, edge: Edge, nodes: int) -> None:
        self._edge, self._nodes = edge, nodes
        self._forward, self._backward = (
            tf.function(each, autograph=False, jit_compile=True) for each in (self._there, self._back)
        )

    def __call__(
        self,
        inputs: Sequence[tf.Tensor],
        choices: tf.Tensor,
        rows: tf.Tensor,
        gates: tf.Tensor,
        stride: int,
        frozen: bool,
    ) -> list[tf.Tensor]:
        @tf.custom_gradient
        def cell(*varying: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Any]]:
            given = choices, *map(tf.stop_gradient, (*varying, rows)[:3]), stride
            nodes = self._forward(*given)
            return nodes, lambda dy: self._backward(*given, nodes, dy, frozen)

        return tf.unstack(cell(tf.stack(inputs), gates, *[rows] * (not frozen)))

    def _there(
        self, choices: tf.Tensor, inputs: tf.Tensor, gates: tf.Tensor, rows: tf.Tensor, stride: int
    ) -> tf.Tensor:
        def step(inner: bool, nodes: tf.TensorArray, run: Any, node: Any, source: Any) -> tf.TensorArray:
            x = nodes.read(source) if inner else inputs[source]
            cases = self._cases(x, rows[run], 1 if inner else stride, lambda apply, x, row: apply(x, row))
            return _added(nodes, node, gates[run] * tf.switch_case(choices[run], cases))

        shape = self._nodes, *inputs[0, :, ::stride, ::stride].shape
        nodes = _array(tf.zeros(shape, inputs.dtype))
        for inner in (False, True):
            nodes = _loop(partial(step, inner), nodes, self._runs(choices.shape[0], inner))
        return nodes.stack()

    def _back(
        self,
        choices: tf.Tensor,
        inputs: tf.Tensor,
        gates: tf.Tensor,
        rows: tf.Tensor,
        stride: int,
        nodes: tf.Tensor,
        dy: tf.Tensor,
        frozen: bool,
    ) -> list[tf.Tensor]:
        def gradients(dy: tf.Tensor, apply: Callable[..., tf.Tensor], *given: tf.Tensor) -> list[tf.Tensor]:
            x, row = map(tf.identity, given)
            y = apply(x, row)
            found = tf.gradients(y, [x] if frozen else [x, row], dy, unconnected_gradients="zero")
            return [tf.reduce_sum(y * dy), *found]

        def step(inner: bool, sums: dict[str, Any], run: Any, node: Any, source: Any) -> dict[str, Any]:
            x, name = (nodes[source], "nodes") if inner else (inputs[source], "inputs")
            back = partial(gradients, sums["nodes"].read(node))
            gate, dx, *row = tf.switch_case(
                choices[run], self._cases(x, rows[run], 1 if inner else stride, back)
            )
            terms = {name: (source, gates[run] * dx), "gates": (run, gate)}
            if row:
                terms["rows"] = run, tf.cast(gates[run], rows.dtype) * row[0]
            return sums | {key: _added(sums[key], *term) for key, term in terms.items()}

        wanted = {"inputs": inputs, "gates": gates} | ({} if frozen else {"rows": rows})
        sums = {name: _array(tf.zeros_like(x)) for name, x in wanted.items()} | {"nodes": _array(dy)}
        for inner in (True, False):
            sums = _loop(partial(step, inner), sums, self._runs(choices.shape[0], inner)[::-1])
        return [sums[name].stack() for name in wanted]

    def _cases(self, x: tf.Tensor, row: tf.Tensor, stride: int, use: Callable[..., Any]) -> list[Any]:
        def apply(name: str, x: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
            slots = self._edge.slots(x.shape[-1])
            return self._edge.apply(name, stride, x, *(unpack(slots, row) if slots else ()))

        return [partial(use, partial(apply, name), x, row) for name in self._edge.operations]

    def _runs(self, count: int, inner: bool) -> np.ndarray:
        """Rows of (run, node, source), for the edges that leave a node or else one of the two inputs."""
        edges = np.array(candidate_edges(self._nodes), np.int32)
        node, source = np.repeat(edges, count // len(edges), 0).T
        runs = np.stack([np.arange(count, dtype=np.int32), node, source - 2 * inner], 1)
        return runs[(source > 1) == inner]


def _array(x: tf.Tensor) -> tf.TensorArray:
    return tf.TensorArray(x.dtype, x.shape[0], element_shape=x.shape[1:]).unstack(x)


def _added(array: tf.TensorArray, index: tf.Tensor, x: tf.Tensor) -> tf.TensorArray:
    return array.write(index, array.read(index) + x)


def _loop(step: Callable[..., Any], state: Any, runs: np.ndarray) -> Any:
    def body(at: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        return at + 1, step(state, *tf.unstack(tf.constant(runs)[at]))

    return tf.while_loop(lambda at, _: at < len(runs), body, (0, state))[1] if len(runs) else state
