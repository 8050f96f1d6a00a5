"""From a command line to a run's options: defaults, then the preset or the saved run, then the flags."""

import contextlib
import dataclasses
import difflib
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.errors import InputError
from components.core.files import read_progress
from components.core.options import Options, each_of, option
from components.core.shared_options import RuntimeOptions, listed
from components.core.stage import Round, Settings
from components.data.store import DOMAINS, Dataset
from models.published import PUBLISHED
from pipeline.engine import flags, migrate, stages
from pipeline.engine.copies import Copy
from pipeline.engine.folder import RunFolder, Saved
from pipeline.presets import PRESETS, WITH_DATA, WITHOUT_DATA

# What these flags take for a word, even beside a file of that name.
_WORDS = {
    "genotype": ("random", *PUBLISHED),
    "pretrained": ("auto", "none"),
    "pretrained_stem": ("auto", "none"),
}

Defaults = dict[str, dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class PresetOptions(Options):
    """The starting point for every other option."""

    preset: str | None = option(
        None,
        "Values for the other flags, which override it. By default `quick` with your own data, else `demo`.",
        choices=tuple(PRESETS),
    )


@dataclasses.dataclass(frozen=True)
class RunOptions(Options):
    """What to run, and where."""

    stage: str = option(
        "all",
        "`all`, which takes its options from the command line alone, or a comma list of stages, which start "
        "from the options saved in the run folder.",
    )
    workdir: str | None = option(None, "The run folder; by default `runs/<source>-to-<target>`.")
    dry_run: bool = option(
        False, "Checks the data, builds the networks, times a few steps and prints the plan. Changes nothing."
    )
    update: bool = option(
        False, "Continues a finished run on changed data, from its saved options and its model's weights."
    )
    target_labels_from: str | None = option(
        None,
        "A table of path,label,purpose for target images, as `label` writes it. On a finished run it implies "
        "--update. The run keeps each such file; an empty value leaves them all out.",
    )

    @property
    def updates(self) -> bool:
        return self.update or bool(self.target_labels_from)


@dataclasses.dataclass(frozen=True)
class Request:
    """One command, resolved."""

    folder: RunFolder
    wanted: tuple[str, ...]  # the stages to run, in order
    preset: str
    flags: dict[str, Any]  # what was given, now or for this run before
    options: dict[str, Any]  # every option, by flag name
    defaults: Defaults = dataclasses.field(default_factory=dict)  # see `Saved`
    asked: frozenset[str] = frozenset(stages.NAMES)  # by `all` or by name, and not only by implication
    idle: tuple[str, ...] = ()  # stages that the data does not need
    reproduces: RunFolder | None = None  # the run whose clocked choices this one replays
    parent: int | None = None  # the version that this is an update of
    stand_in: RunFolder | None = None  # for that version, in a dry run
    rounds: tuple[str, ...] = ()  # the files of labels, below `RunFolder.labels`
    tables: tuple[str, ...] = ()  # see `Saved`
    new_round: Path | None = None  # the user's own file of the last of them, until the run has accepted it
    adopts_data: bool = False  # other data than the folder's is no mistake

    @property
    def earlier(self) -> RunFolder | None:
        """The folder of `parent`."""
        if not self.parent:
            return None
        return self.stand_in or (self.reproduces or self.folder).version(self.parent)

    @property
    def inherited(self) -> tuple[str, ...]:
        if not self.earlier:
            return ()
        folder = self.earlier if self.earlier.path.exists() else self.folder  # it may have been freed
        tests = {name: stages.get(name).inherited for name in self.stages}
        return tuple(x for x, keeps in tests.items() if keeps and keeps(self.settings(x), folder.path / x))

    @property
    def label_files(self) -> list[Round]:
        folder, files = self.reproduces or self.folder, []
        for name in self.rounds:
            new = self.new_round if name == self.rounds[-1] else None
            files.append(
                Round(new or folder.labels / name, bool(new), read_progress(folder.pictures_of(name)) or {})
            )
        return files

    def original(self, name: str) -> Copy | None:
        """The stage in the run that is being reproduced."""
        return self.reproduces.in_place(name) if self.reproduces else None

    @property
    def left_out(self) -> tuple[str, ...]:
        return (*_left_out(self.options), *self.idle)

    @property
    def needed(self) -> set[str]:
        """The wanted stages and all that they read, directly or not."""
        return stages.with_inputs(self.wanted, self.left_out)

    def for_data(self, data: Dataset) -> "Request":
        """Without the stages that this data does not need."""
        tests = {name: stages.get(name).applies for name in self.stages}
        idle = [name for name, applies in tests.items() if applies and not applies(self.settings(name), data)]
        wanted = tuple(name for name in self.wanted if name not in idle)
        return dataclasses.replace(self, wanted=wanted, idle=(*self.idle, *idle))

    @property
    def stages(self) -> tuple[str, ...]:
        """All the stages of this run."""
        return tuple(name for name in stages.NAMES if name not in self.left_out)

    @property
    def runtime(self) -> RuntimeOptions:
        return RuntimeOptions.from_flags(self.options)

    @property
    def command(self) -> str:
        """The command that makes this whole run."""
        data = {domain: self.options[domain] for domain in DOMAINS}
        values = {"stage": "all", "preset": self.preset, **data, **self.flags, "workdir": self.folder.path}
        return shlex.join(["python", "-m", "pipeline.run", *flags.arguments(values)])

    def keeps_in_place(self, name: str) -> bool:
        """Whether an outdated stage must wait for its successor: users load it, or a flag names its file."""
        named = (
            x for flag, each in stages.options().items() if each.path for x in each_of(self.options[flag])
        )
        place = (self.folder.path / name).resolve()
        return stages.get(name).stays or any(Path(each).is_relative_to(place) for each in named if each)

    def settings(self, name: str) -> Settings:
        stage, values, given = stages.get(name), self.options, self.flags
        # A repetition gets every option as a flag, and its stages may have been guided by earlier values.
        if self.reproduces and (saved := self.reproduces.saved()):
            given = saved.flags
        if original := self.original(name):
            values = values | {
                x: y for x, y in original.manifest.recipe.options.items() if x in stage.guided_by
            }
        groups = {group: group.from_flags(values) for group in stage.options}
        return Settings(groups, frozenset(stage.limits).intersection(given))

    def record(self, domains: Mapping[str, str]) -> Saved:
        """What `run.json` keeps of it."""
        line = self.defaults, self.parent, list(self.rounds), list(self.tables)
        return Saved(self.command, self.preset, self.flags, self.options, dict(domains), *line)

    def reads(self, name: str) -> list[str]:
        unread = {*self.left_out, *stages.get(name).ignores(self.settings(name))}
        return [each for each in stages.get(name).reads if each not in unread]


def resolve(
    given: Mapping[str, Any], reproduces: RunFolder | None = None, like: Request | None = None
) -> Request:
    """Works out what the flags ask for. Reads the run folder, but changes nothing.

    A run that is to be compared with `like` starts from the same defaults.
    """
    run, preset = RunOptions.from_flags(given), PresetOptions.from_flags(given).preset
    known = stages.options()
    explicit = {
        flag: _absolute(flag, value) if known[flag].path else value
        for flag, value in given.items()
        if flag in known
    }
    named = _named_stages(run.stage)
    folder = RunFolder(Path(run.workdir).expanduser() if run.workdir else _default_workdir(preset, explicit))
    saved = migrate.saved(folder)
    if run.updates and not saved and (run.update or not (preset or explicit.keys() & set(DOMAINS))):
        raise InputError(f"{folder.path} holds no run to update. Name the finished run with --workdir.")
    if "choose" in given and not (named or run.updates or preset or explicit.keys() & set(DOMAINS)):
        if not saved:
            raise InputError(f"{folder.path} holds no run to choose from. Name the run with --workdir.")
        named = set(stages.NAMES[stages.NAMES.index("tune") :])  # so the id is of the table that was shown
    if saved and (named or run.updates):
        defaults = saved.defaults
        preset, own, options = _from_saved(_moved(saved, folder), preset, explicit)
    else:
        own, preset = explicit, preset or _default_preset(explicit)
        defaults = saved.defaults if saved else migrate.lost_defaults(folder, preset, explicit)
        if like and preset in like.defaults:
            defaults = defaults | {preset: like.defaults[preset] | defaults.get(preset, {})}
        options = _from_preset(preset, explicit, defaults)
    if run.updates and "accept_worse" in own and "accept_worse" not in given:  # it holds for one update
        del own["accept_worse"]
        options["accept_worse"] = False
    _check_domains(options, folder.path)

    left_out = _left_out(options)
    if "search" in named.intersection(left_out):
        raise InputError(
            f"--genotype={options['genotype']} gives the network, so there is nothing to search for. "
            "Leave `search` out of --stage, or unset it with --genotype=."
        )
    if named == {"teach"} and "teach" in left_out:
        raise InputError(
            "This run has --pretrained=none, so there is nothing to teach. Add --pretrained=auto."
        )
    asked = frozenset(named or stages.NAMES)
    # The user cannot know whether the data needs such a stage.
    named |= {read for name in named for read in stages.get(name).reads if stages.get(read).applies}
    wanted = tuple(name for name in stages.NAMES if name in (named or stages.NAMES) and name not in left_out)
    request = Request(folder, wanted, preset, own, options, defaults, asked, reproduces=reproduces)
    if line := reproduces.saved() if reproduces else saved:
        return dataclasses.replace(
            request, parent=line.parent, rounds=tuple(line.rounds), tables=tuple(line.tables)
        )
    return request


def pair_name(options: Mapping[str, Any]) -> str:
    """For example `mnist5k-to-optdigits`."""
    specs = (
        re.sub(r"^(builtin|tfds):|\.(npz|csv)$", "", each_of(options[domain])[0], flags=re.I)
        for domain in DOMAINS
    )
    return "-to-".join(re.sub(r"[^\w.-]+", "_", Path(spec).name).lstrip(".") or "data" for spec in specs)


def _left_out(options: Mapping[str, Any]) -> tuple[str, ...]:
    reasons = {"teach": options.get("pretrained", "none") == "none", "search": options.get("genotype")}
    return tuple(name for name, reason in reasons.items() if reason)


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


def _default_workdir(preset: str | None, explicit: Mapping[str, Any]) -> Path:
    return Path("runs", pair_name(_from_preset(preset or _default_preset(explicit), explicit, {})))


def _default_preset(explicit: Mapping[str, Any]) -> str:
    return WITH_DATA if explicit.keys() & set(DOMAINS) else WITHOUT_DATA


def _from_preset(preset: str, explicit: Mapping[str, Any], defaults: Defaults) -> dict[str, Any]:
    data = explicit if explicit.keys() & set(DOMAINS) else PRESETS[preset]
    if missing := [domain for domain in DOMAINS if not data.get(domain)]:
        raise InputError(
            f"--{missing[0]} is missing. Give both --source and --target, or neither for a preset's own data "
            f"({', '.join(name for name, values in PRESETS.items() if 'source' in values)})."
        )
    declared = {flag: each.default for flag, each in stages.options().items()}
    kept = {flag: value for flag, value in defaults.get(preset, {}).items() if flag in declared}
    return _override(declared | PRESETS[preset] | kept, explicit)


def _moved(saved: Saved, folder: RunFolder) -> Saved:
    """The arrays that `fit` stored have moved with the run."""
    arrays, found = RunFolder(folder.home).arrays, {}
    for flag in (*DOMAINS, "target_unlabeled"):
        parts = Path(each_of(saved.options.get(flag))[0] or "").parts[-3:]
        if parts[:1] == (arrays.name,) and (path := arrays.joinpath(*parts[1:])).is_file():
            found[flag] = _absolute(flag, str(path))
    given = {flag: found.get(flag, value) for flag, value in saved.flags.items()}
    return dataclasses.replace(saved, flags=given, options=saved.options | found)


def _from_saved(
    saved: Saved, preset: str | None, explicit: Mapping[str, Any]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    known = stages.options()
    earlier = {flag: value for flag, value in saved.flags.items() if flag in known}
    if preset is None or preset == saved.preset:
        preset = saved.preset
        options = {flag: saved.options.get(flag, each.default) for flag, each in known.items()}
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
