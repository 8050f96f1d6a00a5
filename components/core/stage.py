"""What a stage declares, and what the driver hands it."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from components.core.cluster import ShareDone
from components.core.deadline import SHARES, Deadline, TimeOptions
from components.core.files import read_json, read_progress, write_json
from components.core.options import Options
from components.data.store import Dataset

PICTURES = "labeled_pictures.json"  # in ingest: `Round.pictures` of each round

Group = TypeVar("Group", bound=Options)
# From a finished stage's folder and its files' checksums to all that a reader takes from it, as JSON values.
Part = Callable[[Path, Mapping[str, str]], Any]


def whole(folder: Path, checksums: Mapping[str, str]) -> Any:
    return checksums


def one_file(name: str) -> Part:
    return lambda folder, checksums: checksums[name]


@dataclasses.dataclass(frozen=True)
class Settings:
    """The flags that one stage declared, and no others: `settings[SearchOptions]`."""

    flags: Mapping[str, Any]
    given: frozenset[str] = frozenset()  # those of `Options.limits` that the user gave

    def __getitem__(self, group: type[Group]) -> Group:
        return group.from_flags(self.flags)


@dataclasses.dataclass(frozen=True)
class Round:
    """The run's copy of a file that --target_labels_from named."""

    file: Path
    new: bool  # in this command, so all that it names must exist
    # By line, the digests of the picture that it meant at first. Its path may be another's now.
    pictures: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    origin: Path | None = None  # the user's own file, for messages


@dataclasses.dataclass(frozen=True)
class Parent:
    """The version that an update continues: `parent["retrain"]` is that stage's folder."""

    number: int
    stages: Mapping[str, Path]
    ingests: Sequence[Path] = ()  # those that came after it, and may hold labeled images that it lacks

    def __getitem__(self, stage: str) -> Path:
        return self.stages[stage]


@dataclasses.dataclass(frozen=True)
class Context:
    """One stage's view of a run."""

    settings: Settings
    folder: Path  # `<stage>.partial/`, holding whatever an interrupted attempt left
    inputs: Mapping[str, Path]  # the finished stages that it reads, by name
    provenance: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # only to be shown and recorded
    chief: bool = True  # False on a cluster's other workers, which write no result
    outside: Mapping[str, str] = dataclasses.field(default_factory=dict)  # what `Stage.outside` gave
    cache: Path | None = None  # for what only saves time, and may be gone at any start
    replayed: Callable[[str], Path | None] = lambda name: None  # a file of the result that is being repeated
    alone: bool = True  # it is the only stage of the command, and so may say more
    reproducing: bool = False  # so a gate that reads a clock stays open
    parent: Parent | None = None
    rounds: Sequence[Round] = ()
    previous: Path | None = None  # this stage's last result
    deadline: Deadline | None = None
    version: int = 1  # of the export in place
    start_tensorflow: Callable[[], None] = lambda: None  # for a stage that needs it only at times

    @property
    def data(self) -> Dataset:
        return Dataset(self.inputs["ingest"])

    @property
    def scratch(self) -> Path:
        """This process's own."""
        return self.cache or self.folder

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

    def go_on_alone(self) -> None:
        """Ends the work that several workers can share."""
        if not self.chief:
            raise ShareDone

    def for_share(self, share: float) -> "Context":
        """For work that may take this share of the stage's time."""
        return dataclasses.replace(self, deadline=self.deadline and self.deadline.part(share))

    def has_time(self, work: str, seconds: float = 0) -> bool:
        """Whether more than so many are left to this stage."""
        deadline = self.deadline
        return not deadline or self.clocked(f"pace/{work}.json", lambda: deadline.seconds > seconds)


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stage's declaration, which imports without TensorFlow.

    The work is `run(context)` in `components/<name>/stage.py`, loaded only when needed. It writes into
    `context.folder`, and may return a few words for the console.

    Attributes:
        options: groups, and single flags of other stages' groups.
        reads: of each earlier stage, the part that matters. One that the run leaves out is no input.
        version: raised when equal options and inputs would give another result. That voids no stored one.
        check: refuses a run that is bound to fail. It is called without inputs, and again after ingest.
        outside: digests of what it reads from outside the run, by flag. It gets a folder for its caches, and
            any digests that may stand in; it raises `InputError` if they should.
        inherited: whether an update takes over its parent's result, in this folder, as it is.
        runs_on: with `workers`, every worker of a cluster runs it, on TensorFlow.
    """

    name: str
    options: tuple[type[Options] | str, ...]
    reads: Mapping[str, Part] = dataclasses.field(default_factory=dict)
    version: int = 1
    check: Callable[[Context], None] = lambda context: None
    outside: Callable[[Settings, Path, Mapping[str, str]], Mapping[str, str]] | None = None
    inherited: Callable[[Settings, Path], bool] = lambda settings, folder: False
    runs_on: Literal["numpy", "tensorflow", "workers"] = "tensorflow"

    @property
    def groups(self) -> list[type[Options]]:
        own = [each for each in self.options if not isinstance(each, str)]
        return [*own, TimeOptions] if self.name in SHARES else own

    def run(self, context: Context) -> str | None:
        return importlib.import_module(f"components.{self.name}.stage").run(context)
