"""How fast this machine is right now, from a fraction of a second of work."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np

_REFERENCE_PYTHON, _REFERENCE_PRODUCTS = 0.034, 0.034  # seconds, on one virtual core of an AMD EPYC
_TRIES = 3
_MOST_THREADS = 16
_TRAINING_SCALES = 0.6  # small networks gain less from threads than a frozen one's images do


@dataclasses.dataclass(frozen=True)
class Speed:
    """The seconds here for one second on the reference core."""

    serial: float = 1  # of work on one thread, such as tracing
    parallel: float = 1  # of arithmetic that all threads share
    training: float = 1
    steps: Mapping[str, float] = dataclasses.field(default_factory=dict)  # timed by a dry run, by stage

    @classmethod
    def measure(cls, threads: int) -> Self:
        from threadpoolctl import threadpool_limits  # slow to import

        matrix, threads = np.ones((384, 384), np.float32), min(threads, _MOST_THREADS)

        def products(_: int) -> None:
            for _ in range(32):
                matrix @ matrix

        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            one = _timed(lambda: products(0)) / _REFERENCE_PRODUCTS
            shared = _timed(lambda: list(pool.map(products, range(threads)))) / _REFERENCE_PRODUCTS / threads
        python = _timed(lambda: sum(len(str(number)) for number in range(400_000))) / _REFERENCE_PYTHON
        return cls((python * one) ** 0.5, shared, one * (shared / one) ** _TRAINING_SCALES)


def _timed(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(_TRIES):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))
