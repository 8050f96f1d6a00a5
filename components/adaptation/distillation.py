"""Learns unlabeled target images from the teacher's soft labels."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from sklearn.preprocessing import normalize

from components.adaptation.objective import Objective, Tensors, filled_in
from components.data.store import Subset
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem

_SHARPENING = 3  # spreading leaves even a sure label far from 1
_EMPHASIS = 2  # the model is for the target


class Distillation(Objective):
    def __init__(self, problem: RetrainProblem) -> None:
        assert problem.teacher, "the problem refuses distillation without one"
        self._teacher, self._problem = problem.teacher, problem

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        return {"distillation": _EMPHASIS * options.adaptation_strength}

    def read(self, batch: Subset) -> dict[str, np.ndarray]:
        if batch.domain != "target":
            return {"soft": np.zeros((len(batch), len(self._problem.classes)), np.float32)}
        soft = self._teacher.soft_labels(batch.rows, self._problem.classes) * self._problem.target_classes
        return {"soft": normalize(soft**_SHARPENING, "l1")}

    def annotate(
        self, domain: str, batch: Tensors, common: Tensors, predict: Callable[[], tf.Tensor]
    ) -> tuple[Tensors, Tensors]:
        return filled_in(batch, batch["soft"], common["distillation"]), {}
