"""What retraining learns from, given the options and the labels at hand. No TensorFlow here."""

import dataclasses
import math
from typing import Self

import numpy as np

from components.core.errors import InputError
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.data.store import NO_LABEL, Dataset, Subset
from components.data.teacher import Teacher
from components.training.objectives import METHODS, Method
from components.training.options import Length, RetrainOptions
from models.spec import NetworkSpec

_MOST_TRIAL_STEPS = 200


@dataclasses.dataclass(frozen=True)
class RetrainProblem:
    """Labels are indices into `classes`. A domain that takes no part in the steps is None."""

    on: str
    adaptation: str
    classes: tuple[str, ...]
    target_classes: np.ndarray  # which of `classes` a pseudo-label may name
    source: Subset | None
    target: Subset | None
    domain: str  # the one that the model is for
    train: Subset  # its training images, which give batch norm its statistics
    validation: Subset  # its validation images
    spec: NetworkSpec
    length: Length
    cutout: float  # where the options leave it open
    teacher: Teacher | None = None
    survey: float = 0.0  # of the steps
    apart: bool = False  # each domain has its own batches, whatever the method

    @property
    def method(self) -> Method:
        return METHODS[self.adaptation]

    @property
    def adapts(self) -> bool:
        """Whether the steps learn from unlabeled images, so that the adaptation's strength has effect."""
        unlabeled = bool(self.target and (self.target.labels == NO_LABEL).any())
        return bool(self.method.objective) and (unlabeled or not self.method.guesses_labels)

    @property
    def cluttered(self) -> bool:
        return self.adapts and self.method.cluttered and not self.spec.features

    @property
    def joint(self) -> bool:
        return self.method.joint and not self.apart and bool(self.source and self.target)

    @property
    def survey_steps(self) -> int:
        return int(self.survey * self.length.steps) if self.adapts and self.method.surveys else 0

    @property
    def labels(self) -> dict[str, int]:
        used = {"source": self.source, "target": self.target}
        return {domain: len(subset.labeled) if subset else 0 for domain, subset in used.items()}

    @classmethod
    def make(cls, options: RetrainOptions, data: Dataset, teacher: Teacher | bool | None = None) -> Self:
        """Before teach has run, `teacher` says whether there will be one."""
        source, target = data.subset("source", "train").labeled, data.subset("target", "train")
        on, adaptation = _resolve(
            options, data, len(target.labeled) / max(1, len(target)), taught=bool(teacher)
        )
        if on != "target" and not source:
            raise InputError("The source has no labeled training images. Give a labeled --source.")

        # The head takes the target's classes from its usable labels, so hidden ones cannot shape it.
        labeled = (
            set() if on == "source" else {data.classes[label] for label in np.unique(target.labeled.labels)}
        )
        names = labeled | (set() if on == "target" else set(data.classes_of("source")))
        classes = tuple(name for name in data.classes if name in names)
        if isinstance(teacher, Teacher) and METHODS[adaptation].needs_teacher:
            classes += tuple(name for name in teacher.summary.described if name not in names)
            target = target[~teacher.of_no_class(target.rows)]
        if not target and data.no_class("target").any():
            raise InputError(
                'The labels "none of these" leave no image of the target to learn from. Label some that are '
                "of a class, or name the others as a new class."
            )
        if len(classes) < 2:
            raise InputError(f"A classifier needs two classes; --retrain_on={on} has only {list(classes)}.")

        source = source.relabeled(data.classes, classes)
        target = target.relabeled(data.classes, classes)
        if on == "source":
            target = dataclasses.replace(target, labels=np.full_like(target.labels, NO_LABEL))
        domain = "source" if (on, adaptation) == ("source", "none") else "target"
        stepped = target if METHODS[adaptation].objective else target.labeled
        validation = data.subset(domain, "validation")
        width = options.auxiliary_width or min(128, 4 * options.channels)
        spec = options.spec(data.image_size, len(classes), data)
        return cls(
            on=on,
            adaptation=adaptation,
            classes=classes,
            target_classes=np.array([name in labeled or not data.classes_differ for name in classes]),
            source=None if on == "target" else source,
            target=stepped or None,
            domain=domain,
            train=source if domain == "source" else target,
            validation=validation.relabeled(data.classes, classes),
            spec=dataclasses.replace(spec, auxiliary_width=width if options.auxiliary_weight else 0),
            length=options.length(len(stepped if on == "target" else source)),
            cutout=data.picks.cutout,
            teacher=teacher if isinstance(teacher, Teacher) else None,
            survey=options.survey,
        )


def _resolve(options: RetrainOptions, data: Dataset, labeled_share: float, taught: bool) -> tuple[str, str]:
    on, adaptation, has_labels = options.on, options.adaptation, labeled_share > 0
    if on == "auto" and data.classes_differ:
        on = "target" if has_labels else "source"
    elif on == "auto":
        on = "both" if adaptation == "auto" or METHODS[adaptation].objective else "source"
    if adaptation == "auto":
        surveys = options.survey and on == "both" and labeled_share < 0.5 and not data.classes_differ
        guessing = "distillation" if taught else "anchored" if surveys else "self_training"
        adaptation = "none" if on == "source" else guessing

    if METHODS[adaptation].surveys and (data.classes_differ or not options.survey):
        raise InputError(
            f"--retrain_adaptation={adaptation} needs shared classes and a --retrain_survey above 0."
        )
    if METHODS[adaptation].needs_teacher and not taught:
        raise InputError(
            f"--retrain_adaptation={adaptation} needs a teacher, and this run has none. "
            "Name one with --pretrained, or use --retrain_adaptation=auto."
        )
    if on == "target" and not has_labels:
        raise InputError(
            "--retrain_on=target needs target labels, and there are none. "
            "Give labels (see --target_labels), or use --retrain_on=auto."
        )
    if data.classes_differ and on == "both" and not has_labels:
        raise InputError(
            "The domains share no class and the target has no labels: only --retrain_on=source is possible."
        )
    if data.classes_differ and on == "source" and METHODS[adaptation].objective:
        raise InputError(
            f"--retrain_adaptation={adaptation} would fit the source's classes to a target that has none of "
            "them. Use --retrain_adaptation=none, or give target labels and use --retrain_on=target."
        )
    if on == "target" and METHODS[adaptation].needs_source:
        raise InputError(f"--retrain_adaptation={adaptation} needs both domains. Use --retrain_on=both.")
    if on == "both" and adaptation == "none" and not has_labels:
        on = "source"
    return on, adaptation


def check_retraining(context: Context) -> None:
    options = context.settings[RetrainOptions]
    options.check_replicas(context.settings[RuntimeOptions].cpu_replicas)
    if context.inputs:
        expected_problem(options, context.data)


def expected_problem(options: RetrainOptions, data: Dataset) -> RetrainProblem:
    """For checks, which come before teach has run."""
    return RetrainProblem.make(options, data, data.for_pretrained)


def trial_steps(options: RetrainOptions, problem: RetrainProblem) -> int:
    steps = options.length(problem.length.steps_per_epoch * options.batch_size).steps
    return min(_MOST_TRIAL_STEPS, math.ceil(steps / 8))
