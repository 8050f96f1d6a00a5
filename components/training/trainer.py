"""The step that trains any model, on the objectives that its problem calls for."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from components.core.randomness import generator
from components.data.batches import Sampler, evened
from components.data.feed import Feed
from components.data.store import Dataset
from components.training import distribute
from components.training.feeds import image_feed
from components.training.history import Line
from components.training.inference import Inference
from components.training.losses import accuracy, averaged, summed
from components.training.muon import Muon
from components.training.network import Network, Vectors
from components.training.objectives.objective import Objective, Tensors, adapting
from components.training.objectives.supervised import Supervised
from components.training.optimizers import Adam, learning_rate
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from models.device import called
from models.layers.weights import initial_vector, overlaid
from models.spec import ModelSpec

LABELED_SHARE = 0.25  # of a target batch, where labels are few
_HEAD_FIRST = 0.25  # of the steps, in which new cells would only tear up the backbone's features
_BACKBONE_WARMUP = 0.1


class Trainer:
    """A `loop.Task`. Its `feed` reads images, or the features of the model's frozen prefix.

    Unless the problem is joint, each domain makes its own pass, so batch norm removes their differences.
    """

    def __init__(
        self,
        spec: ModelSpec,
        options: RetrainOptions,
        data: Dataset,
        seed: int,
        strategy: tf.distribute.Strategy,
        dtype: str = "float32",
        problem: RetrainProblem | None = None,
        feed: Feed | None = None,
    ) -> None:
        options.check_replicas(strategy.num_replicas_in_sync)
        problem = problem or RetrainProblem.make(options, data)
        self.network = network = Network(
            spec, problem.spec, feed or image_feed(options, data, spec.size), dtype
        )
        apart = bool(network.body and network.body.norms) and problem.method.needs_teacher
        self.problem = problem = dataclasses.replace(problem, spec=network.built.frame, apart=apart)
        self.data, self.length, self._seed = data, problem.length, seed
        self._drops_paths = options.drop_path * network.edges > 0
        source = problem.source and evened(problem.source, options.balance)
        self._samplers = {
            name: Sampler(subset, seed, f"retrain/{name}", LABELED_SHARE)
            for name, subset in {"source": source, "target": problem.target}.items()
            if subset
        }
        with strategy.scope():
            self._objectives = self._objectives_of(problem)
        for objective in self._objectives:
            objective.build(network.built.layers, network.built.outputs)
        with strategy.scope():
            self.weights = [tf.Variable(tf.zeros(sum(w.size for w in each))) for each in network.layouts]
            layouts = network.layouts[:1] if options.optimizer == "muon" else []
            self._optimizer = Muon(self.weights[:1], layouts, options.nesterov, dtype)
            self._fine_tuner = Adam(self.weights[1], dtype, (0.9, 0.999)) if spec.tuned else None
            self._scales = network.body and tf.Variable(np.concatenate(network.body.scales), trainable=False)
        owners: list[Any] = [*self._objectives, self._optimizer, self._fine_tuner]
        self.variables = [
            *self.weights,
            *(each for owner in filter(None, owners) for each in owner.variables),
        ]
        self._blank = [variable.numpy() for variable in self.variables[len(self.weights) :]]

        self._shards = distribute.shards(strategy)
        self.update = distribute.compile_step(strategy, self._replica_step)
        self._gradient = called(self._pass_gradient)
        size = options.batch_size // strategy.num_replicas_in_sync
        self.inference = Inference(network, self.weights, problem, seed, size)
        self.restart(options)

    def _objectives_of(self, problem: RetrainProblem) -> list[Objective]:
        return [Supervised(problem), adapting(problem)]

    def _feed(self, step: int) -> Feed:
        return self.network.feed

    def _path(self, rng: np.random.Generator, step: int) -> np.ndarray:
        """For each image, the factor of each edge: drop-path."""
        drop = self.options.drop_path * (step + 1) / self.length.steps
        return (rng.random((self.options.batch_size, self.network.edges)) >= drop) / (1 - drop)

    def restart(self, options: RetrainOptions, weights: Mapping[str, np.ndarray] | None = None) -> None:
        """Goes back to the first step without tracing again. `weights` replace random and pretrained ones.

        The options may differ in learning rate, decay, cutout and adaptation strength, and in drop-path
        unless it was 0.
        """
        self.options, layout = options, [each for own in self.network.layouts for each in own]
        random = initial_vector(layout, generator(self._seed, "retrain/weights"))
        first = overlaid(layout, random, {**self.network.pretrained, **(weights or {})})
        parts = np.split(first, [self.weights[0].shape[0]])[: len(self.weights)]
        for variable, value in zip(self.variables, [*parts, *self._blank], strict=True):
            variable.assign(value)

    def prepare(self, step: int) -> tuple[list[Any], dict[str, Any]]:
        options, feed = self.options, self._feed(step)
        size, steps = options.batch_size, self.length.steps
        survey = self.problem.survey_steps
        cutout = self.problem.cutout if options.cutout is None else options.cutout
        replicas: list[dict[str, Any]] = [{} for _ in self._shards]
        batches = {name: sampler.batch(step, size) for name, sampler in self._samplers.items()}
        backdrops = batches["target"].take() if self.problem.cluttered else None
        if step < survey:  # more of the source takes the target's place, so one traced step serves throughout
            batches["target"] = self._samplers["source"].batch(steps + step, size)
        for name, batch in batches.items():
            rng = generator(self._seed, f"retrain/augment/{name}", step)
            drawer = feed
            for objective in self._objectives:
                drawer = objective.feed(drawer, batch, step / steps)
            draw = drawer.draw(rng, size, cutout, backdrops)
            path_scales = self._path(rng, step).astype(np.float32)
            for inputs, shard in zip(replicas, self._shards, strict=True):
                own = {key: value[shard] for key, value in draw.items()}
                inputs[name] = {
                    "inputs": feed.read(batch[shard], own),
                    "labels": batch.labels[shard],
                    "draw": own,
                    "path_scales": path_scales[shard],
                }
                for objective in self._objectives:
                    inputs[name] |= objective.read(batch[shard])
        # The survey wants a settled model, so the rate rises and falls in both parts.
        part = (step, survey) if step < survey else (step - survey, steps - survey)
        common = {
            "rate": learning_rate(*part, options.learning_rate, options.schedule, options.warmup),
            "surveying": step < survey,
            "survey_ends": step + 1 == survey,
            "decay": options.weight_decay,
            "backbone_rate": self._backbone_rate(step),
        }
        for objective in self._objectives:
            common |= objective.schedule(options, step / steps)
        return tf.nest.map_structure(tf.constant, (replicas, {k: np.float32(v) for k, v in common.items()}))

    def _backbone_rate(self, step: int) -> float:
        wait = int(_HEAD_FIRST * self.length.steps) if self.network.spec.cells else 0
        steps, peak = self.length.steps - wait, self.options.backbone_rate
        return learning_rate(step - wait, steps, peak, warmup=_BACKBONE_WARMUP) if step >= wait else 0.0

    def step(self, inputs: tuple[list[Any], dict[str, Any]]) -> dict[str, tf.Tensor]:
        metrics = self.update(*inputs)
        if inputs[1]["survey_ends"]:
            images, probabilities = self.inference.survey()
            for objective in self._objectives:
                objective.survey(images, probabilities)
        return metrics

    def observe(self) -> Line:
        return self.inference.glance()

    def _replica_step(self, inputs: dict[str, Any], common: Tensors) -> Tensors:
        weights, metrics, batches = list(map(tf.identity, self.weights)), Tensors(), []
        common = common | {"loss_scale": tf.identity(self._optimizer.scale)}
        for name in inputs:
            batch, noted = self._annotated(weights, name, inputs, common)
            batches.append(batch)
            metrics |= noted
        if self.problem.joint:
            batches = [tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *batches)]
        passes = [self._gradient(weights, batch, common) for batch in batches]
        logits = tf.split(tf.concat([each.pop("logits") for each in passes], 0), len(inputs))
        for name, own in zip(inputs, logits, strict=True):
            metrics[f"{name}_accuracy"] = accuracy(
                own, inputs[name]["labels"], name == "source" or common["surveying"] < 1
            )
        sums = {key: tf.add_n([each[key] for each in passes]) for key in passes[0]}
        norm = self._optimizer.apply([sums.pop("gradient_0")], common["rate"], common["decay"])
        if tuner := self._fine_tuner:
            gradient = sums.pop("gradient_1") * (tuner.scale / common["loss_scale"])
            tuner.apply(gradient, common["backbone_rate"] * tf.identity(self._scales), tf.zeros([]))
        return {"loss": summed(sums.pop("loss")), "gradient_norm": averaged(norm), **metrics, **sums}

    def _annotated(
        self, weights: Vectors, domain: str, inputs: dict[str, Any], common: Tensors
    ) -> tuple[Tensors, Tensors]:
        def predict() -> tf.Tensor:
            others = [name for name in inputs if name != domain and self.problem.joint]
            images = tf.concat([inputs[name]["inputs"] for name in (domain, *others)], 0)
            return self.network.clean_pass(weights, images)[0][: labels.shape[0]]

        batch = inputs[domain]
        labels, metrics = batch["labels"], Tensors()
        batch = batch | {
            "wanted": tf.one_hot(labels, len(self.problem.classes)),
            "emphasis": tf.ones(labels.shape),
            "is_target": tf.fill(labels.shape, float(domain == "target")),
        }
        for objective in self._objectives:
            changes, noted = objective.annotate(domain, batch, common, predict)
            batch |= changes
            metrics |= noted
        return batch, metrics

    def _pass_gradient(self, weights: Vectors, batch: dict[str, Any], common: Tensors) -> Tensors:
        """One pass's loss, its gradient and its metrics."""
        shape = [batch["labels"].shape[0], self.network.edges, 1, 1, 1]
        scales = tf.unstack(tf.reshape(batch["path_scales"], shape), axis=1) if self._drops_paths else None
        inputs = self.network.feed.apply(batch["inputs"], batch["draw"])
        layers, outputs = self.network.run(weights, inputs, scales)
        terms, results = [], {"logits": outputs.logits}
        for objective in self._objectives:
            term, metrics = objective.loss(layers, outputs, batch, common, self.options)
            terms += [] if term is None else [term]
            results |= metrics
        loss = tf.add_n(terms)
        gradients = tf.gradients(loss * common["loss_scale"], list(weights))
        return {**results, "loss": loss, **{f"gradient_{at}": each for at, each in enumerate(gradients)}}
