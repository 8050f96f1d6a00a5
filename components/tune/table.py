"""The table of models, and its default row."""

from collections.abc import Mapping, Sequence
from typing import Any

from components.core.errors import InputError
from components.core.text import some

Row = dict[str, Any]  # an entry of `frontier` in choice.json

MARGIN = 0.03


def default(rows: Sequence[Row]) -> Row:
    """The fastest that is as good as the best. The rows are in the order of their latency."""
    best = max(row["score"] or 0 for row in rows)
    return next(row for row in rows if (row["score"] or 0) >= best - MARGIN)


def chosen(rows: Sequence[Row], choose: str | None) -> Row:
    by_id: Mapping[str, Row] = {row["id"]: row for row in rows}
    if choose and choose not in by_id:
        raise InputError(
            f"--choose={choose} is no row of the table, which has {some(list(by_id))}. A budget leaves out "
            "the rows that do not fit. For the default row, give --choose=."
        )
    return by_id[choose] if choose else default(rows)
