"""Joins class names, within a domain and across both."""

import collections
import re
import unicodedata
from collections.abc import Iterable

MAX_CLASSES = 25_000


def as_unicode(name: str) -> str:
    """A file's name as UTF-8, also in a locale that left its bytes undecoded."""
    return name.encode(errors="surrogateescape").decode(errors="surrogateescape")


def folded(text: str) -> str:
    """Text without the differences that people do not see or mean: case, Unicode form and spacing."""
    return " ".join(unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold()).split())


def class_key(label: str) -> str:
    """Equal for the spellings of one class. Spreadsheets turn `07` into `7`, and data frames into `7.0`."""
    key = folded(label)
    return whole[1] if (whole := re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", key)) else key


def spellings(labels: Iterable[str]) -> dict[str, list[str]]:
    """The spellings of each class by its key, with `2` before `10`. The first spelling names the class."""
    found = collections.defaultdict(set)
    for label in labels:
        # A name must fit on a line of labels.txt, even that of a folder whose name is not UTF-8.
        name = (
            " ".join(unicodedata.normalize("NFC", label).split()).encode(errors="backslashreplace").decode()
        )
        found[class_key(label)].add(name)
    return {
        key: sorted(found[key], key=lambda name: (len(name), name)) for key in sorted(found, key=_natural)
    }


def _natural(key: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), key), key
