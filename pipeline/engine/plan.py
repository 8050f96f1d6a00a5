"""Decides which stages are current and why the others are not. Changes no stage."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from components.core.console import say
from components.core.errors import InputError, Unavailable
from components.data.store import DOMAINS, Dataset
from pipeline.engine import stages
from pipeline.engine.flags import options_in
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Manifest, Recipe
from pipeline.engine.request import Request


@dataclasses.dataclass(frozen=True)
class Done:
    """A stage for which a sound copy with the right fingerprint exists."""

    path: Path
    manifest: Manifest


@dataclasses.dataclass(frozen=True)
class Pending:
    recipe: Recipe | None  # unknown until the stages that it reads are done
    why: str = ""  # how the last finished copy falls short; empty if there never was one


Plan = dict[str, Done | Pending]


def recipe_for(
    request: Request, name: str, outside: Mapping[str, str], inputs: Mapping[str, Manifest]
) -> Recipe:
    groups = request.settings(name).groups.values()
    options = {flag: value for group in groups for flag, value in group.hashed().items()}
    return Recipe(name, stages.get(name).version, options, dict(outside), input_digests(name, inputs))


def input_digests(name: str, inputs: Mapping[str, Manifest]) -> dict[str, str]:
    only = stages.get(name).reads_only
    return {
        each: found.checksums[only[each]] if each in only else found.content for each, found in inputs.items()
    }


def check(request: Request, names: Sequence[str], data: Dataset | None) -> None:
    """Lets each stage refuse impossible options."""
    for name in names:
        settings = request.settings(name)
        if stage_check := stages.get(name).check:
            stage_check(settings, data)


def pending(request: Request, plan: Plan) -> list[str]:
    return [name for name in request.wanted if isinstance(plan.get(name), Pending)]


class Planner:
    def __init__(self, request: Request, cache: Path, donors: Sequence[RunFolder] = ()) -> None:
        """`cache` is for the digests of outside files; `donors` are other runs whose stages will do."""
        self.request, self.cache, self.donors = request, cache, donors
        self.saved = request.folder.saved()
        self._outside: dict[str, Mapping[str, str] | Unavailable] = {}

    def plan(self) -> Plan:
        plan: Plan = {}
        for name in self.request.stages:
            if name in self.request.stages:  # ingest may have shown it to be needless
                plan[name] = state = self.state(name, plan)
                if name == "ingest" and isinstance(state, Done):
                    self.request = self.request.for_data(Dataset(state.path))
        return plan

    def accepted_plan(self) -> Plan:
        """The plan, unless the folder belongs to other data or lacks what the named stages read."""
        self._refuse_other_domains()
        plan, wanted = self.plan(), self.request.wanted
        earlier = self.request.needed.difference(wanted)
        lacking = {
            name: state for name, state in plan.items() if name in earlier and isinstance(state, Pending)
        }
        for name, state in lacking.items():
            fault = f"is stale: {state.why}" if state.why else f"is missing from {self.request.folder.path}"
            cure = ",".join(each for each in plan if each in lacking or each in wanted)
            raise InputError(f"The earlier stage {name} {fault}. Run it too, with --stage={cure}.")
        return plan

    def state(self, name: str, plan: Plan) -> Done | Pending:
        """A stage's state, given that of the stages before it."""
        reads = self.request.reads(name)
        inputs = {each: state.manifest for each in reads if isinstance(state := plan[each], Done)}
        latest = self.request.folder.latest(name)
        if waiting := [each for each in reads if each not in inputs]:
            if (applies := stages.get(name).applies) and applies(self.request.settings(name), None):
                self.outside(name)  # what cannot be had is refused now, not after the stages before it
            return Pending(None, f"{waiting[0]} has to run first" if latest else "")
        stored = latest[1].recipe.outside if latest and not self._names_other_files(name) else {}

        def as_it_was() -> Done | None:
            return self._finished(recipe_for(self.request, name, stored, inputs)) if stored else None

        # What a stage had to do without is taken up only when it is asked for, since that voids its readers.
        if Unavailable.MARK in stored.values() and name not in self.request.asked and (done := as_it_was()):
            return done
        try:
            outside = self.outside(name)
        except Unavailable as error:
            if done := as_it_was():
                return done
            if error.instead is None:
                raise
            outside = error.instead
        recipe = recipe_for(self.request, name, outside, inputs)
        if done := self._finished(recipe):
            return done
        if latest is None:
            return Pending(
                recipe, "its manifest is unreadable" if (self.request.folder.path / name).exists() else ""
            )
        path, manifest = latest
        return Pending(recipe, "; ".join(recipe.changes_from(manifest.recipe) or manifest.damage(path)))

    def outside(self, name: str) -> Mapping[str, str]:
        """Digests of the files that a stage reads from outside the run."""
        if name not in self._outside:
            try:
                self._outside[name] = self._read_outside(name)
            except Unavailable as error:
                self._outside[name] = error
        if isinstance(found := self._outside[name], Unavailable):
            raise found
        return found

    def _finished(self, recipe: Recipe) -> Done | None:
        for folder in (self.request.folder, *self.donors):
            for path, manifest in folder.copies(recipe.stage):
                if manifest.finished_at and manifest.recipe == recipe and not manifest.damage(path):
                    return Done(path, manifest)
        return None

    def _read_outside(self, name: str) -> Mapping[str, str]:
        stage, request = stages.get(name), self.request
        if stage.outside_inputs is None:
            return {}
        self.cache.mkdir(parents=True, exist_ok=True)
        try:
            return stage.outside_inputs(request.settings(name), self.cache)
        except Unavailable:
            raise
        except InputError:
            # Later stages need only what this one stored, so the originals may be gone.
            latest = request.folder.latest(name)
            if name in request.wanted or latest is None or self._names_other_files(name):
                raise
            say(f"{name}: its original input cannot be read, so the stored copy is trusted")
            return latest[1].recipe.outside

    def _names_other_files(self, name: str) -> bool:
        paths = [each.flag for each in options_in(stages.get(name).options) if each.path]
        saved = self.saved.options if self.saved else {}
        return not saved or any(saved[flag] != self.request.options[flag] for flag in paths if flag in saved)

    def _refuse_other_domains(self) -> None:
        """Data is the same domain if it has the same place, or the same content in a new place."""
        if self.saved is None:
            return
        for domain in DOMAINS:
            moved = self.request.options[domain] != self.saved.options[domain]
            if moved and self.outside("ingest").get(domain) != self.saved.domains.get(domain):
                raise InputError(
                    f"{self.request.folder.path} holds a run with another {domain}. Choose another "
                    f"--workdir, or go on with that run:\n  {self.saved.command}"
                )
