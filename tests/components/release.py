"""A small run without training: hand-written data, and a network that answers with an image's main color."""

import keras
import numpy as np
from keras import layers

from components import evaluate, export
from components.core.files import write_json
from components.core.stage import Context
from components.data.store import NO_LABEL, SPLITS
from models.cells.published import PUBLISHED
from models.spec import Cells, ModelSpec
from pipeline.engine import stages

COLORS = ("red", "green", "blue")
SIZE, STORED = 8, 10
PROVENANCE = {
    "command": "python -m pipeline.run --stage=all",
    "preset": "smoke",
    "options": {"seed": 0, "export_int8": False},
    "environment": {"versions": {"keras": "3.0.1"}, "threads": 2},
    "fingerprints": {"ingest": "ab" * 32},
}


def rows(split, label, color, count=1, hidden=False):
    """`count` images that have a label's index, or None, and look like one of `COLORS`."""
    return [(SPLITS.index(split), NO_LABEL if label is None else label, color, hidden)] * count


def clean(split, count=2, hidden=False):
    return [row for color in range(3) for row in rows(split, color, color, count, hidden)]


SOURCE = clean("train") + clean("validation") + clean("test")
# Right on 6 of 8 validation images, and on 15 of 18 test images.
TARGET = (
    clean("train")
    + (clean("validation") + rows("validation", 0, 1, 2))
    + (clean("test", 5) + rows("test", 0, 1, 2) + rows("test", 2, 0))
)


def hidden(table):
    return [(*row[:3], True) for row in table]


def unlabeled(table):
    return [(split, NO_LABEL, color, False) for split, _, color, _ in table]


def write_domain(folder, table, classes):
    splits, labels, colors, concealed = map(np.array, zip(*table, strict=True))
    images = np.random.default_rng(0).integers(0, 40, (len(table), STORED, STORED, 3), np.uint8)
    for row, color in enumerate(colors):
        images[row, 1:-1, 1:-1, color] += min(100 + 3 * row, 215)  # later rows are surer
        images[row, (0, -1), :, color - 1] = 255  # the margin misleads whoever keeps it
    folder.mkdir(parents=True)
    np.save(folder / "images.npy", images)
    np.save(folder / "splits.npy", splits)
    np.save(folder / "scoring_labels.npy", labels)
    np.save(folder / "labels.npy", np.where(concealed, NO_LABEL, labels))
    write_json(folder / "paths.json", [f"{folder.name}/{row}.png" for row in range(len(table))])
    return {
        "name": f"data/{folder.name}",
        "classes": [classes[label] for label in np.unique(labels) if label != NO_LABEL],
        **{split: int((splits == index).sum()) for index, split in enumerate(SPLITS)},
        **{"unlabeled": 0, "duplicates": 0, "skipped": []},
    }


def color_network(order, size=SIZE):
    images = keras.Input((size, size, 3), dtype="uint8", name="images")
    convolution, dense = layers.Conv2D(3, 1, use_bias=False), layers.Dense(len(order))
    features = layers.GlobalAveragePooling2D()(convolution(layers.Rescaling(1 / 255)(images)))
    model = keras.Model(images, layers.Softmax()(dense(features)))
    convolution.kernel.assign(np.eye(3)[None, None])
    dense.kernel.assign(5 * np.eye(max(3, len(order)))[:3, list(order)])
    return model


def make_run(root, source=SOURCE, target=TARGET, classes=COLORS, head=(2, 0, 1)):
    """Writes the stages up to retrain, and runs evaluate. `head` lists the model's classes by index."""
    summary = {
        "classes": classes,
        "preprocessing": {
            **{"size": SIZE, "resize": STORED, "fit": "stretch"},
            **{"interpolation": "bilinear", "background": [255, 255, 255]},
        },
        "picks": {"stem": "small", "flip": False, "color_matters": True, "cutout": 0.25},
        "source": write_domain(root / "ingest/source", source, classes),
        "target": write_domain(root / "ingest/target", target, classes),
    }
    write_json(root / "ingest/summary.json", summary)
    for stage in ("derive", "retrain"):
        (root / stage).mkdir()
        write_json(root / stage / "genotype.json", PUBLISHED["adaptnas"].to_dict())
    write_json(root / "derive/summary.json", {"origin": "adaptnas"})
    (root / "tune").mkdir()
    write_json(root / "tune/choice.json", {"model": {}, "options": {}})
    write_json(root / "tune/summary.json", {"trials": [], "labels": {"source": 0, "target": 0}})
    color_network(head).save(root / "retrain/model.keras")
    retrain = {"on": "both", "adaptation": "none", "steps": 10, "seconds": 2.0}
    spec = ModelSpec(SIZE, cells=Cells(PUBLISHED["adaptnas"], 5, 8))
    retrain |= {"model": spec.to_dict(), "title": str(spec)}
    retrain |= {"classes": [classes[index] for index in head], "labels": {"source": 6, "target": 6}}
    write_json(root / "retrain/summary.json", retrain)
    (root / "retrain/curves.jsonl").write_text('{"step": 1, "loss": 0.5}\n')
    run_stage(evaluate.STAGE, root)
    return root


def context_for(stage, root, folder=None, **flags):
    settings = stages.settings(stage.name, {x: y.default for x, y in stages.options().items()} | flags)
    inputs = {name: root / name for name in stage.reads if (root / name).exists()}
    return Context(settings, folder or root / stage.name, inputs, PROVENANCE)


def run_stage(stage, root, folder=None, **flags):
    context = context_for(stage, root, folder, **flags)
    context.folder.mkdir(exist_ok=True)
    stage.run(context)
    return context.folder


def make_export(root, flags=None, **data):
    return run_stage(export.STAGE, make_run(root, **data), **(flags or {}))
