"""How often `pipeline.evaluate` raises its alarm, on batches of 200 from a run's own images.

    python -m benchmarks.drift RUN [RUN ...]

Each RUN has an export. Batches are drawn from pools of up to 500 images, so they overlap.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from components.core.sizes import size_of
from components.core.text import table
from components.data.store import Dataset, Subset
from components.quality import drift
from pipeline.engine.shipped import read_export
from pipeline.evaluate.batch import Examiner

_POOL, _BATCH, _DRAWS = 500, 200, 100


def _blurred(image: np.ndarray) -> np.ndarray:
    """By 3% of the side."""
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(0.03 * len(image))))


def _alarms(examiner: Examiner, pool: Subset, change: Callable[[np.ndarray], np.ndarray]) -> str:
    pool, size, parts = pool[:_POOL], size_of(examiner.classifier.image_shape[:2]), []
    if len(pool) < _BATCH:
        return "too few"
    for start in range(0, len(pool), 32):
        parts += [examiner.examine(change(each)[None]) for each in pool.take(slice(start, start + 32), size)]
    assert examiner.reference
    found, rng, alarms = drift.joined(parts), np.random.default_rng(0), 0
    for _ in range(_DRAWS):
        rows = rng.choice(len(pool), _BATCH, replace=False)
        batch = {name: values[rows] for name, values in found.items()}
        predicted, _ = batch.pop("predicted"), batch.pop("sure")
        alarms += bool(examiner.reference.changes(batch, predicted, examiner.classes))
    return f"{alarms / _DRAWS:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path)
    rows = [["run", "target", "its test split", "source", "blurred", "half as bright"]]
    for run in parser.parse_args().runs:
        examiner = Examiner(read_export(str(run)), threads=1)
        data = Dataset(run / "ingest").at(size_of(examiner.classifier.image_shape[:2]))
        target = data.everything("target")  # its rows are in no order
        plain = target, data.subset("target", "test"), data.everything("source")
        changed = (_alarms(examiner, target, change) for change in (_blurred, lambda image: image // 2))
        rows.append([run.name, *(_alarms(examiner, pool, np.asarray) for pool in plain), *changed])
    print(table(rows))


if __name__ == "__main__":
    main()
