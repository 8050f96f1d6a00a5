"""Decides which stages are current and why the others are not. Changes no stage."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from components.core.errors import InputError, Unavailable
from components.data.store import Dataset
from pipeline.engine import stages
from pipeline.engine.copies import Copy
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Recipe
from pipeline.engine.outside import Outside
from pipeline.engine.recipes import recipe_for, shortfall
from pipeline.engine.request import Request


@dataclasses.dataclass(frozen=True)
class Pending:
    recipe: Recipe | None  # unknown until the stages that it reads are done
    why: str = ""  # how the last finished copy falls short; empty if there never was one
    attempt: Copy | None = None  # an interrupted one, to go on with
    precedent: Copy | None = None  # a finished one, whose clocked choices are replayed


# A stage that is done stands as a sound copy that follows its recipe.
Plan = dict[str, Copy | Pending]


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
        self.request, self._donors, self._outside = request, donors, Outside(request, cache)

    def plan(self, ingest: Copy | None = None) -> Plan:
        """Every stage's state. `ingest` is one that has just been made."""
        plan: Plan = {"ingest": ingest or self.state("ingest", {})}
        if isinstance(plan["ingest"], Copy):
            self.request = self.request.for_data(Dataset(plan["ingest"].path))
        for name in self.request.stages[1:]:
            plan[name] = self.state(name, plan)
        return plan

    def accepted_plan(self) -> Plan:
        """The plan, unless the folder belongs to other data or lacks what the named stages read."""
        self._outside.refuse_other_domains()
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

    def state(self, name: str, plan: Plan) -> Copy | Pending:
        """A stage's state, given that of the stages before it."""
        if name in self.request.inherited:
            return self._inherited(name)
        reads = self.request.reads(name)
        inputs = {each: state for each in reads if isinstance(state := plan[each], Copy)}
        if waiting := [each for each in reads if each not in inputs]:
            if (applies := stages.get(name).applies) and applies(self.request.settings(name), None):
                self._outside.digests(name)  # what cannot be had is refused before the stages ahead of it
            return Pending(None, f"{waiting[0]} has to run first" if self.request.folder.latest(name) else "")
        stored = self._outside.stored(name)

        def as_it_was() -> Copy | None:
            return self._finished(recipe_for(self.request, name, stored, inputs)) if stored else None

        # What a stage had to do without is taken up only when it is asked for, since that voids its readers.
        if Unavailable.MARK in stored.values() and name not in self.request.asked and (done := as_it_was()):
            return done
        try:
            outside = self._outside.digests(name)
        except Unavailable:
            if done := as_it_was():
                return done
            raise
        recipe = recipe_for(self.request, name, outside, inputs)
        return self._finished(recipe) or self._pending(recipe)

    def _inherited(self, name: str) -> Copy:
        """The run's own copy of the parent's stage, or else that stage itself."""
        original = self.request.earlier and self.request.earlier.in_place(name)
        # Its parent may have been freed.
        if not (original := original or self.request.folder.in_place(name)):
            raise InputError(
                f"This run is an update of version {self.request.parent}, whose {name} stage is gone. Put it "
                "back, or choose another --workdir."
            )
        alike = (
            x for x in self.request.folder.copies(name) if x.manifest.content == original.manifest.content
        )
        return next((copy for copy in alike if not copy.damage(stages.get(name).spare)), original)

    def _finished(self, recipe: Recipe) -> Copy | None:
        """The run's own copy, of any version. Another run's must be as a new one would be."""
        own, spare = self.request.folder, stages.get(recipe.stage).spare
        for folder in (own, *self._donors):
            for copy in folder.copies(recipe.stage):
                usable = folder == own or copy.manifest.recipe.version == recipe.version
                fits = usable and copy.finished and not shortfall(copy, recipe, self.request)
                if fits and not copy.damage(spare):
                    return copy
        return None

    def _pending(self, recipe: Recipe) -> Pending:
        folder, stage = self.request.folder, stages.get(recipe.stage)
        if latest := folder.latest(stage.name):
            why = "; ".join(shortfall(latest, recipe, self.request) or latest.damage(stage.spare))
        else:
            why = "its manifest is unreadable" if (folder.path / stage.name).exists() else ""
        alike = [copy for copy in folder.copies(stage.name) if not recipe.changes_from(copy.manifest.recipe)]
        ours = [copy for copy in alike if copy.manifest.made_like(recipe)]
        attempt = next((copy for copy in ours if not copy.finished), None)
        if not attempt and any(not copy.finished for copy in alike):
            why = why or "another release began its interrupted attempt"
        precedent = self.request.original(stage.name) or next((copy for copy in ours if copy.finished), None)
        return Pending(recipe, why, attempt, precedent)
