"""The table of models, and its default row."""

import math
from collections.abc import Sequence
from typing import Any

from components.core.errors import InputError
from components.core.text import some

Row = dict[str, Any]  # an entry of `frontier` in choice.json

_PRICE = 0.005  # the accuracy that twice the arithmetic has to buy; by timings, two equal runs could differ


def default(rows: Sequence[Row], trust: float) -> Row:
    """A larger model must be better by so much that the difference is likely to be real.

    A score is agreement with a judge that errs too, and of two models that differ from it the one may be
    right elsewhere. So only the share `trust` of a lead counts.
    """
    return max(rows, key=lambda row: trust * (row["score"] or 0) - _PRICE * math.log2(row["multiply_adds"]))


def chosen(rows: Sequence[Row], trust: float, choose: str | None) -> Row:
    by_id = {row["id"]: row for row in rows}
    if choose and choose not in by_id:
        raise InputError(
            f"--choose={choose} is no row of the table, which has {some(list(by_id))}. A budget leaves out "
            "the rows that do not fit. For the default row, give --choose=."
        )
    return by_id[choose] if choose else default(rows, trust)
