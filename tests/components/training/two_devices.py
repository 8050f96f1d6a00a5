"""Takes the same steps on one device and on two. It needs a process of its own, to split the CPU."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from components.core import runtime
from components.core.shared_options import RuntimeOptions

runtime.start_tensorflow(RuntimeOptions(cpu_replicas=2))

import tensorflow as tf  # noqa: E402

from components.spaces.cells.task import Search  # noqa: E402
from components.training import distribute  # noqa: E402
from components.training.options import RetrainOptions  # noqa: E402
from components.training.search_options import SearchOptions  # noqa: E402
from components.training.trainer import Trainer  # noqa: E402
from models import backbones, device  # noqa: E402
from models.layers.fast import FastLayers  # noqa: E402
from models.spec import ModelSpec  # noqa: E402
from models.unfolded import Unfolded  # noqa: E402
from tests.components.domains import TINY_CELL, dataset, state  # noqa: E402
from tests.components.training.scratch import feed_of, from_scratch  # noqa: E402
from tests.models.pretrained import write_resnet  # noqa: E402


def norm_without_the_batch(self, x):
    """Batch norm is the one thing that ties a sample to its batch, and so to the number of replicas."""
    name = self._name("norm")
    self.moments[name] = tf.zeros(1), tf.zeros(1)
    if not self._affine:
        return 3 * x
    return 3 * x * self._weight(name, "gamma", x.dtype) + self._weight(name, "beta", x.dtype)


def backbone_norm_without_the_batch(self, x, norm):
    self.moments[norm] = tf.zeros(1), tf.zeros(1)
    return x * self._tensors[f"{norm}.weight"] + self._tensors[f"{norm}.bias"]


device.on_gpu = lambda: sys.argv[2] == "compiled"
FastLayers.norm, Unfolded._normalized = norm_without_the_batch, backbone_norm_without_the_batch
common = {"cells": 2, "reductions": "1", "channels": 4, "batch_size": 8, "steps": 4}
search = SearchOptions(nodes=1, operations="skip_connect,dil_conv_3x3", beta=0.25, beta_decay=0.1, **common)
results = {}
with tempfile.TemporaryDirectory() as folder:
    data = dataset(Path(folder), labeled=30)
    tuned = ModelSpec(8, backbones.load(write_resnet(Path(folder, "net"))), 2, 1)
    for name, strategy in (("one", tf.distribute.get_strategy()), ("two", distribute.strategy())):
        tasks = {
            optimizer: from_scratch(
                TINY_CELL, RetrainOptions(optimizer=optimizer, **common), data, 0, strategy
            )
            for optimizer in ("sgd", "muon")
        }
        options = RetrainOptions(adaptation="none", **common)
        tasks["tuned"] = Trainer(
            tuned, options, data, 0, strategy, feed=feed_of(tuned, options, data, Path(folder))
        )
        for kind, task in {"search": Search(search, data, 0, strategy), **tasks}.items():
            key, before = f"{kind}/{name}", state(task)
            metrics = [task.step(task.prepare(step)) for step in (2, 3)]
            results[f"{key}/move"] = np.concatenate(
                [np.ravel(a - b) for a, b in zip(state(task), before, strict=True)]
            )
            results[f"{key}/metrics"] = [
                metrics[0][key][0] / metrics[0][key][1] for key in ("loss", "gradient_norm")
            ]
            copies = [strategy.experimental_local_results(variable) for variable in task.variables]
            results[f"{key}/copies"] = [len(each) * np.array_equal(each[0], each[-1]) for each in copies]
np.savez(sys.argv[1], **results)
