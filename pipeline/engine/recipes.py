"""A stage's recipe, and whether a stored copy follows it. Of its inputs, only what it reads counts."""

import dataclasses
from collections.abc import Mapping

from pipeline.engine import stages
from pipeline.engine.copies import Copy
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Recipe, digest
from pipeline.engine.request import Request


def recipe_for(request: Request, name: str, outside: Mapping[str, str], inputs: Mapping[str, Copy]) -> Recipe:
    settings = request.settings(name)
    hashed = (each for group in settings.groups.values() for each in group.hashed().items())
    ignored = stages.get(name).ignores(settings)
    options = {flag: value for flag, value in hashed if flag not in ignored}
    if request.parent and stages.get(name).continues:
        options["update"] = f"version {request.parent}"
    if request.rounds and name == "ingest":
        options["target_labels_from"] = ", ".join(request.rounds)
    read = {each: read_digest(name, copy) for each, copy in inputs.items()}
    return Recipe(name, stages.get(name).version, options, dict(outside), read)


def read_digest(reader: str, copy: Copy) -> str:
    """Of what the stage `reader` takes from a finished copy of another."""
    part = stages.get(reader).reads_only.get(copy.manifest.recipe.stage)
    if part is None:
        return copy.manifest.content
    found = part(copy.path, copy.manifest.checksums)
    return found if isinstance(found, str) else digest(found)


def recipe_of(copy: Copy, folder: RunFolder) -> Recipe:
    """A copy's recipe as this release writes it. An earlier one may have hashed a whole input."""
    recipe = copy.manifest.recipe
    inputs = dict(recipe.inputs)
    for name in inputs.keys() & stages.get(recipe.stage).reads_only.keys():
        for source in folder.copies(name):
            if source.manifest.content == inputs[name] and not source.damage(stages.get(name).spare):
                inputs[name] = read_digest(recipe.stage, source)
    return dataclasses.replace(recipe, inputs=inputs)


def follows(copy: Copy, folder: RunFolder, recipe: Recipe) -> bool:
    """Whether the copy was made from the same things, by any version of the algorithm."""
    return not recipe.changes_from(recipe_of(copy, folder))


def restate_readers(folder: RunFolder, name: str) -> None:
    """Writes down `recipe_of` this stage's readers, which cannot be worked out once its old copy is gone."""
    for reader in stages.readers(name):
        for copy in folder.copies(reader):
            if (recipe := recipe_of(copy, folder)) != copy.manifest.recipe:
                dataclasses.replace(copy.manifest, recipe=recipe).write(copy.path)


def outdated_by(new: Copy, request: Request) -> list[str]:
    """The stages in place that no longer fit once `new` is there, in order."""
    name, folder, left_out = new.manifest.recipe.stage, request.folder, request.left_out
    sound = {each: copy for each in stages.NAMES if each not in left_out and (copy := folder.in_place(each))}
    sound[name] = new

    def fits(copy: Copy) -> bool:
        recipe = recipe_of(copy, folder)
        try:
            return all(read_digest(recipe.stage, sound[each]) == read for each, read in recipe.inputs.items())
        except (FileNotFoundError, ValueError, KeyError):  # an input is gone, outdated or damaged
            return False

    readers = stages.readers(name)
    for reader in readers:
        if reader in sound and reader not in request.inherited and not fits(sound[reader]):
            del sound[reader]
    return [each for each in readers if each not in sound and (folder.path / each).exists()]
