"""Reads Parquet as the Hugging Face hub stores images: bytes in a column, and class names in the schema."""

import contextlib
import functools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from components.core.errors import InputError
from components.core.text import some
from components.data.classes import MINUS_ONE, hides_labels
from components.data.decoding.errors import UnreadableImage
from components.data.readers.listing import Entry, Listing, Location
from components.data.tables import cells, columns, names

_NO_BYTES = UnreadableImage("its row holds no image")
_ROWS_A_BATCH = 32
_NO_LABELS = r"domain|source|site|dataset|env(ironment)?|camera"  # though their values have names

Row = dict[str | None, Any]  # by column, where None is one that the file lacks


def read(location: Location) -> Listing:
    return read_shards([location.path], location)


def shards_among(root: Path, files: Sequence[str], images: int) -> list[Path]:
    """A folder's Parquet files with images in them, unless it has more images as files."""
    shards, rows = [], 0
    for file in files:
        if file.lower().endswith(".parquet"):
            try:
                with _opened(root / file) as table:
                    if _image_columns(table.schema_arrow):
                        shards.append(root / file)
                        rows += table.metadata.num_rows
            except InputError:
                if not images:
                    raise
    return shards if rows > images else []


def read_shards(paths: Sequence[Path], location: Location) -> Listing:
    shards = [_Shard(path, location) for path in paths]
    sets = sorted({shard.home for shard in shards})
    if len(sets) > 1:
        raise InputError(f"it holds several sets of Parquet files: {some(list(map(str, sets)))}. Give one.")

    # `test_ood` beside `test` is another test, which would blur its score.
    plain = {shard.split for shard in shards if shard.split != "train" and not shard.variant}
    others = [shard.name for shard in shards if shard.split in plain and shard.variant]
    shards = [shard for shard in shards if shard.name not in others]

    labels = frozenset(label for shard in shards for label in shard.labels)
    # Hidden test labels are stored as -1. Only a class that the schema names so is sure to be one.
    numbers = {label for shard in shards if not shard.class_names for label in shard.labels}
    hidden = numbers.intersection(MINUS_ONE) if hides_labels(labels) else set()
    labels, count = labels - hidden, sum(shard.count for shard in shards)
    if not any(shard.class_names for shard in shards):
        cells.check_classes(labels, count)

    warnings = list(dict.fromkeys(text for shard in shards for text in shard.warnings))
    if hidden:
        warnings.append("the label -1 is read as no label.")
    if others:
        warnings.append(f"these further held-out splits are left out: {some(others, most=3)}.")
    strays = [shard.name for shard in shards if not shard.split and shard.labels - hidden]
    if strays and any(shard.split for shard in shards):
        warnings.append(f"these files name no split, and count as training data: {some(strays, most=3)}.")
    return Listing(
        count, labels, lambda: (x for each in shards for x in each.entries(hidden)), tuple(warnings)
    )


