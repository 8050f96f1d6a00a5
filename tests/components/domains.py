"""Small ingested data sets for the tests of training."""

import numpy as np

from components.core.files import write_json
from components.data.store import Dataset
from models import Genotype

TINY_CELL = Genotype((("dil_conv_3x3", 0), ("skip_connect", 1)), (("max_pool_3x3", 0), ("dil_conv_3x3", 1)))


def stripes(count, seed=0, size=8, classes=2):
    """Noisy stripes: across for class 0, down for class 1, a chequerboard for class 2."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % classes
    rows, columns = np.indices((size, size))
    patterns = np.array([rows, columns, rows + columns])[labels] + rng.integers(2, size=(count, 1, 1))
    return (60 + 120 * (patterns % 2)[..., None] + rng.integers(40, size=(count, size, size, 3))), labels


def dataset(folder, source=None, target=None, labeled=None, target_classes=None):
    """Writes what ingest would: of every five images, one is for validation and one for the test.

    `labeled` is how many of the target's first images keep their labels; by default all.
    """
    domains = {"source": source or stripes(100), "target": target or stripes(100, seed=1)}
    names = {"source": [str(label) for label in range(domains["source"][1].max() + 1)]}
    names["target"] = target_classes or names["source"]
    classes = list(dict.fromkeys(names["source"] + names["target"]))
    for name, (images, labels) in domains.items():
        (folder / name).mkdir(parents=True)
        labels = np.array([classes.index(each) for each in names[name]], np.int32)[labels]
        visible = labels.copy()
        if name == "target" and labeled is not None:
            visible[labeled:] = -1
        splits = np.array([0, 0, 0, 1, 2])[np.arange(len(labels)) % 5]
        arrays = {
            "images": images.astype(np.uint8),
            "splits": splits,
            "labels": visible,
            "scoring_labels": labels,
        }
        for file, array in arrays.items():
            np.save(folder / name / f"{file}.npy", array)
    size = domains["source"][0].shape[1]
    summary = {
        "classes": classes,
        "preprocessing": {"size": size, "resize": size},
        "picks": {"stem": "small", "flip": False, "color_matters": False, "cutout": 0.25},
        **{name: {"classes": names[name]} for name in domains},
    }
    write_json(folder / "summary.json", summary)
    return Dataset(folder)


def state(task):
    return [variable.numpy() for variable in task.variables]


def set_state(task, values):
    for variable, value in zip(task.variables, values, strict=True):
        variable.assign(value)
