"""What every reader is asked, and what it answers."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

from components.core.shared_options import RuntimeOptions
from components.data.decoding.images import Content


@dataclasses.dataclass(frozen=True)
class Location:
    """One data flag's value, and what a reader may use to read it."""

    name: str
    scratch: Path  # an existing folder that the reader may write in
    runtime: RuntimeOptions = dataclasses.field(default_factory=RuntimeOptions)
    labeled: bool = True  # False where labels and splits will be ignored, so doubts about them do not count
    encoding: str | None = None  # of a manifest, where the user names it
    path_columns: tuple[str, ...] = ()  # likewise: the first of these that a table has
    label_columns: tuple[str, ...] = ()
    images: str | None = None  # the folder of a manifest's images
    images_flag: str = "image_folder"  # which names that
    ignores_labels: bool = False  # but not the splits
    class_folders: str | None = None  # outer or inner, where the layout leaves it open
    boxes: bool | None = None  # whether a folder's are read, where the user says
    max_unreadable: float = 1.0

    @property
    def wants_labels(self) -> bool:
        return self.labeled and not self.ignores_labels

    @property
    def path(self) -> Path:
        return Path(self.name).expanduser().absolute()


@dataclasses.dataclass(frozen=True)
class Entry:
    """One image, not yet decoded."""

    path: str
    content: Content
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
