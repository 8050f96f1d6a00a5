"""What the user requires of the model."""

import re
from collections.abc import Sequence

from components.core.errors import InputError
from components.core.options import Options, option
from components.core.text import some
from components.data.classes import class_key
from components.data.options import comma_list


class RequirementOptions(Options):
    """What the model must achieve. Changing it takes no training."""

    min_accuracy: float | None = option(
        None,
        "The verdict's bar, in place of 0.8. It blocks the export if test labels refute it, or "
        "validation labels fall short of it and no test labels prove it.",
        low=0,
        high=1,
        main=True,
    )
    min_recall: str | None = option(
        None,
        "The share of a class that the model must find, as in defective:0.9; several with commas. The export "
        "then decides so that this holds with the fewest other mistakes.",
        main=True,
    )
    reject: bool = option(
        True, "Gives blank and unfamiliar images no class. With false, every image gets one."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._written()

    def recalls(self, classes: Sequence[str]) -> dict[int, float]:
        """By the class's place among `classes`."""
        places, written = {class_key(name): at for at, name in enumerate(classes)}, self._written()
        for name in (name for name in written if class_key(name) not in places):
            raise InputError(
                f"--min_recall names {name!r}, which is no class. The classes are {some(classes, repr)}."
            )
        return {places[class_key(name)]: share for name, share in written.items()}

    def _written(self) -> dict[str, float]:
        parts = [re.fullmatch(r"(.+):\s*(0?\.\d*[1-9]\d*)\s*", x) for x in comma_list(self.min_recall or "")]
        found = {part[1]: float(part[2]) for part in parts if part}
        if len(set(map(class_key, found))) < len(parts):
            raise InputError(
                "--min_recall must give each class once, with a share above 0 and below 1, as in "
                f"defective:0.9,cracked:0.8; got {self.min_recall!r}."
            )
        return found
