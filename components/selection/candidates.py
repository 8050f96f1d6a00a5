"""The models that are worth a trial: first the cheap ones, and then variations of the best of those.

Of models that differ only in size the larger is nearly always the better, so a kind enters at the largest
size that fits.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from components.features.shelf import Shelf
from components.selection.budget import Budget
from models.backbones import Backbone
from models.genotype import Genotype
from models.spec import Cells, ModelSpec, NetworkSpec

_FEWEST_CELLS, _FEWEST_CHANNELS = 2, 4
_PRESET_NODES = 4  # a preset's width is for cells of so many
_HEADS = ((2, 64), (1, 32), (1, 8))  # cells and channels on a backbone
_LARGEST_UNDER_CELLS = 168  # px; a step on a map grows with the square of it
_SMALLER = 2 / 3  # of a size
_MOST_TUNED_WORK = 0.25e9  # multiply-adds an image; a step of more takes seconds on a CPU


@dataclasses.dataclass(frozen=True)
class Space:
    """`limits` holds the `cells` and `channels` that the user gave, where a preset's are no limits."""

    shelf: Shelf
    budget: Budget
    frame: NetworkSpec
    limits: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def leading(self) -> list[ModelSpec]:
        """Heads on the first teacher and on costlier ones, the cheapest first, if those saw every image."""
        teacher, backbones = self.shelf.teacher, self.shelf.backbones
        assert teacher, "there are no backbones otherwise"
        whole = {
            key: ModelSpec.probe(x, self.sizes(x)[-1])
            for key, x in backbones.items()
            if key in teacher.members
        }
        least = _work(next(iter(whole.values())))
        seen = [spec for key, spec in whole.items() if teacher.saw_all(key) and _work(spec) >= least]
        return sorted(seen, key=_work)

    def probes(self) -> Iterator[ModelSpec]:
        """Linear heads on frozen backbones, the likeliest to win first."""
        fitting = list(itertools.takewhile(self.budget.fits, self.leading))
        yield from reversed(fitting)
        teacher, large = self.shelf.teacher, [spec.backbone for spec in self.leading]
        for key, backbone in self.shelf.backbones.items():
            sampled = teacher and key in teacher.members and not teacher.saw_all(key)
            if backbone not in large and not sampled:
                yield from self._probes_of(backbone)
        if large and large[0] and not fitting:
            yield from self._probes_of(large[0])

    def sizes(self, backbone: Backbone, most: float = math.inf) -> list[int]:
        """A teacher's own size is its limit, as --max_minutes may have left it a small one."""
        member = self.shelf.teacher and self.shelf.teacher.members.get(backbone.key)
        return backbone.sizes(int(min(most, member.size if member else most, self.shelf.data.size_limit)))

    def _probes_of(self, backbone: Backbone) -> Iterator[ModelSpec]:
        """A cut enters only where it buys a much larger image."""
        sizes, entered = self.sizes(backbone), 0
        for cut in backbone.cuts:
            if not (found := self.budget.largest([ModelSpec.probe(backbone, size, cut) for size in sizes])):
                continue
            yield found
            entered += 1
            if entered == 2 or found.size > _SMALLER * sizes[-1]:
                return

    def resized(self, leader: ModelSpec) -> list[ModelSpec]:
        """A smaller image suits a target that is seen from nearer, or blurred. A given size is kept."""
        if not leader.backbone or self.shelf.data.facts["size_given"] or not self.budget.limited:
            return []
        size = min(self.sizes(leader.backbone), key=lambda each: abs(each - _SMALLER * leader.size))
        return [dataclasses.replace(leader, size=size)] * (size < leader.size)

    def tuned(self, ranking: Sequence[ModelSpec]) -> list[ModelSpec]:
        """The best probe that is cheap to fine-tune, at up to two depths. If none is, the leader at one."""
        for probe in ranking:
            assert probe.backbone, "a probe has one"
            work, starts = probe.backbone.multiply_adds, range(probe.cut - 1, max(-1, probe.cut - 3), -1)
            if cheap := [start for start in starts if work(probe.size, start, probe.cut) <= _MOST_TUNED_WORK]:
                return [dataclasses.replace(probe, trainable_from=start) for start in cheap]
        return [dataclasses.replace(ranking[0], trainable_from=ranking[0].cut - 1)]

    def smallest_with_cells(self, leader: ModelSpec, genotype: Genotype) -> ModelSpec:
        assert leader.backbone, "from scratch, all models have cells"
        size, cut = self.sizes(leader.backbone)[0], leader.backbone.cuts[-1]
        return ModelSpec(size, leader.backbone, cut, cut, Cells(genotype, *self._heads[-1]))

    @property
    def _heads(self) -> list[tuple[int, int]]:
        limit = self.limits.get
        return list(
            dict.fromkeys((min(n, limit("cells", n)), min(c, limit("channels", c))) for n, c in _HEADS)
        )

    def under_cells(self, leader: ModelSpec, genotypes: Sequence[Genotype]) -> list[ModelSpec]:
        """Cells take the place of the backbone's last quarter, or of more if they must."""
        assert leader.backbone, "from scratch, all models have cells"
        backbone, sizes = leader.backbone, self.sizes(leader.backbone, _LARGEST_UNDER_CELLS)
        for cut in (each for each in backbone.cuts if each <= cut_for_cells(leader)):
            kinds = (Cells(genotypes[0], *head) for head in self._heads)
            fitting = (
                self.budget.largest([ModelSpec(x, backbone, cut, cut, c) for x in sizes]) for c in kinds
            )
            if found := sorted(filter(None, fitting), key=lambda each: -each.size)[:2]:
                return [*found, *filter(None, (self._with(found[0], each) for each in genotypes[1:]))]
        return []

    def _with(self, spec: ModelSpec, genotype: Genotype) -> ModelSpec | None:
        """The same model with another cell, at half the width if it must be."""
        assert spec.cells, "it has a cell to replace"
        widths = max(2, spec.cells.channels // 2), spec.cells.channels
        cells = (Cells(genotype, spec.cells.count, width) for width in widths)
        return self.budget.largest([dataclasses.replace(spec, cells=each) for each in cells])

    def from_scratch(self, genotypes: Sequence[Genotype], widen: bool) -> Iterator[ModelSpec]:
        """Each cell at the options' depth and about their cost, or at what the budget leaves of them."""
        for genotype in genotypes:
            depths = range(self.frame.cells, self._fewest_cells - 1, -1)
            if found := next(filter(None, (self._widest(genotype, x, widen) for x in depths)), None):
                yield found

    def other_depths(self, leader: ModelSpec, widen: bool) -> list[ModelSpec]:
        """Short trials flatter a shallow network, so one enters only for the width that it buys."""
        assert leader.cells, "from scratch, all models have cells"
        own, most = leader.cells, self.limits.get("cells", math.inf)
        depths = [
            each
            for each in dict.fromkeys((own.count + 1, own.count - 1, own.count // 2))
            if self._fewest_cells <= each <= most
        ]
        found = (self._widest(own.genotype, depth, widen) for depth in depths)
        return [
            x
            for x in found
            if x and x.cells and (x.cells.count > own.count or x.cells.channels > own.channels)
        ]

    def smallest(self, genotype: Genotype) -> ModelSpec:
        cells = Cells(genotype, self._fewest_cells, min(_FEWEST_CHANNELS, self.frame.channels))
        return ModelSpec(self.shelf.data.image_size, cells=cells)

    @property
    def _fewest_cells(self) -> int:
        return min(self.frame.cells, max(_FEWEST_CELLS, max(self.frame.reductions or [0]) + 1))

    def _widest(self, genotype: Genotype, depth: int, widen: bool) -> ModelSpec | None:
        """A cell with fewer nodes is wider, so that its convolutions cost about as much."""
        most = self.frame.channels
        if widen and "channels" not in self.limits and genotype.nodes < _PRESET_NODES:
            most = max(most, 4 * round(most * math.sqrt(_PRESET_NODES / genotype.nodes) / 4))
        widths = [*(x for x in range(_FEWEST_CHANNELS, most, 2) if x < 16 or not x % 4), most]
        size = self.shelf.data.image_size
        return self.budget.largest([ModelSpec(size, cells=Cells(genotype, depth, x)) for x in widths])


def _work(probe: ModelSpec) -> float:
    assert probe.prefix, "a probe has a backbone"
    return probe.prefix.multiply_adds


def cut_for_cells(leader: ModelSpec) -> int:
    assert leader.backbone, "from scratch, nothing is cut"
    cuts = leader.backbone.cuts
    return min(leader.cut, cuts[1 % len(cuts)])
