"""What a search learns from, given the options and the labels at hand. No TensorFlow here."""

import dataclasses
from typing import Self

import numpy as np

from components.core.errors import InputError
from components.core.randomness import generator
from components.core.sizes import size_of
from components.data.batches import halves
from components.data.store import NO_LABEL, Dataset, Subset
from components.data.teacher import Teacher
from components.training.options import Length, RetrainOptions
from components.training.problem import RetrainProblem
from components.training.search_options import ROTATIONS, SearchOptions, has_target_labels, resolved_method
from models.spec import NetworkSpec


@dataclasses.dataclass(frozen=True)
class SearchProblem:
    """The two halves hold the domains that take part, with the labels that may be used."""

    method: str
    task: str  # classes, rot1 or rot4
    alpha: float
    weight_half: dict[str, Subset]
    architecture_half: dict[str, Subset]
    spec: NetworkSpec
    length: Length

    @property
    def adversarial(self) -> bool:
        return len(self.weight_half) == 2

    @property
    def judged(self) -> str:
        """The domain whose held-out accuracy shows that the supernet learned."""
        return "source" if self.alpha else "target"

    @property
    def chance(self) -> float:
        """That accuracy, for a network that always gives the commonest answer."""
        if self.task != "classes":
            return 1 / ROTATIONS
        labels = self.architecture_half[self.judged].labeled.labels
        return float(np.bincount(labels).max() / len(labels))

    @property
    def labels(self) -> dict[str, int]:
        both = (self.weight_half, self.architecture_half)
        return {d: sum(len(half[d].labeled) for half in both if d in half) for d in ("source", "target")}

    def guessing(
        self, options: RetrainOptions, data: Dataset, teacher: Teacher | None
    ) -> RetrainProblem | None:
        """The retraining on the search's own images, if it has any to guess labels for."""
        if not self.adversarial or self.task != "classes" or data.classes_differ:
            return None
        classes = data.classes[: self.spec.classes]
        found = dataclasses.replace(
            RetrainProblem.make(options, data, teacher),
            classes=classes,
            target_classes=np.ones(len(classes), bool),
            spec=self.spec,
            length=self.length,
            source=self.weight_half["source"],
            target=self.weight_half["target"],
        )
        return found if found.adapts else None

    @classmethod
    def make(cls, options: SearchOptions, data: Dataset, seed: int, features: tuple[int, ...] = ()) -> Self:
        """`features` is the shape of a backbone's, where the supernet stands on one."""
        target = data.subset("target", "train")
        method, task = resolved_method(options.method, data), options.task_on(data)
        rotates = task != "classes"
        if method in ("target", "adaptnas_c") and not rotates and not has_target_labels(data):
            raise InputError(
                f"--search_method={method} needs target labels, and there are none or only one. Give labels "
                "(see --target_labels), or use --search_method=adaptnas_s or --search_task=rotation."
            )

        domains = {"source": data.subset("source", "train"), "target": target}
        if method in ("source", "target"):
            domains = {method: domains[method]}
        weight_half, architecture_half = {}, {}
        for name, subset in domains.items():
            if name == "target" and options.target_per_class:
                subset = _few_per_class(subset, options.target_per_class, data, seed)
            if rotates or (name, method) == ("target", "adaptnas_s"):
                subset = dataclasses.replace(subset, labels=np.full_like(subset.labels, NO_LABEL))
            elif (name, method) != ("target", "adaptnas_c"):
                subset = subset.labeled
            if len(subset) < 2:
                raise InputError(
                    f"The search needs two training images of the {name}, and has {len(subset)}. "
                    "Give more, or skip the search with --genotype=adaptnas."
                )
            weight_half[name], architecture_half[name] = halves(subset, seed, f"search/halves/{name}")

        first = next(iter(weight_half))
        seen = max(int(half[name].labels.max()) for half in (weight_half, architecture_half) for name in half)
        classes = ROTATIONS if rotates else max(2, seen + 1)
        size = size_of(features[:2]) if features else options.size_for(data)
        return cls(
            method=method,
            task=task,
            alpha={"target": 0.0, "adaptnas_c": options.alpha}.get(method, 1.0),
            weight_half=weight_half,
            architecture_half=architecture_half,
            spec=options.spec(size, classes, data, *features[2:]),
            # A step reads a batch from each half, so an epoch passes over the whole.
            length=options.length(len(weight_half[first])),
        )


def _few_per_class(subset: Subset, count: int, data: Dataset, seed: int) -> Subset:
    classes = len(data.classes_of("target") or data.classes_of("source"))
    subset = subset[generator(seed, "search/target_per_class").permutation(len(subset))]
    kept = [
        np.flatnonzero(subset.labels == label)[: count * classes if label == NO_LABEL else count]
        for label in np.unique(subset.labels)
    ]
    return subset[np.concatenate(kept)] if kept else subset
