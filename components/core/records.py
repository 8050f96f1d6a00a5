"""The JSON files that one stage writes and others read. A field that a stored run may lack has a default."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec
from msgspec import Struct

from components.core.files import read_json, write_json
from components.core.sizes import Size

Values = dict[str, Any]  # JSON that is only shown, or that a class of its own reads
Interval = tuple[float, float]


class Record(Struct):
    FILE: ClassVar[str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return msgspec.convert(read_json(folder / cls.FILE), cls)

    def write(self, folder: Path) -> None:
        write_json(folder / self.FILE, self)

    def __getitem__(self, field: str) -> Any:
        """For a domain's part."""
        return getattr(self, field)


class Summary(Record, kw_only=True):
    """Any stage's."""

    FILE = "summary.json"

    warnings: list[str] = []
    labels: dict[str, int] = msgspec.field(default_factory=lambda: {"source": 0, "target": 0})  # that it read
    seconds: float = 0


class DomainSummary(Struct):
    classes: list[str]
    name: str = ""
    found: int = 0
    train: int = 0
    validation: int = 0
    test: int = 0
    unlabeled: int = 0
    duplicates: int = 0
    labeled: int = 0  # that the run may use
    given: int = 0  # of those, by tables
    new: int = 0  # images, in an update
    per_class: dict[str, dict[str, int]] = {}
    skipped: list[dict[str, str]] = []
    ranges: dict[str, Interval] = {}  # black and white, by kind of number


@dataclasses.dataclass(frozen=True)
class Picks:
    """What ingest read from the data, for the options that are left to it."""

    stem: str  # small, medium or large, to suit the image size
    flip: bool  # a mirrored image keeps its class
    color_matters: bool  # color or brightness alone tells the classes apart, so training must keep them
    cutout: float  # the hole's sides, as a share of the image's. With 0, nothing is cropped or warped either


class Ingested(Summary):
    classes: list[str]
    preprocessing: Values
    source: DomainSummary
    target: DomainSummary
    sizes: dict[str, Size] = {}  # for pretrained networks: a larger input, and the size that it is cut from
    picks: Picks | None = None
    pick_reasons: dict[str, str] = {}
    fitness: dict[str, float] | None = None
    doubts: list[str] = []  # the warnings that the verdict weighs


@dataclasses.dataclass(frozen=True)
class Member:
    """How one network of the committee sees the images."""

    size: Size
    depth: int
    weight: int = 1
    int8: bool = False  # for training images
    most: int | None = None  # of more images, it sees a sample


class Taught(Summary):
    used: bool = True  # else it only found that the networks do not suit the data
    networks: dict[str, dict[str, str]] = {}
    committee: dict[str, Member] = {}
    classes: list[str] = []
    descriptions: dict[str, str] = {}
    described: list[str] = []  # the classes that no image shows
    reader: str | None = None  # the member that reads their names
    cross_validation: dict[str, float] | None = None
    signs: Values | None = None
    unfamiliar: list[int] = []  # rows of the target

    @property
    def agreement(self) -> float | None:
        """Of its members, when each works alone."""
        return (self.signs or {}).get("agreement")


class ScoredPath(Struct):
    genotype: Values
    multiply_adds: float
    score: float
    loss: float


class Architecture(Record):
    """The logits of cells, or the scores of sub-networks."""

    FILE = "architecture.json"

    operations: list[str] = []
    normal: list[list[float]] = []
    reduce: list[list[float]] = []
    paths: list[ScoredPath] = []
    searched: bool = True


class Searched(Summary):
    title: str = ""
    steps: int = 0
    method: str | None = None
    judge: str | None = None
    # Of cells:
    task: str | None = None
    recipe: str | None = None
    relaxation: str | None = None
    stem: str | None = None
    distance: dict[str, float | None] | None = None
    bound: Values | None = None


class Derived(Summary):
    origin: str | None = None


class Row(Struct):
    """Of the table of models."""

    id: str
    title: str
    model: Values  # a `ModelSpec`
    origin: str | None
    parameters: int
    multiply_adds: int
    median_ms: float
    bytes: int
    score: float | None
    loss: float | None


class Choice(Record):
    FILE = "choice.json"

    model: Values
    options: Values  # the tuned ones, by flag
    id: str | None = None
    frontier: list[Row] = []


class Judged(Struct):
    name: str
    images: int
    trust: float = 1
    labels: dict[str, int] = {}
    telling: int = 0  # of the images, those outside their commonest class


class Tuned(Summary):
    judge: Judged | None = None  # of the table
    score: str | None = None  # what judged the trials
    trials: list[Values] = []
    best: int | None = None


class Trained(Summary):
    classes: list[str]
    model: Values
    title: str
    on: str
    adaptation: str
    steps: int
    first_steps: int | None = None  # of the retraining that an update goes on from
    apart: bool = False  # it has the target's statistics, and is not for the source


class Score(Struct):
    accuracy: float | None
    interval: Interval | None
    count: int
    correct: int = 0
    balanced_accuracy: float | None = None
    outside_head: int = 0
    images: int = 0
    predicted: dict[str, int] = {}
    calibration_error: float | None = None
    coverage: list[Values] = []
    per_class: dict[str, Values] = {}
    confusion: dict[str, dict[str, int]] = {}
    mistakes: list[Values] = []
    usable: Values = {}  # without hidden labels, for the gates


class Calibration(Struct):
    temperature: float = 1.0
    fitted_to: str | None = None
    labels: int = 0


class Update(Struct):
    parent: int
    worse: bool
    judged_by: list[Values]
    shown: list[Values]
    changed: float  # a share of the held-out `images`
    images: int = 0
    classes: list[Values] = []
    doubted: list[dict[str, str]] = []
    added: Values | None = None


class Metrics(Record):
    FILE = "metrics.json"

    parameters: int
    multiply_adds: int
    classes: list[str]
    source: Score
    target: Score
    validation: dict[str, Score]
    calibration: Calibration = msgspec.field(default_factory=Calibration)
    teacher: dict[str, Values] | None = None
    required: dict[str, Values] = {}
    update: Update | None = None
    baseline: list[Values] = []  # paired with the user's own model


class Estimate(Struct):
    accuracy: float
    low: float
    high: float


class Verdict(Record):
    FILE = "verdict.json"

    verdict: str
    reasons: list[str]
    estimate: Estimate | None
    labels: int
    levels: list[str] = []
    needed: int | None = None  # the fewest further test labels that could give `ship`


class Card(Record, kw_only=True):
    FILE = "model.json"

    input: Values
    output: Values
    decision: Values | None = None
    classes: list[str]
    preprocessing: Values
    domain: str
    test: Values
    verdict: Values | None = None
    calibration: Calibration | None = None
    parameters: int
    multiply_adds: int
    bytes: int
    latency: Values
    converter: str = "tf2onnx"
    parity: Values
    limits: Values
    int8: Values | None
    int8_tflite: Values | None = None
    withheld: dict[str, str] = {}  # why, by file
    genotype: Values | None
    pretrained: Values | None = None
    provenance: Values
