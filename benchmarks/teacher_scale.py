"""How the time and memory of the teachers' labeling, and of a round of picks, grow. On synthetic embeddings.

python -m benchmarks.teacher_scale [--counts 10000 50000]
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from components.data.store import NO_LABEL, Subset
from components.labeling import labeling
from components.labeling.model import ROUND, LabelModel, picks
from components.labeling.task import Task

_CLASSES, _WIDTH, _LABELS = 20, 2112, 100  # as wide as the default teachers together


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 50_000], help="of each domain")
    first = None
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            seconds, peak, accuracy, picking = _label(count, Path(scratch))
        first = first or (seconds, peak)
        print(
            f"{count:>9,} a domain: {seconds:.1f} s ({seconds / first[0]:.1f}x), "
            f"{peak / 1e6:.0f} MB at the peak ({peak / first[1]:.2f}x), {accuracy:.1%} right; "
            f"a round of picks after {_LABELS} labels: {picking:.2f} s"
        )


def _label(count: int, scratch: Path) -> tuple[float, int, float, float]:
    rng, rows = np.random.default_rng(0), np.arange(count)
    centers, labels = rng.normal(size=(_CLASSES, _WIDTH)), rng.integers(_CLASSES, size=count)
    for name, shift in (("source", 0), ("target", rng.normal(size=_WIDTH))):
        embeddings = centers[labels] + shift + 7 * rng.standard_normal((count, _WIDTH), np.float32)
        np.save(scratch / f"{name}.npy", embeddings.astype(np.float16))
    stored = {name: np.load(scratch / f"{name}.npy", "r") for name in ("source", "target")}
    source = Subset(stored["source"], rows, labels, "source")
    target = Subset(stored["target"], rows, np.full(count, NO_LABEL), "target")
    task = Task(source, target, _CLASSES, {"only": stored}, {"only": 1})
    tracemalloc.start()
    started = time.perf_counter()
    found = labeling.write(scratch / "soft.npy", task)
    answers = np.load(scratch / "soft.npy", "r").argmax(1)
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    anchors, distances, started = found.anchors.rows, found.distances, time.perf_counter()
    model = LabelModel.fit(found.opinions, np.where(anchors < _LABELS, labels[anchors], NO_LABEL))
    picks(found.opinions, model(found.opinions), distances, anchors < _LABELS, ROUND)
    return seconds, peak, float((answers == labels).mean()), time.perf_counter() - started


if __name__ == "__main__":
    main()
