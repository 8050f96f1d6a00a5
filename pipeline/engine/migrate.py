"""Brings a run folder of format 1 (AdaptNAS 0.1.0 and 0.2.0) to format 2. Nothing else knows old formats.

The new files are worked out in a mirror of symbolic links, and listed in a journal before the first of them
replaces an old one. So a kill loses nothing, and a command that only reads can use the mirror.
"""

import contextlib
import dataclasses
import shlex
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from components.core.console import say
from components.core.errors import InputError, RunError
from components.core.files import file_digest, read_json, write_json
from components.core.stage import Settings
from components.data.store import DOMAINS
from components.data.teacher import Member
from models import backbones
from pipeline.engine import flags, manifest, stages
from pipeline.engine.copies import Copy
from pipeline.engine.folder import RunFolder, Saved, locked
from pipeline.engine.manifest import digest

Values = dict[str, Any]  # by flag

_JOURNAL = ".migration.json"
_RELEASES = ("AdaptNAS 0.1.0", "AdaptNAS 0.2.0")


@dataclasses.dataclass(frozen=True)
class Old:
    """A finished stage, as a rewrite gets it."""

    copy: Copy
    options: Values  # today's flags, with the values that it was made with
    inputs: Mapping[str, Copy]  # the intact copies that it was made from, already rewritten

    def has(self, name: str) -> bool:
        return name in self.copy.manifest.checksums

    def read(self, name: str, of: str | None = None) -> Any:
        """A JSON file of the stage, or of its input `of`. If it is not intact, the rewrite ends."""
        copy = self.inputs.get(of) if of else self.copy
        if not copy or not (path := copy.intact_file(name)):
            raise _LostError
        return read_json(path)


class _LostError(Exception):
    pass


def _model(old: Old, choice: Mapping[str, Any]) -> dict[str, Any]:
    """A `ModelSpec`, from the flags, frozen `stem` and `genotype` that a choice had."""
    stem = choice.get("stem") or {
        "network": None,
        "cut": 0,
        "size": old.read("summary.json", "ingest")["preprocessing"]["size"],
    }
    cells = {
        "genotype": choice.get("genotype") or old.read("genotype.json", of="derive"),
        "count": choice["retrain_cells"],
        "channels": choice.get("retrain_channels", old.options["retrain_channels"]),
    }
    frozen = {"backbone": stem["network"], "cut": stem["cut"], "trainable_from": stem["cut"]}
    return {"size": stem["size"], **frozen, "cells": cells if cells["count"] else None}


def _teach(old: Old) -> dict[str, Any]:
    """The one teacher becomes a committee. The stage keeps its own copies of the networks."""
    summary = old.read("summary.json")
    if not summary["used"]:
        return {}
    config = old.read("pretrained/config.json")
    depth = backbones.family_of(config)(old.copy.path / "pretrained", "", "", config).depth
    member = Member(summary.pop("size"), depth, int8=summary.pop("int8", False))
    return {"summary.json": summary | {"committee": {"pretrained": dataclasses.asdict(member)}}}


def _tune(old: Old) -> dict[str, Any]:
    choice, sizes = old.read("choice.json"), ("stem", "genotype", "retrain_cells", "retrain_channels")
    tuned = {flag: value for flag, value in choice.items() if flag not in sizes}
    return {"choice.json": {"model": _model(old, choice), "options": tuned}}


def _retrain(old: Old) -> dict[str, Any]:
    """0.1.0 always trained the derived cell, and kept no copy beside the model."""
    summary = old.read("summary.json")
    genotype = old.read("genotype.json", of=None if old.has("genotype.json") else "derive")
    stem, cells, channels = summary.pop("stem", None), summary.pop("cells"), summary.pop("channels")
    model = _model(
        old, {"stem": stem, "genotype": genotype, "retrain_cells": cells, "retrain_channels": channels}
    )
    head = f"{cells} cell{'s' * (cells > 1)} of {channels} channels" if cells else "a linear head"
    title = f"{stem['title']}, frozen, with {head}" if stem else f"{head}, from scratch"
    return {"genotype.json": genotype, "summary.json": summary | {"model": model, "title": title}}


