"""A frozen prefix's features of a few views of each image, computed when first asked for and kept on disk."""

import functools
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from components.data.store import DOMAINS, Dataset, Subset
from components.features.cache import Cache
from components.features.views import Views
from export.inference import Classifier
from export.onnx_model import write_onnx
from export.quantize import write_int8
from models.build import build_prefix, release
from models.spec import Prefix

_TIMED_IMAGES = 4  # for each thread
_COMPARED_IMAGES = 8  # of each domain
_MOST_ROUNDING = 0.04  # DINOv2-small has 0.03 on photographs, and keeps 99% of its labels


def write_prefix(prefix: Prefix, path: Path) -> tuple[int, ...]:
    """As ONNX. Returns the shape of its features."""
    model = build_prefix(prefix)
    shape = tuple(model.layers[-1].input.shape[1:])
    write_onnx(model, path)
    del model
    release()
    return shape


class Features:
    """Each image passes the prefix alone, on one thread of onnxruntime, and is rounded to float16.

    So its features have the same bits in any batch, with any number of threads, and from the cache or not.

    With `int8`, training images pass an INT8 copy, unless that strays too far on a few of them. Held-out
    ones never do, so that their scores are those of the exported model.

    Attributes:
        stored: for each domain, the features of view 0 where a stage has them all already.
    """

    def __init__(self, prefix: Prefix, data: Dataset, cache: Cache, threads: int, int8: bool = False) -> None:
        self.prefix, self._cache, self._threads, self._int8 = prefix, cache, threads, int8
        self._data, self._largest = data.at(prefix.size), data.at(max(data.sizes))
        self.stored: Mapping[str, np.ndarray] = {}
        self._table = f"{prefix.backbone.key} {prefix.size} {prefix.stop} {prefix.ending} {int8}"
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
        found, jobs = self._cache.get(self._table, keys), dict(zip(keys, wanted, strict=True))
        if batch.domain in self.stored:
            stored = self.stored[batch.domain]
            unchanged = {key: row for key, (row, *changes) in jobs.items() if not any(changes)}
            found |= zip(unchanged, map(bytes, stored[list(unchanged.values())]), strict=True)
        if missing := [key for key in jobs if key not in found]:
            plain, largest = (each.everything(batch.domain) for each in (self._data, self._largest))
            training = np.isin(batch.rows, self._training[batch.domain])
            runs = {
                key: self._run_training if x else self._run for key, x in zip(keys, training, strict=True)
            }

            def compute(key: str) -> bytes:
                row, number, turn = jobs[key]
                image = plain.take([row], self.prefix.size)[0]
                if views and number:
                    image = views.make(image, largest.images[row], batch.domain, row, number)
                return (
                    runs[key](np.ascontiguousarray(np.rot90(image, turn))[None]).astype(np.float16).tobytes()
                )

            with ThreadPoolExecutor(self._threads) as pool:
                computed = dict(zip(missing, pool.map(compute, missing), strict=True))
            self._cache.put(self._table, computed)
            found |= computed
        return np.stack([np.frombuffer(found[key], np.float16).reshape(self.shape) for key in keys])

    def evict_others(self) -> None:
        self._cache.keep_only(self._table)

    @functools.cached_property
    def _built(self) -> tuple[tuple[int, ...], Classifier, Classifier | None]:
        """The features' shape, the exact network and the rounded one."""
        with tempfile.TemporaryDirectory() as scratch:
            shape = write_prefix(self.prefix, path := Path(scratch, "prefix.onnx"))
            exact = Classifier(path, threads=1)
            if self._int8:
                write_int8(path, path, ())
            return shape, exact, Classifier(path, 1) if self._int8 else None

    @functools.cached_property
    def _run(self) -> Classifier:
        return self._built[1]

    @functools.cached_property
    def _run_training(self) -> Classifier:
        if (rounded := self._built[2]) is None:
            return self._run
        return rounded if all(self._error(rounded, x) <= _MOST_ROUNDING for x in DOMAINS) else self._run

    def _error(self, rounded: Classifier, domain: str) -> float:
        """Its squared error, over the variance among the images."""
        train = self._data.subset(domain, "train")
        images = train.take(np.linspace(0, len(train) - 1, _COMPARED_IMAGES, dtype=int), self.prefix.size)
        with ThreadPoolExecutor(self._threads) as pool:
            exact, found = (np.stack(list(pool.map(run, images[:, None]))) for run in (self._run, rounded))
        return float(np.mean((found - exact) ** 2) / (exact.var(0, ddof=1).mean() + 1e-12))

    def seconds_an_image(self) -> float:
        """With all threads at work, over training and held-out images."""
        images = np.zeros((_TIMED_IMAGES * self._threads, 1, *self._run.image_shape), np.uint8)

        @functools.cache
        def seconds(run: Classifier) -> float:
            run(images[0])
            started = time.perf_counter()
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(run, images))
            return (time.perf_counter() - started) / len(images)

        share = sum(map(len, self._training.values())) / sum(len(self._data.everything(x)) for x in DOMAINS)
        return share * seconds(self._run_training) + (1 - share) * seconds(self._run)