class _Shard:
    def __init__(self, path: Path, location: Location) -> None:
        self._path, self.name, self.warnings = path, path.name, list[str]()
        prefix, folder = path.stem.split("-0")[0], path.parent.name
        by_folder = names.split_in(folder) or names.is_unlabeled(folder)
        self.home = path.parent.parent if by_folder and path.parent != location.path else path.parent
        self.split = None if path == location.path else names.split_in(prefix) or names.split_in(folder)
        self.variant = bool(names.split_in(prefix) and names.rest_of(prefix))
        with _opened(path) as table:
            schema, self.count = table.schema_arrow, table.metadata.num_rows
        binary = _image_columns(schema)
        images = [name for name in binary if name in location.path_columns] or binary
        images = ["image"] if "image" in images else images
        if len(images) != 1:
            raise InputError(
                f"{path.name} needs one column of images, and has {some(images, repr) or 'none'}. Choose "
                "with --manifest_path_column; save a table of paths as CSV."
            )
        self._image, self._named = images[0], _class_names(schema) or _names_in_card(path, location)
        header = [name for name in schema.names if name not in binary]
        self._split, group = _column(header, "split"), _column(header, "group")
        self._label = self._label_column(header, location) if location.wants_labels else None
        self._group = None if group == self._label else group
        self.class_names = self._named.get(self._label or "")

    def _label_column(self, header: list[str], location: Location) -> str | None:
        if (given := columns.given(header, location.label_columns, "label")) is not None:
            return header[given]
        others = [name for name in header if name != self._split and not re.fullmatch(_NO_LABELS, name, re.I)]
        if not others:
            return None
        classes = [name for name in self._named if name in others]
        if len(classes) == 1 and not {"label", "labels"} & {*others}:
            return classes[0]
        if found := _column(others, "label"):
            return found
        if classes:
            raise InputError(
                f"the columns {some(classes, repr)} could each be the label. Choose with "
                "--manifest_label_column."
            )
        self.warnings.append(
            f"none of the columns {some(others, repr)} is known as the label; see --manifest_label_column."
        )
        return None

    @functools.cached_property
    def labels(self) -> set[str]:
        rows = self._rows([self._label]) if self._label else ()
        return set(filter(None, map(self._label_in, rows)))

    def entries(self, hidden: Collection[str]) -> Iterator[Entry]:
        """The `hidden` labels count as none."""
        wanted = dict.fromkeys((self._image, self._label, self._split, self._group))
        split_names = dict[Any, Any](enumerate(self._named.get(self._split or "", ())))
        for index, row in enumerate(self._rows(list(filter(None, wanted)))):
            image, label = row[self._image], self._label_in(row)
            content = image["bytes"] if isinstance(image, dict) else image
            written, group = row.get(self._split), row.get(self._group)
            yield Entry(
                f"{self._path}[{index}]",
                _NO_BYTES if content is None else content,
                None if label in hidden else label,
                self.split or names.split_in(str(split_names.get(written, written))),
                None if group is None else str(group),
            )

    def _rows(self, wanted: list[str]) -> Iterator[Row]:
        with _opened(self._path) as table:
            for batch in table.iter_batches(_ROWS_A_BATCH, columns=wanted, use_threads=False):
                yield from batch.to_pylist()

    def _label_in(self, row: Row) -> str | None:
        value, classes = row.get(self._label), self.class_names
        if value == -1:
            return None if classes else "-1"
        if value is None or value != value:  # or NaN
            return None
        if isinstance(value, list | dict) or (classes and value not in range(len(classes))):
            raise InputError(f"{self.name} has the label {str(value)[:80]}, which is not one of its classes.")
        name = str(classes[int(value)] if classes else value).strip()
        missing = name in names.MISSING and not classes
        return name if name and not missing and not names.is_unlabeled(name) else None


def _column(header: list[str], role: str) -> str | None:
    return None if (at := columns.by_name(header, role)) is None else header[at]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet  # slow to import

    try:
        with path.open("rb") as file:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{path.name} is not a readable Parquet file ({error}). Download it again."
        ) from None


def _image_columns(schema: Any) -> list[str]:
    from pyarrow import types

    def is_bytes(kind: Any) -> bool:
        if types.is_struct(kind):
            return any(field.name == "bytes" and is_bytes(field.type) for field in kind)
        return types.is_binary(kind) or types.is_large_binary(kind)

    return [field.name for field in schema if is_bytes(field.type)]


def _class_names(schema: Any) -> dict[str, list[Any]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: list(each["names"]) for name, each in features.items() if "names" in each}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _names_in_card(shard: Path, location: Location) -> dict[str, list[Any]]:
    """The hub's README.md has them, where the files do not."""
    import yaml

    for folder in shard.parents[: 1 if shard == location.path else 3]:
        with contextlib.suppress(OSError, ValueError, yaml.YAMLError, LookupError, TypeError, AttributeError):
            card = (folder / "README.md").read_text("utf-8-sig")
            sets = yaml.safe_load(card.split("---\n")[1])["dataset_info"]
            sets = sets if isinstance(sets, list) else [sets]
            [own] = [x for x in sets if len(sets) == 1 or x["config_name"] in shard.parts]
            found = {
                x["name"]: x["dtype"]["class_label"]["names"]
                for x in own["features"]
                if "class_label" in x.get("dtype", ())
            }
            return {
                name: x if isinstance(x, list) else [x[at] for at in sorted(x, key=int)]
                for name, x in found.items()
            }
    return {}
