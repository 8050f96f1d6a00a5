"""Brings a run folder of format 1 (0.1.0 and 0.2.0) or 2 (0.3.0) to today's. Nothing else knows old formats.

The new folder is built beside the old from links to its files, and then takes its place, part by part. So a
kill loses nothing, and a command that only reads can use the new one and leave the old.
"""

import contextlib
import dataclasses
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from components.core.console import say
from components.core.errors import RunError
from components.core.files import copy_tree, file_digest, link_or_copy, read_json, write_json
from components.core.records import Card, Member, Values
from models import backbones
from pipeline.engine import stages, versions
from pipeline.engine.folder import OUTDATED, RunFolder, copier, locked
from pipeline.engine.manifest import FORMAT, GIVEN, Saved, digest, files_in
from pipeline.engine.store import Result

_READY = ".migrated"
_NO_FLAGS = ("pretrained", "update", "target_labels_from")  # entries of recipes
# The flags that 0.1.0 lacked, with the values that behave as it did. 0.2.0 left those values out of recipes.
_AS_AT_FIRST: Values = {
    "pretrained": "none",
    "teach_int8": False,
    "search_recipe": "paper",
    "search_latency_weight": 0.0,
    "tune_race": False,
    "retrain_survey": 0.0,
    "retrain_balance": 0.0,
    "retrain_optimizer": "sgd",
}

Read = Callable[[str], Any]  # a JSON file, as `<stage>/<name>`; raises `KeyError` unless it is intact


def needed(folder: RunFolder) -> bool:
    records = folder.saved(), *(x.manifest for name in stages.NAMES if (x := Result.at(folder.path / name)))
    old = not folder.store.path.exists() and any(each and each.format < FORMAT for each in records)
    return old or (folder.path / _READY).exists()


def upgrade(folder: RunFolder) -> None:
    if not needed(folder):
        return
    with locked(folder.path):
        ready, gone = folder.path / _READY, folder.path / ".replaced"
        # Until run.json is replaced, an earlier release may have gone on with the run.
        if not ready.exists() or (ready / Saved.FILE).exists():
            for path in (ready, draft := folder.path / ".migrating"):
                shutil.rmtree(path, ignore_errors=True)
            _Migration(folder, RunFolder(draft)).run()
            draft.rename(ready)
        for part in sorted(ready.iterdir(), key=lambda path: path.name != Saved.FILE):
            shutil.rmtree(gone, ignore_errors=True)
            if (old := folder.path / part.name).is_dir():
                old.rename(gone)
            part.replace(old)
        for path in (gone, folder.path / ".originals", ready):
            shutil.rmtree(path, ignore_errors=True)
    say(f"{folder.path} now has format {FORMAT}, which earlier releases cannot open.")


@contextlib.contextmanager
def view(folder: RunFolder) -> Iterator[RunFolder]:
    """The run as `upgrade` would leave it, only to be read."""
    if (folder.path / _READY).exists():
        upgrade(folder)
    if not needed(folder):
        yield folder
        return
    beside = folder.path if os.access(folder.path, os.W_OK) else None  # so that links will do
    with tempfile.TemporaryDirectory(prefix=".view-", dir=beside) as name:
        _Migration(folder, RunFolder(Path(name))).run()
        try:
            yield RunFolder(Path(name))
        except RunError as error:
            error.args = (str(error).replace(name, str(folder.path)),)
            raise


