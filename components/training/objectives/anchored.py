"""Self-training that keeps to the class prior that a survey found.

The first steps learn the source alone. What that model says of the target is the survey: it may be wrong on
many images, but it cannot be led astray by the target's mix of classes.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from components.data.augment import Augmentation
from components.data.feed import Feed
from components.data.store import NO_LABEL, Subset
from components.training.losses import share
from components.training.objectives import self_training
from components.training.objectives.objective import Objective, Tensors, filled_in, ramped_strength
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem

_RAMP = 4  # times as fast as for a network that starts from nothing
_EVEN = (0.6, 0.8)  # the overlap with even shares at which a survey begins and ends to count as even
_INFORMED = (0.4, 0.55)  # the mean confidence, from chance to 1, at which it begins and ends to be believed
_PULL_FADES = (0.5, 0.8)  # shares of the steps after the survey
_LEAST_RATIO = 0.45
_POSE = (0.5, 0.85), (1, 0.3)  # by the share of all steps
_PRINTED = 0.7


class Anchored(Objective):
    def __init__(self, problem: RetrainProblem) -> None:
        assert problem.target, "there is nothing to adapt to otherwise"
        self._classes = len(problem.classes)
        self._labeled = np.isin(np.arange(self._classes), problem.target.labels)
        self._survey = problem.survey_steps / problem.length.steps
        # The anchor's shares and pull, and the running mean of the predictions.
        even = np.full(self._classes, 1 / self._classes)
        self.variables = [tf.Variable(np.float32(x), trainable=False) for x in (even, 0, even)]

    def survey(self, images: Subset, probabilities: np.ndarray) -> None:
        answers = np.where(images.labels == NO_LABEL, probabilities.argmax(1), images.labels)
        found = np.bincount(answers, minlength=self._classes) / len(answers)
        confidence = (self._classes * probabilities.max(1).mean() - 1) / (self._classes - 1)
        state = *anchor(found, self._labeled, confidence), found
        for variable, value in zip(self.variables, state, strict=True):
            variable.assign(np.asarray(value, np.float32))

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        after = max(0, progress - self._survey) / (1 - self._survey)
        return {
            "adaptation": ramped_strength(options, _RAMP * after),
            # A survey's shares are rough, so the last steps are free to join what the pull has split.
            "pull": float(np.interp(after, _PULL_FADES, [1, 0])),
        }

    def feed(self, feed: Feed, batch: Subset, progress: float) -> Feed:
        """Poses bridge the domains early, and later only cost a small network its room."""
        if not isinstance(feed, Augmentation):
            return feed
        printed = None if feed.flip else _PRINTED * (batch.domain == "source")  # for symbols, not for scenes
        return dataclasses.replace(feed, pose=float(np.interp(progress, *_POSE)), printed=printed)

    def annotate(
        self, domain: str, batch: Tensors, common: Tensors, predict: Callable[[], tf.Tensor]
    ) -> tuple[Tensors, Tensors]:
        if domain != "target":
            return {}, {}
        wanted, pull, running = self.variables
        logits = tf.cond(common["surveying"] > 0, lambda: tf.zeros_like(batch["wanted"]), predict)
        guesses = pseudo_labels(logits, wanted, running, pull * common["pull"])
        labels = filled_in(batch, tf.one_hot(guesses, self._classes), common["adaptation"])
        return labels, {"pseudo_label_share": share(guesses >= 0, batch["labels"] < 0)}


def pseudo_labels(logits: tf.Tensor, wanted: tf.Tensor, running: tf.Variable, pull: tf.Tensor) -> tf.Tensor:
    """A class that seemed absent may only be rare, so its sure images are not taught another name."""
    rare = tf.reduce_max(tf.where(wanted > 0, 0.0, tf.nn.softmax(logits)), -1) >= self_training.CONFIDENCE
    return tf.where(rare, -1, self_training.pseudo_labels(logits, wanted, running, pull, _LEAST_RATIO))


def anchor(found: np.ndarray, labeled: np.ndarray, confidence: float = 1) -> tuple[np.ndarray, float]:
    """The shares to pull toward, with 0 for a class that gets no pseudo-label, and how hard to pull.

    Shares that are nearly even owe their differences mostly to the survey's mistakes, so they are evened out.
    So are those of a model that is only guessing: kept, they would hand the target to its favorite class.
    """
    least, belief = min(0.1 / len(found), 0.01), float(np.interp(confidence, _INFORMED, [0, 1]))
    found = belief * found + (1 - belief) / len(found)
    evenness = float(np.interp(np.minimum(found, 1 / len(found)).sum(), _EVEN, [0, 1]))
    wanted = np.where((found >= least) | labeled, np.maximum(found, least) ** (1 - evenness), 0)
    return wanted / wanted.sum(), 1 + 2 * evenness
