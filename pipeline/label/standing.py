"""The verdict on the export in use, by test labels that no update has brought in yet."""

import dataclasses
from typing import Self

import numpy as np

from components.core.records import Card, Metrics, Verdict
from components.data.store import NO_LABEL, Dataset, relabeled
from components.evaluate import STAGE, evidence
from components.quality import verdict
from components.quality.stored import Stored
from export.signature import NONE
from pipeline.label.desk import Desk, Known


@dataclasses.dataclass(frozen=True)
class Standing:
    evidence: verdict.Evidence  # with the export's decisions on all held-out images
    rows: np.ndarray  # of those images at the desk, or -1

    @classmethod
    def of(cls, desk: Desk) -> Self | None:
        """None where the export's answers are not stored."""
        stages = {name: result.path for name, result in desk.version.stages.items()} if desk.version else {}
        if not {"ingest", "retrain", "evaluate", "export"} <= stages.keys() or not verdict.stored(
            stages["evaluate"]
        ):
            return None
        stored = Stored.of(stages["evaluate"], data := Dataset(stages["ingest"]))
        found = evidence.of(
            stored,
            {name: stages[name] for name in STAGE.reads if name in stages},
            Card.read(stages["export"]).limits["min_accuracy"],
            Metrics.read(stages["evaluate"]).required,
        )
        answers = found.test + stored.usable("target", "validation")
        rows = [desk.places.get(x.hex(), -1) for x in data.ids("target")[answers.rows].tolist()]
        return cls(dataclasses.replace(found, test=answers), np.array(rows, int))

    def tested(self, known: Known) -> np.ndarray:
        """Which of `rows` have a test label."""
        return (self.rows >= 0) & known.tested[self.rows] & (known.labels[self.rows] != NO_LABEL)

    def judged(self, known: Known, instead: list[str] | None = None) -> Verdict:
        """`instead` are other classes for the tested images; it rejects the same ones."""
        test, tested = self.evidence.test, self.tested(known)
        names = tuple(dict.fromkeys([*test.names, *known.classes, *(instead or ())]))
        predicted = test.predicted.copy()
        if instead:
            predicted[tested] = np.where(predicted[tested] == NONE, NONE, list(map(names.index, instead)))
        labels = np.where(tested, relabeled(known.labels[self.rows], known.classes, names), NO_LABEL)
        test = dataclasses.replace(test, names=names, labels=labels, predicted=predicted)
        return verdict.decide(dataclasses.replace(self.evidence, test=test))
