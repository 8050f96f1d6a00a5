"""The search's options."""

from typing import Any

from components.core.errors import InputError
from components.core.options import Options, declared, option
from components.core.sizes import Size, scaled
from components.data.store import Dataset
from components.training.options import RetrainOptions, TrainingOptions
from models.cells.operations import DARTS_SPACE, OPERATIONS

ROTATIONS = 4
_OF_CELLS = ("cells", "channels", "reductions", "stem", "standardize")
_LEARNED_FROM = {"source": {"on": "source", "adaptation": "batch_norm"}, "target": {"on": "target"}}


def has_target_labels(data: Dataset) -> bool:
    """One for each half of a search."""
    return len(data.subset("target", "train").labeled) >= 2


def resolved_method(method: str, data: Dataset) -> str:
    if method != "auto":
        return method
    return "adaptnas_c" if has_target_labels(data) or data.classes_differ else "adaptnas_s"


class SearchOptions(TrainingOptions):
    """The supernet, its objective and its optimizers."""

    prefix = "search_"
    fixed = ("search_*",)

    method: str = option(
        "auto",
        "Whose task is learned, and whether the domains are pulled together. `auto` is `adaptnas_c` where "
        "the target has usable labels or other classes, else `adaptnas_s`.",
        choices=("auto", "source", "target", "adaptnas_s", "adaptnas_c"),
    )
    recipe: str = option(
        "paper",
        "`retraining` trains the supernet as the final network will be: with Muon, cutout, and pseudo-labels "
        "or the teacher's.",
        choices=("paper", "retraining"),
    )
    latency_weight: float | None = option(
        None, "How much the operations' measured times count in a search of cells. Try 0.3.", low=0, high=100
    )
    image_size: int | None = option(
        None, "The supernet's input, or a backbone's largest; by default the final model's.", low=1, high=4096
    )
    task: str = option(
        "auto",
        "What the supernet predicts. `auto` is `rotation` for `adaptnas_c` without labels of shared classes.",
        choices=("auto", "classes", "rotation"),
    )
    rotations: str = option(
        "rot4", "In the rotation task, feed all four rotations of an image or one.", choices=("rot1", "rot4")
    )
    alpha: float = option(0.5, "The source's share of the loss in `adaptnas_c`.", low=0, high=1)
    beta: float = option(
        0.5, "The source's share of the architecture step's images in `adaptnas_c`.", low=0.01, high=0.99
    )
    gamma: float = option(1.0, "The strength that the gradient reversal rises to.", low=0, high=100)
    gamma_schedule: str = option("cosine", "How the reversal rises.", choices=("cosine", "sigmoid"))
    target_per_class: int | None = option(
        None, "Search on this many target images a class; without labels, on as many in all.", low=2
    )
    relaxation: str = option(
        "gumbel",
        "Run one drawn operation on each edge, or a weighted sum of all.",
        choices=("gumbel", "softmax"),
    )
    operations: str = option(",".join(DARTS_SPACE), "The candidate operations, with commas between them.")
    nodes: int = option(4, "Computed nodes in a cell.", low=1, high=8)
    warmup: float = option(
        0.0, "The share of the steps in which the architecture is frozen.", low=0, high=0.99
    )
    architecture_rate: float = option(3e-4, "Adam's learning rate for the architecture.", low=0)
    architecture_decay: float = option(1e-3, "L2 decay of the architecture's logits.", low=0, high=1)
    beta_decay: float = option(0.0, "The weight of β-decay, which resists a collapse to skips.", low=0)
    architecture_sees_domain: bool = option(True, "Include the domain term in the architecture's step.")

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self.operation_names
        if not set(names) <= set(OPERATIONS) or len(set(names)) < len(names) or len(names) < 2:
            raise InputError(
                f"--search_operations must name two or more of {', '.join(OPERATIONS)}, each once; "
                f"got {self.operations!r}."
            )

    @property
    def operation_names(self) -> tuple[str, ...]:
        return tuple(name.strip() for name in self.operations.split(","))

    def size_for(self, data: Dataset) -> Size:
        return scaled(data.image_size, self.image_size) if self.image_size else data.image_size

    def as_retraining(self, data: Dataset) -> RetrainOptions:
        """For a supernet of sub-networks, which trains as each of them will. All of its exits count alike."""
        shared = (x.field for x in declared(TrainingOptions) if x.field not in _OF_CELLS)
        own: dict[str, Any] = {x: getattr(self, x) for x in shared} | _LEARNED_FROM.get(self.method, {})
        return RetrainOptions(**own, nesterov=True, warmup=0.05, auxiliary_weight=1).for_a_head(data)

    def task_on(self, data: Dataset) -> str:
        """`classes`, `rot1` or `rot4`."""
        unlabeled = data.classes_differ or not has_target_labels(data)
        needed = self.task == "auto" and resolved_method(self.method, data) == "adaptnas_c" and unlabeled
        return self.rotations if needed or self.task == "rotation" else "classes"


class BoundOptions(Options):
    """The assumptions behind the reported generalization bound."""

    prefix = "search_bound_"

    dimension: int = option(10, "The VC dimension assumed for the architectures searched.", low=1)
    delta: float = option(0.05, "The chance that the bound may fail.", low=1e-9, high=0.5)