# What format 2 changes.

# Flags that went.
WENT: tuple[str, ...] = (
    *("assess", "derive_in_search_space", "ingest_version"),
    *("tune_max_cells", "tune_max_channels", "tune_needs_cells"),
)
# From an old flag's value to today's flags and values. The old flag may be among those that went.
CHANGED: dict[str, Callable[[Any], Values]] = {
    "tune_needs_cells": lambda needs: {"cell_search": "always" if needs else "auto"}
}
# From a finished stage to the JSON files that it gains, or has in another form.
REWRITES: dict[str, Callable[[Old], dict[str, Any]]] = {
    "teach": _teach,
    "tune": _tune,
    "retrain": _retrain,
}


# What format 1 was. This never changes.

_RETRAINING: Values = {"retrain_survey": 0.0, "retrain_balance": 0.0, "retrain_optimizer": "sgd"}
_VERDICT: Values = {"assess": False, "require_verdict": None}
# The flags that 0.1.0 lacked, with the values that behave as it did. 0.2.0 left those values out of recipes.
_UNWRITTEN: dict[str, Values] = {
    "ingest": {
        **dict.fromkeys(("manifest_encoding", "manifest_path_column", "manifest_label_column")),
        **dict.fromkeys(("target_classes", "ingest_bands", "ingest_range")),
        **{"ingest_version": 1, "pretrained": "none"},
    },
    "teach": {"teach_int8": False, "max_minutes": None},
    "search": {"search_recipe": "paper", "search_latency_weight": 0.0, "max_minutes": None},
    "derive": {"derive_in_search_space": False, "derive_rivals": None},
    "tune": {
        **dict.fromkeys(("tune_latency_ms", "tune_max_cells", "tune_max_channels", "max_minutes")),
        **{"tune_race": False, "tune_needs_cells": False, **_RETRAINING},
    },
    "retrain": {**_RETRAINING, "max_minutes": None, "update_share": 0.15},
    "evaluate": _VERDICT,
    "export": {**_VERDICT, "export_tflite": False},
}
_AS_AT_FIRST = {flag: value for values in _UNWRITTEN.values() for flag, value in values.items()}


def _old_digests(copy: Copy) -> set[str]:
    """All that a reader may have recorded of a copy: 0.1.0 hashed the whole, and 0.2.0 the part it used."""
    stage, sums = copy.manifest.recipe.stage, copy.manifest.checksums
    summary = read_json(copy.path / "summary.json") if "summary.json" in sums else {}
    doubts = summary.get("doubts" if stage == "ingest" else "warnings", [])
    parts: list[Any] = [doubts]
    if stage == "ingest":
        facts = {
            key: summary[key] for key in ("classes", "preprocessing", "sizes", "picks") if key in summary
        }
        facts |= {domain: summary[domain]["classes"] for domain in DOMAINS}
        facts |= {"source_ranges": summary["source"]["ranges"]} if "ranges" in summary["source"] else {}
        facts["size_given"] = "image_size" not in summary.get("pick_reasons", ())
        usable = {name: sums[name] for name in sums if name.endswith(".npy") and "scoring" not in name}
        scored = {name: sums[name] for name in sums if name.startswith(DOMAINS)}
        parts = [[usable, facts], [scored, facts, *doubts]]
    elif stage == "teach":
        files = {name: sums[name] for name in sums if name != "summary.json"}
        taught = [files, [summary.get(key) for key in ("used", "networks", "size", "classes")]]
        parts = [taught, [*taught, *doubts]]
    elif stage == "derive":
        parts = [[sums.get("genotype.json"), sums.get("rivals.json")]]
    single = (sums[name] for name in ("architecture.json", "genotype.json", "choice.json") if name in sums)
    return {copy.manifest.content, *single, *map(digest, parts)}


# For the commands.


def unrecorded(folder: RunFolder, made: manifest.Recipe, options: Values) -> list[str]:
    """The flags that a stage before version 5 heeded and left out of its recipe, if they are as saved."""
    record = folder.saved() if made.version < 5 else None
    names = {"teach": ["pretrained_stem"], "tune": ["tune_size_from"]}.get(made.stage, [])
    return [x for x in names if record and x not in made.outside and record.options.get(x) == options.get(x)]


