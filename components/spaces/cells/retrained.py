"""A search whose supernet learns what the final network will: the same objectives, feed and optimizer."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from components.data.batches import Stream
from components.data.feed import Draw
from components.data.store import Dataset, Subset
from components.data.teacher import Teacher
from components.features.features import Features
from components.spaces.cells.task import Search
from components.training.muon import Muon
from components.training.objectives.objective import Objective, Tensors
from components.training.optimizers import Sgd
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.search_options import SearchOptions
from components.training.trainer import objectives_for
from models.cells.supernet import softmax_path
from models.device import called

_SURVEYED_IMAGES = 512
_GUESSED_SHARE = 0.5  # of the source's weight, where the method itself gives the target none


class RetrainedSearch(Search):
    """It follows the default retraining, so that no --retrain flag voids a search."""

    def __init__(
        self,
        options: SearchOptions,
        data: Dataset,
        seed: int,
        strategy: tf.distribute.Strategy,
        dtype: str = "float32",
        features: Features | None = None,
        teacher: Teacher | None = None,
    ) -> None:
        super().__init__(options, data, seed, strategy, dtype, features)
        self._retrain = RetrainOptions(batch_size=options.batch_size)
        self._cutout = data.picks.cutout
        self._guessing = self._guessing_problem(data, teacher)
        self._objectives: Sequence[Objective] = objectives_for(self._guessing)[1:] if self._guessing else ()
        with strategy.scope():
            for objective in self._objectives:
                objective.variables = [tf.Variable(np.float32(x), trainable=False) for x in objective.state()]
                self.variables += objective.variables
        # Clutter is cut from stored images, so they must be as large as the supernet's.
        whole = self.problem.spec.image_size == data.image_size
        self._cluttered = bool(self._guessing and self._guessing.cluttered and whole)
        self._clean_pass = called(self._clean_logits)

    def _guessing_problem(self, data: Dataset, teacher: Teacher | None) -> RetrainProblem | None:
        """The retraining on the search's own images, if it has any to guess labels for."""
        problem = self.problem
        if not problem.adversarial or problem.task != "classes" or data.classes_differ:
            return None
        classes = data.classes[: problem.spec.classes]
        found = dataclasses.replace(
            RetrainProblem.make(self._retrain, data, teacher),
            classes=classes,
            target_classes=np.ones(len(classes), bool),
            spec=problem.spec,
            length=problem.length,
            source=problem.weight_half["source"],
            target=problem.weight_half["target"],
        )
        return found if found.adapts else None

    def _optimizer(self, dtype: str) -> Sgd:
        return Muon(self._weights, self.supernet.layouts, nesterov=True, dtype=dtype)

    def _schedule(self, step: int) -> dict[str, float]:
        survey = self._guessing.survey_steps if self._guessing else 0
        common = super()._schedule(step) | {"surveying": step < survey, "survey_ends": step + 1 == survey}
        for objective in self._objectives:
            common |= objective.schedule(self._retrain, step / self.length.steps)
        return common

    def _draw(self, batch: Subset, target: Subset | None, rng: np.random.Generator, step: int) -> Draw:
        feed, backdrops = self.feed, None
        for objective in self._objectives:
            feed = objective.feed(feed, batch, step / self.length.steps)
        if target and self._cluttered:
            backdrops = target[np.arange(len(batch)) % len(target)].take()
        return feed.draw(rng, len(batch), self._cutout, backdrops)

    def _known_of(self, batch: Subset) -> dict[str, np.ndarray]:
        return {key: value for each in self._objectives for key, value in each.read(batch).items()}

    def step(self, inputs: dict[str, Any]) -> Tensors:
        metrics = super().step(inputs)
        if inputs["weights"][1]["survey_ends"]:
            images, probabilities = self._survey()
            for objective in self._objectives:
                objective.survey(images, probabilities)
        return metrics

    def _survey(self) -> tuple[Subset, np.ndarray]:
        """The supernet's answers, on batches like the steps'."""
        source, target = self.problem.weight_half["source"], self.problem.weight_half["target"]
        size = self.options.batch_size // self._replicas
        streams = [Stream(len(each), self.seed, f"search/survey/{each.domain}") for each in (source, target)]
        rows, logits = [], []
        for index in range(-(-min(_SURVEYED_IMAGES, len(target)) // size)):
            companions, own = (stream.batch(index, size) for stream in streams)
            images = np.concatenate([self.feed.read(source[companions]), self.feed.read(target[own])])
            logits.append(self._clean_pass(tf.constant(images))[size:])
            rows.append(own)
        return target[np.concatenate(rows)], tf.nn.softmax(tf.concat(logits, 0)).numpy()

    def _clean_logits(self, images: tf.Tensor) -> tf.Tensor:
        net, mixed = self.supernet, self.options.relaxation == "softmax"
        path = softmax_path(tf.identity(net.architecture.value)) if mixed else net.most_probable_path()
        return net.forward(self.feed.plain(images), path)[1]

    def _annotated(self, batch: dict[str, Any], common: Tensors, phase: str) -> dict[str, Any]:
        if not self._objectives:
            return batch
        sizes = self.sizes(phase)
        start = sizes["source"] // self._replicas
        wanted = tf.one_hot(batch["labels"], self.problem.spec.classes)
        target = tf.nest.map_structure(lambda x: x[start:], batch | {"wanted": wanted})
        target["emphasis"] = tf.ones(target["labels"].shape)

        def predict() -> tf.Tensor:
            return self._clean_pass(batch["images"])[start:]

        for objective in self._objectives:
            target |= objective.annotate("target", target, common, predict)[0]
        weights = ((1 - self.problem.alpha) or _GUESSED_SHARE) / sizes["target"] * target["emphasis"]
        return batch | {
            "wanted": tf.stop_gradient(tf.concat([wanted[:start], target["wanted"]], 0)),
            "class_weights": tf.concat([batch["class_weights"][:start], weights], 0),
        }
