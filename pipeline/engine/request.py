"""From a command line to a run's options: defaults, then the preset or the saved run, then the flags."""

import contextlib
import dataclasses
import difflib
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from components.core.errors import InputError
from components.core.options import Options, each_of, option
from components.core.shared_options import RuntimeOptions, listed
from components.core.stage import Round, Settings
from components.data.store import DOMAINS, Dataset
from models.cells.published import PUBLISHED
from pipeline.engine import stages, versions
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Recipe, Saved
from pipeline.engine.store import Result
from pipeline.engine.versions import Version
from pipeline.presets import PRESETS, WITH_DATA, WITHOUT_DATA

# What these flags take for a word, even beside a file of that name.
_WORDS = {
    "genotype": ("random", *PUBLISHED),
    "pretrained": ("auto", "none"),
    "pretrained_stem": ("auto", "none"),
}

Defaults = dict[str, dict[str, Any]]


class PresetOptions(Options):
    """The starting point for every other option."""

    preset: str | None = option(
        None,
        "Values for the other flags, which override it. By default `quick` with your own data, else `demo`.",
        choices=tuple(PRESETS),
        main=True,
    )


class RunOptions(Options):
    """What to run, and where."""

    stage: str = option(
        "all",
        "`all`, which takes its options from the command line alone, or a comma list of stages, which start "
        "from the options saved in the run folder.",
        main=True,
    )
    workdir: str | None = option(None, "The run folder; by default `runs/<source>-to-<target>`.", main=True)
    dry_run: bool = option(
        False,
        "Checks the data and the flags, and prints the plan with a rough time. Changes nothing.",
        main=True,
    )
    json: bool = option(
        False, "Prints one JSON object in place of the summary: verdict, figures, files and the next command."
    )
    update: bool = option(
        False,
        "Continues a finished run on changed data, from its saved options and its model's weights.",
        main=True,
    )
    target_labels_from: str | None = option(
        None,
        "A table of path,label,purpose for target images, as `label` writes it. On a finished run it implies "
        "--update. The run keeps each such file; an empty value leaves them all out.",
        main=True,
    )

    @property
    def updates(self) -> bool:
        return self.update or bool(self.target_labels_from)


@dataclasses.dataclass(frozen=True)
class Request:
    """One command, resolved."""

    folder: RunFolder
    saved: Saved  # what `run.json` will keep of it
    named: frozenset[str]  # by --stage
    left_out: tuple[str, ...]
    reproduces: Version | None = None  # whose clocked choices it replays
    new_tables: tuple[Round, ...] = ()  # of labels, until the run has its own copies
    adopts_data: bool = False  # other data than the folder's is no mistake

    @property
    def options(self) -> dict[str, Any]:
        return self.saved.options

    @property
    def runtime(self) -> RuntimeOptions:
        return RuntimeOptions.from_flags(self.options)

    @property
    def command(self) -> str:
        return self.saved.command(self.folder.path)

    @property
    def stages(self) -> list[str]:
        """All the stages of this run."""
        return [name for name in stages.NAMES if name not in self.left_out]

    @property
    def wanted(self) -> list[str]:
        """Those to run. The user cannot know whether the data needs `teach`."""
        taught = any("teach" in stages.get(name).reads for name in self.named)
        return [name for name in self.stages if name in self.named or (name == "teach" and taught)]

    @property
    def needed(self) -> set[str]:
        """Those, and all that they read, directly or not."""
        found = set(self.wanted)
        for name in reversed(self.stages):
            if name in found:
                found.update(self.reads(name))
        return found

    @property
    def home(self) -> RunFolder:
        """Where its versions and labels are."""
        return self.reproduces.folder if self.reproduces else self.folder

    @functools.cached_property
    def parent(self) -> Version | None:
        """The version that it is an update of, unless that has been freed."""
        return versions.of(self.home).get(self.saved.parent) if self.saved.parent else None

    @functools.cached_property
    def inherited(self) -> dict[str, Result]:
        """The results that an update takes over."""
        version = self.saved.parent and (self.parent or versions.in_use(self.home))
        results = version.stages.items() if version else ()
        return {name: x for name, x in results if stages.get(name).inherited(self.settings(name), x.path)}

    def saving(self, **changes: Any) -> Self:
        return dataclasses.replace(self, saved=replace(self.saved, **changes))

    def for_data(self, data: Dataset) -> Self:
        return dataclasses.replace(self, left_out=stages.left_out(self.options, data))

    def reads(self, name: str) -> list[str]:
        return [each for each in stages.get(name).reads if each not in self.left_out]

    def settings(self, name: str) -> Settings:
        # A repetition gets every option as a flag.
        return stages.settings(name, self.options, (self.reproduces or self).saved.flags)

    def recipe(self, name: str, outside: Mapping[str, str], inputs: Mapping[str, Result]) -> Recipe:
        options = stages.hashed(name, self.settings(name))
        if self.saved.parent and name in stages.CONTINUING:
            options["update"] = f"version {self.saved.parent}"
        if self.saved.rounds and name == "ingest":
            options["target_labels_from"] = ", ".join(self.saved.rounds)
        read = {each: part for each, result in inputs.items() if (part := result.read_by(name))}
        return Recipe(name, stages.get(name).version, options, dict(outside), read)