def needed(folder: RunFolder) -> bool:
    places = _places(folder.home)
    records = (*(x.path / "run.json" for x in places), *(x.path / manifest.FILE for x in _copies(places)))
    return (folder.home / _JOURNAL).exists() or any(map(_is_old, records))


def upgrade(folder: RunFolder, given: Collection[str] = ()) -> None:
    """Migrates the run with all its versions. `given` are the command's flags, should run.json be lost."""
    if not needed(folder):
        return
    with locked(folder.home):
        changes = _changes(folder.home, given)
        write_json(folder.home / _JOURNAL, changes)
        _apply(changes, folder.home)
        (folder.home / _JOURNAL).unlink()
    say(f"{folder.home} now has format {manifest.FORMAT}, which earlier releases cannot open.")


@contextlib.contextmanager
def view(folder: RunFolder, given: Collection[str] = ()) -> Iterator[RunFolder]:
    """The run as `upgrade` would leave it, only to be read. The folder itself stays as it is."""
    if not needed(folder):
        yield folder
        return
    with _mirror(folder.home) as mirror:
        _apply(_changes(folder.home, given), mirror)
        try:
            yield RunFolder(mirror / folder.path.absolute().relative_to(folder.home.absolute()))
        except RunError as error:
            error.args = (str(error).replace(str(mirror), str(folder.home)),)
            raise


def saved(folder: RunFolder) -> Saved | None:
    """`folder.saved()`, as `upgrade` would leave it."""
    found = folder.saved()
    if found is None or not _is_old(folder.path / "run.json"):
        return found
    defaults: dict[str, Values] = {}
    # The last command may have been an experiment, whose flags hide values that the model was made with.
    for command in reversed(_commands(folder)):
        defaults.setdefault(command.preset, {}).update(_unflagged(command))
    older = {x: _AS_AT_FIRST[x] for x in read_json(folder.path / "run.json").get("predates", ())}
    defaults[found.preset] |= _translated(older)
    return dataclasses.replace(_restated(found), defaults=defaults)


def lost_defaults(folder: RunFolder, preset: str, given: Collection[str]) -> dict[str, Values]:
    """`Saved.defaults` for an old run without its run.json, from the recipes of its stages."""
    copies = _in_place(folder)
    if not any(copy.manifest.release in _RELEASES for copy in copies):
        return {}
    commands, values = _commands(folder, given), Values()
    for copy in copies:
        old = _is_old(copy.path / manifest.FILE)
        values |= _options_of(copy, commands)[1] if old else copy.manifest.recipe.options
    # A recipe has --pretrained only where it is not `none`, and then not as it was typed.
    values |= {"pretrained": "auto" if "pretrained" in values else "none"}
    made = [x.preset for x in map(_provenance, folder.copies("export")) if x]
    kept = {flag: values[flag] for flag in stages.options() if flag in values and flag not in given}
    return {made[0] if made else preset: kept}


def command_behind(export: Copy) -> Saved:
    """The command that made an export. Its model.json stays as its own release wrote it."""
    made = _provenance(export)
    if made is None:
        raise InputError(f"{export.path / 'model.json'} is gone or altered. Repeat the run's command.")
    return _restated(made) if export.manifest.release in _RELEASES else made


# Flags.


def _translated(values: Mapping[str, Any]) -> Values:
    new = dict(values)
    for flag in values.keys() & CHANGED.keys():
        new |= CHANGED[flag](values[flag])
    return {flag: value for flag, value in new.items() if flag not in WENT}


def _completed(options: Mapping[str, Any]) -> Values:
    """Every option of today, from those of an old command."""
    values = _translated(_AS_AT_FIRST | dict(options))
    return {flag: values.get(flag, each.default) for flag, each in stages.options().items()}


def _restated(old: Saved) -> Saved:
    given, words = _translated(old.flags), shlex.split(old.command)
    # The preset and the domains are spelled out even where no flag gave them.
    head = [word for word in words[:-1] if word[2:].partition("=")[0] not in old.flags]
    command = shlex.join([*head, *flags.arguments(given), *words[-1:]])
    return dataclasses.replace(old, command=command, flags=given, options=_completed(old.options))


