"""Finds which columns of a table hold the path, the label, the split and the group."""

import dataclasses
import re
from collections.abc import Callable, Sequence

from components.core.errors import InputError
from components.core.text import some
from components.data.decoding import crops
from components.data.decoding.images import SUFFIXES
from components.data.readers.listing import Location
from components.data.tables.names import SPLIT_NAMES, plain_split

# What several images may show, the widest first.
_ID = "(id|name|number|no|path|file|(instance)?uid)"
_GROUPS = (
    *(f"{each}{_ID}?" for each in ("patient", "subject")),
    *(f"{each}{_ID}" for each in ("case", "study", "exam")),  # a bare `study` may be a cohort
    *(f"{each}{_ID}?" for each in ("slide", "lesion", "video", "clip")),
    f"(sequence|seq|series){_ID}",
)
# The names of each column, without case, spaces or punctuation. An earlier pattern wins over a later one.
_NAMES = {
    "path": (
        "path",
        "(file|image|img|photo|picture|rel|relative|full)+path|paths|filepaths",
        "(image|img|photo|picture)?(file|filename|fname)s?|(image|img|photo|picture)(s|name)?",
        "(image|img|photo|picture|file)id",
        "id|name",
    ),
    "label": (
        "label",
        "(class|label|category)name",
        "labels|class|classes|classlabel|category",
        "(class|label|category)(id|index|idx)|target|y|tag|species|diagnosis|annotation|groundtruth",
        "choices?",
    ),
    "split": ("split", "set|subset|partition|splitname|datasplit", "dataset|usage|phase"),
    "group": ("group", "group(id|name)|groups", *_GROUPS),
}
# What tables say about a file, rather than about what it shows.
_FACTS = re.compile(
    r"(image|img|file)?(width|height|format|bytes|md5|sha\d*|hash)|(image|img|file)size|[wh]"
    r"|licen[cs]e(id|name)?|copyright|author|photographer|credit|source|date|time(stamp)?|.*(url|link)"
)
FRAME = ("imagewidth", "imageheight")  # of the picture that a box was drawn on
ON, OFF = ("1", "1.0", "1,0", "true"), ("0", "0.0", "0,0", "false", "")
_NAME_THEM = "Start it with a row that names the columns: path,label and, if you have them, split and group."

Rows = Sequence[Sequence[str]]


class NoSuchColumn(InputError):
    """The table may be about something else than labels."""


class UnknownLabel(NoSuchColumn):
    """The table is about the images, and one of its columns may be their label."""


@dataclasses.dataclass
class Columns:
    roles: dict[str, int]
    one_hot: dict[int, str] = dataclasses.field(default_factory=dict)  # a column for each class
    warnings: list[str] = dataclasses.field(default_factory=list)


def is_image(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) and not cell.startswith("# ")


def rate_header(cells: Sequence[str], location: Location) -> int:
    # A column's number is also found among numbered labels.
    wanted = {x for x in map(_plain, location.path_columns + location.label_columns) if not x.isdecimal()}
    return sum(bool(_tiers(cells, role)) for role in _NAMES) + len(wanted.intersection(map(_plain, cells)))


def named(
    header: Sequence[str], sample: Rows, location: Location, finds: Callable[[str], bool], guess: bool
) -> Columns:
    """`sample` holds some rows in full width. `finds` tells whether a cell names a file."""
    values = [[row[at] for row in sample] for at in range(len(header))]
    path = given(header, location.path_columns, "path")
    roles = {"path": _path(header, values, finds, location) if path is None else path}

    def unused() -> list[int]:
        return [at for at, name in enumerate(header) if name and at not in roles.values()]

    wanted, plain = location.wants_labels, list(map(_plain, header))
    if {*crops.COLUMNS} <= {*plain}:
        roles |= {name: plain.index(name) for name in (*crops.COLUMNS, *FRAME) if name in plain}
    # Label Studio keeps the label that was imported beside the `choice` that corrects it.
    if {"annotationid", "annotator"} & {*plain} and (corrected := {"choice", "choices"} & {*plain}):
        roles["label"] = plain.index(min(corrected))
    if wanted and unused() and (label := given(header, location.label_columns, "label")) is not None:
        roles["label"] = label
    hot = [at for at in unused() if all(value.casefold() in ON + OFF for value in values[at])]
    # Among columns for each letter, say, one is called `y`.
    exclusive = len(hot) > 2 and {sum(row[at].casefold() in ON for at in hot) for row in sample} == {1}
    # Roboflow writes nothing but classes, whatever their names.
    exclusive |= location.path.name == "_classes.csv" and len(hot) > 1 and hot == unused()
    aside = hot if exclusive and "label" not in roles else []
    for role in ("label", "split", "group"):
        free = [name if at in unused() and at not in aside else "" for at, name in enumerate(header)]
        if role not in roles and (found := by_name(free, role)) is not None:
            roles[role] = found
    split = roles.get("split")
    if split is not None and plain[split] == "dataset" and not any(map(plain_split, values[split])):
        del roles["split"]  # it says where the images are from
    alone = "label" not in roles and all(plain[at] in ("id", "index") for at in unused())
    if alone and "group" in roles and not plain[roles["group"]].startswith(("group", "patient", "subject")):
        del roles["group"]  # as the only column, `lesion` is rather the class
    columns, hot = Columns(roles), [at for at in hot if at in unused() and any(values[at])]
    others = [at for at in unused() if not re.fullmatch(r"id|index|unnamed0", _plain(header[at]))]
    facts = [at for at in others if _FACTS.fullmatch(_plain(header[at]))]
    if "label" not in roles and len(hot) > 1 and (exclusive or hot == others):
        columns.one_hot = {at: header[at] for at in hot}
    elif "label" not in roles and facts and facts == others and wanted:
        columns.warnings.append("no column is known as the label; --manifest_label_column names one.")
    elif "label" not in roles and unused() and wanted:
        # Captions and time stamps do not repeat as classes do.
        if not guess or len(others) != 1 or len(set(values[others[0]])) > max(4, 0.9 * len(sample)):
            raise UnknownLabel(
                f"none of the columns {some([header[at] for at in unused()], repr)} is known as the label. "
                "Name it with --manifest_label_column; for images without labels, add an empty column "
                "`label`."
            )
        roles["label"] = others[0]
        columns.warnings.append(f"the column {header[others[0]]!r} is read as the label.")
    if rest := [header[at] for at in unused() if at not in columns.one_hot]:
        columns.warnings.append(f"these columns are not used: {some(rest, repr)}.")
    return columns


