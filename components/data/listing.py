"""What every reader is asked, and what it answers."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image

from components.core.shared_options import RuntimeOptions

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
UNLABELED_NAMES = ("unlabeled", "unlabelled")


@dataclasses.dataclass(frozen=True)
class Location:
    """One data flag's value, and what a reader may use to read it."""

    name: str
    scratch: Path  # an existing folder that the reader may write in
    runtime: RuntimeOptions = dataclasses.field(default_factory=RuntimeOptions)
    labeled: bool = True  # False where labels and splits will be ignored, so doubts about them do not count
    encoding: str | None = None  # of a manifest, where the user names it

    @property
    def path(self) -> Path:
        return Path(self.name).expanduser().absolute()


@dataclasses.dataclass(frozen=True)
class Entry:
    """One image, not yet decoded."""

    path: str
    load: Callable[[], Image.Image]  # may raise `UnreadableImage`
    label: str | None = None
    split: str | None = None  # train, validation or test, where the data says
    group: str | None = None
    expected: bool = True  # False for a side file, such as a README: no cause for alarm if it is no image


@dataclasses.dataclass(frozen=True)
class Listing:
    """A data set. `entries` starts a new pass each time, and makes the entries as it goes."""

    count: int
    labels: frozenset[str]
    entries: Callable[[], Iterator[Entry]]
    warnings: tuple[str, ...] = ()
