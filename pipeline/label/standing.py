"""The verdict on the export in use, by test labels that no update has brought in yet."""

import dataclasses
from typing import Any, Self

import numpy as np

from components.assessment import verdict
from components.assessment.stored import Stored
from components.core.errors import InputError
from components.core.files import read_json
from components.data.store import NO_CLASS, NO_LABEL, Dataset
from pipeline.engine import versions
from pipeline.label.desk import Desk, Known


@dataclasses.dataclass(frozen=True)
class Standing:
    evidence: verdict.Evidence  # with the export's decisions on all held-out images
    rows: np.ndarray  # of those images at the desk, or -1

    @classmethod
    def of(cls, desk: Desk) -> Self | None:
        """None where the export's answers are not stored."""
        try:
            version = versions.in_use(desk.folder)
        except InputError:  # a stage behind it is gone
            return None
        if not version:
            return None
        evaluated, data = version.stages["evaluate"].path, Dataset(version.stages["ingest"].path)
        stored, card = Stored.of(evaluated, data), read_json(version.stages["export"].path / "model.json")
        answers = stored.usable("target", "test") + stored.usable("target", "validation")
        rows = (data.subset("target", "test") + data.subset("target", "validation")).rows[
            : len(answers.labels)
        ]
        bar, required = (
            card["limits"]["min_accuracy"],
            read_json(evaluated / "metrics.json").get("required", {}),
        )
        evidence = verdict.Evidence(
            answers, verdict.BAR if bar is None else bar, required, data.summary.get("doubts", ())
        )
        return cls(
            evidence, np.array([desk.places.get(x.hex(), -1) for x in data.ids("target")[rows].tolist()], int)
        )

    @property
    def bar(self) -> float:
        return self.evidence.bar

    def judged(self, known: Known) -> dict[str, Any]:
        """As in verdict.json."""
        answers = self.evidence.test
        names = tuple(dict.fromkeys(answers.names + known.classes))
        places = np.array([*map(names.index, known.classes), NO_CLASS, NO_LABEL])
        labels = np.where(
            (self.rows >= 0) & known.tested[self.rows], places[known.labels[self.rows]], NO_LABEL
        )
        test = dataclasses.replace(answers, names=names, labels=labels)
        return verdict.decide(dataclasses.replace(self.evidence, test=test))
