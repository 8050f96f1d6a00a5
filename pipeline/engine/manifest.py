"""A stage's `manifest.json`: what the stage was made from, where, and what it holds."""

import dataclasses
import hashlib
import json
import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import pipeline
from components.core.errors import InputError
from components.core.files import file_digest, read_json, write_json
from components.core.stage import GIVEN
from pipeline.engine.flags import spell

FORMAT = 2
FILE = "manifest.json"
RELEASE = f"AdaptNAS {pipeline.__version__}"


def require_known_format(record: Mapping[str, Any], path: Path) -> None:
    if record["format"] > FORMAT:
        raise InputError(
            f"{path} has format version {record['format']}, and this AdaptNAS reads up to {FORMAT}. "
            "Upgrade AdaptNAS, or choose another --workdir."
        )


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that decides a stage's result."""

    stage: str
    version: int
    options: Mapping[str, Any]
    outside: Mapping[str, str]  # digests of files outside the run, by flag
    inputs: Mapping[str, str]  # digests of the stages that it reads

    @property
    def fingerprint(self) -> str:
        return digest(dataclasses.asdict(self))

    def updates(self, parent: int) -> bool:
        return self.options.get("update") == f"version {parent}"

    def changes_from(self, old: "Recipe", besides: Collection[str] = ()) -> list[str]:
        """In words. A new version of the algorithm is none, since it voids no finished stage."""
        changes = [
            f"{_titled(flag)} was {_shown(old.options.get(flag))}, now {_shown(self.options.get(flag))}"
            for flag in _changed(old.options, self.options)
            if flag not in besides
        ]
        changes += [
            f"the content of --{flag} changed"
            for flag in _changed(old.outside, self.outside)
            if flag not in besides
        ]
        changes += [f"{name} changed" for name in _changed(old.inputs, self.inputs)]
        return changes


@dataclasses.dataclass(frozen=True)
class Manifest:
    """Written when a stage starts, and again with the last three fields when it has finished."""

    recipe: Recipe
    environment: Mapping[str, Any]
    checksums: Mapping[str, str] = dataclasses.field(default_factory=dict)
    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    finished_at: float | None = None

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None where the folder has no readable manifest."""
        try:
            record = read_json(folder / FILE)
            require_known_format(record, folder / FILE)
            fields = {field.name: record[field.name] for field in dataclasses.fields(cls)}
            return cls(**{**fields, "recipe": Recipe(**record["recipe"])})
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        write_json(
            folder / FILE, {"format": FORMAT, "fingerprint": self.fingerprint, **dataclasses.asdict(self)}
        )

    @property
    def fingerprint(self) -> str:
        return self.recipe.fingerprint

    @property
    def content(self) -> str:
        """One digest of all the stage's files."""
        return digest(self.checksums)

    @property
    def release(self) -> str:
        """What made the stage."""
        return f"AdaptNAS {self.environment['versions']['adaptnas']}"

    def made_like(self, recipe: Recipe) -> bool:
        """Whether this release began it, with the recipe's algorithm. No other's progress is taken up."""
        return (self.release, self.recipe.version) == (RELEASE, recipe.version)

    def seal(self, folder: Path) -> Self:
        """Marks the stage as finished, once its files are safely on the disk."""
        checksums, sizes = {}, {}
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            if path.is_file() and name not in (FILE, FILE + ".tmp"):
                with path.open("ab") as file:
                    os.fsync(file.fileno())
                checksums[name], sizes[name] = file_digest(path), path.stat().st_size
        sealed = dataclasses.replace(self, checksums=checksums, sizes=sizes, finished_at=time.time())
        sealed.write(folder)
        return sealed


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]


def _titled(flag: str) -> str:
    return "the list of limits that you gave" if flag == GIVEN else f"--{flag}"


def _shown(value: Any) -> str:
    return spell(value) or "unset"
