"""The flags that every command which reads manifests has."""

import csv
from pathlib import Path

from components.core.errors import InputError
from components.core.options import Options, option
from components.core.shared_options import RuntimeOptions
from components.data.readers.listing import Location


class ManifestOptions(Options):
    """How manifests and folders are read."""

    manifest_encoding: str | None = option(
        None,
        "The encoding of tables, such as cp1251 or gbk; by default Unicode or Windows-1252.",
        flag="manifest_encoding",
    )
    path_column: str | None = option(
        None,
        "The column that names the images, by name or number; several with commas, where the tables differ.",
        flag="manifest_path_column",
    )
    label_column: str | None = option(None, "Likewise the column of labels.", flag="manifest_label_column")
    class_folders: str | None = option(
        None,
        "Which folders are the classes, where two levels could be: as in cat/day/ or as in day/cat/.",
        flag="class_folders",
        choices=("outer", "inner"),
    )
    boxes: bool | None = option(
        None, "Whether a folder's boxes are its images; by default if it has no other classes.", flag="boxes"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode("utf-8" if self.manifest_encoding is None else self.manifest_encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--manifest_encoding must be an encoding, such as cp1251; got {self.manifest_encoding!r}."
            ) from None

    def located(self, name: str, scratch: Path, runtime: RuntimeOptions) -> Location:
        return Location(
            name,
            scratch,
            runtime,
            encoding=self.manifest_encoding,
            path_columns=comma_list(self.path_column or ""),
            label_columns=comma_list(self.label_column or ""),
            class_folders=self.class_folders,
            boxes=self.boxes,
        )


def comma_list(text: str) -> tuple[str, ...]:
    """A row of CSV, so a name with a comma goes in quotation marks."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return tuple(name for row in rows for name in row if name.strip())
