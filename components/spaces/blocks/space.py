"""The sub-networks of the run's mobile backbone. Linear heads on the teachers are their rivals."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from components.core.errors import InputError
from components.core.records import Architecture, ScoredPath, Searched
from components.core.shared_options import SeedOptions
from components.core.sizes import Size, side_of
from components.core.stage import Context
from components.features.assets import Assets
from components.selection.judge import Judge
from components.spaces import LEARNED, Found
from components.spaces.blocks.genotypes import ROWS, first_of_each_band
from components.spaces.blocks.supernet import Supernet
from components.spaces.cells import space as cells
from components.training import distribute, feeds, loop, retraining
from components.training.options import PrecisionOptions
from components.training.problem import RetrainProblem
from components.training.search_options import SearchOptions
from models.backbones.backbone import USUAL_SIZE
from models.spec import ModelSpec, genotype_of

_SHARES = (2 / 7, 3 / 7, 4 / 7, 5 / 7, 1)  # of the largest size: 64 to 224 px
_MOST_WORK = 0.4e9  # multiply-adds an image; a step of more takes seconds on a CPU
_MOST_HEADS, _MOST_SCORED = 2, 256


class Space:
    def __init__(self, context: Context, assets: Assets) -> None:
        self._context, self._assets = context, assets
        self._backbone = assets.mobile or next(iter(assets.backbones.values()))

    def search(self) -> tuple[Architecture, Searched]:
        context = self._context
        if not self._assets.mobile:
            context.go_on_alone()
            title = "nothing to search, as none of the pretrained networks is convolutional"
            return Architecture(), Searched(title)
        supernet, judge = self._supernet()
        history = loop.train(supernet, "search", context)
        context.go_on_alone()

        weights = supernet.inference.weights()
        own = {name: weights[name] for name in supernet.network.pretrained}
        save_file(own, context.folder / retraining.supernet_file(self._backbone))
        learned = judge.problem.target.labeled.rows if judge.problem.target else np.zeros(0, int)
        np.save(context.folder / LEARNED, context.data.ids("target")[learned])
        answers = dict(supernet.answers(judge.images))
        paths = [
            ScoredPath(genotype_of(spec.to_dict()) or {}, spec.backbone_work, marks.score, marks.loss)
            for spec, marks in zip(answers, judge.marks(list(answers.values())), strict=True)
        ]
        method = "adaptnas_c" if judge.problem.source else "target"
        return Architecture(paths=paths), Searched(
            f"{len(paths)} sub-networks of {Path(self._backbone.name).name}",
            steps=history.step,
            seconds=history.seconds,
            method=method if judge.problem.target else "source",
            judge=judge.name,
            labels=judge.labels,
        )

    def _supernet(self) -> tuple[Supernet, Judge]:
        """It follows the default retraining, so that no --retrain flag voids a search."""
        settings, data, scratch = self._context.settings, self._context.data, self._context.scratch
        search, seed = settings[SearchOptions], settings[SeedOptions].seed
        options = search.as_retraining(data)
        judge = Judge.make(RetrainProblem.make(options, data, self._assets.teacher), data, scratch)
        sizes = self._sizes(search.image_size)
        sized = [feeds.backbone_feed(options, data, size, scratch) for size in sizes]
        whole = ModelSpec(sizes[len(sizes) // 2], self._backbone, self._backbone.depth)
        strategy, dtype = distribute.strategy(options.batch_size), settings[PrecisionOptions].dtype
        given = {"spec": whole, "options": options, "data": data, "problem": judge.problem}
        supernet = Supernet(sized, search, **given, seed=seed, strategy=strategy, dtype=dtype)
        retraining.start(supernet)
        return supernet, judge[:_MOST_SCORED]

    def candidates(self, genotypes: Sequence[Found]) -> list[ModelSpec]:
        """Without a search, the backbone enters whole or cut short. A given sub-network has no rival."""
        try:
            own = [
                ModelSpec.from_dict(x | {"trainable_from": 0, "cells": None}, self._assets.backbones)
                for x in genotypes
            ]
        except ValueError as error:
            raise InputError(f"--genotype does not suit this run's networks: {error}") from None
        if own and genotypes[0]["origin"] != "search":
            return own
        if not own:
            rungs = self._ladder(self._sizes())[::-1]
            own = [rungs[at] for at in first_of_each_band([each.backbone_work for each in rungs], ROWS)]
        teacher = self._assets.teacher
        assert teacher, "there are no backbones otherwise"
        networks = [
            x for key, x in self._assets.backbones.items() if key == "pretrained_stem" or teacher.saw_all(key)
        ]
        heads = [ModelSpec.probe(each, self._assets.sizes(each)[-1]) for each in networks]
        rows = {*sorted(heads, key=lambda each: -each.backbone_work)[:_MOST_HEADS], *own}
        return sorted(rows, key=lambda each: (each.backbone_work, each.tuned, str(each.to_dict())))

    def ladders(self, fastest: ModelSpec) -> Iterator[list[ModelSpec]]:
        yield self._ladder(self._assets.sizes(self._backbone, side_of(self._sizes()[-1])))
        yield cells.Space(self._context, self._assets).from_scratch(cells.UNSEARCHED)

    def _ladder(self, sizes: Sequence[Size]) -> list[ModelSpec]:
        """A transformer stays frozen: a CPU would take hours to train it."""
        backbone, frozen = self._backbone, not self._assets.mobile
        rungs = (ModelSpec(size, backbone, cut, cut * frozen) for size in sizes for cut in backbone.cuts)
        return sorted(rungs, key=lambda each: each.backbone_work)

    def _sizes(self, most: int | None = None) -> list[Size]:
        """A size that the user gave is the only one."""
        sizes = self._assets.sizes(self._backbone, most)
        if self._assets.data.size_given:
            return sizes[-1:]
        # Images that need more pixels than the usual are worth more work.
        limit = _MOST_WORK * max(1, side_of(sizes[-1]) / USUAL_SIZE) ** 2 if self._assets.mobile else np.inf
        sizes = [x for x in sizes if ModelSpec.probe(self._backbone, x).backbone_work <= limit] or sizes[:1]
        sides = np.array(list(map(side_of, sizes)))
        return [sizes[at] for at in sorted({np.abs(sides - share * sides[-1]).argmin() for share in _SHARES})]
