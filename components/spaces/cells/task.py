"""A search iteration: the weights step on one half of the data, then the architecture on the other."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from components.core.randomness import generator
from components.data.batches import Sampler, Stream
from components.data.feed import Draw, Feed
from components.data.store import Dataset, Subset
from components.data.teacher import Teacher
from components.features.features import Features
from components.spaces.cells import health
from components.spaces.cells.problem import SearchProblem
from components.training import distribute, losses
from components.training.feeds import feature_feed, image_feed
from components.training.history import Line
from components.training.muon import Muon
from components.training.objectives.objective import Tensors, adapting
from components.training.optimizers import Adam, learning_rate
from components.training.options import RetrainOptions
from components.training.search_options import ROTATIONS, SearchOptions
from models import device
from models.cells.supernet import CellPath, Supernet, gumbel_noise, gumbel_path, softmax_path

FIRST_TEMPERATURE, LAST_TEMPERATURE = 10.0, 0.1
_LAST_RATE = 0.04  # of the peak: DARTS goes from 0.025 to 0.001
_LABELED_SHARE = 0.5
_VIEWS = 2  # of each image, on a backbone
_SURVEYED_IMAGES = 512
_GUESSED_SHARE = 0.5  # of the source's weight, where the method itself gives the target none


class Search:
    """A `loop.Task`. The domains share a batch: a batch norm for each would hide their difference.

    With the recipe `retraining`, the supernet learns what the final network will: it has the same optimizer,
    cutout and guessed labels. It follows the default retraining, so that no --retrain flag voids a search.
    """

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
        self._replicas = strategy.num_replicas_in_sync
        options.check_replicas(self._replicas)
        self.options, self.seed = options, seed
        self.problem = problem = SearchProblem.make(options, data, seed, features.shape if features else ())
        self.length = problem.length
        retrains = options.recipe == "retraining"
        self._retrain = RetrainOptions(batch_size=options.batch_size)
        self._cutout = data.picks.cutout if retrains else 0.0
        guessing = problem.guessing(self._retrain, data, teacher) if retrains else None
        self._survey_steps = guessing.survey_steps if guessing else 0
        # Clutter is cut from stored images, so they must be as large as the supernet's.
        self._cluttered = guessing and guessing.cluttered and problem.spec.image_size == data.image_size
        fed = options if problem.task == "classes" else dataclasses.replace(options, flip=False)
        on_features = features and feature_feed(fed, data, seed, features, _VIEWS)
        self.feed: Feed = on_features or image_feed(fed, data, problem.spec.image_size)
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
            self._sgd = Muon(self._weights, net.layouts * retrains, nesterov=retrains, dtype=dtype)
            self._adam = Adam(net.architecture.value, dtype)
            self._guesser = adapting(guessing) if guessing else None
        self.variables = [net.architecture.value, *self._weights, *self._sgd.variables, *self._adam.variables]
        self.variables += self._guesser.variables if self._guesser else []
        # Of the operations, over the fastest one's. Set before the first step.
        self.latencies = np.ones(len(options.operation_names), np.float32)
        self._shards = distribute.shards(strategy)
        self._clean_pass = device.called(self._clean_logits)
        gradients = {"weights": self._weight_gradients, "architecture": self._architecture_gradient}
        self._gradients = {
            phase: device.called(x) if device.on_gpu() else x for phase, x in gradients.items()
        }
        self._steps = {
            "weights": distribute.compile_step(strategy, self._weight_step),
            "architecture": distribute.compile_step(strategy, self._architecture_step),
        }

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
        common = {
            "rate": learning_rate(step, steps, options.learning_rate, end=_LAST_RATE * options.learning_rate),
            "reversal": options.gamma * losses.reversal_ramp(progress, options.gamma_schedule),
            "temperature": FIRST_TEMPERATURE + (LAST_TEMPERATURE - FIRST_TEMPERATURE) * progress,
        }
        if self._guesser:
            common |= {"surveying": step < self._survey_steps, "survey_ends": step + 1 == self._survey_steps}
            common |= self._guesser.schedule(self._retrain, step / steps)
        return common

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

    def step(self, inputs: dict[str, Any]) -> Tensors:
        metrics: Tensors = {}
        for phase, run in self._steps.items():
            if phase in inputs:
                metrics |= run(*inputs[phase])
        if self._guesser and inputs["weights"][1]["survey_ends"]:
            self._guesser.survey(*self._survey())
        return metrics

    def observe(self) -> Line:
        return health.describe(self.supernet.architecture.numpy(), self.supernet.edge.operations)

    def _draw(self, batch: Subset, target: Subset | None, rng: np.random.Generator, step: int) -> Draw:
        feed = self._guesser.feed(self.feed, batch, step / self.length.steps) if self._guesser else self.feed
        backdrops = target[np.arange(len(batch)) % len(target)].take() if target and self._cluttered else None
        return feed.draw(rng, len(batch), self._cutout, backdrops)

    def _joint(self, batches: dict[str, Subset], rng: np.random.Generator, step: int) -> list[dict[str, Any]]:
        """One batch of both domains for each local replica, with each sample's weight in the two losses."""
        alpha, copies = self.problem.alpha, ROTATIONS if self.problem.task == "rot4" else 1
        parts: list[list[dict[str, Any]]] = [[] for _ in self._shards]
        for name, batch in batches.items():
            batch = batch[np.tile(np.arange(len(batch)), copies)]
            count, labels = len(batch), batch.labels
            if self.problem.task != "classes":
                in_turn = np.repeat(range(copies), count // copies)
                labels = in_turn if copies > 1 else rng.integers(ROTATIONS, size=count)
            share = alpha if name == "source" else 1 - alpha
            samples = {
                "labels": labels.astype(np.int32) if share else np.full(count, -1, np.int32),
                "class_weights": np.full(count, share / max(1, int(np.sum(labels >= 0))), np.float32),
                "is_target": np.full(count, name == "target", np.float32),
                "domain_weights": np.full(count, 0.5 / count, np.float32),
                "draw": self._draw(batch, batches.get("target"), rng, step),
                **(self._guesser.read(batch) if self._guesser else {}),
            }
            for part, shard in zip(parts, self._shards, strict=True):
                own = tf.nest.map_structure(lambda x, shard=shard: x[shard], samples)
                turns = None if self.problem.task == "classes" else labels[shard]
                part.append(own | {"images": self.feed.read(batch[shard], own["draw"], turns)})
        return [tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *part) for part in parts]

    def path(self, noise: tf.Tensor, temperature: tf.Tensor) -> CellPath:
        logits = tf.identity(self.supernet.architecture.value)
        if self.options.relaxation == "softmax":
            return softmax_path(logits)
        return gumbel_path(logits, noise, temperature)

    def losses(
        self, batch: dict[str, Any], path: CellPath, reversal: tf.Tensor, frozen: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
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

    def _annotated(self, batch: dict[str, Any], common: Tensors, phase: str) -> dict[str, Any]:
        """Where labels are guessed, the batch gains rows of `wanted` probabilities."""
        if not self._guesser:
            return batch
        sizes = self.sizes(phase)
        start = sizes["source"] // self._replicas
        wanted = tf.one_hot(batch["labels"], self.problem.spec.classes)
        target = tf.nest.map_structure(lambda x: x[start:], batch | {"wanted": wanted})
        target["emphasis"] = tf.ones(target["labels"].shape)

        def predict() -> tf.Tensor:
            return self._clean_pass(batch["images"])[start:]

        target |= self._guesser.annotate("target", target, common, predict)[0]
        weights = ((1 - self.problem.alpha) or _GUESSED_SHARE) / sizes["target"] * target["emphasis"]
        return batch | {
            "wanted": tf.stop_gradient(tf.concat([wanted[:start], target["wanted"]], 0)),
            "class_weights": tf.concat([batch["class_weights"][:start], weights], 0),
        }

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

    def _weight_step(self, batch: dict[str, Any], common: Tensors) -> Tensors:
        gradients, metrics = self._gradients["weights"](self._annotated(batch, common, "weights"), common)
        norm = self._sgd.apply(gradients, common["rate"], self.options.weight_decay)
        return metrics | {"gradient_norm": losses.averaged(norm)}

    def _weight_gradients(self, batch: dict[str, Any], common: Tensors) -> tuple[Any, Any]:
        path = self.path(common["noise"], common["temperature"])
        if self.options.relaxation == "gumbel":
            path = CellPath(path.choices)
        task_loss, domain_loss, metrics = self.losses(batch, path, common["reversal"])
        loss = (task_loss + self.problem.alpha * domain_loss) * self._sgd.scale
        gradients = tf.gradients(loss, self._weights, unconnected_gradients="zero")
        return gradients, {"loss": losses.summed(task_loss), **metrics}

    def _architecture_step(self, batch: dict[str, Any], common: Tensors) -> Tensors:
        batch = self._annotated(batch, common, "architecture")
        gradient, metrics = self._gradients["architecture"](batch, common)
        norm = self._adam.apply(gradient, self.options.architecture_rate, self.options.architecture_decay)
        return metrics | {"architecture_gradient_norm": losses.averaged(norm)}

    def _architecture_gradient(self, batch: dict[str, Any], common: Tensors) -> tuple[Any, Any]:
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
