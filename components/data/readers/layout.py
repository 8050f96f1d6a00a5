"""Tells which of a data set's folders are wrappers, splits and classes, from those that hold images."""

import collections
import dataclasses
import re
from collections.abc import Collection, Iterator

from components.core.errors import InputError
from components.core.text import some
from components.data.classes import class_key
from components.data.tables import names
from components.data.tables.names import SPLIT_NAMES

Parts = tuple[str, ...]
_FEWEST_CLIPS = 3  # for each class, on average


@dataclasses.dataclass(frozen=True)
class Place:
    label: str | None = None
    split: str | None = None
    group: str | None = None
    left_out: str | None = None  # why, if its files are


class Layout:
    def __init__(self, homes: Collection[Parts], labeled: bool, classes_in: str | None = "outer") -> None:
        """`classes_in` is --class_folders; None refuses a layout that needs it."""
        self.warnings: list[str] = []
        self._aside = self._homes_aside(homes) if labeled else set()
        homes = set(homes) - self._aside
        self._depth = _wrapper_depth(homes)
        self._wrappers = _side_wrappers(_below(homes, self._depth))
        below = _below({self._unwrapped(home) for home in homes})
        self._splits = _split_folders(below) if labeled else {}
        # Those of the splits that have several.
        classes = {x for top in self._splits if len(own := _subfolders(below[top])) > 1 for x in own}
        self._depths = {top: _depth_in_split(below[top], classes) for top in self._splits}
        self._splits_inside = not self._splits and _splits_inside(below)
        labels = {top: _labels(below[top], depth) for top, depth in self._depths.items()}
        self._no_classes = self._lone_folders(labels, classes) | self._batches(labels)
        named = _below([parts for home in homes if (parts := self._from_class(home)[0]) and _label(parts)])
        for top in () if classes_in else named:
            if len(named) > 2 and _subfolders(named[top]) == named.keys() - {top}:
                raise InputError(f"its folder {top!r} holds all the other classes again. Give that folder.")
        doubt = _two_levels(named)
        if doubt and not classes_in:
            raise InputError(
                f"{doubt} Say which are the classes with --class_folders=outer or inner. If the outer ones "
                "are domains, give each as a --source of its own."
            )
        self._skipped = int(bool(doubt) and classes_in == "inner")
        # A clip has a number. A folder without one is more likely a kind, which every split should have.
        clips = sum(bool(re.search(r"\d", "".join(home))) for homes in named.values() for home in homes)
        self._clips = not doubt and clips >= _FEWEST_CLIPS * len(named)
        if dates := [top for top in below if names.is_date(top)]:
            self.warnings.append(f"the folders {some(dates, repr, 3)} are dates, and count as no classes.")
        if not self._splits:
            self.warnings += _doubts(_without_splits(below) if self._splits_inside else below)

    def _homes_aside(self, homes: Collection[Parts]) -> set[Parts]:
        depth = _wrapper_depth(homes)
        if tops := _beside_the_data(_below(homes, depth)):
            self.warnings.append(
                f"the folders {some(tops, repr, 4)} lie beside the data, and are left out. If they hold "
                "classes, put all classes side by side in one folder."
            )
        return {home for home in homes if home[depth:] and home[depth] in tops}

    def _unwrapped(self, folders: Parts) -> Parts:
        parts = folders[self._depth :]
        return parts[self._wrappers.get(parts[0], 0) :] if parts else parts

    def place(self, folders: Parts) -> Place:
        if folders in self._aside:
            return Place(left_out="beside the folder that holds the data")
        parts, split = self._from_class(folders)
        if parts is None:
            to_predict = names.is_to_predict(self._unwrapped(folders)[0])
            return Place(left_out=None if to_predict else "outside the train, validation and test folders")
        label = _label(parts[self._skipped :])
        return Place(label, split, "/".join(folders) if self._clips and label and parts[1:] else None)

    def _from_class(self, folders: Parts) -> tuple[Parts | None, str | None]:
        """The folders from the class's down, and the split. None for those beside the splits."""
        parts = self._unwrapped(folders)
        if self._splits_inside and parts[1:]:
            return (parts[0], *parts[2:]), names.plain_split(parts[1])
        if not self._splits or not parts:
            return parts, None
        if (top := parts[0]) not in self._splits:
            return None, None
        return () if top in self._no_classes else parts[1 + self._depths[top] :], self._splits[top]

    def _lone_folders(self, by_split: dict[str, set[str]], classes: set[str]) -> set[str]:
        """The splits like `test/test/` and `test/unknown/`, whose one folder is only there to hold images."""
        found = set()
        for top, labels in by_split.items():
            if len(labels) == 1 and class_key(label := min(labels)) not in map(class_key, classes):
                if names.split_in(label) == self._splits[top]:
                    found.add(top)
                elif classes:
                    found.add(top)
                    self.warnings.append(
                        f"{top}/{label} is no class of another split, so it counts as unlabeled."
                    )
        return found

    def _batches(self, by_split: dict[str, set[str]]) -> set[str]:
        """The held-out splits whose folders are no classes of training, but a series like `trunk00`."""
        inside = {top: set(map(class_key, labels)) for top, labels in by_split.items()}
        trained = {name for top in inside if self._splits[top] == "train" for name in inside[top]}
        found = set()
        for top, labels in inside.items():
            if len(trained) < 2 or len(labels) < 2 or labels & trained:
                continue
            stem, *others = set(map(_unnumbered, labels))
            if stem and not others and stem not in map(_unnumbered, trained):
                found.add(top)
            self.warnings.append(
                f"the folders {some(sorted(labels), repr, 3)} in {top} match no class of the training split, "
                f"and count as {'unlabeled' if top in found else 'further classes'}. Give a class the same "
                "name in every split."
            )
        return found


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _beside_the_data(below: dict[str, set[Parts]]) -> list[str]:
    """Where one folder holds all classes, the others: `docs/` beside `data/cat/` and `data/dog/`."""
    tops = [top for top in below if not names.is_to_predict(top)]
    rest = [top for top in tops if not names.is_aside(top)]
    mains = rest if len(rest) == 1 else list(filter(names.is_main, rest))
    if len(mains) != 1:
        return []
    (main,) = mains
    # Neither splits nor two flat folders are left out for a name that they lie beside.
    rivals = [top for top in rest if top != main and not _repeated(below, (main, top))]
    if len(rivals) > 1 or any(names.split_in(top) for top in rest if top != main):
        return []
    holds_all = len(_subfolders(below[main])) > 1 or (names.is_main(main) and not rivals)
    # `masks/men/` beside `faces/men/` may well be two classes.
    twins = not names.is_main(main) and not names.plain_split(main) and _repeated(below, tops)
    return [top for top in tops if top != main] if holds_all and not twins else []


