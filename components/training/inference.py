"""What a network under training says of clean images, and the model that it ships as."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from components.core.chunks import chunks
from components.data.batches import Stream
from components.data.store import Subset
from components.training.history import Line
from components.training.network import Network
from components.training.problem import RetrainProblem
from models.build import backbone_weights, build

_STATISTICS_IMAGES = 2048
_MONITORED_IMAGES = 256
_SURVEY_STATISTICS_IMAGES, _SURVEYED_IMAGES, _SURVEYED_A_CLASS = 256, 1024, 50


class Inference:
    def __init__(
        self,
        network: Network,
        weights: Sequence[tf.Variable],
        problem: RetrainProblem,
        seed: int,
        batch_size: int,
    ) -> None:
        self._network, self._weights, self._problem = network, weights, problem
        self._seed, self._batch_size = seed, batch_size
        self._passes = 1 if network.body else 4  # over few images; a backbone's cost too much
        model = network.built.model
        signature = [tf.TensorSpec(model.input.shape, model.input.dtype)]
        self._predict = tf.function(lambda inputs: model(inputs), signature, autograph=False)

    def glance(self) -> Line:
        """A quick look at validation images, normalized by their own batch's statistics."""
        subset = self._problem.validation
        if not subset:
            return {}
        batches = self._clean_batches(subset, _MONITORED_IMAGES, "retrain/monitor")
        predicted = np.concatenate([logits.argmax(-1) for _, logits, _ in batches])
        labels = np.concatenate([batch.labels for batch, _, _ in batches])
        facts = {"largest_class_share": float(np.bincount(predicted).max() / len(predicted))}
        if (labels >= 0).any():
            facts["validation_accuracy"] = float((predicted == labels)[labels >= 0].mean())
        return facts

    def survey(self) -> tuple[Subset, np.ndarray]:
        """Some target images and their probabilities, under the source's statistics."""
        source, target = self._problem.source, self._problem.target
        assert source and target, "a method that surveys needs both"
        self._network.assign(self.measured(source, _SURVEY_STATISTICS_IMAGES))
        images = target[: max(_SURVEYED_IMAGES, _SURVEYED_A_CLASS * len(self._problem.classes))]
        return images, self.probabilities(images)

    def settle(self, images: int = _STATISTICS_IMAGES) -> None:
        """Gives the stock layers the weights, and statistics from clean images of the model's domain."""
        self._network.assign(self.measured(self._problem.train, images))

    def model(self) -> keras.Model:
        """The float32 model to ship, from images to probabilities."""
        self.settle()
        rest, whole = self._network.built, build(self._network.spec, self._problem.spec)
        whole.assign(rest.layers.variables | backbone_weights(rest.model))
        return whole.model

    def weights(self) -> dict[str, np.ndarray]:
        return {name: x.numpy() for name, x in self._network.named(self._values()).items()}

    def measured(self, subset: Subset, most: int = _STATISTICS_IMAGES) -> dict[str, np.ndarray]:
        """The weights, with batch norm's statistics of these images."""
        batches = self._clean_batches(subset, most, "retrain/calibrate", passes=self._passes)
        means, variances = np.stack([moments for _, _, moments in batches], axis=1)
        norms, values = self._network.norms, self.weights()
        for kind, joined in (("mean", means.mean(0)), ("var", variances.mean(0) + means.var(0))):
            parts = np.split(joined, np.cumsum(list(norms.values()))[:-1])
            values |= {f"{name}.running_{kind}": part for name, part in zip(norms, parts, strict=True)}
        return values

    def _values(self) -> list[tf.Tensor]:
        return [tf.constant(each.numpy()) for each in self._weights]

    def probabilities(self, subset: Subset) -> np.ndarray:
        """What it predicted when it last settled."""
        served = map(self._network.feed.served, chunks(subset, self._batch_size))
        return np.concatenate(list(map(self._predict, served)))

    def accuracies(self, subset: Subset, most: int) -> tuple[float, float]:
        """On the same labeled images, with their own batches' statistics and with the settled ones."""
        hits = [
            (logits.argmax(-1) == batch.labels, self.probabilities(batch).argmax(-1) == batch.labels)
            for batch, logits, _ in self._clean_batches(subset, most, "retrain/check")
        ]
        own, shipped = np.mean(hits, (0, 2))
        return float(own), float(shipped)

    def _clean_batches(
        self, subset: Subset, most: int, purpose: str, passes: int = 1
    ) -> list[tuple[Subset, np.ndarray, np.ndarray]]:
        """Some shuffled batches, each with its logits and batch norm's moments, in passes like the steps'."""
        size, network = self._batch_size, self._network
        stream, weights = Stream(len(subset), self._seed, purpose), self._values()
        batches = [subset[stream.batch(i, size)] for i in range(-(-min(most, passes * len(subset)) // size))]
        source = self._problem.source if self._problem.joint else None
        companions, results = Stream(len(source or ()), self._seed, f"{purpose}/source"), []
        for index, batch in enumerate(batches):
            parts = [batch, source[companions.batch(index, size)]] if source else [batch]
            inputs = tf.constant(np.concatenate([network.feed.read(part) for part in parts]))
            logits, moments = network.clean_pass(weights, inputs)
            results.append((batch, logits.numpy()[:size], moments.numpy()))
        return results
