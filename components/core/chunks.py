"""Work on a few items at a time, so that memory does not grow with their number."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def chunks(items: Any, size: int) -> list[Any]:
    """Slices of an array or a `Subset`."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int = 1) -> Iterator[Result]:
    """`map`, by threads that keep two items each ahead of the reader."""
    pool, started = ThreadPoolExecutor(threads), collections.deque[Future[Result]]()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 2 * threads:
                yield started.popleft().result()
        yield from (each.result() for each in started)
    finally:
        pool.shutdown(cancel_futures=True)
