"""The step that trains a network on a list of objectives."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from components.adaptation.objective import Objective, Tensors
from components.core.randomness import generator
from components.data.batches import Sampler, evened
from components.training import distribute
from components.training.history import Line
from components.training.inference import Inference
from components.training.losses import accuracy, averaged, summed
from components.training.muon import Muon
from components.training.network import Network, called
from components.training.optimizers import Sgd, learning_rate
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from models.weights import initial_vector, overlaid

LABELED_SHARE = 0.25  # of a target batch, where labels are few


@dataclasses.dataclass(frozen=True)
class Start:
    """Where a training begins.

    Attributes:
        seed: of the first weights, the batches and the augmentation.
        values: weights by name, in place of random ones.
        frozen: the weights whose names begin with one of these never move.
    """

    seed: int
    values: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    frozen: tuple[str, ...] = ()


class Trainer:
    """A `loop.Task`.

    Unless the problem is joint, each domain makes its own pass, so batch norm removes their differences.
    """

    def __init__(
        self,
        network: Network,
        objectives: Sequence[Objective],
        start: Start,
        problem: RetrainProblem,
        options: RetrainOptions,
        strategy: tf.distribute.Strategy,
    ) -> None:
        options.check_replicas(strategy.num_replicas_in_sync)
        self.network, self.problem, self.length = network, problem, problem.length
        self._objectives, self._start, self._drops_paths = (
            objectives,
            start,
            options.drop_path * network.edges > 0,
        )
        source = problem.source and evened(problem.source, options.balance)
        self._samplers = {
            name: Sampler(subset, start.seed, f"retrain/{name}", LABELED_SHARE)
            for name, subset in {"source": source, "target": problem.target}.items()
            if subset
        }
        for objective in objectives:
            objective.build(network.layers, network.outputs)
        layout = network.layers.weights
        self._frozen = np.repeat([w.name.startswith(start.frozen) for w in layout], [w.size for w in layout])
        with strategy.scope():
            self.weights = tf.Variable(tf.zeros(len(self._frozen)))
            for objective in objectives:
                objective.variables = [tf.Variable(np.float32(x), trainable=False) for x in objective.state()]
            self._optimizer = (
                Muon([self.weights], [layout], options.nesterov, network.dtype)
                if options.optimizer == "muon"
                else Sgd([self.weights], options.nesterov, network.dtype)
            )
            # Checkpoints of format 1 have a value for each class here, whatever the objectives.
            state = [each for objective in objectives for each in objective.variables]
            state = state or [tf.Variable(tf.zeros(len(problem.classes)), trainable=False)]
        self.variables = [self.weights, *state, *self._optimizer.variables]
        self._blank = [variable.numpy() for variable in self.variables[1:]]

        self._shards = distribute.shards(strategy)
        self._step = distribute.compile_step(strategy, self._replica_step)
        self._gradient = called(self._pass_gradient)
        size = options.batch_size // strategy.num_replicas_in_sync
        self.inference = Inference(network, self.weights, problem, start.seed, size)
        self.restart(options)

    def start_from(self, values: Mapping[str, np.ndarray]) -> None:
        self._start = dataclasses.replace(self._start, values=values)
        self.restart(self.options)

    def restart(self, options: RetrainOptions) -> None:
        """Goes back to the first step without tracing again.

        The options may differ in learning rate, decay, cutout and adaptation strength, and in drop-path
        unless it was 0.
        """
        self.options, layout = options, self.network.layers.weights
        random = initial_vector(layout, generator(self._start.seed, "retrain/weights"))
        self.weights.assign(overlaid(layout, random, self._start.values))
        for variable, value in zip(self.variables[1:], self._blank, strict=True):
            variable.assign(value)

    def prepare(self, step: int) -> tuple[list[Any], dict[str, Any]]:
        options, size, steps, feed = (
            self.options,
            self.options.batch_size,
            self.length.steps,
            self.network.feed,
        )
        survey = self.problem.survey_steps
        cutout = self.problem.cutout if options.cutout is None else options.cutout
        drop = options.drop_path * (step + 1) / steps
        replicas: list[dict[str, Any]] = [{} for _ in self._shards]
        batches = {name: sampler.batch(step, size) for name, sampler in self._samplers.items()}
        backdrops = batches["target"].take() if self.problem.cluttered else None
        if step < survey:  # more of the source takes the target's place, so one traced step serves throughout
            batches["target"] = self._samplers["source"].batch(steps + step, size)
        for name, batch in batches.items():
            rng = generator(self._start.seed, f"retrain/augment/{name}", step)
            drawer = feed
            for objective in self._objectives:
                drawer = objective.feed(drawer, batch, step / steps)
            draw = drawer.draw(rng, size, cutout, backdrops)
            path_scales = ((rng.random((size, self.network.edges)) >= drop) / (1 - drop)).astype(np.float32)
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
        }
        for objective in self._objectives:
            common |= objective.schedule(options, step / steps)
        return tf.nest.map_structure(tf.constant, (replicas, {k: np.float32(v) for k, v in common.items()}))

    def step(self, inputs: tuple[list[Any], dict[str, Any]]) -> dict[str, tf.Tensor]:
        metrics = self._step(*inputs)
        if inputs[1]["survey_ends"]:
            images, probabilities = self.inference.survey()
            for objective in self._objectives:
                objective.survey(images, probabilities)
        return metrics

    def observe(self) -> Line:
        return self.inference.glance()

    def _replica_step(self, inputs: dict[str, Any], common: Tensors) -> Tensors:
        weights, metrics, batches = tf.identity(self.weights), Tensors(), []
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
        gradient = sums.pop("gradient")
        if self._frozen.any():
            gradient = tf.where(self._frozen, 0.0, gradient)
        norm = self._optimizer.apply([gradient], common["rate"], common["decay"])
        if self._frozen.any():  # decay moves a weight without a gradient too
            self.weights.assign(tf.where(self._frozen, weights, self.weights))
        return {"loss": summed(sums.pop("loss")), "gradient_norm": averaged(norm), **metrics, **sums}

    def _annotated(
        self, weights: tf.Tensor, domain: str, inputs: dict[str, Any], common: Tensors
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

    def _pass_gradient(self, weights: tf.Tensor, batch: dict[str, Any], common: Tensors) -> Tensors:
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
        return {**results, "loss": loss, "gradient": tf.gradients(loss * common["loss_scale"], weights)[0]}
