"""The names that people give to splits, and to images without a label."""

import functools
import re

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
UNLABELED_NAMES = ("unlabeled", "unlabelled")
MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N"}  # as programs write it

_SPLIT_WORDS = SPLIT_NAMES | {
    "trainval": "train",
    **dict.fromkeys(("validating", "eval", "evaluation"), "validation"),
    "holdout": "test",
}
_FILLERS = r"(?:data|set|images?|imgs?|split|files?|folder|dir|photos?|pics?|samples?)"
_WORD = re.compile(f"{_FILLERS}*({'|'.join(_SPLIT_WORDS)})?{_FILLERS}*")
_UNLABELED = re.compile(rf"(unlabell?ed|nolabels?|notlabell?ed|withoutlabels?|unannotated){_FILLERS}*")
_TO_PREDICT = {"pred", "predict", "prediction", "predictions", "inference"}
_MASKS = r"(segmentation)?(mask|segmentation|trimap)s?"
_ASIDE = re.compile(rf"{_MASKS}|(doc|figure|asset|extra|sample|example|annotation|thumbnail|preview)s?")
_MAIN = re.compile(r"data(set)?|(jpeg)?images|imgs")
_DATE = re.compile(
    r"(19|20)\d\d(\W|_)?(0[1-9]|1[0-2])(\D?[0-3]\d(\D.*)?)?|[0-3]?\d[-._][0-3]?\d[-._](19|20)\d\d"
)
_PART = re.compile(r"(?:.*[\W_])?(?:part|batch|shard|chunk|images)[\W_]?\d+", re.IGNORECASE)


def split_in(name: str) -> str | None:
    """The one split that a name mentions, as `seg_train`, `TestSet` and `val2017` do."""
    matches = map(_WORD.fullmatch, _words(name))
    found = {_SPLIT_WORDS[match[1]] for match in matches if match and match[1]}
    return found.pop() if len(found) == 1 else None


def rest_of(name: str) -> tuple[str, ...]:
    """The words that say something else than a split: `seg` of `seg_train_2`, and none of `training_set`."""
    return tuple(word for word in _words(name) if not _WORD.fullmatch(word))


@functools.lru_cache(4096)
def plain_split(name: str) -> str | None:
    return None if rest_of(name) else split_in(name)


@functools.lru_cache(4096)
def is_unlabeled(name: str) -> bool:
    return bool(_UNLABELED.fullmatch("".join(_words(name))))


def is_to_predict(name: str) -> bool:
    """Beside splits, such a folder has no labels. Elsewhere it could be a class."""
    return is_unlabeled(name) or not _TO_PREDICT.isdisjoint(_words(name))


def is_main(name: str) -> bool:
    """Such a folder holds the data, and is hardly a class."""
    return bool(_MAIN.fullmatch("".join(_words(name))))


def is_aside(name: str) -> bool:
    """Such a folder comes with the data. Among other classes, it is one too."""
    return bool(_ASIDE.fullmatch("".join(_words(name))))


def is_masks(name: str) -> bool:
    """As `masks`, `ground_truth` or `Trout GT`."""
    words = _words(name)
    return bool(re.fullmatch(rf"{_MASKS}|groundtruths?|labels", "".join(words))) or words[-1:] == ["gt"]


def is_date(name: str) -> bool:
    """Six digits alone are more often a part's number."""
    return bool(_DATE.fullmatch(name)) and not (name.isdecimal() and len(name) < 8)


def is_part(name: str) -> bool:
    """As downloads are cut up: `part_1` or `images_002`."""
    return bool(_PART.fullmatch(name))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
