"""Reads Parquet as the Hugging Face hub stores images: bytes in a column, and class names in the schema."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from components.core.errors import InputError
from components.core.text import some
from components.data.classes import hides_labels
from components.data.decoding.errors import UnreadableImage
from components.data.readers.listing import Entry, Listing, Location
from components.data.tables import cells, columns, names

_NO_BYTES = UnreadableImage("its row holds no image")
_ROWS_A_BATCH = 32
_NO_LABELS = r"domain|source|site|dataset|env(ironment)?|camera"  # though their values have names


def identify(location: Location, digest_of: Callable[[Path], str]) -> Iterator[object]:
    yield digest_of(location.path)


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

    def entries() -> Iterator[Entry]:
        return (entry for shard in shards for entry in shard.entries())

    labels = frozenset(label for shard in shards for label in shard.labels() if label)
    if any(shard.has_minus_one for shard in shards):
        if not hides_labels({*labels, "-1"}):
            labels |= {"-1"}
            for shard in shards:
                shard.minus_one = "-1"
        else:
            shards[0].warnings.append("the label -1 is read as no label.")
    warnings = tuple(dict.fromkeys(text for shard in shards for text in shard.warnings))
    warnings += (f"these further held-out splits are left out: {some(others, most=3)}.",) * bool(others)
    if not any(shard.has_names for shard in shards):
        cells.check_classes(labels, sum(shard.count for shard in shards))
    by_split = any(shard.split for shard in shards)
    if strays := [shard.name for shard in shards if by_split and not shard.split and any(shard.labels())]:
        warnings += (f"these files name no split, and count as training data: {some(strays, most=3)}.",)
    return Listing(sum(shard.count for shard in shards), labels, entries, warnings)


class _Shard:
    def __init__(self, path: Path, location: Location) -> None:
        self._path, self.name, self.warnings = path, path.name, list[str]()
        self.has_minus_one = False  # among labels without names; known once they are read
        self.minus_one: str | None = None  # its class: hidden test labels are stored so, and have none
        alone = path == location.path
        by_folder = names.split_in(path.parent.name) or names.is_unlabeled(path.parent.name)
        self.home = path.parent.parent if by_folder and path.parent != location.path else path.parent
        self.split = (
            None if alone else names.split_in(path.stem.split("-0")[0]) or names.split_in(path.parent.name)
        )
        self.variant = bool(names.split_in(prefix := path.stem.split("-0")[0]) and names.rest_of(prefix))
        with _opened(path) as table:
            schema, self.count = table.schema_arrow, table.metadata.num_rows
        images = [name for name in _image_columns(schema) if name in location.path_columns] or _image_columns(
            schema
        )
        images = ["image"] if "image" in images else images
        if len(images) != 1:
            raise InputError(
                f"{path.name} needs one column of images, and has {some(images, repr) or 'none'}. Choose "
                "with --manifest_path_column; save a table of paths as CSV."
            )
        self._image, named = images[0], _class_names(schema) or _names_in_card(path, location)
        self._all = others = [name for name in schema.names if name not in _image_columns(schema)]
        self._named = named
        self._split = _column(others, "split")
        self._group = _column(others, "group")
        others = [name for name in others if name != self._split and not re.fullmatch(_NO_LABELS, name, re.I)]
        classes = [name for name in named if name in others]
        wanted = location.wants_labels and (others or location.label_columns)
        self._label = self._label_column(others, classes, location) if wanted else None
        self._names = named.get(self._label or "")
        self._group = None if self._group == self._label else self._group
        self._wanted = [self._image, *filter(None, dict.fromkeys((self._label, self._split, self._group)))]

    def _label_column(self, others: list[str], classes: list[str], location: Location) -> str | None:
        if (given := columns.given(self._all, location.label_columns, "label")) is not None:
            return self._all[given]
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

    @property
    def has_names(self) -> bool:
        return bool(self._names)

    def labels(self) -> set[str | None]:
        return {self._name(row[self._label]) for row in self._rows([self._label])} if self._label else set()

    def entries(self) -> Iterator[Entry]:
        for index, row in enumerate(self._rows(self._wanted)):
            image = row[self._image]
            content = image["bytes"] if isinstance(image, dict) else image
            label = self._name(row[self._label]) if self._label else None
            written, group = (row.get(name or "") for name in (self._split, self._group))
            written = dict(enumerate(self._named.get(self._split or "", ()))).get(written, written)  # type: ignore[arg-type]
            split = self.split or names.split_in(str(written))
            content = _NO_BYTES if content is None else content
            yield Entry(
                f"{self._path}[{index}]", content, label, split, None if group is None else str(group)
            )

    def _rows(self, wanted: list[str]) -> Iterator[dict[str, Any]]:
        with _opened(self._path) as table:
            for batch in table.iter_batches(_ROWS_A_BATCH, columns=wanted, use_threads=False):
                yield from batch.to_pylist()

    def _name(self, value: Any) -> str | None:
        if value == -1 and not self._names:
            self.has_minus_one = True
            return self.minus_one
        if value is None or value == -1 or value != value:  # hidden, or NaN
            return None
        if isinstance(value, list | dict) or (self._names and value not in range(len(self._names))):
            raise InputError(
                f"{self._path.name} has the label {str(value)[:80]}, which is not one of its classes."
            )
        name = str(self._names[int(value)] if self._names else value).strip()
        missing = name in names.MISSING and not self._names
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
            sets = yaml.safe_load((folder / "README.md").read_text("utf-8-sig").split("---\n")[1])[
                "dataset_info"
            ]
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
