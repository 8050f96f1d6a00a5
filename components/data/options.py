"""The flags that every command which reads manifests has."""

import csv
from pathlib import Path

from components.core.options import Options, option
from components.core.shared_options import RuntimeOptions
from components.data.readers.listing import Location
from components.data.tables.delimited import check_encoding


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
        check_encoding(self.manifest_encoding)

    def located(self, name: str, scratch: Path, runtime: RuntimeOptions) -> Location:
        paths, labels = (comma_list(each or "") for each in (self.path_column, self.label_column))
        return Location(
            name,
            scratch,
            runtime,
            True,
            self.manifest_encoding,
            paths,
            labels,
            class_folders=self.class_folders,
            boxes=self.boxes,
        )


def comma_list(text: str) -> tuple[str, ...]:
    """A row of CSV, so a name with a comma goes in quotation marks."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return tuple(name for row in rows for name in row if name.strip())
