"""The arms of a comparison. Each is the user's run with a few flags changed."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.records import Card, Choice, Searched, Tuned
from components.data.store import Dataset
from components.training.options import MOST_RIVALS, SEARCHED_RIVALS
from components.training.search_options import resolved_method

PUBLISHED_CELL = "darts_v2"
_FEW_LABELS_A_CLASS = 20
_LEEWAY = 1.1  # so that a noisy timing does not shrink a baseline
_MOST_SHARE = 3  # a selection that was resumed knows only its last seconds


@dataclasses.dataclass(frozen=True)
class Arm:
    group: str  # "cells" vary the cell, "weights" the way that one cell is trained
    title: str
    flags: Mapping[str, Any]


def _searched(title: str, method: str) -> Arm:
    return Arm("cells", title, {"genotype": None, "search_method": method})


# The first arm of each group is the one that the others are measured against.
ARMS = {
    "adaptnas": Arm("cells", "AdaptNAS", {"genotype": None}),
    "adaptnas_s": _searched("AdaptNAS-S", "adaptnas_s"),
    "adaptnas_c": _searched("AdaptNAS-C", "adaptnas_c"),
    "source": _searched("Search on source", "source"),
    "target": _searched("Search on target", "target"),
    "random": Arm("cells", "Random cell", {"genotype": "random", "derive_rivals": None}),
    "random_search": Arm("cells", "Random search", {"genotype": "random", "tune_race": True}),
    "published": Arm("cells", "Published cell", {}),
    "default": Arm("weights", "Default recipe", {}),
    "source_only": Arm("weights", "Source only", {"retrain_on": "source", "retrain_adaptation": "none"}),
    "batch_norm": Arm(
        "weights", "Target batch norm", {"retrain_on": "source", "retrain_adaptation": "batch_norm"}
    ),
    "dann": Arm("weights", "DANN", {"retrain_adaptation": "dann"}),
}


def flags_for(name: str, options: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
    """What an arm changes in the user's `options`. Arms that come to the same flags share their runs."""
    if name == "published":
        return {"genotype": options["genotype"] or PUBLISHED_CELL}
    if name == "random_search":  # `matched` puts its own count in this one's place
        return {**ARMS[name].flags, "derive_rivals": SEARCHED_RIVALS}
    if name == resolved_method(options["search_method"], data):
        name = "adaptnas"
    return dict(ARMS[name].flags)


def matched(name: str, reference: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that give an arm the latency of AdaptNAS's run and, for a random search, its time."""
    flags: dict[str, Any] = {}
    limited = options["max_latency_ms"] or options["tune_latency_ms"]
    if ARMS[name].group == "cells" and options["tune_race"] and not limited:
        latency = Card.read(reference / "export").latency["median_ms"]
        flags["tune_latency_ms"] = round(_LEEWAY * latency, 4)
    if name == "random_search":
        search, tune = Searched.read(reference / "search"), Tuned.read(reference / "tune")
        entered = len(Choice.read(reference / "tune").frontier) if tune.judge else 0
        share = min(_MOST_SHARE, search.seconds / tune.seconds) if entered else 1
        entered = entered or 1 + SEARCHED_RIVALS
        flags["derive_rivals"] = min(MOST_RIVALS, math.ceil(entered * (1 + share)) - 1)
    return flags


def suited(options: Mapping[str, Any], data: Dataset) -> list[str]:
    """The arms that say something about this data."""
    target = data.subset("target", "train")
    labels = len(target.labeled)
    few_labels = labels < max(len(target) / 2, _FEW_LABELS_A_CLASS * len(data.classes))
    unsuited = {
        resolved_method(options["search_method"], data),
        "adaptnas_c",
        *(() if labels else ("target",)),
        *(() if options["tune_race"] else ("random_search",)),
    }
    groups = ("cells", "weights") if few_labels and not data.classes_differ else ("cells",)
    return [name for name, arm in ARMS.items() if arm.group in groups and name not in unsuited]
