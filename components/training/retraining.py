"""The step that trains a genotype from scratch and adapts it to the target, for tuning and retraining."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from components.data.augment import Augmentation
from components.data.batches import Sampler, Stream
from components.data.store import Dataset, Subset
from components.randomness import generator
from components.training import distribute, objectives
from components.training.history import Line
from components.training.muon import Muon
from components.training.optimizers import Sgd, learning_rate
from components.training.options import RetrainOptions
from components.training.plan import RetrainPlan
from models import cells
from models.discriminator import discriminator, reverse_gradient
from models.fast_layers import FastLayers
from models.genotype import Genotype
from models.keras_layers import KerasLayers
from models.network import classifier, symbolic_network
from models.weights import initial_vector, unpack

LABELED_SHARE = 0.25  # of a target batch, where labels are few
REVERSAL = 0.1  # at 1, the reversed gradient wrecks a short training
_CALIBRATION_IMAGES = 2048
_MONITORED_IMAGES = 256


def _called(function: Callable[..., Any]) -> Callable[..., Any]:
    """Traced once and left as a call, however often a step uses it."""
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


class Retraining:
    """A `loop.Task`. Each domain makes its own pass, so batch norm removes what differs between them."""

    def __init__(
        self,
        genotype: Genotype,
        options: RetrainOptions,
        data: Dataset,
        seed: int,
        strategy: tf.distribute.Strategy,
        dtype: str = "float32",
    ) -> None:
        options.check_replicas(strategy.num_replicas_in_sync)
        self.plan = plan = RetrainPlan.make(options, data)
        self.length = plan.length
        self._genotype, self._seed, self._dtype, self._picks = genotype, seed, dtype, data.picks
        self._drops_paths = options.drop_path > 0
        self._edges = plan.spec.cells * max(len(genotype.normal), len(genotype.reduce))
        self._augmentation = Augmentation(
            options.augmentation,
            data.image_size,
            view=data.image_size / data.stored_size,
            flip=data.picks.flip if options.flip is None else options.flip,
            keep_color=data.picks.color_matters,
        )
        domains = {"source": plan.source, "target": plan.target}
        self._samplers = {
            name: Sampler(subset, seed, f"retrain/{name}", LABELED_SHARE)
            for name, subset in domains.items()
            if subset
        }

        self._layers = KerasLayers()
        images, outputs = symbolic_network(self._layers, genotype, plan.spec)
        self._model = classifier(images, outputs.logits)
        signature = [tf.TensorSpec(images.shape, tf.uint8)]
        self._predict = tf.function(lambda images: self._model(images), signature, autograph=False)
        if plan.adaptation == "dann":
            discriminator(self._layers, outputs.features)
        with strategy.scope():
            self.weights = tf.Variable(tf.zeros(sum(weight.size for weight in self._layers.weights)))
            self._class_shares = tf.Variable(tf.zeros(len(plan.classes)), trainable=False)
            self._optimizer = (
                Muon(self.weights, self._layers.weights, options.nesterov, dtype)
                if options.optimizer == "muon"
                else Sgd([self.weights], options.nesterov, dtype)
            )
        self.variables = [self.weights, self._class_shares, *self._optimizer.variables]
        self._blank = [variable.numpy() for variable in self._optimizer.variables]

        self._shards = distribute.shards(strategy)
        self._step = distribute.compile_step(strategy, self._replica_step)
        self._gradient, self._infer = _called(self._pass_gradient), _called(self._clean_pass)
        self.restart(options)

    def restart(self, options: RetrainOptions) -> None:
        """Goes back to the first step without tracing again.

        The options may differ in learning rate, decay, cutout and adaptation strength, and in drop-path
        unless it was 0.
        """
        self.options = options
        self.weights.assign(initial_vector(self._layers.weights, generator(self._seed, "retrain/weights")))
        self._class_shares.assign(self.plan.target_classes / max(1, self.plan.target_classes.sum()))
        for variable, value in zip(self._optimizer.variables, self._blank, strict=True):
            variable.assign(value)

    def prepare(self, step: int) -> tuple[list[Any], dict[str, Any]]:
        options, size, progress = self.options, self.options.batch_size, step / self.length.steps
        cutout = self._picks.cutout if options.cutout is None else options.cutout
        drop = options.drop_path * (step + 1) / self.length.steps
        replicas: list[dict[str, Any]] = [{} for _ in self._shards]
        batches = {name: sampler.batch(step, size) for name, sampler in self._samplers.items()}
        cluttered = self.plan.pseudo_labels and options.augmentation == "strong"
        backdrops = batches["target"].take() if cluttered else None
        for name, batch in batches.items():
            rng = generator(self._seed, f"retrain/augment/{name}", step)
            draw = self._augmentation.draw(rng, size, cutout, backdrops)
            path_scales = ((rng.random((size, self._edges)) >= drop) / (1 - drop)).astype(np.float32)
            for inputs, shard in zip(replicas, self._shards, strict=True):
                inputs[name] = {
                    "images": batch.take(shard),
                    "labels": batch.labels[shard],
                    "draw": {key: value[shard] for key, value in draw.items()},
                    "path_scales": path_scales[shard],
                }
        ramp = objectives.reversal_ramp(min(1, 2 * progress), "cosine")  # early guesses are poor
        common = {
            "rate": learning_rate(
                step, self.length.steps, options.learning_rate, options.schedule, options.warmup
            ),
            "decay": options.weight_decay,
            "adaptation": options.adaptation_strength * ramp,
            "balance": objectives.balance(progress),
        }
        return tf.nest.map_structure(tf.constant, (replicas, {k: np.float32(v) for k, v in common.items()}))

    def step(self, inputs: tuple[list[Any], dict[str, Any]]) -> dict[str, tf.Tensor]:
        return self._step(*inputs)

    def observe(self) -> Line:
        """A quick look at validation images, normalized by their own batch's statistics."""
        subset = self.plan.validation
        if not subset:
            return {}
        batches = self._clean_batches(subset, _MONITORED_IMAGES, "retrain/monitor")
        predicted = np.concatenate([logits.argmax(-1) for _, logits, _ in batches])
        labels = np.concatenate([batch.labels for batch, _, _ in batches])
        facts = {"largest_class_share": float(np.bincount(predicted).max() / len(predicted))}
        if (labels >= 0).any():
            facts["validation_accuracy"] = float((predicted == labels)[labels >= 0].mean())
        return facts

    def model(self) -> keras.Model:
        """The float32 model to ship, with batch norm's statistics measured on clean images of its domain."""
        batches = self._clean_batches(
            self.plan.calibration, _CALIBRATION_IMAGES, "retrain/calibrate", passes=4
        )
        means, variances = np.stack([moments for _, _, moments in batches], axis=1)
        cuts = np.cumsum([norm.moving_mean.shape[0] for norm in self._layers.norms])[:-1]
        mean, variance = means.mean(0), variances.mean(0) + means.var(0)
        moments = list(zip(np.split(mean, cuts), np.split(variance, cuts), strict=True))
        self._layers.assign(unpack(self._layers.weights, tf.constant(self.weights.numpy())), moments)
        return self._model

    def probabilities(self, subset: Subset) -> np.ndarray:
        """What the last `model()` predicts."""
        size, side = self.options.batch_size, self._augmentation.size
        parts = [self._predict(subset.take(slice(i, i + size), side)) for i in range(0, len(subset), size)]
        return np.concatenate(parts)

    def accuracies(self, subset: Subset, most: int) -> tuple[float, float]:
        """On the same labeled images, with their own batches' statistics and with the last `model()`'s."""
        hits = [
            (logits.argmax(-1) == batch.labels, self.probabilities(batch).argmax(-1) == batch.labels)
            for batch, logits, _ in self._clean_batches(subset, most, "retrain/check")
        ]
        own, shipped = np.mean(hits, (0, 2))
        return float(own), float(shipped)

    def _clean_batches(
        self, subset: Subset, most: int, purpose: str, passes: int = 1
    ) -> list[tuple[Subset, np.ndarray, np.ndarray]]:
        """Some shuffled batches, each with its logits and batch norm's moments."""
        size = len(range(self.options.batch_size)[self._shards[0]])
        stream, weights = Stream(len(subset), self._seed, purpose), tf.constant(self.weights.numpy())
        batches = [subset[stream.batch(i, size)] for i in range(-(-min(most, passes * len(subset)) // size))]
        results = (self._infer(weights, tf.constant(batch.take())) for batch in batches)
        return [
            (batch, logits.numpy(), moments.numpy())
            for batch, (logits, moments) in zip(batches, results, strict=True)
        ]

    def _network(self, layers: FastLayers, images: tf.Tensor) -> cells.Outputs:
        return cells.network(layers, images, self.plan.spec, cells.genotype_nodes(self._genotype))

    def _clean_pass(self, weights: tf.Tensor, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        layers = FastLayers(unpack(self._layers.weights, weights), dtype=self._dtype)
        logits = self._network(layers, self._augmentation.plain(images)).logits
        return tf.cast(logits, tf.float32), tf.stack(
            [tf.concat(each, 0) for each in zip(*layers.moments, strict=True)]
        )

    def _pass_gradient(self, weights: tf.Tensor, batch: dict[str, Any]) -> dict[str, tf.Tensor]:
        """One domain's loss and its gradient."""
        options, size = self.options, batch["labels"].shape[0]
        scales = tf.unstack(tf.reshape(batch["path_scales"], [size, -1, 1, 1, 1]), axis=1)
        layers = FastLayers(
            unpack(self._layers.weights, weights), scales if self._drops_paths else None, self._dtype
        )
        outputs = self._network(layers, self._augmentation.apply(batch["images"], batch["draw"]))

        def class_loss(logits: tf.Tensor) -> tf.Tensor:
            return objectives.class_loss(logits, batch["labels"], batch["weights"], options.label_smoothing)

        loss, results = class_loss(outputs.logits), {"logits": outputs.logits}
        if outputs.auxiliary_logits is not None:
            loss += options.auxiliary_weight * class_loss(outputs.auxiliary_logits)
        if self.plan.adaptation == "dann":
            domain = tf.squeeze(
                discriminator(layers, reverse_gradient(outputs.features, batch["reversal"])), 1
            )
            loss += objectives.domain_loss(
                domain, tf.fill([size], batch["is_target"]), 0.5 / options.batch_size
            )
            results["domain_hits"] = objectives.share((domain > 0) == (batch["is_target"] > 0))
        return {**results, "loss": loss, "gradient": tf.gradients(loss * batch["loss_scale"], weights)[0]}

    def _replica_step(self, inputs: dict[str, Any], common: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        weights, metrics, passes = tf.identity(self.weights), {}, []
        for name, batch in inputs.items():
            known = labels = batch["labels"]
            emphasis = tf.ones(known.shape)
            if name == "target" and self.plan.pseudo_labels:
                logits, _ = self._infer(weights, batch["images"])
                guesses = objectives.pseudo_labels(
                    logits, self.plan.target_classes, self._class_shares, common["balance"]
                )
                labels, emphasis = (
                    tf.where(known >= 0, known, guesses),
                    tf.where(known >= 0, 1.0, common["adaptation"]),
                )
                metrics["pseudo_label_share"] = objectives.share(guesses >= 0, known < 0)
            extras = {
                "labels": labels,
                "weights": emphasis / self.options.batch_size,
                "is_target": tf.constant(float(name == "target")),
                "reversal": REVERSAL * common["adaptation"],
                "loss_scale": tf.identity(self._optimizer.scale),
            }
            passes.append(self._gradient(weights, batch | extras))
            metrics[f"{name}_accuracy"] = objectives.accuracy(passes[-1]["logits"], known)

        def added(key: str) -> tf.Tensor:
            return tf.add_n([each[key] for each in passes])

        if self.plan.adaptation == "dann":
            metrics["discriminator_accuracy"] = added("domain_hits")
        norm = self._optimizer.apply([added("gradient")], common["rate"], common["decay"])
        return {
            "loss": objectives.summed(added("loss")),
            "gradient_norm": objectives.averaged(norm),
            **metrics,
        }
