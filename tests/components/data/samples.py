"""Small data sets for tests, and a short way to ingest them."""

import numpy as np
from PIL import Image

from components.core.options import declared
from components.core.stage import Context, Settings
from components.data.store import Dataset
from components.ingest import STAGE, IngestOptions


def noise(seed, shape=(8, 8, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")
    return path


def folder(root, counts, first=0, shape=(8, 8, 3)):
    """Writes `counts[name]` different images into each subfolder. An image's name is its seed."""
    seed = first
    for name, count in counts.items():
        for _ in range(count):
            save(root / name / f"{seed}.png", noise(seed, shape))
            seed += 1
    return root


def settings(source, target, threads=2, **options):
    if "target_unlabeled" in options:
        options["target_unlabeled"] = str(options["target_unlabeled"])
    ingest_options = IngestOptions(source=str(source), target=str(target), **options)
    values = {each.flag: getattr(ingest_options, each.field) for each in declared(IngestOptions)}
    return Settings(values | {"pretrained": "none", "threads": threads})


def ingest(out, source, target, **options):
    out.mkdir(parents=True, exist_ok=True)
    STAGE.run(Context(settings(source, target, **options), out, {}))
    return Dataset(out)
