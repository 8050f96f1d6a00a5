"""The stem, the stack of cells and the heads, which the final network and the supernet share."""

import dataclasses
from collections.abc import Callable, Sequence

from models.cells.operations import OPERATIONS, SKIP, factorized_reduce, relu_conv_norm
from models.layers.stock import channels_last
from models.layers.vocabulary import Layers, Tensor
from models.spec import Cells, NetworkSpec

# (layers, the cell's index, whether it reduces, its two inputs) -> its nodes
Nodes = Callable[[Layers, int, bool, list[Tensor]], list[Tensor]]


@dataclasses.dataclass(frozen=True)
class Outputs:
    features: Tensor
    logits: Tensor
    auxiliary_logits: Tensor | None
    exits: Sequence[Tensor] = ()  # the logits of linear heads on a backbone's earlier stages


def edge_stride(reduces: bool, source: int) -> int:
    return 2 if reduces and source < 2 else 1


def nodes_of(cells: Cells | None) -> Nodes:
    def nodes(layers: Layers, index: int, reduces: bool, inputs: list[Tensor]) -> list[Tensor]:
        assert cells, "a network without cells asks for no nodes"
        states, cell = list(inputs), cells.genotype.reduce if reduces else cells.genotype.normal

        def edge(position: int) -> Tensor:
            name, source = cell[position]
            stride = edge_stride(reduces, source)
            with layers.scope(f"edge_{position}"):
                x = OPERATIONS[name].apply(layers, states[source], stride)
            return x if name == SKIP and stride == 1 else layers.drop_path(x)

        for first in range(0, len(cell), 2):
            states.append(layers.add([edge(first), edge(first + 1)]))
        return states[2:]

    return nodes


@channels_last()
def network(
    layers: Layers, images: Tensor, spec: NetworkSpec, nodes: Nodes, inner: Layers | None = None
) -> Outputs:
    """Runs a whole network. `inner`, if given, takes the place of `layers` inside the cells."""
    inner = inner or layers
    with layers.scope("stem"):
        before, last = _stem(layers, images, spec)
    tapped, halved = None, spec.stem == "large" and not spec.features
    for index in range(spec.cells):
        channels, reduces = spec.cell_channels(index), index in spec.reduction_cells
        with inner.scope(f"cell_{index}"):
            first = (factorized_reduce if halved else relu_conv_norm)(inner, before, channels)
            inputs = [first, relu_conv_norm(inner, last, channels)]
            before = last
            last = inner.concat(nodes(inner, index, reduces, inputs))
            halved = reduces
        if reduces:
            tapped = last
    features = layers.flatten(layers.average(last, 1))
    with layers.scope("head"):
        # A backbone's features come at any scale; a cell's have just been normalized.
        logits = layers.dense(features if spec.cells else layers.norm(features), spec.classes)
    if not spec.auxiliary_width:
        return Outputs(features, logits, None)
    with layers.scope("auxiliary"):
        return Outputs(features, logits, _auxiliary_head(layers, last if tapped is None else tapped, spec))


def _stem(layers: Layers, x: Tensor, spec: NetworkSpec) -> tuple[Tensor, Tensor]:
    if spec.features:
        x = layers.cast(x)
        return x, x
    x = layers.normalize(x, spec.standardize)
    if spec.stem != "large":
        x = layers.norm(layers.conv(x, 3 * spec.channels, 3, stride=1 if spec.stem == "small" else 2))
        return x, x
    x = layers.norm(layers.conv(x, spec.channels // 2, 3, stride=2))
    x = layers.norm(layers.conv(layers.relu(x), spec.channels, 3, stride=2))
    return x, layers.norm(layers.conv(layers.relu(x), spec.channels, 3, stride=2))


def _auxiliary_head(layers: Layers, x: Tensor, spec: NetworkSpec) -> Tensor:
    x = layers.average(layers.relu(x), 2)
    x = layers.relu(layers.norm(layers.conv(x, spec.auxiliary_width)))
    # On a 2x2 map, a 2x2 convolution is a dense layer.
    x = layers.relu(layers.norm(layers.dense(layers.flatten(x), 6 * spec.auxiliary_width, bias=False)))
    return layers.dense(x, spec.classes)
