"""A search iteration: the weights step on one half of the data, then the architecture on the other."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from components.core.randomness import generator
from components.data.batches import Sampler
from components.data.feed import Draw, Feed
from components.data.store import Dataset, Subset
from components.features.features import Features
from components.spaces.cells import health
from components.spaces.cells.problem import SearchProblem
from components.training import distribute, losses
from components.training.feeds import feature_feed, image_feed
from components.training.history import Line
from components.training.optimizers import Adam, Sgd, learning_rate
from components.training.search_options import ROTATIONS, SearchOptions
from models import device
from models.cells.supernet import CellPath, Supernet, gumbel_noise, gumbel_path, softmax_path

FIRST_TEMPERATURE, LAST_TEMPERATURE = 10.0, 0.1
_LAST_RATE = 0.04  # of the peak: DARTS goes from 0.025 to 0.001
_LABELED_SHARE = 0.5
_VIEWS = 2  # of each image, on a backbone


class Search:
    """A `loop.Task`. The domains share a batch: a batch norm for each would hide their difference."""

    def __init__(
        self,
        options: SearchOptions,
        data: Dataset,
        seed: int,
        strategy: tf.distribute.Strategy,
        dtype: str = "float32",
        features: Features | None = None,
    ) -> None:
        self._replicas = strategy.num_replicas_in_sync
        options.check_replicas(self._replicas)
        self.options, self.data, self.seed, self.features = options, data, seed, features
        self.problem = problem = SearchProblem.make(options, data, seed, features.shape if features else ())
        self.length = problem.length
        fed = options if problem.task == "classes" else dataclasses.replace(options, flip=False)
        self.feed: Feed = (
            feature_feed(fed, data, seed, features, _VIEWS)
            if features
            else image_feed(fed, data, problem.spec.image_size)
        )
        self._samplers = {
            phase: {
                name: Sampler(subset, seed, f"search/{phase}/{name}", _LABELED_SHARE)
                for name, subset in half.items()
            }
            for phase, half in (("weights", problem.weight_half), ("architecture", problem.architecture_half))
        }
        with strategy.scope():
            self.supernet = net = Supernet(
                problem.spec,
                options.operation_names,
                options.nodes,
                seed=int(generator(seed, "search/weights").integers(2**31)),
                dtype=dtype if dtype == "float32" else f"mixed_{dtype}",
            )
            self._weights = [net.shared.value, *(bank.value for bank in net.banks)]
            self._sgd, self._adam = self._optimizer(dtype), Adam(net.architecture.value, dtype)
        self.variables = [net.architecture.value, *self._weights, *self._sgd.variables, *self._adam.variables]
        # Of the operations, over the fastest one's. Set before the first step.
        self.latencies = np.ones(len(options.operation_names), np.float32)
        self._shards = distribute.shards(strategy)
        gradients = {"weights": self._weight_gradients, "architecture": self._architecture_gradient}
        self._gradients = {
            phase: device.called(x) if device.on_gpu() else x for phase, x in gradients.items()
        }
        self._steps = {
            "weights": distribute.compile_step(strategy, self._weight_step),
            "architecture": distribute.compile_step(strategy, self._architecture_step),
        }

    def _optimizer(self, dtype: str) -> Sgd:
        return Sgd(self._weights, dtype=dtype)

    @property
    def warmup_steps(self) -> int:
        return int(self.options.warmup * self.length.steps)

    def sizes(self, phase: str) -> dict[str, int]:
        """Images of each domain in a step. β moves them between the domains, in whole shares of a replica."""
        size = self.options.batch_size
        if phase == "weights" or self.problem.method != "adaptnas_c":
            return dict.fromkeys(self.problem.weight_half, size)
        units = 2 * size // self._replicas
        source = self._replicas * min(max(round(self.options.beta * units), 1), units - 1)
        return {"source": source, "target": 2 * size - source}

    def _schedule(self, step: int) -> dict[str, float]:
        options, steps = self.options, self.length.steps
        progress = step / max(1, steps - 1)
        return {
            "rate": learning_rate(step, steps, options.learning_rate, end=_LAST_RATE * options.learning_rate),
            "reversal": options.gamma * losses.reversal_ramp(progress, options.gamma_schedule),
            "temperature": FIRST_TEMPERATURE + (LAST_TEMPERATURE - FIRST_TEMPERATURE) * progress,
        }

    def prepare(self, step: int) -> dict[str, Any]:
        inputs, common = {}, self._schedule(step)
        for phase, samplers in self._samplers.items():
            if phase == "architecture" and step < self.warmup_steps:
                continue
            rng = generator(self.seed, f"search/{phase}", step)
            noise = gumbel_noise(rng, self.supernet.architecture.shape)
            batches = {name: samplers[name].batch(step, size) for name, size in self.sizes(phase).items()}
            inputs[phase] = (
                self._joint(batches, rng, step),
                {k: np.float32(v) for k, v in common.items()} | {"noise": noise},
            )
        return tf.nest.map_structure(tf.constant, inputs)

    def step(self, inputs: dict[str, Any]) -> dict[str, tf.Tensor]:
        metrics: dict[str, tf.Tensor] = {}
        for phase, run in self._steps.items():
            if phase in inputs:
                metrics |= run(*inputs[phase])
        return metrics

    def observe(self) -> Line:
        return health.describe(self.supernet.architecture.numpy(), self.supernet.edge.operations)

    def _draw(self, batch: Subset, target: Subset | None, rng: np.random.Generator, step: int) -> Draw:
        return self.feed.draw(rng, len(batch))

    def _known_of(self, batch: Subset) -> dict[str, np.ndarray]:
        """What `_annotated` needs to know of these images."""
        return {}

    def _annotated(self, batch: dict[str, Any], common: dict[str, tf.Tensor], phase: str) -> dict[str, Any]:
        """The batch, perhaps with rows of `wanted` probabilities in place of its labels."""
        return batch

    def _joint(self, batches: dict[str, Subset], rng: np.random.Generator, step: int) -> list[dict[str, Any]]:
        """One batch of both domains for each local replica, with each sample's weight in the two losses."""
        alpha, copies = self.problem.alpha, ROTATIONS if self.problem.task == "rot4" else 1
        parts: list[list[dict[str, Any]]] = [[] for _ in self._shards]
        for name, batch in batches.items():
            batch = batch[np.tile(np.arange(len(batch)), copies)]
            count, labels = len(batch), batch.labels
            if self.problem.task != "classes":
                labels = (
                    np.repeat(range(copies), count // copies)
                    if copies > 1
                    else rng.integers(ROTATIONS, size=count)
                )
            share = alpha if name == "source" else 1 - alpha
            samples = {
                "labels": labels.astype(np.int32) if share else np.full(count, -1, np.int32),
                "class_weights": np.full(count, share / max(1, int(np.sum(labels >= 0))), np.float32),
                "is_target": np.full(count, name == "target", np.float32),
                "domain_weights": np.full(count, 0.5 / count, np.float32),
                "draw": self._draw(batch, batches.get("target"), rng, step),
                **self._known_of(batch),
            }
            for part, shard in zip(parts, self._shards, strict=True):
                own = tf.nest.map_structure(lambda x, shard=shard: x[shard], samples)
                turns = None if self.problem.task == "classes" else labels[shard]
                part.append(own | {"images": self.feed.read(batch[shard], own["draw"], turns)})
        return [tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *part) for part in parts]

    def path(self, noise: tf.Tensor, temperature: tf.Tensor) -> CellPath:
        logits = tf.identity(self.supernet.architecture.value)
        return (
            softmax_path(logits)
            if self.options.relaxation == "softmax"
            else gumbel_path(logits, noise, temperature)
        )

    def losses(
        self, batch: dict[str, Any], path: CellPath, reversal: tf.Tensor, frozen: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, dict[str, tf.Tensor]]:
        """The task's loss, the discriminator's, and metrics."""
        images = self.feed.apply(batch["images"], batch["draw"])
        _, logits, domain = self.supernet.forward(images, path, reversal, frozen)
        task_loss = losses.class_loss(logits, batch.get("wanted", batch["labels"]), batch["class_weights"])
        is_target = batch["is_target"] > 0
        metrics = {
            "source_accuracy": losses.accuracy(logits, batch["labels"], ~is_target),
            "target_accuracy": losses.accuracy(logits, batch["labels"], is_target),
        }
        if not self.problem.adversarial:
            return task_loss, tf.constant(0.0), metrics
        domain_loss = losses.domain_loss(domain, batch["is_target"], batch["domain_weights"])
        metrics["domain_loss"] = losses.summed(domain_loss)
        metrics["discriminator_accuracy"] = losses.share((domain > 0) == is_target)
        return task_loss, domain_loss, metrics

    def _weight_step(self, batch: dict[str, Any], common: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        gradients, metrics = self._gradients["weights"](self._annotated(batch, common, "weights"), common)
        norm = self._sgd.apply(gradients, common["rate"], self.options.weight_decay)
        return metrics | {"gradient_norm": losses.averaged(norm)}

    def _weight_gradients(self, batch: dict[str, Any], common: dict[str, tf.Tensor]) -> tuple[Any, Any]:
        path = self.path(common["noise"], common["temperature"])
        if self.options.relaxation == "gumbel":
            path = CellPath(path.choices)
        task_loss, domain_loss, metrics = self.losses(batch, path, common["reversal"])
        loss = (task_loss + self.problem.alpha * domain_loss) * self._sgd.scale
        gradients = tf.gradients(loss, self._weights, unconnected_gradients="zero")
        return gradients, {"loss": losses.summed(task_loss), **metrics}

    def _architecture_step(self, batch: dict[str, Any], common: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        batch = self._annotated(batch, common, "architecture")
        gradient, metrics = self._gradients["architecture"](batch, common)
        norm = self._adam.apply(gradient, self.options.architecture_rate, self.options.architecture_decay)
        return metrics | {"architecture_gradient_norm": losses.averaged(norm)}

    def _architecture_gradient(self, batch: dict[str, Any], common: dict[str, tf.Tensor]) -> tuple[Any, Any]:
        options, logits = self.options, self.supernet.architecture.value
        path = self.path(common["noise"], common["temperature"])
        task_loss, domain_loss, metrics = self.losses(batch, path, common["reversal"], frozen=True)
        priors = options.beta_decay * tf.reduce_mean(tf.reduce_logsumexp(logits, -1)) / self._replicas
        if options.latency_weight:
            expected = tf.reduce_mean(tf.reduce_sum(tf.nn.softmax(logits) * self.latencies, -1))
            priors += options.latency_weight * tf.math.log(expected) / self._replicas
        loss = task_loss + priors
        if options.architecture_sees_domain:
            loss += self.problem.alpha * domain_loss
        return tf.gradients(loss * self._adam.scale, logits)[0], {
            "validation_loss": losses.summed(task_loss),
            "validation_accuracy": metrics[f"{self.problem.judged}_accuracy"],
        }
