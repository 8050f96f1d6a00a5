"""Cells on a learned stem or, under --cell_search=always, on a frozen backbone's map."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from components.core.errors import InputError
from components.core.files import write_json
from components.core.records import Architecture, Searched
from components.core.shared_options import SeedOptions
from components.core.sizes import side_of
from components.core.stage import Context
from components.data.resized import Resized
from components.features.assets import Assets
from components.spaces import Found
from components.spaces.cells import health, latency
from components.spaces.cells.analysis import Analysis
from components.spaces.cells.genotypes import chain
from components.spaces.cells.task import Search
from components.training import distribute, loop
from components.training.options import PrecisionOptions, RetrainOptions, TuneOptions
from components.training.search_options import BoundOptions, SearchOptions
from models.backbones import Backbone
from models.cells.genotype import Genotype
from models.cells.operations import COMPACT_SPACE
from models.spec import Cells, ModelSpec

_FEWEST_CELLS, _FEWEST_CHANNELS = 2, 4
_PRESET_NODES = 4  # a preset's width is for cells of so many
_HEADS = ((2, 64), (1, 32), (1, 8))  # cells and channels on a backbone
_SEARCHED_SIZE, _TRAINED_SIZE = 128, 168  # px, on a backbone; a step on a map grows with the square

# For a model from scratch where no cell was searched. Such chains win most tables.
UNSEARCHED = chain(np.random.default_rng(0), 2, "conv_3x3", COMPACT_SPACE, 2)


class Space:
    def __init__(self, context: Context, assets: Assets) -> None:
        self._context, self._assets, self._options = context, assets, context.settings[RetrainOptions]
        networks = assets.backbones if self._options.stem == "auto" else {}
        self._backbone = networks.get("pretrained_stem") or next(iter(networks.values()), None)

    def search(self) -> tuple[Architecture, Searched]:
        context, settings, data = self._context, self._context.settings, self._context.data
        options, base = settings[SearchOptions], None
        if self._backbone and options.stem == "auto":  # any cell reads the same features
            base = self._on(self._backbone, options.image_size or _SEARCHED_SIZE, UNSEARCHED, _HEADS[0])
        elif (size := options.size_for(data)) != data.image_size:
            data = Resized(data, size, context.scratch)
        seed, dtype = settings[SeedOptions].seed, settings[PrecisionOptions].dtype
        strategy = distribute.strategy(options.batch_size)
        features = self._assets.features(base) if base else None
        task = Search(options, data, seed, strategy, dtype, features, self._assets.teacher)
        if options.latency_weight:
            task.latencies[:] = context.clocked("latencies.json", lambda: latency.relative(task))
        analysis, problem = Analysis(task, data), task.problem
        before = analysis.distance() if analysis.possible else None

        history = loop.train(task, "search", context)
        context.go_on_alone()

        after = derived = bound = None
        if analysis.possible:
            derived = analysis.distance(task.supernet.path_of(task.supernet.genotype()))
            after, bound, latent = analysis.conclude(settings[BoundOptions])
            write_json(context.folder / "latent.json", latent)
        logits, operations = task.supernet.architecture.numpy(), options.operation_names
        moves = options.architecture_rate, task.length.steps - task.warmup_steps
        normal, reduce = logits.tolist()
        return Architecture(list(operations), normal, reduce), Searched(
            f"cells by {problem.method}, task {problem.task}",
            steps=history.step,
            seconds=history.seconds,
            method=problem.method,
            task=problem.task,
            recipe=options.recipe,
            relaxation=options.relaxation,
            stem=base.backbone_title if base else None,
            labels=problem.labels,
            distance={"before": before, "after": after, "derived": derived},
            bound=bound,
            warnings=health.warnings(logits, operations, problem.spec, *moves)
            or health.learning_warnings(history.curves.lines, problem, options.batch_size),
        )

    def candidates(self, genotypes: Sequence[Found]) -> list[ModelSpec]:
        if any("normal" not in each and each["origin"] != "search" for each in genotypes):
            raise InputError(
                "--genotype names a sub-network, and this run's model has no pretrained backbone."
            )
        cells = [Genotype.from_dict(each) for each in genotypes if "normal" in each] or [UNSEARCHED]
        cells = cells if self._context.settings[TuneOptions].race else cells[:1]
        if self._backbone:
            return [self._on(self._backbone, _TRAINED_SIZE, each, _HEADS[0]) for each in cells]
        return [self.from_scratch(each)[-1] for each in cells]

    def ladders(self, fastest: ModelSpec) -> Iterator[list[ModelSpec]]:
        assert fastest.cells, "every row has them"
        genotype = fastest.cells.genotype
        if backbone := self._backbone and (self._assets.mobile or self._backbone):
            sizes = list(map(side_of, self._assets.sizes(backbone, _TRAINED_SIZE)))
            cuts = backbone.cuts[1:] or backbone.cuts
            rungs = [self._on(backbone, size, genotype, _HEADS[1], cut) for size in sizes for cut in cuts]
            smallest = self._on(backbone, sizes[0], genotype, _HEADS[2], cuts[-1])
            yield [smallest, *sorted(rungs, key=lambda each: each.backbone_work)]
        yield self.from_scratch(genotype)

    def from_scratch(self, genotype: Genotype) -> list[ModelSpec]:
        """Ever deeper and wider, up to the options'. A cell of few nodes is wider, to cost as much."""
        options, settings = self._options, self._context.settings
        most, size = options.channels, self._assets.data.image_size
        widens = settings[TuneOptions].race and "retrain_channels" not in settings.given
        if widens and genotype.nodes < _PRESET_NODES:
            most = max(most, 4 * round(most * math.sqrt(_PRESET_NODES / genotype.nodes) / 4))
        widths = [*(x for x in range(_FEWEST_CHANNELS, most, 2) if x < 16 or not x % 4), most]
        last_reduction = max(map(int, (options.reductions or "0").split(",")))
        depths = range(min(options.cells, max(_FEWEST_CELLS, last_reduction + 1)), options.cells + 1)
        return [ModelSpec(size, cells=Cells(genotype, depth, width)) for depth in depths for width in widths]

    def _on(
        self, backbone: Backbone, side: float, genotype: Genotype, head: tuple[int, int], cut: int = 0
    ) -> ModelSpec:
        """By default the cells replace its last quarter. A depth or width that was given is a limit."""
        given, (count, channels) = self._context.settings.given, head
        count = min(count, self._options.cells) if "retrain_cells" in given else count
        channels = min(channels, self._options.channels) if "retrain_channels" in given else channels
        cut = cut or backbone.cuts[1 % len(backbone.cuts)]
        return ModelSpec(
            self._assets.sizes(backbone, side)[-1], backbone, cut, cut, Cells(genotype, count, channels)
        )
