"""The words that stand for each class: its name, or what --class_descriptions gives."""

import collections
import re
import string
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from components.core.errors import InputError
from components.data.classes import MAX_CLASSES, class_key, folded
from components.data.tables import delimited

_COLUMNS = ("class", "description")
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


def read(file: str | None) -> dict[str, str]:
    """By class."""
    try:
        return _read(Path(file)) if file else {}
    except (InputError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"--class_descriptions={file}: {cause}") from None


def _read(path: Path) -> dict[str, str]:
    def rate(cells: list[str]) -> int:
        return len(set(map(folded, cells)).intersection(_COLUMNS))

    rows = delimited.open_table(path, delimited.encoding_of(path, None), lambda cell: False, rate).rows()
    _, header = next(rows, (0, []))
    if rate(header) < len(_COLUMNS):
        raise InputError("its first row must name the columns: class,description.")
    places = [list(map(folded, header)).index(name) for name in _COLUMNS]
    found = dict[str, tuple[str, str]]()
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"line {line} has more cells than the first row. Put its description in quotes.")
        name, text = (" ".join((cells + [""] * len(header))[at].split()) for at in places)
        if name and text and found.setdefault(class_key(name), (name, text))[1] != text:
            raise InputError(f"line {line} describes {name!r} a second time.")
        if len(found) > MAX_CLASSES:
            raise InputError(f"it has more than the limit of {MAX_CLASSES:,} classes.")
    return dict(found.values())


def without_images(
    descriptions: Mapping[str, str], labeled: Sequence[str], spelled: Sequence[str]
) -> list[str]:
    """The described classes that are not `labeled`, spelled as the data does if it names them."""
    keys, spellings = set(map(class_key, labeled)), {class_key(name): name for name in spelled}
    return [spellings.get(class_key(name), name) for name in descriptions if class_key(name) not in keys]


def prompts(descriptions: Mapping[str, str], classes: Sequence[str]) -> list[str]:
    """The tokenizer drops punctuation, so where nothing else tells two classes apart it is spelled out."""
    given = {class_key(name): text for name, text in descriptions.items()}
    texts = [given.get(class_key(name)) or name.replace("_", " ") for name in classes]
    bare = [folded(_PUNCTUATION.sub("", text)) for text in texts]
    counts = collections.Counter(bare)
    spelled = (
        _PUNCTUATION.sub(_spoken, x) if counts[key] > 1 else x for x, key in zip(texts, bare, strict=True)
    )
    return [f"a photo of {' '.join(text.split())}" for text in spelled]


def _spoken(mark: re.Match[str]) -> str:
    return f" {unicodedata.name(mark[0]).lower().removesuffix(' sign').removeprefix('hyphen-')} "
