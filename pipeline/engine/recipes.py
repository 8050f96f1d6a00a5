"""A stage's recipe, and whether a stored copy follows it. Of its inputs, only what it reads counts."""

from collections.abc import Mapping

from pipeline.engine import migrate, stages
from pipeline.engine.copies import Copy
from pipeline.engine.manifest import Recipe
from pipeline.engine.request import Request


def recipe_for(request: Request, name: str, outside: Mapping[str, str], inputs: Mapping[str, Copy]) -> Recipe:
    options = stages.get(name).hashed(request.settings(name))
    if request.parent and stages.get(name).continues:
        options["update"] = f"version {request.parent}"
    if request.rounds and name == "ingest":
        options["target_labels_from"] = ", ".join(request.rounds)
    read = {each: part for each, copy in inputs.items() if (part := copy.read_by(name))}
    return Recipe(name, stages.get(name).version, options, dict(outside), read)


def shortfall(copy: Copy, recipe: Recipe, request: Request) -> list[str]:
    """How the copy was made from other things than the recipe names, in words."""
    guides = copy.finished and recipe.stage not in request.asked
    made = copy.manifest.recipe
    # A flag that only another version of the algorithm heeds counts when it changes.
    kept = [
        x for x, value in made.options.items() if x not in recipe.options and request.options.get(x) == value
    ]
    kept += migrate.unrecorded(request.folder, made, request.options)
    return recipe.changes_from(made, [*kept, *(stages.get(recipe.stage).guided_by if guides else ())])


def outdated_by(new: Copy, request: Request) -> list[str]:
    """The stages in place that no longer fit once `new` is there, in order."""
    name, folder, left_out = new.manifest.recipe.stage, request.folder, request.left_out
    sound = {each: copy for each in stages.NAMES if each not in left_out and (copy := folder.in_place(each))}
    sound[name] = new

    def fits(copy: Copy) -> bool:
        recipe = copy.manifest.recipe
        try:
            return all(sound[each].read_by(recipe.stage) == read for each, read in recipe.inputs.items())
        except (FileNotFoundError, ValueError, KeyError):  # an input is gone, outdated or damaged
            return False

    readers = stages.readers(name)
    for reader in readers:
        if reader in sound and reader not in request.inherited and not fits(sound[reader]):
            del sound[reader]
    return [each for each in readers if each not in sound and (folder.path / each).exists()]
