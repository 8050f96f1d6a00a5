"""The engine's records: what a stage was made from and holds, and what a run or a version was asked for."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

import pipeline
from components.core.errors import InputError
from components.core.files import file_digest, plain, read_json, write_json
from components.core.records import Record, Values
from components.core.text import command
from components.data.store import DOMAINS
from pipeline.engine import flags

FORMAT = 3
RELEASE = f"AdaptNAS {pipeline.__version__}"
GIVEN = "given"  # a recipe's entry for `Settings.given`


class Versioned(Record, kw_only=True):
    format: int = FORMAT

    @classmethod
    def read(cls, folder: Path) -> Self:
        if (found := read_json(folder / cls.FILE)["format"]) > FORMAT:
            raise InputError(
                f"{folder / cls.FILE} has format version {found}, and this AdaptNAS reads up to {FORMAT}. "
                "Upgrade AdaptNAS, or choose another --workdir."
            )
        return super().read(folder)


class Saved(Versioned):
    """A run's last accepted command, or the one that made a version."""

    FILE = "run.json"

    preset: str
    flags: Values  # those that were given
    options: Values  # all of them, resolved
    domains: dict[str, str] = {}  # digests of the data, by flag
    # By preset, the values that an older release gave this run. They take the place of today's.
    defaults: dict[str, Values] = {}
    parent: int | None = None  # the version that it is an update of
    rounds: list[str] = []  # its tables of labels, in `labels/`
    tables: list[str] = []  # those, and any that came after a restored version
    stages: dict[str, str] = {}  # a version's results, by their names in the store

    def command(self, workdir: Path) -> str:
        """The one that makes this whole run."""
        data = {domain: self.options[domain] for domain in DOMAINS}
        values = {"stage": "all", "preset": self.preset, **data, **self.flags, "workdir": workdir}
        return command("run", *flags.arguments(values))


class Recipe(msgspec.Struct):
    """All that decides a stage's result."""

    stage: str
    version: int
    options: Values
    outside: dict[str, str]  # digests of files outside the run, by flag
    inputs: dict[str, str]  # digests of what it reads of other stages

    @property
    def fingerprint(self) -> str:
        return digest(plain(self))

    def changes_from(self, old: "Recipe") -> list[str]:
        """In words. A new version of the algorithm is none, since it voids no finished stage."""
        changes = [change_of(flag, old.options, self.options) for flag in changed(old.options, self.options)]
        changes += [f"the content of --{flag} changed" for flag in changed(old.outside, self.outside)]
        return changes + [f"{name} changed" for name in changed(old.inputs, self.inputs)]


class Manifest(Versioned):
    """Written when a stage starts, and again with the last three fields when it has finished."""

    FILE = "manifest.json"

    recipe: Recipe
    environment: Values
    checksums: dict[str, str] = {}
    sizes: dict[str, int] = {}
    finished_at: float | None = None

    def write(self, folder: Path) -> None:
        write_json(folder / self.FILE, {"fingerprint": self.recipe.fingerprint, **plain(self)})

    @property
    def name(self) -> str:
        """In the store."""
        return f"{self.recipe.stage}-{digest([self.recipe.fingerprint, self.checksums])[:16]}"

    @property
    def release(self) -> str:
        return f"AdaptNAS {self.environment['versions']['adaptnas']}"

    def made_like(self, recipe: Recipe) -> bool:
        """Whether this release began it, with the recipe's algorithm. No other's progress is taken up."""
        return (self.release, self.recipe.version) == (RELEASE, recipe.version)

    def seal(self, folder: Path) -> Self:
        """Marks the stage as finished, once its files are safely on the disk."""
        for name in files_in(folder):
            with (folder / name).open("ab") as file:
                os.fsync(file.fileno())
            self.checksums[name] = file_digest(folder / name)
            self.sizes[name] = (folder / name).stat().st_size
        self.finished_at = time.time()
        self.write(folder)
        return self


def files_in(folder: Path) -> list[str]:
    names = (path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file())
    return [name for name in names if name.removesuffix(".tmp") != Manifest.FILE]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]


def change_of(flag: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    title = "the list of limits that you gave" if flag == GIVEN else f"--{flag}"
    return f"{title} was {flags.spell(old.get(flag)) or 'unset'}, now {flags.spell(new.get(flag)) or 'unset'}"