def _below(homes: Collection[Parts], depth: int = 0) -> dict[str, set[Parts]]:
    """The folders at that depth, each with what lies in it."""
    below = collections.defaultdict(set)
    for home in homes:
        if len(home) > depth:
            below[home[depth]].add(home[depth + 1 :])
    return dict(sorted(below.items()))


def _label(parts: Parts) -> str | None:
    name = parts[0] if parts else ""
    dated = names.is_date(name) or (len(name) == 4 and names.is_date("-".join(parts[:2])))
    plain = name.strip() and name.casefold() != "images" and not names.is_unlabeled(name)
    return name if plain and not dated else None


def _wrapper_depth(homes: Collection[Parts], classes: Collection[str] | None = None) -> int:
    """How many single folders wrap the rest. With `classes` this is inside a split, whose name may recur."""
    depth = 0
    while len(below := _below(homes, depth)) == 1:
        ((name, inside),) = below.items()
        ends_here = name.casefold() in SPLIT_NAMES if classes is None else name in classes
        # A cover picture may lie beside a wrapper, or in it.
        loose = () in inside or any(len(home) == depth for home in homes)
        if ends_here or names.is_unlabeled(name) or inside == {()} or (loose and len(inside - {()}) < 2):
            break
        depth += 1
    return depth


def _side_wrappers(below: dict[str, set[Parts]]) -> dict[str, int]:
    """The depth of a lone wrapper that has a neighbor: `set/train/` beside `test/`, or `labeled/cat/`."""
    others = [top for top in below if not names.is_unlabeled(top) and not names.plain_split(top)]
    if len(others) != 1 or len(below) == 1:
        return {}
    homes = {(others[0], *home) for home in below[others[0]]}
    depth = _wrapper_depth(homes)
    inside = _below(homes, depth)
    beside = set(map(names.plain_split, below)) - {None}
    # `bus/day/` beside `train/` is a class, and a second `train/` is a copy of the data.
    fits = not beside or ("train" not in beside and "train" in _split_folders(inside).values())
    return {others[0]: depth} if fits else {}


