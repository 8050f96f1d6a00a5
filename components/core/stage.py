"""What a stage declares, and what the driver hands it."""

import dataclasses
import importlib
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from components.core.files import read_json, read_progress, write_json
from components.core.options import Options
from components.core.speed import Speed
from components.data.store import Dataset

GIVEN = "given"  # a recipe's entry for `Settings.given`
LABELS = "labels"  # in the run folder, for its copy of each round
PICTURES = "labeled_pictures.json"  # in ingest: `Round.pictures` of each round

Group = TypeVar("Group", bound=Options)
# From a finished stage's folder and its files' checksums to all that a reader takes from it, as JSON values.
Part = Callable[[Path, Mapping[str, str]], Any]


def one_file(name: str) -> Part:
    return lambda folder, checksums: checksums[name]


@dataclasses.dataclass(frozen=True)
class Settings:
    """The option groups that one stage declared: `settings[SearchOptions]`."""

    groups: Mapping[type[Options], Any]
    given: frozenset[str] = frozenset()  # those of `Stage.limits` that the user gave

    def __getitem__(self, group: type[Group]) -> Group:
        return self.groups[group]


@dataclasses.dataclass(frozen=True)
class Round:
    """The run's copy of a file that --target_labels_from named."""

    file: Path
    new: bool  # in this command, so all that it names must exist
    # By line, the digests of the picture that it meant at first. Its path may be another's now.
    pictures: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Allowance:
    """A stage's share of --max_minutes. What follows from it is a `clocked` choice."""

    deadline: float = math.inf  # by `time.monotonic`

    @property
    def seconds(self) -> float:
        return self.deadline - time.monotonic()


@dataclasses.dataclass(frozen=True)
class Context:
    """One stage's view of a run."""

    settings: Settings
    folder: Path  # `<stage>.partial/`, holding whatever an interrupted attempt left
    inputs: Mapping[str, Path]  # the finished stages that it reads, by name
    provenance: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # command, options, environment
    chief: bool = True  # False on a cluster's other workers, which write no result
    outside: Mapping[str, str] = dataclasses.field(default_factory=dict)  # what `outside_inputs` gave
    cache: Path | None = None  # for what only saves time, and may be gone at any start
    replayed: Callable[[str], Path | None] = lambda name: None  # a file of the copy that is being repeated
    alone: bool = True  # it is the only stage of the command, and so may say more
    reproducing: bool = False  # so a gate that reads a clock stays open
    parent: Path | None = None  # in an update, the version that it continues, with a folder for each stage
    rounds: Sequence[Round] = ()
    previous: Path | None = None  # the finished copy of this stage that is in place
    allowance: Allowance = Allowance()
    version: Callable[[], int] = lambda: 1  # of the export in place
    start_tensorflow: Callable[[], None] = lambda: None  # for a stage that needs it only at times

    @property
    def data(self) -> Dataset:
        return Dataset(self.inputs["ingest"])

    def clocked(self, file: str, decide: Callable[[], Any]) -> Any:
        """A choice that depends on a clock, as JSON values. It is made once, and kept in `file`.

        A resume, a rerun from the same recipe and `reproduce` get it back in place of a new timing. Workers
        would each time their own, so a distributed stage leaves such choices to an earlier one.
        """
        path = self.folder / file
        if read_progress(path) is None:
            earlier = self.replayed(file)
            path.parent.mkdir(exist_ok=True)
            write_json(path, read_json(earlier) if earlier else decide())
        return read_json(path)


@dataclasses.dataclass(frozen=True)
class Forecast:
    """A stage's seconds, from its options and the machine's speed alone."""

    usual: float
    least: float = math.inf  # to which --max_minutes can cut it
    claim: float = 1  # on time that is short
    note: str = ""  # for a dry run
    more: float = 0  # by which --max_minutes can lengthen it

    def __post_init__(self) -> None:
        object.__setattr__(self, "least", min(self.least, self.usual))


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stage's declaration, which imports without TensorFlow.

    The work is in `components/<name>/stage.py`, loaded only when needed. That module has `run(context)`,
    which writes into `context.folder`, and may return a few words for the console. It may have
    `rehearsal(context)`, a training for a dry run to time, and `foresee(context)`, which stops a run that is
    bound to fail. Those two are sure only of `ingest`.
    """

    name: str
    options: tuple[type[Options], ...]
    reads: tuple[str, ...] = ()  # one that the run leaves out is absent from `Context.inputs`
    # Of a stage that it reads, the part that matters, where the rest may change without effect.
    reads_only: Mapping[str, Part] = dataclasses.field(default_factory=dict)
    # The flags in its groups, and the stages in `reads`, that have no effect on it under these settings.
    ignores: Callable[[Settings], Collection[str]] = lambda settings: ()
    limits: tuple[str, ...] = ()  # flags that mean more from the user than from a preset: `Settings.given`
    # Flags that count only when the command asks for this stage. Where it is merely read, its copy stands.
    guided_by: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()  # patterns of its files that every reader can do without
    # Raised when equal options and inputs would give another result. That voids no finished stage.
    version: int = 1
    # Refuses impossible combinations. Called before ingest with None, and again with the data.
    check: Callable[[Settings, Dataset | None], None] | None = None
    # Digests of what the stage reads from outside the run, by flag name. Gets a folder for its caches.
    outside_inputs: Callable[[Settings, Path], Mapping[str, str]] | None = None
    # Raises `InputError` if the stage could not run on those files as they are now. Gets a scratch folder.
    try_outside: Callable[[Settings, Path], None] | None = None
    # For a stage that only some data needs: whether this does. Given None, whether any data would. Such a
    # stage runs whenever one that reads it is named.
    applies: Callable[[Settings, Dataset | None], bool] | None = None
    foresees: Callable[[Settings], bool] | None = None  # whether `foresee` has anything to do
    forecast: Callable[[Context, Speed], Forecast] | None = None  # only `ingest` is sure to be an input
    continues: bool = False  # in an update it starts from `Context.parent`
    # Whether an update takes over its parent's copy, in this folder, as it is.
    inherited: Callable[[Settings, Path], bool] | None = None
    fixed: tuple[str, ...] = ()  # patterns of the flags that an update cannot change
    tensorflow: bool = True
    distributed: bool = False  # every worker of a cluster runs it
    caches: bool = False  # it uses `Context.cache`, which is emptied when no such stage is left to run
    stays: bool = False  # users load it, so it keeps its place until a successor has finished

    def hashed(self, settings: Settings) -> dict[str, Any]:
        """The settings that belong in its recipe, by flag name."""
        values = (each for group in settings.groups.values() for each in group.hashed().items())
        ignored = self.ignores(settings)
        given = {GIVEN: ", ".join(sorted(settings.given))} if settings.given else {}
        return {flag: value for flag, value in values if flag not in ignored} | given

    def run(self, context: Context) -> str | None:
        return self._work().run(context)

    def foresee(self, context: Context) -> None:
        self._work().foresee(context)

    def rehearsal(self, context: Context) -> Any:
        work = self._work()
        return work.rehearsal(context) if hasattr(work, "rehearsal") else None

    def _work(self) -> Any:
        return importlib.import_module(f"components.{self.name}.stage")