def resolve(
    given: Mapping[str, Any], reproduces: Version | None = None, like: Request | None = None
) -> Request:
    """Works out what the flags ask for. Reads the run folder, but changes nothing.

    A run that is to be compared with `like` starts from the same defaults.
    """
    run = RunOptions.from_flags(given)
    preset = PresetOptions.from_flags(given).preset
    known = stages.options()
    explicit = {
        x: _absolute(x, value) if known[x].path else value for x, value in given.items() if x in known
    }
    named = _named_stages(run.stage)
    names_data = explicit.keys() & set(DOMAINS)
    first_preset = preset or (WITH_DATA if names_data else WITHOUT_DATA)  # where no saved run has a say
    workdir = run.workdir or Path("runs", pair_name(_from_preset(first_preset, explicit, {})))
    folder = RunFolder(Path(workdir).expanduser())
    saved = folder.saved() or ((used := versions.in_use(folder)) and used.saved)
    names_a_run = preset or names_data
    if run.updates and not saved and (run.update or not names_a_run):
        raise InputError(f"{folder.path} holds no run to update. Name the finished run with --workdir.")
    if "choose" in given and not (named or run.updates or names_a_run):
        if not saved:
            raise InputError(f"{folder.path} holds no run to choose from. Name the run with --workdir.")
        named = set(stages.NAMES[stages.NAMES.index("tune") :])  # so the id is of the table that was shown
    defaults = saved.defaults if saved else {}
    if saved and (named or run.updates):
        preset, own, options = _from_saved(_moved(saved, folder), preset, explicit)
    else:
        preset, own = first_preset, explicit
        if like and preset in like.saved.defaults:
            defaults = defaults | {preset: like.saved.defaults[preset] | defaults.get(preset, {})}
        options = _from_preset(preset, explicit, defaults)
    if run.updates and "accept_worse" in own and "accept_worse" not in given:  # it holds for one update
        del own["accept_worse"]
        options["accept_worse"] = False
    _check_domains(options, folder.path)

    left_out = stages.left_out(options)
    if "search" in named.intersection(left_out):
        raise InputError(
            f"--genotype={options['genotype']} gives the network, so there is nothing to search for. "
            "Leave `search` out of --stage, or unset it with --genotype=."
        )
    if named == {"teach"} and "teach" in left_out:
        raise InputError(
            "This run has --pretrained=none, so there is nothing to teach. Add --pretrained=auto."
        )
    record = Saved(preset, own, options, defaults=defaults)
    if line := reproduces.saved if reproduces else saved:
        record = replace(record, parent=line.parent, rounds=line.rounds, tables=line.tables)
    return Request(folder, record, frozenset(named or stages.NAMES), left_out, reproduces)


def pair_name(options: Mapping[str, Any]) -> str:
    """For example `mnist5k-to-optdigits`."""
    specs = (
        re.sub(r"^(builtin|tfds):|\.(npz|csv)$", "", each_of(options[domain])[0], flags=re.I)
        for domain in DOMAINS
    )
    return "-to-".join(re.sub(r"[^\w.-]+", "_", Path(spec).name).lstrip(".") or "data" for spec in specs)


