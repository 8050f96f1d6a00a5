"""A frozen stem's maps of a few views of each image, computed when first asked for and kept on disk."""

import contextlib
import dataclasses
import functools
import hashlib
import math
import sqlite3
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from components.data.store import DOMAINS, Dataset, Subset
from components.data.views import Views
from export.inference import Classifier
from export.onnx_model import write_onnx
from export.quantize import write_int8
from models import cost
from models.pretrained.network import Stem

_TIMED_IMAGES = 4  # for each thread
_COMPARED_IMAGES = 8  # of each domain
_MOST_ROUNDING = 0.04  # DINOv2-small has 0.03 on photographs, and keeps 99% of its labels


@dataclasses.dataclass(frozen=True)
class Cache:
    """A folder of databases, which takes no more once it holds `most_bytes`. It only saves time."""

    folder: Path
    most_bytes: float = math.inf
    owner: str = ""  # tells apart the images and weights that could meet in the folder

    def get(self, table: str, keys: list[str]) -> dict[str, bytes]:
        with contextlib.suppress(sqlite3.OperationalError), self._open(table) as database:
            rows = (database.execute("SELECT * FROM maps WHERE key = ?", (key,)).fetchone() for key in keys)
            return dict(filter(None, rows))
        return {}

    def put(self, table: str, values: Mapping[str, bytes]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        held = sum(path.stat().st_size for path in self.folder.glob("*.sqlite"))
        if held + sum(map(len, values.values())) <= self.most_bytes:
            with contextlib.suppress(sqlite3.OperationalError), self._open(table) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS maps (key TEXT PRIMARY KEY, map BLOB)")
                database.executemany("REPLACE INTO maps VALUES (?, ?)", values.items())

    def keep_only(self, table: str) -> None:
        for path in set(self.folder.glob("*.sqlite")) - {self._path(table)}:
            path.unlink()

    def _open(self, table: str) -> contextlib.closing[sqlite3.Connection]:
        return contextlib.closing(sqlite3.connect(self._path(table)))

    def _path(self, table: str) -> Path:
        return self.folder / f"{hashlib.sha256(f'{self.owner} {table}'.encode()).hexdigest()[:24]}.sqlite"


class Maps:
    """Each image passes the stem alone, on one thread of onnxruntime, and is rounded to float16.

    So a map has the same bits in any batch, with any number of threads, and from the cache or not.

    With `int8`, training images pass a transformer's INT8 copy, unless that strays too far on a few of them.
    Held-out ones never do, so that their scores are those of the exported model.

    Attributes:
        stored: for each domain, the maps of view 0 where a stage has them already.
        rehearsal: gives noise at no cost, for timing what reads the maps.
    """

    def __init__(self, stem: Stem, data: Dataset, cache: Cache, threads: int, int8: bool = False) -> None:
        self.stem, self._cache, self._threads = stem, cache, threads
        self._data, self._largest = data.at(stem.size), data.at(max(data.sizes))
        self.stored: Mapping[str, np.ndarray] = {}
        self.rehearsal, self._table = False, str(stem.to_dict()) + " int8" * int8
        model = stem.model()
        self.shape, self.multiply_adds = tuple(model.layers[-1].input.shape[1:]), cost.multiply_adds(model)
        self._training = {domain: data.subset(domain, "train").rows for domain in DOMAINS}
        with tempfile.TemporaryDirectory() as scratch:
            write_onnx(model, path := Path(scratch, "stem.onnx"))
            self._run, self._unquantized = Classifier(path, threads=1), path.read_bytes() if int8 else None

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
        """The maps of the views with these `numbers`, by default of the plain images, after `turns`."""
        if self.rehearsal:
            return np.random.default_rng(0).random((len(batch), *self.shape)).astype(np.float16)
        zeros = np.zeros(len(batch), int)
        wanted = np.stack([batch.rows, *(zeros if x is None else x for x in (numbers, turns))], 1).tolist()
        keys = [f"{batch.domain} {row} {turn} {number and (number, views)}" for row, number, turn in wanted]
        found, jobs = self._cache.get(self._table, keys), dict(zip(keys, wanted, strict=True))
        if batch.domain in self.stored:
            stored = self.stored[batch.domain]
            found |= {key: stored[row].tobytes() for key, (row, *changes) in jobs.items() if not any(changes)}
        if missing := [key for key in jobs if key not in found]:
            plain, largest = (each.everything(batch.domain) for each in (self._data, self._largest))
            training = np.isin(batch.rows, self._training[batch.domain])
            runs = {
                key: self._run_training if x else self._run for key, x in zip(keys, training, strict=True)
            }

            def compute(key: str) -> bytes:
                row, number, turn = jobs[key]
                image = plain.take([row], self.stem.size)[0]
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
    def _run_training(self) -> Classifier:
        if self._unquantized is None:
            return self._run
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "stem.onnx")).write_bytes(self._unquantized)
            write_int8(path, path, ())
            rounded = Classifier(path, threads=1)
        return rounded if all(self._error(rounded, x) <= _MOST_ROUNDING for x in DOMAINS) else self._run

    def _error(self, rounded: Classifier, domain: str) -> float:
        """Its squared error, over the variance among the images."""
        train = self._data.subset(domain, "train")
        images = train.take(np.linspace(0, len(train) - 1, _COMPARED_IMAGES, dtype=int), self.stem.size)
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
