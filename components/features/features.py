"""A frozen prefix's features of a few views of each image, computed when first asked for and kept on disk."""

import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from components.data.augment import rotated
from components.data.store import DOMAINS, Dataset, Subset
from components.features.batched import Batched
from components.features.cache import Cache
from components.features.views import Views
from export.inference import Classifier
from export.onnx_model import write_onnx
from export.quantize import write_int8
from models import device
from models.build import build_prefix, release
from models.spec import Prefix

_COMPARED_IMAGES = 8  # of each domain
_MOST_ROUNDING = 0.04  # at 0.03, a teacher keeps 99% of its labels

Run = Callable[[np.ndarray], np.ndarray]  # from images to their features


class Features:
    """On a CPU each image passes the prefix alone, on one thread of onnxruntime, and is rounded to float16.

    So its features have the same bits in any batch, with any number of threads, and from the cache or not.
    With `int8`, training images pass an INT8 copy, unless that strays too far on a few of them. Held-out
    ones never do, so that their scores are those of the exported model. A GPU takes batches, without INT8.

    Attributes:
        stored: for each domain, the features of view 0 where a stage has them all already.
    """

    def __init__(self, prefix: Prefix, data: Dataset, cache: Cache, threads: int, int8: bool = False) -> None:
        int8 = int8 and not device.on_gpu()  # so a GPU takes no rounded features from a CPU's cache
        self.prefix, self.cache, self._threads, self._int8 = prefix, cache, threads, int8
        self._data, self._largest = data.at(prefix.size), data.largest
        self.stored: Mapping[str, np.ndarray] = {}
        self._table = repr(
            (prefix.backbone.key, prefix.backbone.skipped, prefix.size, prefix.stop, prefix.ending, int8)
        )
        self._training = {domain: data.subset(domain, "train").rows for domain in DOMAINS}

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        if self.stored:
            return 1, 1, self.stored["source"].shape[-1]
        return self._built[0]

    @property
    def in_int8(self) -> bool:
        return self._run_training is not self._run

    def take(
        self,
        batch: Subset,
        views: Views | None = None,
        numbers: np.ndarray | None = None,
        turns: np.ndarray | None = None,
    ) -> np.ndarray:
        """The features of the views with these `numbers`, by default of the plain images, after `turns`."""
        zeros = np.zeros(len(batch), int)
        wanted = np.stack([batch.rows, *(zeros if x is None else x for x in (numbers, turns))], 1).tolist()
        keys = [f"{batch.domain} {row} {turn} {number and (number, views)}" for row, number, turn in wanted]
        found, jobs = self.cache.get(self._table, keys), dict(zip(keys, wanted, strict=True))
        if batch.domain in self.stored:
            stored = self.stored[batch.domain]
            unchanged = {key: row for key, (row, *changes) in jobs.items() if not any(changes)}
            found |= zip(unchanged, map(bytes, stored[list(unchanged.values())]), strict=True)
        if missing := [key for key in jobs if key not in found]:
            plain, largest = (each.everything(batch.domain) for each in (self._data, self._largest))
            training = dict(zip(keys, np.isin(batch.rows, self._training[batch.domain]), strict=True))

            def pixels(at: int) -> np.ndarray:
                row, number, turn = jobs[missing[at]]
                image = plain.take([row], self.prefix.size)[0]
                if views and number:
                    image = views.make(image, largest.images[row], batch.domain, row, number)
                return rotated(image[None], [turn])[0] if turn else image

            runs = [self._run_training if training[key] else self._run for key in missing]
            computed = dict(zip(missing, map(bytes, self._through(runs, pixels)), strict=True))
            self.cache.put(self._table, computed)
            found |= computed
        return np.stack([np.frombuffer(found[key], np.float16).reshape(self.shape) for key in keys])

    def evict_others(self) -> None:
        self.cache.keep_only(self._table)

    def _through(self, runs: Sequence[Run], pixels: Callable[[int], np.ndarray]) -> np.ndarray:
        """Image `at` passes `runs[at]`."""
        with ThreadPoolExecutor(self._threads) as pool:
            if isinstance(runs[0], Batched):
                return runs[0](np.stack(list(pool.map(pixels, range(len(runs)))))).astype(np.float16)
            found = pool.map(lambda at: runs[at](pixels(at)[None]), range(len(runs)))
            return np.concatenate(list(found)).astype(np.float16)

    @functools.cached_property
    def _built(self) -> tuple[tuple[int, ...], Run, Run | None]:
        """The features' shape, the exact network and the rounded one."""
        model = build_prefix(self.prefix)
        shape = tuple(model.layers[-1].input.shape[1:])
        if device.on_gpu():
            return shape, Batched(model), None
        with tempfile.TemporaryDirectory() as scratch:
            write_onnx(model, path := Path(scratch, "prefix.onnx"))
            del model
            release()
            exact = Classifier(path, threads=1)
            if self._int8:
                write_int8(path, path, ())
            return shape, exact, Classifier(path, 1) if self._int8 else None

    @functools.cached_property
    def _run(self) -> Run:
        return self._built[1]

    @functools.cached_property
    def _run_training(self) -> Run:
        if (rounded := self._built[2]) is None:
            return self._run
        return rounded if all(self._error(rounded, x) <= _MOST_ROUNDING for x in DOMAINS) else self._run

    def _error(self, rounded: Run, domain: str) -> float:
        """Its squared error, over the variance among the images."""
        train = self._data.subset(domain, "train")
        images = train.take(np.linspace(0, len(train) - 1, _COMPARED_IMAGES, dtype=int), self.prefix.size)
        exact, found = (
            self._through([run] * len(images), images.__getitem__).astype(float)
            for run in (self._run, rounded)
        )
        return float(np.mean((found - exact) ** 2) / (exact.var(0, ddof=1).mean() + 1e-12))
