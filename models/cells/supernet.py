"""The supernet: every candidate cell in one network, of which a step runs one path."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from models import device
from models.cells import stack
from models.cells.edges import Edge
from models.cells.genotype import KINDS, Genotype, candidate_edges
from models.cells.looped import Looped
from models.cells.operations import DARTS_SPACE, NONE, OPERATIONS
from models.discriminator import discriminator, reverse_gradient
from models.layers.fast import FastLayers
from models.layers.stock import KerasLayers
from models.layers.vocabulary import Layers, Tensor
from models.layers.weights import Weight, by_name, initial_vector
from models.spec import NetworkSpec

FIRST_SPREAD = 1e-3  # of the architecture's logits


@dataclasses.dataclass(frozen=True)
class CellPath:
    """What runs on each edge. Both tensors are [2 kinds of cell, edges, operations that run].

    Attributes:
        choices: indices of operations.
        gates: the factors of their outputs, or None for 1.
        drawn: the gates are 1, and are there only for their gradient.
    """

    choices: tf.Tensor
    gates: tf.Tensor | None = None
    drawn: bool = False


def gumbel_path(logits: tf.Tensor, noise: tf.Tensor, temperature: tf.Tensor | float) -> CellPath:
    """One operation an edge. Its gate is 1, with the gradient of its relaxed probability."""
    scores = tf.nn.log_softmax(logits) + noise
    choices = tf.expand_dims(tf.argmax(scores, -1, tf.int32), -1)
    drawn = tf.reduce_sum(
        tf.nn.softmax(scores / temperature)[:, :, None] * tf.one_hot(choices, logits.shape[-1]), -1
    )
    return CellPath(choices, 1 + (drawn - tf.stop_gradient(drawn)), drawn=True)


def softmax_path(logits: tf.Tensor) -> CellPath:
    """Every operation, weighted by its probability."""
    return CellPath(tf.broadcast_to(tf.range(logits.shape[-1]), logits.shape), tf.nn.softmax(logits))


def gumbel_noise(rng: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    return -np.log(-np.log(np.clip(rng.random(shape), 1e-12, 1 - 1e-12))).astype(np.float32)


class Supernet(keras.Model):
    """All operations on all edges, a classifier and a domain discriminator.

    Batch norm always uses the batch's statistics: running ones would mix paths that share nothing.

    Attributes:
        architecture: the logits, [2 kinds of cell, edges, operations].
        shared: one vector with the weights that every path uses.
        banks: for each cell, a row of weights for each edge and operation.
    """

    def __init__(
        self,
        spec: NetworkSpec,
        operations: Sequence[str] = DARTS_SPACE,
        nodes: int = 4,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not operations or not set(operations) <= set(OPERATIONS):
            raise ValueError(f"`operations` must be some of {', '.join(OPERATIONS)}; got {operations!r}.")
        self.spec = dataclasses.replace(spec, auxiliary_width=0)
        self.nodes = nodes
        self.seed = seed
        self.edge = Edge(operations, list(map(spec.cell_channels, range(spec.cells))), self.compute_dtype)
        self._looped = Looped(self.edge, nodes)
        self._shared_weights = tuple(_shared_weights(self.spec, nodes))

        def variable(name: str, value: np.ndarray) -> keras.Variable:
            return self.add_weight(
                value.shape, lambda shape, dtype: value, "float32", autocast=False, name=name
            )

        rng, edges = np.random.default_rng(seed), len(candidate_edges(nodes))
        self.architecture = variable(
            "architecture", FIRST_SPREAD * rng.normal(size=(len(KINDS), edges, len(operations)))
        )
        self.shared = variable("shared", initial_vector(self._shared_weights, rng))
        self.banks = []
        for index in range(spec.cells):
            # Near the identity all paths start alike, so what the shared weights learn on one serves all.
            noise = initial_vector(self._slots(index), rng, (edges * len(operations),))
            start = self.edge.identity(spec.cell_channels(index)) / 2 + noise / 4
            self.banks.append(variable(f"cell_{index}", start))
        self.built = True

    def call(self, images: tf.Tensor) -> tf.Tensor:
        """The logits of the most probable path."""
        return self.forward(images, self.most_probable_path())[1]

    def get_config(self) -> dict[str, Any]:
        own = {"spec": dataclasses.asdict(self.spec), "operations": self.edge.operations, "nodes": self.nodes}
        return {"name": self.name, "dtype": self.dtype_policy.name, "seed": self.seed, **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Supernet":
        return cls(**{**config, "spec": NetworkSpec(**config["spec"])})

    def most_probable_path(self) -> CellPath:
        """Each edge's best operation other than `none`, which can leave a cell with no output at all."""
        barred = [-np.inf if name == NONE else 0.0 for name in self.edge.operations]
        return CellPath(tf.expand_dims(tf.argmax(self.architecture.value + barred, -1, tf.int32), -1))

    def path_of(self, genotype: Genotype) -> CellPath:
        """The genotype's edges alone."""
        edges = candidate_edges(self.nodes)
        choices, gates = np.zeros((2, len(KINDS), len(edges), 1), np.int32)
        for index, kind in enumerate(KINDS):
            for position, (name, source) in enumerate(getattr(genotype, kind)):
                row = index, edges.index((position // 2, source))
                choices[row], gates[row] = self.edge.operations.index(name), 1
        return CellPath(tf.constant(choices), tf.constant(gates, tf.float32))

    @property
    def layouts(self) -> list[Sequence[Weight]]:
        """What `shared` and a row of each bank hold."""
        return [self._shared_weights, *map(self._slots, range(self.spec.cells))]

    def genotype(self, max_skips: int | None = None) -> Genotype:
        normal, reduce = self.architecture.numpy()
        return Genotype.derive(normal, reduce, self.edge.operations, max_skips)

    def forward(
        self, images: tf.Tensor, path: CellPath, reversal: tf.Tensor | float = 0.0, frozen: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The features, the class logits and the domain logit, whose gradient reaches the features reversed.

        A bank's gradient is an `IndexedSlices` of the rows that ran; with `frozen` it is not computed.
        """
        layers = FastLayers(by_name(self._shared_weights, self.shared.value), dtype=self.compute_dtype)
        outputs = stack.network(layers, images, self.spec, self._nodes(path, frozen), layers.without_affine())
        # Normalized, or the features could fool the discriminator just by shrinking.
        domain = discriminator(
            layers, layers.without_affine().norm(reverse_gradient(outputs.features, reversal))
        )
        return tuple(
            tf.cast(x, tf.float32) for x in (outputs.features, outputs.logits, tf.squeeze(domain, 1))
        )

    def _slots(self, cell: int) -> list[Any]:
        return self.edge.slots(self.spec.cell_channels(cell))

    def _nodes(self, path: CellPath, frozen: bool) -> stack.Nodes:
        edges, width = candidate_edges(self.nodes), path.choices.shape[-1]
        first_rows = np.arange(len(edges), dtype=np.int32)[:, None] * len(self.edge.operations)
        rows = tf.unstack(tf.reshape(path.choices + first_rows, [len(KINDS), -1]))
        factors = tf.cast(
            tf.ones_like(path.choices) if path.gates is None else path.gates, self.compute_dtype
        )
        choices, gates = _scalars(path.choices), None if path.gates is None else _scalars(factors)

        def looped(layers: Layers, index: int, reduces: bool, inputs: list[Tensor]) -> list[Tensor]:
            own, scales = (tf.reshape(each[int(reduces)], [-1]) for each in (path.choices, factors))
            weights = tf.gather(self.banks[index].value, rows[reduces])
            return self._looped(inputs, own, weights, scales, 1 + reduces, frozen)

        def nodes(layers: Layers, index: int, reduces: bool, inputs: list[Tensor]) -> list[Tensor]:
            weights = tf.unstack(tf.gather(self.banks[index].value, rows[reduces]))
            states, runs = list(inputs), iter(range(len(edges) * width))
            for node in range(self.nodes):
                terms = []
                for source in np.repeat(range(node + 2), width):
                    run, stride = next(runs), stack.edge_stride(reduces, source)
                    y = self.edge(states[source], choices[reduces][run], weights[run], stride, frozen)
                    terms.append(y if gates is None else _gated(y, gates[reduces][run], is_one=path.drawn))
                states.append(layers.add(terms))
            return states[2:]

        return looped if device.on_gpu() else nodes


def _scalars(values: tf.Tensor) -> list[list[tf.Tensor]]:
    return [tf.unstack(kind) for kind in tf.unstack(tf.reshape(values, [len(KINDS), -1]))]


def _gated(y: tf.Tensor, gate: tf.Tensor, is_one: bool) -> tf.Tensor:
    if not is_one:
        return y * gate

    # A drawn operation's gate is exactly 1, which saves a pass over the map in each direction.
    @tf.custom_gradient
    def times_one(y: tf.Tensor, gate: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Any]]:
        return y, lambda dy: (dy, tf.reduce_sum(dy * y, [0, 1, 2, 3]))

    return times_one(y, gate)


def _shared_weights(spec: NetworkSpec, nodes: int) -> list[Any]:
    """The weights outside the edges, found by building the network with edges that have none."""

    def bare(layers: Layers, index: int, reduces: bool, inputs: list[Tensor]) -> list[Tensor]:
        return [layers.subsample(inputs[1]) if reduces else inputs[1]] * nodes

    layers = KerasLayers()
    outputs = stack.network(layers, keras.Input(spec.input_shape), spec, bare, layers.without_affine())
    discriminator(layers, outputs.features)
    return layers.weights
