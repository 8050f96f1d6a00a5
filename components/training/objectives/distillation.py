"""Learns unlabeled target images from the teacher's soft labels."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from sklearn.preprocessing import normalize

from components.data.store import Subset
from components.training.objectives.objective import Objective, Tensors, filled_in
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem

_SHARPENING = 3  # the label model leaves some of a sure label to every class
_EMPHASIS = 2  # the model is for the target


def sharpened(problem: RetrainProblem, target: Subset) -> np.ndarray:
    assert problem.teacher, "the problem refuses distillation without one"
    soft = problem.teacher.soft_labels(target.rows, problem.classes) * problem.target_classes
    return normalize(soft**_SHARPENING, "l1")


class Distillation(Objective):
    def __init__(self, problem: RetrainProblem) -> None:
        self._problem = problem

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        return {"distillation": _EMPHASIS * options.adaptation_strength}

    def read(self, batch: Subset) -> dict[str, np.ndarray]:
        if batch.domain != "target":
            return {"soft": np.zeros((len(batch), len(self._problem.classes)), np.float32)}
        return {"soft": sharpened(self._problem, batch)}

    def annotate(
        self, domain: str, batch: Tensors, common: Tensors, predict: Callable[[], tf.Tensor]
    ) -> tuple[Tensors, Tensors]:
        return filled_in(batch, batch["soft"], common["distillation"]), {}