def _unflagged(old: Saved) -> Values:
    """The values that shape a result, and that no flag gave."""
    new, known = _restated(old), stages.options()
    prefixes = [flag.removesuffix("epochs") for flag in new.flags if flag.endswith("_epochs")]
    given = {*new.flags, *(prefix + steps for prefix in prefixes for steps in ("steps", "max_steps"))}
    return {flag: value for flag, value in new.options.items() if known[flag].hashed and flag not in given}


def _provenance(export: Copy) -> Saved | None:
    path = export.intact_file("model.json")
    if not path or not (made := read_json(path).get("provenance")):
        return None
    options = made["options"]
    given = {flag: options[flag] for flag in flags.named_in(made["command"]) if flag in options}
    line = made.get("parent"), made.get("rounds", [])
    return Saved(made["command"], made["preset"], given, options, {}, {}, *line)


def _commands(folder: RunFolder, given: Collection[str] = ()) -> list[Saved]:
    """The old commands that a folder remembers, the last first. Failing all, what its recipes tell."""
    last = folder.saved() if _is_old(folder.path / "run.json") else None
    exports = (copy for copy in folder.copies("export") if copy.manifest.release in _RELEASES)
    if commands := [each for each in (last, *map(_provenance, exports)) if each]:
        return commands
    options = {flag: value for copy in _in_place(folder) for flag, value in _written(copy).items()}
    return [Saved("", "", dict.fromkeys(given), options, {})]


def _written(copy: Copy) -> Values:
    recipe = copy.manifest.recipe
    return _UNWRITTEN.get(recipe.stage, {}) | dict(recipe.options)


def _options_of(copy: Copy, commands: list[Saved]) -> tuple[Values, Values]:
    """All the options that a copy was made with, and those of them that its recipe has today."""
    recipe, written = copy.manifest.recipe, _written(copy)
    stage = stages.get(recipe.stage)

    def differences(command: Saved) -> int:
        options = _AS_AT_FIRST | command.options
        return sum(options.get(flag, value) != value for flag, value in written.items())

    command = min(commands, key=differences)
    cell = {"genotype": recipe.outside.get("genotype")} if recipe.stage == "derive" else {}
    options = _completed(command.options | cell | written)
    groups = {group: group.from_flags(options) for group in stage.options}
    hashed = stage.hashed(Settings(groups, frozenset(stage.limits).intersection(command.flags)))
    # These entries are not the values of flags.
    own = {x: y for x, y in recipe.options.items() if x in ("pretrained", "update", "target_labels_from")}
    return options, hashed | own


# Files.


def _is_old(record: Path) -> bool:
    try:
        return bool(read_json(record)["format"] == 1)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _places(home: Path) -> list[RunFolder]:
    return [RunFolder(home), *RunFolder(home).versions().values()]


def _copies(places: list[RunFolder]) -> list[Copy]:
    return [copy for name in stages.NAMES for place in places for copy in place.copies(name)]


def _in_place(folder: RunFolder) -> list[Copy]:
    return [copy for name in stages.NAMES if (copy := folder.in_place(name))]


