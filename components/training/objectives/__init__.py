"""The methods that use the target's unlabeled images. A new one is a file here and a row in `METHODS`."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Method:
    objective: str | None = None  # `module.Class` in this package, if it steps on unlabeled images
    guesses_labels: bool = False  # so it has nothing to do where every image has a label
    needs_source: bool = False
    needs_teacher: bool = False
    # The domains share one pass, so that batch norm's statistics do not follow the target's mix of classes.
    joint: bool = False
    cluttered: bool = False  # `strong` augmentation lays the target's backgrounds over the images
    surveys: bool = False  # the first steps learn the source alone, and then take a look at the target


METHODS = {
    "none": Method(),
    "batch_norm": Method(),
    "dann": Method("dann.Dann", needs_source=True),
    "self_training": Method("self_training.SelfTraining", guesses_labels=True, cluttered=True),
    "anchored": Method(
        "anchored.Anchored", guesses_labels=True, needs_source=True, joint=True, cluttered=True, surveys=True
    ),
    "distillation": Method("distillation.Distillation", guesses_labels=True, needs_teacher=True, joint=True),
}
