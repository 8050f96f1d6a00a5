"""Decides which stages are current and why the others are not. Changes no stage."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from components.core.console import say
from components.core.errors import InputError, Unavailable
from components.core.options import each_of
from components.core.shared_options import PretrainedOptions
from components.data.store import DOMAINS, Dataset
from pipeline.engine import stages
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Recipe
from pipeline.engine.request import Request
from pipeline.engine.store import Result


@dataclasses.dataclass(frozen=True)
class Pending:
    recipe: Recipe | None  # unknown until the stages that it reads are done
    why: str = ""  # how the last result falls short; empty if there never was one
    attempt: Result | None = None  # an interrupted one, to go on with
    precedent: Result | None = None  # a finished one, whose clocked choices are replayed


Plan = dict[str, Result | Pending]


def done(plan: Plan) -> dict[str, Result]:
    return {name: state for name, state in plan.items() if isinstance(state, Result)}


def pending(request: Request, plan: Plan) -> list[str]:
    return [name for name in request.wanted if not isinstance(plan.get(name), Result)]


class Planner:
    def __init__(self, request: Request, cache: Path, donors: Sequence[RunFolder] = ()) -> None:
        """`cache` is for the digests of outside files; `donors` are other runs whose stages will do."""
        self.request = request
        self.outside = functools.cache(self._outside)  # so that a command reads them once
        self._cache = cache
        self._donors = donors
        self._last = request.folder.saved()

    def plan(self, ingest: Result | None = None) -> Plan:
        """Every stage's state. `ingest` is one that the run does not hold."""
        plan: Plan = {"ingest": ingest or self._state("ingest", {})}
        if isinstance(plan["ingest"], Result):
            self.request = self.request.for_data(Dataset(plan["ingest"].path))
        for name in self.request.stages[1:]:
            plan[name] = self._state(name, plan)
        return plan

    def accepted_plan(self) -> Plan:
        """The plan, unless the folder belongs to other data or lacks what the named stages read."""
        self._refuse_other_domains()
        plan = self.plan()
        request = self.request
        earlier = request.needed.difference(request.wanted)
        lacking = {name: x for name, x in plan.items() if name in earlier and isinstance(x, Pending)}
        for name, state in lacking.items():
            fault = f"is stale: {state.why}" if state.why else f"is missing from {request.folder.path}"
            cure = ",".join(each for each in plan if each in lacking or each in request.wanted)
            raise InputError(f"The earlier stage {name} {fault}. Run it too, with --stage={cure}.")
        continuing = [name for name in pending(request, plan) if name in stages.CONTINUING]
        if continuing and request.saved.parent and not request.parent:
            raise InputError(
                f"{continuing[0]} would have to start again from version {request.saved.parent}, which is "
                "gone. Add --update to go on from the model in use, or choose another --workdir."
            )
        return plan

    def _state(self, name: str, plan: Plan) -> Result | Pending:
        request = self.request
        if name in request.inherited:
            return request.inherited[name]
        inputs = {each: result for each, result in done(plan).items() if each in request.reads(name)}
        if waiting := [each for each in request.reads(name) if each not in inputs]:
            # What cannot be had is refused before the stages ahead of it. Only the data tells of `auto`.
            if name in request.wanted and (
                name != "teach" or PretrainedOptions.from_flags(request.options).named
            ):
                self.outside(name)
            return Pending(None, f"{waiting[0]} has to run first" if request.folder.latest(name) else "")
        recipe = request.recipe(name, self.outside(name), inputs)
        return self._finished(recipe) or self._pending(recipe)

    def _finished(self, recipe: Recipe) -> Result | None:
        """The run's own result, of any version. Another run's must be as a new one would be."""
        for folder in (self.request.folder, *self._donors):
            for result in folder.results(recipe.stage):
                made = result.manifest.recipe
                usable = folder == self.request.folder or made.version == recipe.version
                if usable and result.finished_at and not recipe.changes_from(made) and not result.damage():
                    return result
        return None

    def _pending(self, recipe: Recipe) -> Pending:
        folder, original = self.request.folder, self.request.reproduces
        latest = folder.latest(recipe.stage)
        why = "; ".join(recipe.changes_from(latest.manifest.recipe) or latest.damage()) if latest else ""
        alike = [x for x in folder.results(recipe.stage) if not recipe.changes_from(x.manifest.recipe)]
        ours = [each for each in alike if each.manifest.made_like(recipe)]
        attempt = next((each for each in ours if not each.finished_at), None)
        precedent = next((each for each in ours if each.finished_at), None)
        return Pending(recipe, why, attempt, original.stages.get(recipe.stage) if original else precedent)

    def _outside(self, name: str) -> Mapping[str, str]:
        """Digests of the data, networks or genotype that a stage reads."""
        request = self.request
        read = stages.get(name).outside
        if read is None:
            return {}
        if request.reproduces and name not in request.wanted and name in request.reproduces.stages:
            return request.reproduces.stages[name].manifest.recipe.outside
        if request.parent and name == "teach" and name in request.parent.stages:
            return request.parent.stages[name].manifest.recipe.outside  # an update takes no other networks
        stored = self._stored(name)
        # Later stages need only what this one stored, so the originals may be gone or of no use.
        fallback = {} if name in request.named else stored
        if fallback and name == "teach":
            return fallback
        self._cache.mkdir(parents=True, exist_ok=True)
        try:
            return read(request.settings(name), self._cache, fallback)
        except InputError as error:
            if not (fallback or (stored and isinstance(error, Unavailable))):
                raise
            say(f"{name}: its original input cannot be read, so the stored copy is used")
            return stored

    def _stored(self, name: str) -> Mapping[str, str]:
        """What the stage's last result read, unless the flags now name other files."""
        latest, last = self.request.folder.latest(name), self._last
        paths = {x: y for x, y in self.request.settings(name).flags.items() if stages.options()[x].path}
        same = last and all(last.options.get(flag) == value for flag, value in paths.items())
        return latest.manifest.recipe.outside if latest and same else {}

    def _refuse_other_domains(self) -> None:
        """Data is the same domain if it has the same place, or the same content in a new place."""
        request, last = self.request, self._last
        if last is None or request.adopts_data:
            return
        for domain in (each for each in DOMAINS if request.options[each] != last.options[each]):
            count = max(len(each_of(each.options[domain])) for each in (request, last))
            keys = [domain, *(f"{domain}_{number}" for number in range(2, count + 1))]
            if any(self.outside("ingest").get(key) != last.domains.get(key) for key in keys):
                raise InputError(
                    f"{request.folder.path} holds a run with another {domain}. Choose another --workdir; or "
                    "add --update, or labels with --target_labels_from; or go on with that run:\n  "
                    + last.command(request.folder.path)
                )