@contextlib.contextmanager
def _mirror(home: Path) -> Iterator[Path]:
    """Links to the run's files. Writing one replaces the link, and leaves the file."""

    def link(source: str, destination: str) -> None:
        Path(destination).symlink_to(Path(source).absolute())

    with tempfile.TemporaryDirectory(prefix="adaptnas-") as name:
        mirror, run, places = Path(name), RunFolder(home), _places(home)
        for copy in _copies(places):
            own = mirror / copy.path.relative_to(home)
            shutil.copytree(copy.path, own, copy_function=link)
            own.chmod(0o700)  # the run may be read-only
        for path in (*(place.path / "run.json" for place in places), *run.labels.glob("*"), run.cache):
            if path.exists():
                (mirror / path.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
                link(str(path), str(mirror / path.relative_to(home)))
        yield mirror


def _apply(changes: Mapping[str, Any], home: Path) -> None:
    for name, value in changes.items():
        (home / f"{name}.tmp").unlink(missing_ok=True)  # a draft that a kill left may be a link
        write_json(home / name, value)


def _changes(home: Path, given: Collection[str]) -> dict[str, Any]:
    """The JSON files to write, by path. The first makes earlier releases refuse the folder."""
    if (home / _JOURNAL).exists():
        changes = read_json(home / _JOURNAL)
        # Until the first is written, an earlier release may have gone on with the run.
        if changes and not _is_old(home / next(iter(changes))):
            return changes
    with _mirror(home) as mirror:
        for draft in mirror.rglob("*.tmp"):
            draft.unlink()
        _migrate(_places(mirror), given)
        written = [path for path in mirror.rglob("*.json") if not path.is_symlink()]
        written.sort(key=lambda path: (path.name != "run.json", path.name != manifest.FILE, len(path.parts)))
        return {path.relative_to(mirror).as_posix(): read_json(path) for path in written}


def _migrate(places: list[RunFolder], given: Collection[str]) -> None:
    commands = {place: _commands(place, given) for place in places}
    records = {place: saved(place) for place in places if _is_old(place.path / "run.json")}
    sources: dict[tuple[str, str], list[Copy]] = {}  # the intact copies, by stage and old digest
    for name in stages.NAMES:
        for place in places:
            for copy in list(place.copies(name)):
                sound = copy.finished and not copy.damage(stages.get(name).spare)
                digests = _old_digests(copy) if sound else set()
                if _is_old(copy.path / manifest.FILE):
                    inputs = {
                        # An update's inherited stages were made from another version's.
                        each: max(found, key=lambda x: x.path.parent in (place.path, place.shelf))
                        for each, read in copy.manifest.recipe.inputs.items()
                        if (found := sources.get((each, read)))
                    }
                    copy = _migrated(copy, commands[place], inputs)
                for each in digests:
                    sources.setdefault((name, each), []).append(copy)
    for place, record in records.items():
        if record:
            place.save(record)
    for copy in (copy for place in places for copy in place.copies("ingest")):
        _keep_pictures(copy, places[0])


def _keep_pictures(ingest: Copy, folder: RunFolder) -> None:
    """What each table's lines meant was kept in the ingest, and so was lost to a whole new run."""
    file = ingest.intact_file("labeled_images.json")
    for table, lines in read_json(file).items() if file else ():
        for own in (x.name for x in folder.labels.glob(f"{table[:16]}*") if ".pictures" not in x.suffixes):
            if not folder.pictures_of(own).exists():
                write_json(folder.pictures_of(own), {line: [each] for line, each in lines.items()})


def _migrated(copy: Copy, commands: list[Saved], inputs: Mapping[str, Copy]) -> Copy:
    old, stage = copy.manifest, stages.get(copy.manifest.recipe.stage)
    options, hashed = _options_of(copy, commands)
    checksums, sizes = dict(old.checksums), dict(old.sizes)
    if copy.finished and stage.name in REWRITES:
        try:
            for name, value in REWRITES[stage.name](Old(copy, options, inputs)).items():
                if name in checksums and not copy.intact_file(name):
                    raise _LostError
                write_json(copy.path / name, value)
                checksums[name], sizes[name] = (
                    file_digest(copy.path / name),
                    (copy.path / name).stat().st_size,
                )
        except _LostError:
            checksums["summary.json"] = ""  # it keeps its old form, so it must never pass for intact
    # An input that is gone or altered keeps its old digest, which only the same content can have.
    read = {
        name: inputs[name].read_by(stage.name) if name in inputs else each
        for name, each in old.recipe.inputs.items()
        if name in stage.reads
    }
    # The second backbone of `auto` is no longer an input: it belongs to the release's algorithm.
    auto = options.get("pretrained_stem") == "auto"
    outside = {
        flag: each for flag, each in old.recipe.outside.items() if not (auto and flag == "pretrained_stem")
    }
    recipe = dataclasses.replace(old.recipe, options=hashed, outside=outside, inputs=read)
    new = dataclasses.replace(old, recipe=recipe, checksums=checksums, sizes=sizes)
    new.write(copy.path)
    return Copy(copy.path, new)