def _depth_in_split(homes: set[Parts], classes: set[str]) -> int:
    """A chain of single folders that leads to no known class, as in `cat/day/`, begins with the class."""
    depth = _wrapper_depth(homes, classes)
    inside = _below(homes, depth)
    if len(inside) > 1 or inside.keys() & classes:
        return depth
    chain = max(homes, key=len)[:depth]
    return next((at for at, name in enumerate(chain) if _label((name,)) and not names.split_in(name)), depth)


def _split_folders(below: dict[str, set[Parts]]) -> dict[str, str]:
    splits = _named_splits(below)
    held = [top for top, split in splits.items() if split != "train"]
    last = [top for top in held if top.casefold().startswith("eval")]
    # Beside a validation split, and without another test split, `evaluation` is the test.
    if len(last) < len(held) and "test" not in splits.values():
        splits |= dict.fromkeys(last, "test")
    return splits


def _named_splits(below: dict[str, set[Parts]]) -> dict[str, str]:
    """`train` beside `bus` is a class, and so is `freight_train` beside `test_tube`."""
    tops = [top for top in below if not names.is_to_predict(top)]
    splits = {top: split for top in tops if (split := names.split_in(top))}
    plain = {top: split for top, split in splits.items() if not names.rest_of(top)}
    several = len(set(splits.values())) > 1
    if len(splits) == len(tops):
        alike = several and len(set(map(names.rest_of, splits))) == 1
        return splits if plain == splits or alike or _repeated(below, splits) else {}
    nested = any(any(below[top]) for top in plain)
    if len(set(plain.values())) > 1 and nested:
        return splits if _repeated(below, splits) else plain
    return splits if several and _repeated(below, splits) and not _repeated(below, tops) else {}


def _labels(homes: set[Parts], depth: int) -> set[str]:
    return {label for home in homes if (label := _label(home[depth:]))}


def _subfolders(homes: set[Parts]) -> set[str]:
    return _labels(homes, _wrapper_depth(homes, ()))


def _repeated(below: dict[str, set[Parts]], tops: Collection[str]) -> bool:
    """Whether the folders have two or more subfolders in common, leaving aside those that have none."""
    inside = [each for top in tops if (each := _subfolders(below[top]))]
    return len(inside) > 1 and len(set.intersection(*inside)) > 1


def _splits_inside(below: dict[str, set[Parts]]) -> bool:
    """As in `cat/train/` and `cat/test/`."""
    splits = {names.plain_split(home[0]) for homes in below.values() for home in homes if home}
    return len(splits) > 1 and None not in splits


def _without_splits(below: dict[str, set[Parts]]) -> dict[str, set[Parts]]:
    return {top: {home[1:] for home in homes} for top, homes in below.items()}


def _doubts(below: dict[str, set[Parts]]) -> Iterator[str]:
    classes = [top for top in below if _label((top,))]
    yield from (
        f"the folder {top!r} is read as a class, not as a split." for top in classes if names.plain_split(top)
    )
    marked = {top: split for top in classes if names.rest_of(top) and (split := names.split_in(top))}
    if len(set(marked.values())) > 1 and len(set(map(names.rest_of, marked))) < len(marked):
        yield (
            f"the folders {some(list(marked), repr, 4)} are read as classes. If they are splits too, arrange "
            "them as train/<class> and test/<class>."
        )
    nested = [top for top in below if len(_subfolders(below[top])) > 1 and not names.is_unlabeled(top)]
    if len(nested) == 1 and len(below) > 1 and () not in below[top := nested[0]]:
        yield (
            f"the subfolders {some(sorted(_subfolders(below[top])), repr, 4)} of {top!r} are not read as "
            "classes. If they are, give that folder."
        )


def _two_levels(below: dict[str, set[Parts]]) -> str | None:
    """Why the classes' subfolders could be the classes."""
    inside = {
        top: {home[0] for home in homes if _label(home) and not names.is_masks(home[0])}
        for top, homes in below.items()
    }
    counts = collections.Counter(name for each in inside.values() for name in each)
    repeated = sorted(name for name, count in counts.items() if count > 1)
    tops = some(list(below), repr, 4)
    if len(repeated) > 1 and 2 * len(repeated) >= len(counts):
        return f"the subfolders {some(repeated, repr, 4)} repeat in the folders {tops}."
    initials = [
        len(top) == 1 and each and all(x.casefold().startswith(top.casefold()) for x in each)
        for top, each in inside.items()
    ]
    if len(initials) > 1 and all(initials):
        return f"the folders {tops} are the first letters of their subfolders."
    return None