@dataclasses.dataclass
class _Migration:
    old: RunFolder
    new: RunFolder
    _results: dict[str, Result] = dataclasses.field(default_factory=dict)  # by their old names

    def run(self) -> None:
        for path in (self.new.store.path, self.new.versions, self.new.path / "set_aside"):
            path.mkdir(parents=True)
        if self.old.labels.exists():
            copy_tree(self.old.labels, self.new.labels, link_or_copy)
        for number in sorted(int(x.name) for x in self.old.versions.glob("*") if x.name.isdecimal()):
            saved, results = self._place(RunFolder(self.old.versions / str(number)))
            if saved and "export" in results:
                versions.keep(self.new, saved, results, number)

        saved, results = self._place(self.old)
        for name, result in results.items():
            old_place = Result(self.old.path / name, result.manifest)
            place = old_place.copy_to(self.new.path / name, copier(name)).path  # with whatever was done to it
            before = read_json(place / result.manifest.FILE)["checksums"]
            for file in (x for x, checksum in result.manifest.checksums.items() if checksum != before.get(x)):
                shutil.copyfile(result.path / file, place / file)
            result.manifest.write(place)
        if saved:
            self.old.save(saved, self.new.path)
            if "export" in results and not (self.old.outdated("export") or versions.in_use(self.new)):
                versions.keep(self.new, _as_made(saved, results), results)
        for path in self.old.path.glob("set_aside/*"):
            old = Result.at(path)
            whole = old and old.finished_at and all(map(old.intact_file, set(files_in(path)) - {OUTDATED}))
            if old and whole and (old.manifest.format == 2 or old.name in self._results):
                self._stored(old, saved, {})
            else:
                copy_tree(path, self.new.path / "set_aside" / path.name, link_or_copy)

    def _place(self, place: RunFolder) -> tuple[Saved | None, dict[str, Result]]:
        """The run itself or one of its versions. The stages in such a place were made from each other."""
        found = {name: each for name in stages.NAMES if (each := Result.at(place.path / name))}
        saved = place.saved() or self._behind(found)
        if saved:
            saved = _restated(saved, found, place.path)
        results: dict[str, Result] = {}
        for name, old in found.items():
            results[name] = self._stored(old, saved, {} if place.outdated(name) else results)
        return saved, results

    def _behind(self, found: Mapping[str, Result]) -> Saved | None:
        """Where run.json is lost, the export's version knows its command, or else the export itself."""
        if "export" not in found or not found["export"].intact_file(Card.FILE):
            return None
        for path in self.old.versions.glob("*/export"):
            if (other := Result.at(path)) and other.name == found["export"].name:
                return RunFolder(path.parent).saved()
        made = Card.read(found["export"].path).provenance
        named = (word[2:].partition("=")[0] for word in shlex.split(made["command"]))
        given = {flag: made["options"][flag] for flag in named if flag in made["options"]}
        domains = found["ingest"].manifest.recipe.outside if "ingest" in found else {}
        return Saved(made["preset"], given, made["options"], domains, format=found["export"].manifest.format)

    def _stored(self, old: Result, saved: Saved | None, inputs: Mapping[str, Result]) -> Result:
        if old.name in self._results:
            return self._results[old.name]
        original = self.old.path / ".originals" / digest(old.manifest.checksums)[:16]
        source = Result(original, old.manifest) if old.stage == "export" and original.exists() else old
        new = source.copy_to(self.new.store.path / ".draft")
        (new.path / OUTDATED).unlink(missing_ok=True)
        recipe = replace(old.manifest.recipe, options=_options(old, saved))
        if old.manifest.format == 1:
            new = _rewritten(new, inputs)
            # An input that is gone or altered keeps its old digest, which nothing else has.
            sound = {x: y for x, y in inputs.items() if x in stages.get(old.stage).reads and not y.damage()}
            recipe.inputs = {
                x: sound[x].read_by(old.stage) if x in sound else y for x, y in recipe.inputs.items()
            }
            if saved and saved.options["pretrained_stem"] == "auto":  # that belongs to the release now
                recipe.outside = {x: y for x, y in recipe.outside.items() if x != "pretrained_stem"}
            self._keep_pictures(old)
        (manifest := replace(new.manifest, recipe=recipe, format=FORMAT)).write(new.path)
        store = self.new.store
        self._results[old.name] = store.get(manifest.name) or store.add(Result(new.path, manifest))
        return self._results[old.name]

    def _keep_pictures(self, old: Result) -> None:
        """What each table's lines meant was kept in the ingest."""
        file = old.intact_file("labeled_images.json")
        for table, lines in read_json(file).items() if file else ():
            for own in (
                x.name for x in self.old.labels.glob(f"{table[:16]}*") if ".pictures" not in x.suffixes
            ):
                write_json(self.new.pictures_of(own), {line: [each] for line, each in lines.items()})


def _translated(values: Mapping[str, Any]) -> Values:
    cells = {"cell_search": "always"} if values.get("tune_needs_cells") else {}
    return {flag: value for flag, value in values.items() if flag in stages.options()} | cells


def _restated(old: Saved, found: Mapping[str, Result], place: Path) -> Saved:
    first = _AS_AT_FIRST if old.format == 1 else {}
    options = stages.completed(_translated(first | old.options))
    new = replace(old, flags=_translated(old.flags), options=options, format=FORMAT)
    if first:
        # Its preset's values were others. A last command that was an experiment hides some of them.
        made = _as_made(new, found).options
        older = read_json(file).get("predates", ()) if (file := place / Saved.FILE).exists() else ()
        own = {x: y for x, y in new.options.items() if x not in new.flags or x in older}
        own |= {x: made[x] for x, value in new.flags.items() if made[x] != value}
        own |= {x: y for x, y in first.items() if x in older}
        new.defaults = {old.preset: {x: y for x, y in own.items() if stages.options()[x].hashed}}
    return new


