"""The table of models, and its default row."""

import math
from collections.abc import Sequence

from components.core.errors import InputError
from components.core.records import Judged, Row
from components.core.text import some

FEWEST_TELLING = 15  # images. A model that misses a rare class loses only by those of that class
_PRICE = 0.005  # the accuracy that twice the arithmetic has to buy; by timings, two equal runs could differ


def default(rows: Sequence[Row], judge: Judged | None) -> Row:
    """A larger model must be better by so much that the difference is likely to be real.

    A score is agreement with a judge that errs too, and of two models that differ from it the one may be
    right elsewhere. So only the share `trust` of a lead counts. Where too few images judge to show that a
    smaller pretrained network is as good, the largest is the safe one, unless even they show it to be worse.
    """
    if not judge or (judge.telling < FEWEST_TELLING and not rows[0].model["cells"]):
        least = max(row.score or 0 for row in rows) - (
            judge.images**-0.5 if judge else 1
        )  # 2 standard errors
        return max(rows, key=lambda row: ((row.score or 0) >= least, row.multiply_adds))
    return max(rows, key=lambda row: judge.trust * (row.score or 0) - _PRICE * math.log2(row.multiply_adds))


def chosen(rows: Sequence[Row], judge: Judged | None, choose: str | None) -> Row:
    if not choose:
        return default(rows, judge)
    require([row.id for row in rows], choose)
    return next(row for row in rows if row.id == choose)


def require(ids: Sequence[str], choose: str) -> None:
    if choose not in ids:
        raise InputError(
            f"--choose={choose} is no row of the table, which has {some(ids)}. A budget leaves out the rows "
            "that do not fit. For the default row, give --choose=."
        )
