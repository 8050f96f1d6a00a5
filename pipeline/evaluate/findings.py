"""What `pipeline.evaluate` found, as it prints it with --json."""

from typing import Any

import numpy as np

from components.quality import calibration, drift
from export.signature import NONE
from pipeline.evaluate.batch import Batch, Examiner

_UNUSUAL = 16


def of(batch: Batch, examiner: Examiner) -> dict[str, Any]:
    predictions = batch.predictions
    return {
        **calibration.figures(predictions, examiner.required),
        "none_of_these": len(strangers := np.flatnonzero(predictions.predicted == NONE)),
        "strangers": [{"row": int(row), "path": batch.paths[row]} for row in strangers],
        **_drift(batch, examiner),
        **predictions.details(batch.paths),
        "skipped": batch.skipped,
        "warnings": batch.warnings,
    }


def _drift(batch: Batch, examiner: Examiner) -> dict[str, Any]:
    if (reference := examiner.reference) is None:
        reason = (
            f"The export has no statistics of its target ({drift.FILE}). Repeat its run's command for them."
        )
        return {"drift": None, "drift_reasons": [reason], "unusual": []}
    unusual = [
        {"row": row, "path": batch.paths[row], "reason": reason}
        for row, reason in reference.unusual(batch.traits, _UNUSUAL)
    ]
    if len(batch.paths) < drift.FEWEST_IMAGES:
        reason = f"It takes at least {drift.FEWEST_IMAGES} images."
        return {"drift": None, "drift_reasons": [reason], "unusual": unusual}
    changes = reference.changes(batch.traits, batch.predictions.predicted, examiner.classes)
    return {"drift": bool(changes), "drift_reasons": changes, "unusual": unusual}
