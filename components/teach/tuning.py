"""Fine-tunes a small convolutional network on the source, and gives it each domain's batch statistics."""

import dataclasses
import shutil
from pathlib import Path

from safetensors.numpy import save_file

from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.data.store import Subset
from components.features.committee import tuned_size
from components.training import distribute, feeds, loop, retraining
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.trainer import Trainer
from models.backbones.backbone import WEIGHTS
from models.backbones.convolutional import Convolutional
from models.spec import ModelSpec

OPTIONS = RetrainOptions(
    on="source",
    adaptation="none",
    steps=200,
    balance=1,
    label_smoothing=0.1,
    cutout=0,
    auxiliary_weight=0,
    nesterov=True,
    learning_rate=0.1,
    backbone_rate=0.015,
)
_MOST_MEASURED = 512  # images, for a domain's statistics


def fine_tuned(network: Convolutional, context: Context, source: Subset | None = None) -> Trainer:
    """It has to bridge the domains unaided, so its images change in pose and color as far as they may."""
    data, seed = context.data, context.settings[SeedOptions].seed
    options = OPTIONS.for_a_head(data)
    spec = ModelSpec(tuned_size(network, data), network, network.depth)
    problem = RetrainProblem.make(options, data)
    problem = dataclasses.replace(problem, source=source, train=source) if source else problem
    feed = feeds.backbone_feed(options, data, spec.size, context.scratch)
    feed = dataclasses.replace(feed, pose=float(feed.pose > 0), keep_color=False)
    task = Trainer(
        spec, options, data, seed, distribute.local_strategy(options.batch_size), problem=problem, feed=feed
    )
    retraining.start(task)
    loop.train(task, f"tuning {network.name} on the source", context, resumes=False)
    return task


def write(network: Convolutional, task: Trainer, images: Subset, folder: Path) -> None:
    """With the statistics of these `images`, stored as any pretrained network."""
    values = task.inference.measured(images, _MOST_MEASURED)
    folder.mkdir(parents=True, exist_ok=True)
    for file in (each for each in network.files if each != WEIGHTS and (network.folder / each).exists()):
        shutil.copyfile(network.folder / file, folder / file)
    save_file({name: values[name] for name in values.keys() & network.shapes.keys()}, folder / WEIGHTS)