def _named_stages(text: str) -> set[str]:
    """The stages in `--stage`; none for `all`."""
    names = [name.strip() for name in text.split(",")]
    if names == ["all"]:
        return set()
    for name in names:
        if name not in stages.NAMES:
            hint = "".join(
                f" Did you mean {near}?" for near in difflib.get_close_matches(name, stages.NAMES, 1)
            )
            raise InputError(
                f"--stage must be `all` or a comma list of {', '.join(stages.NAMES)}; got {text!r}.{hint}"
            )
    return set(names)


def _from_preset(preset: str, explicit: Mapping[str, Any], defaults: Defaults) -> dict[str, Any]:
    data = explicit if explicit.keys() & set(DOMAINS) else PRESETS[preset]
    if missing := [domain for domain in DOMAINS if not data.get(domain)]:
        raise InputError(
            f"--{missing[0]} is missing. Give both --source and --target, or neither for a preset's own data "
            f"({', '.join(name for name, values in PRESETS.items() if 'source' in values)})."
        )
    return _override(stages.completed(PRESETS[preset] | defaults.get(preset, {})), explicit)


def _moved(saved: Saved, folder: RunFolder) -> Saved:
    """The arrays that `fit` stored have moved with the run."""
    arrays, found = folder.arrays, {}
    for flag in (*DOMAINS, "target_unlabeled"):
        parts = Path(each_of(saved.options.get(flag))[0] or "").parts[-3:]
        if parts[:1] == (arrays.name,) and (path := arrays.joinpath(*parts[1:])).is_file():
            found[flag] = _absolute(flag, str(path))
    given = {flag: found.get(flag, value) for flag, value in saved.flags.items()}
    return replace(saved, flags=given, options=saved.options | found)


def _from_saved(
    saved: Saved, preset: str | None, explicit: Mapping[str, Any]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    earlier = {flag: value for flag, value in saved.flags.items() if flag in stages.options()}
    if preset is None or preset == saved.preset:
        preset, options = saved.preset, stages.completed(saved.options)
    else:
        data = {domain: saved.options[domain] for domain in DOMAINS}
        options = _from_preset(preset, earlier | data | dict(explicit), saved.defaults)
    return preset, _override(earlier, explicit), _override(options, explicit)


def _override(values: Mapping[str, Any], explicit: Mapping[str, Any]) -> dict[str, Any]:
    """Steps win over epochs, so given epochs cancel inherited steps, and a given cap cuts them."""
    prefixes = [flag.removesuffix("epochs") for flag in explicit if flag.endswith("_epochs")]
    limits = [prefix + limit for prefix in prefixes for limit in ("steps", "max_steps")]
    merged = {**values, **{flag: None for flag in limits if flag in values}}
    for flag, cap in explicit.items():
        steps = flag.replace("_max_steps", "_steps")
        if steps != flag and cap and merged.get(steps):
            merged[steps] = min(values[steps], cap)
    return {**merged, **explicit}


def _absolute(flag: str, value: Any) -> Any:
    """Names such as `builtin:mnist5k` stay as they are, and so does a missing file, for its error message."""
    if isinstance(value, list):
        return [_absolute(flag, each) for each in value]
    if not value or value in _WORDS.get(flag, ()):
        return value
    if flag == "pretrained" and len(names := listed(value)) > 1:
        return ",".join(_absolute(flag, name) or "" for name in names)
    with contextlib.suppress(OSError, RuntimeError):
        path = Path(value).expanduser().absolute()
        if path.exists():
            # A link keeps its own name and place: a manifest's paths are relative to them.
            return str(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)
    return value


def _check_domains(options: Mapping[str, Any], workdir: Path) -> None:
    for flag in (*DOMAINS, "target_unlabeled"):
        if flag in DOMAINS and not options[flag]:
            raise InputError(f"--{flag} is empty. Name the data, or leave the flag out.")
        if any(x and workdir.resolve().is_relative_to(Path(x).resolve()) for x in each_of(options.get(flag))):
            raise InputError(
                f"The run folder {workdir} is inside --{flag}, where its pictures would be read as data. "
                "Choose another --workdir."
            )
