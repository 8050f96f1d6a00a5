"""Options are declared once, as fields of frozen dataclasses; flags, checks and docs derive from them."""

import dataclasses
import functools
import math
import re
import typing
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from components.core.errors import InputError


def option(default: Any, help: str, **facts: Any) -> Any:
    """Declares a field of an `Options` group. The arguments are those of `Option`."""
    return dataclasses.field(default=default, metadata={"option": Option(default, help, **facts)})


@dataclasses.dataclass(frozen=True)
class Option:
    """One declared option."""

    default: Any  # where neither preset nor flag gives a value. None means "not set" or "from the data"
    help: str  # one or two sentences, for `--help` and the flag reference
    flag: str = ""  # the flag's whole name; by default the group's prefix and the field's name
    low: float | None = None  # inclusive limits of a number
    high: float | None = None
    choices: tuple[str, ...] = ()  # the values a string may take
    hashed: bool = True  # False for what cannot change a stage's result, or is hashed by content instead
    path: bool = False  # the value may name a file or folder, so it is saved as an absolute path
    main: bool = False  # `--help` shows it
    # From the field's name and type:
    field: str = ""
    kind: type = str  # bool, int, float or str
    optional: bool = False
    several: bool = False  # it may be given again, and is then a list
    pair: bool = False  # it may be two numbers, as in 640x256

    @property
    def allowed(self) -> str:
        """The allowed values, in words."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        noun = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[self.kind]
        if self.low is not None and self.high is not None:
            return f"{noun} from {self.low} to {self.high}{', or two as HxW' * self.pair}"
        return noun if self.low is None else f"{noun}, at least {self.low}"

    def checked(self, value: Any) -> Any:
        """Returns `value` as this option's type, or raises `InputError`."""
        if value is None and self.optional:
            return None
        if self.several and isinstance(value, list):
            return [self.checked(each) for each in value]
        sides = self.pair and isinstance(value, str) and re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", value)
        if sides:
            one, other = (self.checked(int(each)) for each in sides.groups())
            return one if one == other else f"{one}x{other}"
        if self.kind is float and type(value) is int:
            value = float(value)
        good = type(value) is self.kind and (not self.choices or value in self.choices)
        if good and self.kind in (int, float):
            good = math.isfinite(value) and (self.low is None or value >= self.low)
            good = good and (self.high is None or value <= self.high)
        if not good:
            raise InputError(f"--{self.flag} must be {self.allowed}; got {value!r}.")
        return value


@typing.dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Options:
    """A group of options. Subclasses set `prefix`, and extend `__post_init__` to check combinations."""

    prefix: ClassVar[str] = ""
    fixed: ClassVar[tuple[str, ...]] = ()  # patterns of the flags that an update cannot change
    limits: ClassVar[tuple[str, ...]] = ()  # flags that mean more from the user than from a preset

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True)

    def __post_init__(self) -> None:
        for each in declared(type(self)):
            object.__setattr__(self, each.field, each.checked(getattr(self, each.field)))

    @classmethod
    def from_flags(cls, values: Mapping[str, Any]) -> Self:
        """Builds the group from values by flag name; missing ones take their defaults."""
        return cls(**{each.field: values[each.flag] for each in declared(cls) if each.flag in values})

    def hashed(self) -> dict[str, Any]:
        """The values that belong in a fingerprint, by flag name."""
        return {each.flag: getattr(self, each.field) for each in declared(type(self)) if each.hashed}


def each_of(value: Any) -> list[Any]:
    """The values of an option that may have `several`."""
    return value if isinstance(value, list) else [value]


def _declared(group: type[Options]) -> tuple[Option, ...]:
    """The options of a group, in the order of their declaration."""
    hints = typing.get_type_hints(group)
    options = []
    for field in dataclasses.fields(group):
        kinds = typing.get_args(hints[field.name]) or (hints[field.name],)
        typed = dataclasses.replace(
            field.metadata["option"],
            flag=field.metadata["option"].flag or group.prefix + field.name,
            field=field.name,
            kind=kinds[0],
            optional=type(None) in kinds,
            several=list[str] in kinds,
            pair={int, str} <= set(kinds),
        )
        options.append(typed)
    return tuple(options)


declared: Callable[..., tuple[Option, ...]] = functools.cache(_declared)
