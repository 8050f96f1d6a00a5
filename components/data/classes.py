"""Joins class names, within a domain and across both."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable

MAX_CLASSES = 25_000
MINUS_ONE = ("-1", "-1.0")
_LETTER = r"[^\W\d_]"
_JOINT = re.compile(rf"(?<={_LETTER})(?:[-_ ]+(?={_LETTER})|[_ ]+(?=\d))|(?<=\d)[-_ ]+(?={_LETTER})")


def as_unicode(name: str) -> str:
    """A file's name as UTF-8, also in a locale that left its bytes undecoded."""
    return name.encode(errors="surrogateescape").decode(errors="surrogateescape")


def folded(text: str) -> str:
    """Text without the differences that people do not see or mean: case, Unicode form and spacing."""
    return " ".join(unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold()).split())


def class_key(label: str) -> str:
    """Equal for the spellings of one class, such as `back_pack`, `Back Pack` and `backpack`."""
    return _JOINT.sub("", number_key(label))


def number_key(text: str) -> str:
    """Spreadsheets turn `07` into `7`, and data frames into `7.0`. But `1,000` is a thousand."""
    key = folded(text)
    return whole[1] if (whole := re.fullmatch(r"0*([0-9]+)(?:\.0+|,00?)?", key)) else key


def hides_labels(labels: Collection[str]) -> bool:
    """Whether -1 is among them and means no label. Beside 1 alone, or beside -2, it is a class."""
    keys = set(map(number_key, labels))
    others = keys - set(MINUS_ONE)
    return others != keys and others != {"1"} and not any(re.fullmatch(r"-[0-9.]+", key) for key in others)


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