def unnamed(row: Sequence[str], sample: Rows, location: Location, finds: Callable[[str], bool]) -> Columns:
    """The columns of a manifest without a header, where its first row leaves no doubt."""
    places = range(len(row))
    if not (paths := [at for at in places if is_image(row[at])]):
        ids = [at for at in places if finds(row[at])]
        # A class's number may name a file too, but it repeats.
        ids.sort(key=lambda at: -sum(map(finds, {each[at] for each in sample})))
        paths = ids[:1]
    splits = [at for at in places if row[at].casefold() in SPLIT_NAMES and len(row) > 2]
    labels = [at for at in places if at not in paths + splits]
    if len(labels) > 1 and len(words := [at for at in labels if not _is_number(row[at])]) == 1:
        labels = words  # beside the corners of a box, say
    found = {"path": paths, "split": splits, "label": labels}
    for role, wanted in (("path", location.path_columns), ("label", location.label_columns)):
        found[role] = _numbered(wanted, len(row))[:1] or found[role]
    if any(len(each) > 1 for each in found.values()):
        raise InputError(
            f"it has no header that tells its columns apart. {_NAME_THEM} Or give the label's column by its "
            "number, as in --manifest_label_column=2."
        )
    return Columns({role: each[0] for role, each in found.items() if each})


def _path(header: Sequence[str], values: Rows, finds: Callable[[str], bool], location: Location) -> int:
    pictured = [at for at, cells in enumerate(values) if 2 * sum(map(is_image, cells)) > len(cells)]
    tiers = _tiers(header, "path")
    if len(pictured) == 1 and not any(pictured[0] in tier for tier in tiers[:1]):
        # The other column may name masks, or where the images were downloaded. A bare `id` may count rows.
        own = [at for at in next(iter(tiers), []) if at not in pictured and _plain(header[at]) != "id"]
        addresses = values[pictured[0]]
        remote = all("://" in each for each in addresses if each)
        if remote and 2 * sum(map(finds, addresses)) <= len(addresses):
            own = [at for tier in tiers for at in tier if at not in pictured]
        there = [at for at in own if 2 * sum(map(finds, values[at])) > len(values[at])]
        return there[0] if there else pictured[0]
    if (found := by_name(header, "path")) is not None:
        return found
    for at, cells in enumerate(values):
        if 2 * len(set(cells)) > len(cells) and 2 * sum(map(finds, cells)) > len(cells):
            return at
    raise NoSuchColumn(
        f"it has no column of image paths, or of ids whose files are found. Name the images' folder with "
        f"--{location.images_flag}, or the column with --manifest_path_column. {_NAME_THEM}"
    )


def given(header: Sequence[str], wanted: Sequence[str], role: str) -> int | None:
    """A misspelled name is refused, since another column would silently stand in."""
    for spell in (str, _plain):
        spelled = list(map(spell, header))
        if found := [spelled.index(name) for name in map(spell, wanted) if name in spelled]:
            return found[0]
    if numbers := _numbered(wanted, len(header)):
        return numbers[0]
    if wanted:
        raise NoSuchColumn(
            f"--manifest_{role}_column names {some(wanted, repr)}, and its columns are {some(header, repr)}. "
            "Where the tables differ, give a name for each, with commas between."
        )
    return None


def by_name(header: Sequence[str], role: str) -> int | None:
    tiers = _tiers(header, role)
    if tiers and len(tiers[0]) > 1 and role != "group":
        rivals = " and ".join(repr(header[at]) for at in tiers[0])
        flag = f", or choose with --manifest_{role}_column" if role in ("path", "label") else ""
        raise InputError(
            f"the columns {rivals} could each be the {role}. Name only one of them {role}{flag}."
        )
    return tiers[0][0] if tiers else None


def _tiers(header: Sequence[str], role: str) -> list[list[int]]:
    """The positions of the columns that could play a role, from the likeliest down."""
    plain = list(map(_plain, header))
    tiers = ([at for at, name in enumerate(plain) if re.fullmatch(each, name)] for each in _NAMES[role])
    return [tier for tier in tiers if tier]


def _numbered(wanted: Sequence[str], width: int) -> list[int]:
    return [at for each in wanted for at in range(width) if each == str(at + 1)]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.]+", cell))