def _written(old: Result) -> Values:
    """The flags in a recipe, with their values."""
    return _translated({x: y for x, y in old.manifest.recipe.options.items() if x not in _NO_FLAGS})


def _as_made(saved: Saved, results: Mapping[str, Result]) -> Saved:
    """The last command need not have come as far as the export."""
    options = saved.options | {x: y for each in results.values() for x, y in _written(each).items()}
    return replace(saved, options=options, flags={flag: options[flag] for flag in saved.flags})


def _options(old: Result, saved: Saved | None) -> Values:
    """Those of a recipe, by today's declaration of its stage."""
    recipe = old.manifest.recipe
    values = stages.completed(saved.options if saved else {})
    given = recipe.options.get(GIVEN, "").split(", ")
    if old.manifest.format == 1:
        values |= {} if old.stage == "evaluate" else _AS_AT_FIRST  # whose recipe had none of them
        given = saved.flags if saved else ()
    hashed = stages.hashed(old.stage, stages.settings(old.stage, values | _written(old), given))
    hashed.pop("pretrained", None)
    return hashed | {x: y for x, y in recipe.options.items() if x in _NO_FLAGS}


def _rewritten(old: Result, inputs: Mapping[str, Result]) -> Result:
    """With the JSON files that format 2 added or changed."""

    def read(file: str) -> Any:
        stage, name = file.split("/", 1)
        if not (path := {**inputs, old.stage: old}[stage].intact_file(name)):
            raise KeyError(file)
        return read_json(path)

    manifest = replace(old.manifest, checksums=dict(old.manifest.checksums), sizes=dict(old.manifest.sizes))
    try:
        files = _REWRITES[old.stage](old, read) if old.stage in _REWRITES else {}
    except KeyError:
        files = {}
        manifest.sizes["summary.json"] = -1  # it keeps its old form, so it must never pass for intact
    for name, value in files.items():
        write_json(old.path / name, value)
        manifest.checksums[name] = file_digest(old.path / name)
        manifest.sizes[name] = (old.path / name).stat().st_size
    return Result(old.path, manifest)


def _model(read: Read, stem: Values | None, genotype: Values, count: int, channels: int) -> Values:
    stem = stem or {"network": None, "cut": 0, "size": read("ingest/summary.json")["preprocessing"]["size"]}
    cells = {"genotype": genotype, "count": count, "channels": channels} if count else None
    frozen = {"backbone": stem["network"], "cut": stem["cut"], "trainable_from": stem["cut"]}
    return {"size": stem["size"], **frozen, "cells": cells}


def _teach(old: Result, read: Read) -> Values:
    """The one teacher becomes a committee. The stage keeps its own copies of the networks."""
    if not (summary := read("teach/summary.json"))["used"]:
        return {}
    config = read("teach/pretrained/config.json")
    depth = backbones.family_of(config)(old.path / "pretrained", "", "", config).depth
    member = Member(summary.pop("size"), depth, int8=summary.pop("int8", False))
    return {"summary.json": summary | {"committee": {"pretrained": member}}}


def _tune(old: Result, read: Read) -> Values:
    choice = read("tune/choice.json")
    genotype = choice.pop("genotype", None) or read("derive/genotype.json")
    channels = choice.pop("retrain_channels", old.manifest.recipe.options["retrain_channels"])
    model = _model(read, choice.pop("stem", None), genotype, choice.pop("retrain_cells"), channels)
    return {"choice.json": {"model": model, "options": choice}}


def _retrain(old: Result, read: Read) -> Values:
    """0.1.0 always trained the derived cell, and kept no copy beside the model."""
    summary = read("retrain/summary.json")
    genotype = read(f"{'retrain' if 'genotype.json' in old.manifest.checksums else 'derive'}/genotype.json")
    stem = summary.pop("stem", None)
    cells = summary.pop("cells")
    channels = summary.pop("channels")
    head = f"{cells} cell{'s' * (cells > 1)} of {channels} channels" if cells else "a linear head"
    summary["title"] = f"{stem['title']}, frozen, with {head}" if stem else f"{head}, from scratch"
    summary["model"] = _model(read, stem, genotype, cells, channels)
    return {"genotype.json": genotype, "summary.json": summary}


_REWRITES = {"teach": _teach, "tune": _tune, "retrain": _retrain}
