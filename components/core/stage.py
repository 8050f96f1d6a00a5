"""What a stage declares, and what the driver hands it."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from components.core.options import Options
from components.data.store import Dataset

Group = TypeVar("Group", bound=Options)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The option groups that one stage declared: `settings[SearchOptions]`."""

    groups: Mapping[type[Options], Any]

    def __getitem__(self, group: type[Group]) -> Group:
        return self.groups[group]


@dataclasses.dataclass(frozen=True)
class Context:
    """One stage's view of a run."""

    settings: Settings
    folder: Path  # `<stage>.partial/`, holding whatever an interrupted attempt left
    inputs: Mapping[str, Path]  # the finished stages that it reads, by name
    provenance: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # command, options, environment
    chief: bool = True  # False on a cluster's other workers, which write nothing
    outside: Mapping[str, str] = dataclasses.field(default_factory=dict)  # what `outside_inputs` gave
    cache: Path | None = None  # for what only saves time, and may be gone at any start

    @property
    def data(self) -> Dataset:
        return Dataset(self.inputs["ingest"])


@dataclasses.dataclass(frozen=True)
class Estimate:
    """What a dry run expects of a stage."""

    seconds: float
    memory_bytes: int | None = None
    note: str = ""
    stands_in: bool = False  # it left in its folder what the later stages' estimates read


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stage's declaration, which imports without TensorFlow.

    The work is in `components/<name>/stage.py`, loaded only when needed. That module has `run(context)`,
    which writes into `context.folder`, and may have `estimate(context) -> Estimate` for dry runs, where
    only `ingest` is sure to be among the inputs. Under the same condition, its `foresee(context)` may stop a
    run that is bound to fail, before any training.
    """

    name: str
    options: tuple[type[Options], ...]
    reads: tuple[str, ...] = ()  # one that the run leaves out is absent from `Context.inputs`
    version: int = 1  # raised when equal options and inputs would give another result
    # Refuses impossible combinations. Called before ingest with None, and again with the data.
    check: Callable[[Settings, Dataset | None], None] | None = None
    # Digests of what the stage reads from outside the run, by flag name. Gets a folder for its caches.
    outside_inputs: Callable[[Settings, Path], Mapping[str, str]] | None = None
    # Of a stage that it reads, the one file that matters, where the others may change without effect.
    reads_only: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # For a stage that only some data needs: whether this does. Given None, whether any data would. Such a
    # stage runs whenever one that reads it is named.
    applies: Callable[[Settings, Dataset | None], bool] | None = None
    foresees: Callable[[Settings], bool] | None = None  # whether `foresee` has anything to do
    tensorflow: bool = True
    distributed: bool = False  # every worker of a cluster runs it

    def run(self, context: Context) -> None:
        self._work().run(context)

    def foresee(self, context: Context) -> None:
        self._work().foresee(context)

    def estimate(self, context: Context) -> Estimate | None:
        work = self._work()
        return work.estimate(context) if hasattr(work, "estimate") else None

    def _work(self) -> Any:
        return importlib.import_module(f"components.{self.name}.stage")
